import numpy as np
import pytest
from fec.signals import bpsk_llrs, failures

import shortblock as sb

# Hamming(7,4) as H = [P | I].
CHECKS = np.array([[1, 1, 0, 1, 1, 0, 0], [1, 0, 1, 1, 0, 1, 0], [0, 1, 1, 1, 0, 0, 1]])


def alist(matrix, padded=True):
    lists = [[np.flatnonzero(row) + 1 for row in side] for side in (matrix.T, matrix)]
    widths = [max(map(len, side)) for side in lists]
    lines = [matrix.shape[::-1], widths, *([len(ones) for ones in side] for side in lists)]
    for side, width in zip(lists, widths, strict=True):
        lines += [[*ones, *[0] * (width - len(ones)) * padded] for ones in side]
    return "".join(" ".join(map(str, line)) + "\n" for line in lines)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_every_form_of_a_matrix_gives_the_same_code(tmp_path):
    generator = sb.load_code("hamming").encode(np.eye(4))
    (tmp_path / "a.alist").write_text(alist(CHECKS))
    (tmp_path / "b.alist").write_text("# transposed\r\n" + alist(CHECKS.T, padded=False))
    np.savetxt("c.txt", CHECKS, "%d")
    np.save("d.npy", generator)
    np.savez("e.npz", H=CHECKS[::-1])
    np.savetxt("my_parity.csv", [*CHECKS, CHECKS[0] ^ CHECKS[1]], "%d", ",")
    for name in ("a.alist", "b.alist", "c.txt", "d.npy", "e.npz", "my_parity.csv:bp"):
        np.testing.assert_array_equal(sb.load_code(name).encode(np.eye(4)), generator)


def test_a_matrix_of_no_standard_form_must_be_named(cli, refused):
    np.savetxt("5g.txt", CHECKS[::-1], "%d")
    assert "--matrix parity" in refused("simulate bpsk+5g.txt")
    assert sb.load("bpsk+5g.txt", matrix="generator").k == 3
    done = cli("simulate bpsk+5g.txt qpsk --matrix parity --ebn0 4 --max-blocks 1000")
    assert "parity-check matrix: 4 information bits in 7" in done.err
    assert "drop --matrix" in refused("simulate qpsk --matrix parity")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda text: text[:-8], "cut short"),
        (lambda text: text.replace("2 3 4 7", "2 3 4 6"), "different matrices"),
        (lambda text: text.replace("7 3", "70000 3"), "from 1 to 8,192"),
        (lambda text: text.replace("7 3", "7 -3"), "not '-3'"),
        (lambda text: "7", "two sizes"),
    ],
)
def test_a_damaged_alist_is_refused(tmp_path, change, words):
    (tmp_path / "h.alist").write_text(change(alist(CHECKS)))
    with pytest.raises(sb.InputError, match=words):
        sb.load_code("h.alist")


def test_a_long_sparse_code_gets_belief_propagation(tmp_path):
    random, band = np.random.default_rng(0), np.kron(np.eye(84, dtype=int), np.ones(6, int))
    checks = np.vstack([band[:, random.permutation(504)] for _ in range(3)])  # Gallager's (3,6)
    (tmp_path / "h.alist").write_text(alist(checks))
    code = sb.load_code("h.alist")
    bits, llr = bpsk_llrs(code, 2.5, 60)
    assert (code.decoder.name, code.k) == ("bp", 254)
    assert not (code.encode(bits).numpy() @ checks.T % 2).any()
    assert (
        failures(code.decide(llr), bits)
        <= 3
        < failures(code.with_decoder("osd2").decide(llr), bits)
    )
