import json
import pickle

import numpy as np
import pytest
import safetensors.torch
import torch
from oracles import labels, random_codebook, receive

import shortblock as sb
from shortblock.modulation.textbook import SCHEMES


@pytest.mark.parametrize("name", SCHEMES)
def test_baselines_have_unit_energy_and_decode_what_they_send(name):
    modem = sb.load(name, receiver="hard")
    assert modem.codebook.abs().square().mean() == pytest.approx(1, abs=1e-5)
    assert np.array_equal(modem.decode(modem.codebook.numpy()) > 0, labels(modem.k))


def test_hamming_layout():
    x = sb.load("qpsk+hamming").encode([1, 0, 0, 0, 0, 0, 1, 1])
    assert (x.real < 0).astype(int).tolist() == [1, 0, 0, 0, 1, 1, 0]
    assert (x.imag < 0).astype(int).tolist() == [0, 0, 1, 1, 1, 0, 0]
    steps = sb.load("dbpsk+hamming").encode([1, 0, 0, 0])
    np.testing.assert_allclose(steps, [1, -1, -1, -1, -1, 1, -1, -1], atol=1e-6)


def test_the_scale_of_a_codebook_does_not_matter():
    square = np.array([1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j])
    for scale in (1, 10, 1e-20):
        torch.testing.assert_close(sb.load(scale * square).codebook, sb.load("qpsk").codebook)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float16, ">f8"])
def test_numpy_of_any_type_and_shape(small_model, dtype):
    bits = labels(4)[::-1].reshape(2, 8, 4).astype(dtype)
    x = small_model.encode(bits)
    assert (type(x), x.shape) == (np.ndarray, (2, 8, 4))
    llr = small_model.decode(0.5j * x.astype(complex), sb.CSI(h_sr=np.ones((2, 8)), h_rd=0.5j))
    assert type(llr) is np.ndarray
    assert np.array_equal(llr > 0, bits)


def test_an_unbound_codebook_takes_the_channel_from_the_csi():
    for channel in ("awgn", "rayleigh", "relay"):
        bound = sb.load("qpsk+hamming", channel=channel)
        _, (y, csi, _) = receive(bound, channel, 10, 0 if channel == "relay" else None)
        assert torch.equal(sb.load("qpsk+hamming").decode(y, csi), bound.decode(y, csi))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.encode([0, 1, 2, 0]), "zeros and ones"),
        (lambda m: m.encode([0, 1]), r"\[\.\.\., 4\]"),
        (lambda m: m.decode(np.ones(4)), "needs h_sr"),
        (lambda m: m.decode(np.ones((3, 4)), sb.CSI(h_sr=np.ones(2), h_rd=1)), r"h_sr .* \[3\]"),
        (lambda m: m.decode(np.full(4, np.nan), sb.CSI(h_sr=1, h_rd=1)), "NaN"),
        (lambda m: sb.load("qpsk").decode([1]), "needs noise_power"),
        (lambda m: sb.load(np.ones((3, 2))), r"2\*\*k"),
        (lambda m: sb.Modem(17, 8).codebook, "limit is 16"),
    ],
)
def test_bad_arguments_are_named(small_model, call, message):
    with pytest.raises(sb.InputError, match=message):
        call(small_model)


def test_a_users_receiver():
    class Negated(sb.Receiver):
        def forward(self, y, csi, codebook):
            return -(y * codebook[0].conj()).real

    [point] = sb.simulate(sb.load("bpsk", receiver=Negated()), ebn0=4)
    assert point.receiver == "Negated"
    assert point.ber == pytest.approx(1.25e-2, rel=0.1)


def test_model_files_keep_everything(small_model, tmp_path):
    small_model.save(tmp_path / "a:b.safetensors")
    again = sb.load(tmp_path / "a:b.safetensors")
    _, (y, csi, _) = receive(small_model, "relay", 10, 0)
    assert torch.equal(again.decode(y, csi), small_model.decode(y, csi))
    assert (again.link, again.history) == (small_model.link, small_model.history)
    assert again.recipe["settings"]["steps"] == 120
    assert sb.load(f"{tmp_path}/a:b.safetensors:loop").receiver_name == "loop"
    with pytest.raises(sb.InputError, match="exists"):
        small_model.save(tmp_path / "a:b.safetensors")

    sb.load(random_codebook(3, 2), receiver="nearest").save(tmp_path / "c.safetensors")
    assert sb.load(tmp_path / "c.safetensors").receiver_name == "nearest"


def test_damaged_and_foreign_files_are_refused(small_model, tmp_path):
    path = tmp_path / "model.safetensors"
    small_model.save(path)
    good = path.read_bytes()
    future = {"shortblock": json.dumps({"format": 99, "checksum": ""})}
    cases = {
        good[:-1] + bytes([good[-1] ^ 1]): "checksum",
        good.replace(b"variable", b"variablE"): "checksum",
        good[:-100]: "damaged",
        b"": "damaged",
        pickle.dumps({"a": 1}): "not a model file",
        safetensors.torch.save({"a": torch.ones(1)}): "not a shortblock model",
        safetensors.torch.save({"a": torch.ones(1)}, future): "upgrade",
    }
    for data, message in cases.items():
        path.write_bytes(data)
        with pytest.raises(sb.InputError, match=message):
            sb.load(path)
