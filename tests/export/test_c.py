import ctypes
import shutil
import subprocess

import numpy as np
import pytest
import torch
from oracles import assert_llrs_close, receive

import shortblock as sb
from shortblock.export import c_source

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")


def called(function, *inputs, outputs):
    """`function` on each row of the tensors `inputs`."""
    arrays = [(torch.view_as_real(at) if at.is_complex() else at).contiguous() for at in inputs]
    found = np.empty((len(inputs[0]), outputs), np.float32)
    for *block, out in zip(*(at.reshape(len(at), -1).numpy() for at in arrays), found, strict=True):
        function(*(at.ctypes.data_as(ctypes.c_void_p) for at in (*block, out)))
    return found


def test_two_exports_are_strict_c99_link_together_and_equal_their_modems(tmp_path):
    m8, qam = sb.load("matched-8"), sb.load("16qam", channel="awgn")
    qam.name = "*/ a name\\\nthat is not C"
    written = sb.export_modem(m8, tmp_path / "m8.c") | sb.export_modem(qam, tmp_path / "16-qam.c")
    assert written[tmp_path / "m8.c"] == "C99, built, and equal to the modem"
    assert (
        "void m8_decode(const float *y, const float *h_sr, const float *h_rd, float *llr);"
        in (tmp_path / "m8.h").read_text()
    )
    strict = (
        "cc -std=c99 -pedantic -Wall -Wextra -Werror -shared -fPIC m8.c 16-qam.c -o both.so -lm"
    )
    subprocess.run(strict.split(), cwd=tmp_path, check=True)
    library = ctypes.CDLL(tmp_path / "both.so")

    bits, (y, csi, _) = receive(m8, m8.link, 22, 0, blocks=300)
    x = torch.view_as_real(m8.encode(bits)).flatten(1)
    np.testing.assert_allclose(called(library.m8_encode, 1e9 * bits, outputs=14), x, atol=1e-6)
    llr = called(library.m8_decode, y, csi.h_sr, csi.h_rd, outputs=8)
    assert_llrs_close(llr, m8.decode(y, csi), 0.02)
    _, (y, csi, _) = receive(qam, "awgn", 8)
    llr = called(library.modem_16_qam_decode, y, csi.noise_power, outputs=4)
    assert_llrs_close(llr, qam.decode(y, csi))


class Bpsk(sb.Modem):
    def __init__(self):
        super().__init__(1, 1)

    def encode(self, bits):
        return (2 * bits - 1) * (1 + 0j)

    def decode(self, y, csi):
        return 4 * y.real


def test_c_that_differs_or_is_too_large_is_not_kept(tmp_path, monkeypatch):
    tidy = c_source._private
    with monkeypatch.context() as patch:
        patch.setattr(c_source, "_private", lambda *given: tidy(*given).replace("a * b", "a + b"))
        with pytest.raises(sb.InputError, match="is wrong in C"):
            sb.export_modem(Bpsk(), tmp_path / "a.c")
    monkeypatch.setattr(c_source, "MAX_STACK", 8)
    with pytest.raises(sb.InputError, match="KiB of stack"):
        sb.export_modem(Bpsk(), tmp_path / "a.c")
    assert not list(tmp_path.iterdir())


def test_without_a_compiler_it_says_that_it_is_not_checked(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "not checked" in sb.export_modem(Bpsk(), tmp_path / "a.c")[tmp_path / "a.c"]
