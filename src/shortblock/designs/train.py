"""`train`: from a user's arguments to a trained modem."""

from collections.abc import Callable
from os import PathLike

import torch

from shortblock.core.modem import Modem
from shortblock.core.progress import progress
from shortblock.core.sweeps import Sweep
from shortblock.designs.own import DesignSource
from shortblock.designs.recordings import Recording
from shortblock.designs.request import TrainingRequest
from shortblock.links.transmission import ChannelSource
from shortblock.modems.loading import ModemSource
from shortblock.training.loop import Step
from shortblock.training.trainer import Loss


def train(
    design: DesignSource | None = None,
    *,
    channel: ChannelSource | None = None,
    k: int | None = None,
    n: int | None = None,
    ebn0: Sweep | None = None,
    rsi: Sweep | None = None,
    csi_quality: Sweep | None = None,
    start: ModemSource | None = None,
    receiver_only: bool = False,
    recording: Recording | None = None,
    real: bool = False,
    loss: Loss | str | None = None,
    seed: int = 0,
    device: str | torch.device = "auto",
    on_step: Callable[[Step], object] | None = None,
    checkpoint: str | PathLike[str] | None = None,
    **options: object,
) -> Modem:
    """Train a design, or your own modem in place.

    Args:
        design: A design's name, a `Modem`, its class, or `mynet.py:MyNet`. By default `matched`,
            or the design of `start`.
        channel: A built-in channel's name, a `Link`, a `Channel`, `mine.py:MyChannel` or a file of
            gains. Parameters of your own channel are trained too, and kept with the model.
        k: Bits in a block.
        n: Complex channel uses in a block.
        ebn0: Levels of Eb/N0 in dB. Training mixes every combination of the three sweeps, and
            each design has its defaults.
        rsi: Levels of the relay's residual self-interference, in dB.
        csi_quality: Qualities of the channel estimates; `inf` is perfect.
        start: A model or codebook to start from: anything that `load` takes.
        receiver_only: Keep the codewords as they are.
        recording: Known blocks to adapt the receiver to, with no simulated channel: a capture, or
            arrays `bits`, `y` and any CSI, in a mapping or a file.
        real: Keep the codewords on the real axis, so that `n` counts real uses.
        loss: A function `loss(llr, bits, x)`, or `mine.py:loss`, that gives each block's loss in
            place of the cross-entropy of its bits.
        seed: The seed of all randomness.
        device: `cpu`, `cuda`, `cuda:N`, or `auto` for the faster one.
        on_step: Called after each update, with the `step`, `steps`, `epoch`, `loss` and `modem`.
        checkpoint: A file in which a long or interrupted run keeps its state. The same call
            resumes from it.
        **options: The options of a `Link`, such as `csi` and `coherence`; a capture's `sps`,
            `roll_off` and `format`; and the design's own settings, such as `steps`, `batch_size`
            and `learning_rate`. None keeps a default.

    Returns:
        The modem, with its `history`, and the verdict on the run in `recipe["verdict"]`. A run
        that collapses also warns.

    Raises:
        InputError: If the request is at fault.
        RunError: If training diverges.

    Example:
        >>> modem = train("vae", k=2, n=1, epochs=1, length=4)
        >>> modem.codebook.shape, len(modem.history)
        (torch.Size([4, 1]), 1)
    """
    request = TrainingRequest.from_keywords(
        design=design,
        channel=channel,
        k=k,
        n=n,
        ebn0=ebn0,
        rsi=rsi,
        csi_quality=csi_quality,
        start=start,
        receiver_only=receiver_only,
        recording=recording,
        real=real,
        loss=loss,
        seed=seed,
        **options,
    )
    plan = request.plan(device)
    with progress(only_in_notebook=True) as update:

        def report(at: Step) -> None:
            update(f"loss {at.loss:.2e}", at.step, at.steps)
            if on_step is not None:
                on_step(at)

        return plan.run(report, checkpoint)
