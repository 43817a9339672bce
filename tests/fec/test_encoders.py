import math

import numpy as np
import pytest
import torch

import shortblock as sb
from shortblock.core.labels import label_table
from shortblock.core.random_streams import keyed_generator, random_bits
from shortblock.fec.polar_sequence import RELIABILITY


def messages(code, count=6):
    return random_bits((count, code.k), keyed_generator("messages", code.name))


@pytest.mark.parametrize(
    ("name", "distance", "count"),
    [
        ("hamming", 3, 7),
        ("golay", 8, 759),
        ("rm-32-16", 8, 620),
        ("rm-64-7", 32, 126),
        ("bch-15-7", 5, 18),
        ("bch-31-16", 7, 155),
        ("bch-63-16", 23, 1890),
        ("ebch-32-16", 8, 620),
        ("small-32-11", 10, 64),
        ("small-32-10", 12, 240),
        ("small-32-6", 16, 62),
        ("small-6-2", 4, 3),
    ],
)
def test_the_lightest_words_are_those_of_the_literature(name, distance, count):
    code = sb.load_code(name)
    weights = code.encode(label_table(code.k)).sum(1)[1:]
    assert (weights.min(), (weights == distance).sum()) == (distance, count)


@pytest.mark.parametrize(
    ("name", "octal"),
    [
        ("bch-63-36", 0o1033500423),
        ("bch-127-64", 0o1206534025570773100045),
        ("bch-255-239", 0o267543),
    ],
)
def test_bch_polynomials_are_the_tabulated_ones(name, octal):
    code = sb.load_code(name)
    word = code.encode(np.eye(code.k)[-1])
    assert int("".join(str(int(bit)) for bit in word), 2) == octal


def test_the_small_block_code_has_the_standards_columns_and_repeats_them():
    generator = sb.load_code("small-40-11").encode(np.eye(11)).astype(int)
    columns = {
        0: "1" * 32,
        1: "11001100100101011010010111010010",
        10: "11111111111111110000111101000010",
    }
    for bit, column in columns.items():
        assert "".join(map(str, generator[bit])) == column + column[:8]


@pytest.mark.parametrize(
    ("name", "polynomials"),
    [
        ("tbcc-128-64", (0o515, 0o677)),
        ("tbcc-128-64-m6", (0o133, 0o171)),
        ("tbcc-120-40", (0o133, 0o171, 0o165)),
    ],
)
def test_tail_biting_words_are_a_shift_registers(name, polynomials):
    code, memory = sb.load_code(name), polynomials[0].bit_length() - 1
    bits, register, word = messages(code)[0].int().tolist(), 0, []
    for bit in bits[-memory:] + bits:
        register = register >> 1 | bit << memory
        word += [(register & taps).bit_count() % 2 for taps in polynomials]
    assert code.encode(bits).tolist() == word[-code.n :]


@pytest.mark.parametrize(
    ("n", "k"), [(128, 64), (64, 32), (120, 60), (100, 25), (140, 40), (1080, 400), (864, 200)]
)
def test_polar_words_are_sionnas(n, k):
    with torch.random.fork_rng([]):
        from sionna.phy.fec.polar import Polar5GEncoder
    code = sb.load_code(f"polar-{n}-{k}")
    bits = messages(code)
    assert torch.equal(code.encode(bits), Polar5GEncoder(k, n, device="cpu")(bits))


def standard_polar(a, e):
    """TS 38.212 for 12 to 19 bits, step by step, for an `e` that needs no shortening."""
    c = [*a, 0, 0, 0, 0, 0, 0]
    for i in range(len(a)):
        if c[i]:
            for offset in (0, 1, 6):  # D⁶ + D⁵ + 1
                c[i + offset] ^= 1
    c = [*a, *c[-6:]]
    n1 = math.ceil(math.log2(e))
    n1 -= e <= 9 / 8 * 2 ** (n1 - 1) and len(c) / e < 9 / 16
    n = 2 ** max(min(n1, math.ceil(math.log2(8 * len(c))), 10), 5)
    pattern = [0, 1, 2, 4, 3, 5, 6, 7, 8, 16, 9, 17, 10, 18, 11, 19]
    pattern += [12, 20, 13, 21, 14, 22, 15, 23, 24, 25, 26, 28, 27, 29, 30, 31]
    j = [pattern[32 * i // n] * (n // 32) + i % (n // 32) for i in range(n)]
    frozen = set()
    if e < n:
        weak = 3 * n / 4 - e / 2 if e >= 3 * n / 4 else 9 * n / 16 - e / 4
        frozen = {*j[: n - e], *range(math.ceil(weak))}
    used = [i for i in RELIABILITY if i < n and i not in frozen][-len(c) - 3 :]
    parity = used[:3]
    if e - len(c) + 3 > 192:
        lightest = min(i.bit_count() for i in used[3:])
        parity[2] = [i for i in used[3:] if i.bit_count() == lightest][-1]
    u, y, data = [0] * n, [0] * 5, iter(c)
    for i in range(n):
        y = [*y[1:], y[0]]
        if i in parity:
            u[i] = y[0]
        elif i in used:
            u[i] = next(data)
            y[0] ^= u[i]
    kernel = np.ones((1, 1), int)
    while len(kernel) < n:
        kernel = np.kron(kernel, [[1, 0], [1, 1]])
    d = (u @ kernel % 2)[j]
    sent = iter([d[i % n] if e >= n else d[i + n - e] for i in range(e)])
    side = next(t for t in range(e) if t * (t + 1) // 2 >= e)
    triangle = [[next(sent, None) for _ in range(side - row)] for row in range(side)]
    read = (triangle[row][column] for column in range(side) for row in range(side - column))
    return [bit for bit in read if bit is not None]


@pytest.mark.parametrize(("n", "k"), [(64, 12), (100, 16), (80, 19), (216, 14), (300, 19)])
def test_short_polar_words_have_the_standards_parity_bits(n, k):
    code = sb.load_code(f"polar-{n}-{k}")
    for bits in messages(code).int().tolist():
        assert code.encode(bits).tolist() == standard_polar(bits, n)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("golai", "did you mean 'golay'"),
        ("golay-24-12", "write golay"),
        ("polar", "write polar-N-K"),
        ("polar-64-128", "N coded and K information"),
        ("polar-32-11", "use small-32-11"),
        ("polar-40-32", "from 43"),
        ("bch-63-35", "30, 36, 39"),
        ("ebch-63-36", "8, 16, 32, 64"),
        ("rm-32-15", "1, 6, 16, 26"),
        ("small-32-12", "from 1 to 11"),
        ("small-11-11", "two messages the same word"),
        ("tbcc-128-64-m14", "-m2 to -m8"),
        ("tbcc-128-64:scl8", "viterbi, ml, osd"),
        ("ebch-128-64:ml", "use osd"),
        ("ebch-128-64:osd12", "use osd7"),
        ("ldpc-106-100", "at least 108"),
    ],
)
def test_a_code_that_does_not_exist_is_refused_with_one_that_does(name, words):
    with pytest.raises(sb.InputError, match=words):
        sb.load_code(name)
