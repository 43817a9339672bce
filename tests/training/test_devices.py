"""What a GPU needs of a training step, which can be checked without one; and the caller's modes."""

import contextlib

import pytest
import torch
from purity import HostTraffic
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

import shortblock as sb
from shortblock.designs.request import TrainingRequest
from shortblock.training.loop import _Run

pytestmark = pytest.mark.filterwarnings("ignore:verdict")
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

_STEPS = {"k": 2, "n": 3, "steps": 120, "batch_size": 32}
_NETWORK = {"design": "autoencoder", "k": 2, "n": 3, "samples": 400, "batch_size": 32, "epochs": 2}
_NETWORK |= {"encoder_widths": "8", "decoder_widths": "16", "products": "float32"}
_VAE = {"design": "vae", "k": 2, "width": 8, "length": 4, "samples": 640, "epochs": 2}
DESIGNS = {
    "matched": _STEPS,
    "matched-blind": _STEPS | {"csi": "none"},
    "matched-hardware": _STEPS | {"effects": "relay_saturation=3", "peak": 2},
    "matched-trellis": _STEPS | {"k": 4, "n": 4, "memory": 2},
    "matched-awgn": _STEPS | {"channel": "awgn", "start": "qpsk", "n": 1},
    "matched-rayleigh": _STEPS | {"channel": "rayleigh", "start": "qpsk", "n": 1},
    "autoencoder": _NETWORK,
    "autoencoder-received": _NETWORK | {"rtn_onto": "received", "real": True},
    "autoencoder-rayleigh": _NETWORK | {"channel": "rayleigh", "power": "average"},
    "autoencoder-frames": _NETWORK | {"coherence": 4, "loop": "1,1"},
    "vae": _VAE,
    "vae-rayleigh": _VAE | {"channel": "rayleigh"},
    "onehot": _STEPS | {"design": "onehot"},
}


class Kernels(TorchDispatchMode):
    """All that a graph would fix of the calls in its block: each one's shapes and numbers."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        fixed = tree_map_only(torch.Tensor, lambda tensor: tensor.shape, (args, kwargs))
        self.calls.append((operator, tree_map_only(torch.Generator, lambda _: None, fixed)))
        return operator(*args, **kwargs or {})


@pytest.mark.parametrize("name", DESIGNS)
def test_a_step_reads_only_its_loss_and_can_be_replayed(name):
    trainer = TrainingRequest.from_keywords(**DESIGNS[name]).plan("cpu")._trainer
    trainer.prepare()
    run = _Run(trainer, None)
    with contextlib.closing(run.steps()) as steps:
        next(steps)
        with HostTraffic() as traffic:
            next(steps)
    assert (len(traffic.reads), traffic.builds) == (1, []), traffic.reads
    assert trainer.replayable
    seen = []
    for batch, _ in zip(trainer.batches(run.generator), range(2), strict=False):
        state = {key: at for key, at in vars(trainer).items() if isinstance(at, torch.Tensor)}
        with Kernels() as kernels:
            run.gradients(batch)
        seen.append(kernels.calls)
        assert all(getattr(trainer, key) is tensor for key, tensor in state.items())
    assert seen[0] == seen[1]


def test_auto_takes_a_gpu_only_for_long_runs_of_our_own_code(examples):
    def gpu_pays(**keywords):
        plan = TrainingRequest.from_keywords(**keywords).plan("auto")
        assert (plan.device.type == "cuda") == (plan.gpu_pays and torch.cuda.is_available())
        return plan.gpu_pays

    assert gpu_pays(design="vae", samples=640)
    assert not gpu_pays(**_VAE)
    assert not gpu_pays(design=f"{examples}/mynet.py:MyNet")
    assert not gpu_pays(design="onehot", channel=f"{examples}/mychannel.py:Limited")


@contextlib.contextmanager
def float64_default():
    torch.set_default_dtype(torch.float64)
    try:
        yield
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("name", ["matched", "matched-awgn", "autoencoder", "vae", "onehot", "own"])
def test_the_callers_modes_change_nothing(name, examples):
    def trained():
        if name == "own":
            return sb.train(sb.load(f"{examples}/mynet.py:MyNet"), steps=3, batch_size=32)
        return sb.train(**DESIGNS[name] | ({"steps": 3} if "steps" in DESIGNS[name] else {}))

    plain = trained().state_dict()
    with torch.inference_mode(), torch.autocast("cpu"):
        torch.testing.assert_close(trained().state_dict(), plain, atol=0, rtol=0)
        assert torch.is_inference_mode_enabled()
        assert torch.is_autocast_enabled("cpu")
    with torch.no_grad(), float64_default():
        state = trained().state_dict()
        assert not torch.is_grad_enabled()
    if name == "own":  # whose layers take the default
        assert all(tensor.dtype == torch.float64 for tensor in state.values())
    else:
        torch.testing.assert_close(state, plain, atol=0, rtol=0)


@needs_cuda
@pytest.mark.parametrize("name", DESIGNS)
def test_a_replayed_run_follows_one_without_a_graph(name):
    losses = []
    for replays in (True, False):
        trainer = TrainingRequest.from_keywords(**DESIGNS[name]).plan("cuda")._trainer
        trainer.prepare()
        trainer.replayable = replays
        run = _Run(trainer, None)
        with contextlib.closing(run.steps()) as steps:
            losses.append([next(steps).loss for _ in range(15)])
        assert not replays or run.gradients.graph is not None
    assert losses[0] == pytest.approx(losses[1], rel=1e-2)


@needs_cuda
def test_a_run_on_a_gpu_comes_home_and_resumes(tmp_path):
    def interrupt(at):
        if at.epoch == 2:
            raise KeyboardInterrupt

    run = _VAE | {"device": "cuda", "checkpoint": tmp_path / "c"}
    with pytest.raises(KeyboardInterrupt):
        sb.train(**run, on_step=interrupt)
    resumed, whole = sb.train(**run), sb.train(**_VAE, device="cuda")
    assert (resumed.device.type, resumed.recipe["device"]) == ("cpu", "cuda")
    assert resumed.history[-1]["loss"] == pytest.approx(whole.history[-1]["loss"], rel=0.05)
