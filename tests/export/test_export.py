import runpy

import numpy as np
import onnxruntime
import pytest
import scipy.io
import torch
from oracles import assert_llrs_close, receive

import shortblock as sb
from shortblock.export.api import export_modem
from shortblock.export.real_arithmetic import RealArithmetic
from shortblock.export.sionna_blocks import SionnaDemapper, SionnaMapper


def random_modem(k, n):
    return sb.load(np.random.default_rng(0).normal(size=(2**k, 2 * n)).view(complex))


@pytest.mark.parametrize("suffix", [".mat", ".npz", ".CSV"])
@pytest.mark.parametrize("source", [(1, 1), (1, 2), (2, 8), (3, 3), (8, 7), "bpsk", "bpsk+hamming"])
def test_a_table_loads_back(tmp_path, suffix, source):
    modem = sb.load(source) if isinstance(source, str) else random_modem(*source)
    (path,) = export_modem(modem, tmp_path / f"code{suffix}")
    torch.testing.assert_close(sb.load(path).codebook, modem.codebook)


def test_other_readers_see_the_same_symbols(cli, small_model):
    small_model.save("model.safetensors")
    for suffix in ("mat", "npz", "csv", "py"):
        assert "16 codewords" in cli(f"export model.safetensors -o code.{suffix}").out
    text = np.loadtxt("code.csv", np.float32, delimiter=",", skiprows=1)
    csv = {"labels": text[:, :4], "codebook": text[:, 4::2] + 1j * text[:, 5::2]}
    with np.load("code.npz") as npz:
        for table in (scipy.io.loadmat("code.mat"), npz, csv):
            np.testing.assert_array_equal(table["codebook"], small_model.encode(table["labels"]))
    module = runpy.run_path("code.py")
    start = 0b0110 * module["dimension"]
    chunk = np.complex64(module["symbol_table"][start : start + module["dimension"]])
    np.testing.assert_array_equal(chunk, small_model.encode([0, 1, 1, 0]))


def test_mistakes_write_nothing(cli, refused, tmp_path):
    assert "export format" in refused("export qpsk -o a.xlsx")
    assert "holds no receiver" in refused("export qpsk -o a.mat --channel relay")
    assert "use --csi genie" in refused("export qpsk:genie -o a.onnx --channel relay")
    assert "compiled code" in refused("export qpsk+tbcc-128-64 -o a.c")
    assert "--coherence 0" in refused("export matched-8 -o a.c --coherence 16")
    (tmp_path / "a.receiver.onnx").write_text("mine")
    assert "--force" in refused("export qpsk -o a.onnx")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def run(path, **inputs):
    session = onnxruntime.InferenceSession(path)
    feed = {port.name: inputs[port.name] for port in session.get_inputs()}
    real = {name: torch.view_as_real(v) if v.is_complex() else v for name, v in feed.items()}
    outputs = session.run(None, {name: value.contiguous().numpy() for name, value in real.items()})
    return torch.from_numpy(outputs[0])


def test_onnx_agrees_at_any_batch_size(tmp_path):
    modem = sb.load("qpsk+hamming", channel="relay")
    written = export_modem(modem, tmp_path / "code.onnx")
    encoder, receiver = written
    assert written[receiver] == (
        "y [batch, 7, 2], h_sr [batch, 2], h_rd [batch, 2], relay_gain [batch], "
        "noise_power [batch] → llr [batch, 8]"
    )
    assert b"shortblock/" not in receiver.read_bytes()
    for blocks in (1, 3, 5000):  # the last is several of the receiver's tiles
        bits, (y, csi, _) = receive(modem, "relay", 15, rsi=0, blocks=blocks)
        assert torch.equal(run(encoder, bits=bits), torch.view_as_real(modem.encode(bits)))
        assert_llrs_close(run(receiver, y=y, **csi.known()), modem.decode(y, csi))


class Bpsk(sb.Modem):
    def __init__(self, shape):
        super().__init__(1, 1)
        self.shape = shape

    def encode(self, bits):
        return self.shape(2 * bits - 1) * 1j

    def decode(self, y, csi):
        return (y[:, 0].conj() * 1j).real[:, None]


def test_a_users_net_exports_with_its_small_constants(tmp_path):
    modem = Bpsk(lambda x: (x * 1e-12 + 1e-12) * 1e12 - 1)
    encoder, receiver = export_modem(modem, tmp_path / "mine.onnx")
    x = run(encoder, bits=torch.tensor([[0.0], [1.0]]))
    torch.testing.assert_close(run(receiver, y=x), torch.tensor([[-1.0], [1.0]]))


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        (lambda x: x if x.max() < 2 else x / 2, "torch cannot export Bpsk.encode"),
        (lambda x: x + torch.compiler.is_exporting(), "Bpsk.encode is wrong in onnxruntime"),
    ],
)
def test_a_graph_that_fails_or_differs_is_not_kept(tmp_path, capsys, shape, message):
    with pytest.raises(sb.InputError, match=message):
        export_modem(Bpsk(shape), tmp_path / "mine.onnx")
    assert not list(tmp_path.iterdir())
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    "formula",
    [
        lambda a, b: (1j - a) / (2 + b) * b.conj().sgn(),
        lambda a, b: 2 / a + torch.exp(1j * b.real) - a.square(),
        lambda a, b: torch.where(a.real > 0, a, 0) @ b.T,
        lambda a, b: torch.nn.functional.pad(a[:, :-1], (1, 0)) + b.mean(1)[:, None].expand(3, 4),
    ],
)
def test_real_arithmetic_is_complex_arithmetic(formula):
    a, b = torch.randn(2, 3, 4, dtype=torch.complex64, generator=torch.Generator().manual_seed(0))
    with RealArithmetic():
        found = formula(a, b)
    torch.testing.assert_close(found, formula(a, b))


@pytest.fixture
def sionna():
    with torch.random.fork_rng([]):
        import sionna.phy

        sionna.phy.config.seed = 1
        yield sionna.phy


@pytest.mark.parametrize("noise_shape", [(), (3, 1, 1), (3, 2, 10)])
def test_the_adapters_stand_in_for_sionnas_own(sionna, noise_shape):
    # Two 16-QAM symbols as one codeword, so that a codeword's symbols differ in noise.
    modem = sb.load(torch.cartesian_prod(*[sb.load("16qam").codebook[:, 0]] * 2))
    bits = sionna.mapping.BinarySource(device="cpu")([3, 2, 40])
    x = SionnaMapper(modem)(bits)
    torch.testing.assert_close(x, sionna.mapping.Mapper("qam", 4, device="cpu")(bits))
    no = 0.1 + torch.rand(noise_shape)
    y = sionna.channel.AWGN(device="cpu")(x, no)
    expected = sionna.mapping.Demapper("app", "qam", 4, device="cpu")(y, no)
    assert_llrs_close(SionnaDemapper(modem)(y, no), expected)
    h = torch.polar(torch.ones(3, 2, 10), torch.rand(3, 2, 10))
    assert_llrs_close(SionnaDemapper(modem)(h * y, no, h), expected)
    with pytest.raises(sb.InputError, match="multiple of 8"):
        SionnaMapper(modem)(bits[..., :-1])


def test_the_demapper_passes_on_relay_csi(small_model):
    _, (y, csi, _) = receive(small_model, "relay", 20, rsi=0, blocks=6)
    gains = {"h_sr": csi.h_sr.reshape(2, 3), "h_rd": csi.h_rd.reshape(2, 3)}
    llr = SionnaDemapper(small_model)(y.reshape(2, -1), csi.noise_power[0], **gains)
    assert_llrs_close(llr.reshape(6, 4), small_model.decode(y, csi))


def test_the_sionna_example_has_a_waterfall(sionna, examples):
    link = runpy.run_path(examples / "sionna_link.py")["Link"]("qpsk+hamming")
    assert sionna.utils.compute_ber(*link(20, 0.0)) > 0.1
    assert sionna.utils.compute_ber(*link(20, 6.0)) == 0
