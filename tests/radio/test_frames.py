import hashlib
import io
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import shortblock as sb
from shortblock.radio.pieces import PieceFormat
from shortblock.radio.propagation import apply_channel
from shortblock.radio.receiver import IncompleteFileError, decode_file, decode_llrs
from shortblock.radio.sender import encode_file

DATA = np.random.default_rng(0).bytes(2200)  # five frames
FRAME = 4452  # symbols, for qpsk+hamming with no outer code


@pytest.fixture(autouse=True)
def _file(tmp_path):
    (tmp_path / "in.bin").write_bytes(DATA)


def symbols(modem="qpsk+hamming", file="in.bin", **options):
    encode_file(modem, file, "tx.cf32", overwrite=True, **options)
    return np.fromfile("tx.cf32", np.complex64)


def recovered(y, modem="qpsk+hamming", **options):
    y.astype(np.complex64).tofile("rx.cf32")
    got = decode_file(modem, "rx.cf32", "out.bin", overwrite=True, **options)
    assert Path("out.bin").read_bytes() == DATA
    return got


def noise(count, esn0):
    pairs = np.random.default_rng(1).normal(size=(count, 2)) * (10 ** (-esn0 / 10) / 2) ** 0.5
    return pairs @ [1, 1j]


def mistuned(y, frequency, gain=0.01):
    return gain * y * np.exp(2j * np.pi * (frequency * np.arange(len(y)) + 0.3))


@pytest.mark.parametrize("size", [0, 1, 466, 467, 2**20, 2**20 + 466 - 2**20 % 466])
def test_pieces_split_a_file_of_any_size(size):
    data, packing = np.random.default_rng(size).bytes(size), PieceFormat(3875)
    pieces = list(packing.split(io.BytesIO(data)))
    assert b"".join(piece.data for piece in pieces) == data
    assert [piece.last for piece in pieces] == [False] * (max(size - 1, 0) // 466) + [True]
    llr = packing.unwhitened(packing.to_bits(pieces) * 2.0 - 1)
    llr[0, 200] *= -1
    assert packing.from_llrs(llr) == [None, *pieces[1:]]


@pytest.mark.parametrize("modem", ["bpsk", "64qam", "d8psk+hamming:hard", "16qam+hamming:loop"])
def test_any_modem_carries_zeros_at_unit_energy(modem):
    Path("zeros").write_bytes(bytes(3000))
    assert np.mean(abs(symbols(modem, "zeros")) ** 2) == pytest.approx(1, abs=0.04)
    decode_file(modem, "tx.cf32", "out.bin")
    assert Path("out.bin").read_bytes() == bytes(3000)


def test_an_empty_file():
    Path("empty").touch()
    symbols(file="empty")
    assert decode_file("qpsk+hamming", "tx.cf32", "out.bin").size == 0
    assert Path("out.bin").read_bytes() == b""


def test_the_format_does_not_drift():
    """Recordings outlive versions: a change here needs a new format number."""
    x = symbols(outer="ldpc", outer_k=500, outer_n=1100)
    levels = np.rint(x.view(np.float32) * 2**0.5).astype(np.int8)
    assert hashlib.sha256(levels.tobytes()).hexdigest()[:16] == "eaff2e3110b430a5"


def test_peak_bounds_every_sample():
    assert 0.499 < abs(symbols("16qam", peak=0.5)).max() <= 0.5


def test_pipes(monkeypatch, capsysbinary):
    from shortblock.cli import run

    data = DATA
    for line in ("encode qpsk - -o -", "channel - -o - --ebn0 20", "decode qpsk - -o -"):
        monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(data)))
        assert run(line.split()) == 0
        data = capsysbinary.readouterr().out
    assert data == DATA


@pytest.mark.parametrize(("frequency", "gain"), [(0.0, 1e-12), (0.013, 0.01), (-0.45, 3e4)])
def test_start_scale_phase_frequency_and_noise_are_estimated(frequency, gain):
    x = np.r_[np.zeros(30_011), symbols(), np.zeros(100)]
    got = recovered(mistuned(x + noise(len(x), 12), frequency, gain))
    assert got.esn0_db == pytest.approx(12, abs=0.5)
    assert got.frequency == pytest.approx(frequency, abs=2e-5)


def test_pilots_follow_a_wandering_phase_and_gain():
    x = symbols("16qam+hamming")
    t = np.arange(len(x))
    wander = (1 + 0.3 * np.sin(t / 700)) * np.exp(1j * (1.5 * np.sin(t / 900) + 2e-8 * t**2))
    recovered(x * wander + noise(len(x), 25), "16qam+hamming")


def test_synchronisation_holds_down_to_the_outer_codes_threshold():
    x = symbols("bpsk", outer="ldpc")
    recovered(mistuned(x + noise(len(x), -3.9), 0.02), "bpsk", outer="ldpc")  # Eb/N0 0.9 dB


def test_a_frame_too_faint_to_be_found_is_looked_for_after_another():
    x = symbols("bpsk")
    first = len(x) // 5
    y = np.r_[10 * x[:first], x[first:]] + noise(len(x), -9)
    y.astype(np.complex64).tofile("rx.cf32")
    assert decode_llrs("bpsk", "rx.cf32", "llr").found == 5


def test_a_loop_fills_its_own_gaps():
    y = symbols(repeat=3)[int(2.4 * FRAME) :]
    y = np.delete(y, FRAME)  # a slip of the clock
    y[int(3.9 * FRAME) : int(4.3 * FRAME)] = 0
    got = recovered(y + noise(len(y), 20))
    assert got.good < got.found


@pytest.mark.parametrize(
    ("modem", "link"),
    [
        ("qpsk+hamming", {"channel": "relay", "ebn0": 15, "rsi": 0, "coherence": 0}),
        ("qpsk+hamming", {"ebn0": 20, "rsi": 0, "coherence": 16, "loop": "0,1"}),
        ("qpsk", {"channel": "rayleigh", "ebn0": 6}),
        ("qpsk+hamming", {"channel": "rayleigh", "fading": "block", "ebn0": 10, "csi_quality": 5}),
    ],
)
def test_the_csi_file_is_used_and_missed(modem, link):
    np.r_[np.zeros(3, np.complex64), symbols(modem, outer="ldpc", peak=0.1)].tofile("tx.cf32")
    apply_channel("tx.cf32", "rx.npy", **link)
    assert decode_file(modem, "rx.npy", "out.bin", outer="ldpc").csi_file == Path("rx.csi.npz")
    assert Path("out.bin").read_bytes() == DATA
    with pytest.raises(IncompleteFileError, match="CSI"):
        decode_file(modem, "rx.npy", "other.bin", outer="ldpc", csi="none")


def test_the_csi_file_describes_the_recording_and_eb_is_charged_in_full():
    x = symbols()
    done = apply_channel("tx.cf32", "rx.cf32", channel="rayleigh", fading="block", ebn0=20)
    rows, y = np.load("rx.csi.npz")["blocks"], np.fromfile("rx.cf32", np.complex64)
    n0 = FRAME / (8 * 466) / 100
    assert rows["noise_power"] == pytest.approx(n0)
    assert done.esn0_db == pytest.approx(-10 * np.log10(n0))
    left = y.reshape(-1, 7) - rows["h"] * x.reshape(-1, 7)
    assert np.mean(abs(left) ** 2) == pytest.approx(n0, rel=0.03)
    # Another recording under that name must not be decoded with this CSI.
    assert recovered(x).csi_file is None


@pytest.mark.parametrize("link", [{"rsi": 0}, {"rsi": 10}, {"channel": "rayleigh"}])
def test_fades_in_every_block_with_no_csi_and_every_offset(link):
    symbols("dqpsk+hamming", outer="ldpc")
    done = apply_channel("tx.cf32", "faded.cf32", ebn0=30, coherence=0, **link)
    y = np.fromfile("faded.cf32", np.complex64)
    y = mistuned(np.r_[y[5000:6003], y], -0.07)
    got = recovered(y, "dqpsk+hamming", outer="ldpc", channel=done.link.channel)
    assert got.esn0_db == pytest.approx(done.esn0_db, abs=2.5)
    assert got.frequency == pytest.approx(-0.07, abs=1e-3)


def test_a_trained_modem_crosses_its_own_link_and_a_plain_one(small_model):
    x = symbols(small_model, outer="ldpc")
    assert apply_channel("tx.cf32", "relayed.cf32", ebn0=30, coherence=0).link == small_model.link
    decode_file(small_model, "relayed.cf32", "first.bin", outer="ldpc")
    assert Path("first.bin").read_bytes() == DATA
    recovered(mistuned(x + noise(len(x), 5), 0.01), small_model, outer="ldpc")


class OwnModem(sb.Modem):
    def __init__(self, size=1.0):
        super().__init__(2, 2)
        self.size = size

    def encode(self, bits):
        return self.size * (2 * bits - 1 + 0j)

    def decode(self, y, csi):
        return (y * csi.h.conj()).real


def test_a_users_modem_gets_csi_or_a_reason():
    x = symbols(OwnModem())
    recovered(mistuned(x + noise(len(x), 20), 0.01), OwnModem())
    apply_channel("tx.cf32", "faded.cf32", ebn0=30, fading="block", csi="none")
    with pytest.raises(sb.InputError, match=r"faded\.csi\.npz.*--csi none"):
        decode_file(OwnModem(), "faded.cf32", "no.bin")
    with pytest.raises(sb.InputError, match="mean energy of 4"):
        symbols(OwnModem(2.0))


def test_links_beyond_the_papers(cli):
    link = sb.Link("relay", relay_gain="agc", effects="rician=10").resolve()
    modem = sb.load("qpsk+hamming").for_link(link)
    symbols(modem, outer="ldpc")
    done = cli("channel tx.cf32 -o rx.cf32 --ebn0 25 --effect rician=10")
    assert all(word in done.out for word in ("agc", "rician=10"))
    decode_file(modem, "rx.cf32", "out.bin", outer="ldpc")
    assert Path("out.bin").read_bytes() == DATA


def test_llrs_are_calibrated():
    x = symbols("qpsk")
    mistuned(x + noise(len(x), 3), 0.01).astype(np.complex64).tofile("rx.cf32")
    decode_llrs("qpsk", "tx.cf32", "clean.npy")
    assert decode_llrs("qpsk", "rx.cf32", "noisy.npy").good == 0
    bits, llr = np.load("clean.npy") > 0, np.load("noisy.npy")
    assert np.packbits(bits[0])[14:-4].tobytes() == DATA[:494]
    towards = np.where(bits, llr, -llr)  # a Gaussian LLR has mean 2·Es/N0, and twice that variance
    assert (towards.mean(), towards.var()) == pytest.approx((4.0, 8.0), rel=0.12)


def test_coded_llrs_are_those_of_a_5g_codeword():
    from shortblock.fec.ldpc import LdpcCode

    symbols(outer="ldpc")
    decode_llrs("qpsk+hamming", "tx.cf32", "llr.f32", outer="ldpc", coded=True)
    llr = torch.from_numpy(np.fromfile("llr.f32", np.float32).reshape(5, 11616))
    code = LdpcCode()
    assert torch.equal(code.encode(code.decode(llr) > 0).bool(), llr > 0)


def test_lost_frames_are_named_and_no_file_is_written(cli):
    y = symbols()
    y[int(1.5 * FRAME) : int(2.6 * FRAME)] = 0
    y.tofile("rx.cf32")
    done = cli("decode qpsk+hamming rx.cf32 -o out.bin --partial")
    assert done.status == 1
    assert "3 frames of 5 came; missing frames: 1-2;" in done.err
    assert not Path("out.bin").exists()
    assert Path("out.bin.partial").read_bytes() == DATA[:466] + bytes(932) + DATA[1398:]


def test_a_truncated_recording(cli, refused):
    Path("rx.cf32").write_bytes(symbols().tobytes()[: int(8 * 3.5 * FRAME) + 3])
    done = cli("decode qpsk+hamming rx.cf32 -o out.bin")
    assert (done.status, Path("out.bin").exists()) == (1, False)
    assert "all from 3 to the end" in done.err
    assert "truncated" in done.err
    assert "truncated" in refused("channel rx.cf32 -o on.cf32 --ebn0 10")
    assert not list(Path().glob("on.*"))


def test_two_files_are_never_mixed(monkeypatch):
    Path("twin.bin").write_bytes(DATA[:500] + DATA[:499:-1])
    spliced = lambda: np.r_[symbols()[: 2 * FRAME], symbols(file="twin.bin")[2 * FRAME :]]  # noqa: E731
    with pytest.raises(IncompleteFileError, match="further file is not whole: 3 frames of 5"):
        recovered(spliced())
    monkeypatch.setattr("shortblock.radio.pieces._TAGGED_BYTES", 500)
    with pytest.raises(RuntimeError, match="mixes two files"):
        recovered(spliced())
    assert not Path("out.bin").exists()


@pytest.mark.parametrize(
    ("sent", "decoder", "words"),
    [
        ("qpsk+hamming", "16qam", "sent with qpsk+hamming"),
        ("qpsk", "bpsk+hamming --outer ldpc", "sent with qpsk"),
        ("qpsk", "qpsk --outer ldpc", "leave out --outer"),
        ("qpsk --outer ldpc --outer-k 100", "qpsk", "--outer ldpc --outer-k 100 --outer-n 300"),
    ],
)
def test_a_mismatch_is_reported(cli, sent, decoder, words):
    cli("encode", sent, "in.bin -o tx.cf32")
    done = cli("decode", decoder, "tx.cf32 -o out.bin")
    assert done.status == 2
    assert words in done.err


def test_the_header_survives_the_relay():
    other = sb.load(sb.load("dqpsk+hamming").codebook.roll(1, 0))
    symbols("dqpsk+hamming", repeat=6)
    apply_channel("tx.cf32", "rx.cf32", ebn0=30, rsi=0, coherence=0)
    with pytest.raises(sb.InputError, match=r"sent with dqpsk\+hamming"):
        decode_file(other, "rx.cf32", "out.bin")


def test_noise_holds_no_frames(cli):
    noise(200_000, 0).astype(np.complex64).tofile("rx.cf32")
    done = cli("decode qpsk rx.cf32 -o out.bin")
    assert done.status == 1
    assert "no frames were found" in done.err
    assert "give --esn0 and --n" in cli("channel rx.cf32 -o on.cf32 --ebn0 3").err
    assert cli("channel rx.cf32 -o on.cf32 --esn0 0 --n 4").status == 0
    assert np.var(np.fromfile("on.cf32", np.complex64)) == pytest.approx(2, rel=0.02)


@pytest.mark.parametrize("command", ["decode qpsk {} -o out.bin", "channel {} -o on.npy --ebn0 3"])
def test_bad_recordings_are_refused(refused, command):
    y = symbols("qpsk")
    y[1234] = np.nan
    y.tofile("nan.cf32")
    np.save("real.npy", y.real)
    np.save("none.npy", y[:0])
    np.save("pickled.npy", np.array([{}]))
    for name in ("empty.cf32", "empty.sigmf", "empty.npy"):
        Path(name).touch()
    for name in ("text.npy", "text.sigmf", "text.sigmf-meta"):
        Path(name).write_text("not a recording")
    encode_file("qpsk", "in.bin", "alone.sigmf-meta")
    Path("alone.sigmf-data").unlink()
    for name, words in {
        "nan.cf32": "first at sample 1,234",
        "real.npy": "complex samples",
        "pickled.npy": "complex samples",
        "text.npy": "not a .npy",
        "text.sigmf": "not valid SigMF",
        "text.sigmf-meta": "not valid SigMF",
        "alone.sigmf-meta": "alone.sigmf-data",
        "absent.cf32": "cannot read",
        "in.bin": "cannot tell the format",
        **dict.fromkeys(["none.npy", "empty.cf32", "empty.sigmf", "empty.npy"], "is empty"),
    }.items():
        assert words in refused(command.format(name))
    assert not [*Path().glob("o[nu]*"), *Path().glob(".*")]


def test_nothing_is_replaced_unasked(refused):
    symbols()
    assert "--force" in refused("encode qpsk in.bin -o tx.cf32")
    assert "--force" in refused("decode qpsk+hamming tx.cf32 -o in.bin")
    assert "also the input" in refused("channel tx.cf32 -o tx.cf32 --ebn0 3 --force")
    assert "also the input" in refused("decode qpsk+hamming tx.cf32 -o tx.cf32 --force")
    assert "from 12 to 8,448" in refused("encode qpsk in.bin -o x.cf32 --outer ldpc --outer-k 9000")
    assert Path("in.bin").read_bytes() == DATA
