"""Primitive, narrow-sense BCH codes, and those extended by a parity bit. Data bits come first."""

from shortblock.core.errors import InputError
from shortblock.fec.gf2 import Matrix, cyclic_generator, extended
from shortblock.fec.linear import LinearCode

# The primitive polynomial of each length's field.
_FIELDS = {
    7: 0o13,
    15: 0o23,
    31: 0o45,
    63: 0o103,
    127: 0o211,
    255: 0o435,
    511: 0o1021,
    1023: 0o2011,
}


def bch(n: int, k: int) -> LinearCode:
    return LinearCode(f"bch-{n}-{k}", _generator(f"bch-{n}-{k}", n, k, 0))


def extended_bch(n: int, k: int) -> LinearCode:
    return LinearCode(f"ebch-{n}-{k}", extended(_generator(f"ebch-{n}-{k}", n - 1, k, 1)))


def _generator(name: str, n: int, k: int, added: int) -> Matrix:
    if n not in _FIELDS:
        lengths = ", ".join(str(length + added) for length in _FIELDS)
        raise InputError(f"{name} does not exist: n must be {lengths}")
    # The roots are α, α², … and their conjugates. Each new class of those makes the next code.
    roots: set[int] = set()
    by_size = {}
    for power in range(1, n):
        roots = roots | {(power << shift) % n for shift in range(n.bit_length())}
        by_size[n - len(roots)] = roots
    if k not in by_size:
        nearest = sorted(sorted(by_size, key=lambda size: abs(size - k))[:4])
        raise InputError(f"{name} does not exist: the nearest k are {', '.join(map(str, nearest))}")

    powers = [1]
    while len(powers) < n:
        powers.append(min(powers[-1] << 1, powers[-1] << 1 ^ _FIELDS[n]))
    logs = {value: power for power, value in enumerate(powers)}
    coefficients = [1]
    for root in by_size[k]:  # times (x + α^root)
        scaled = [c and powers[(logs[c] + root) % n] for c in coefficients]
        coefficients = [a ^ b for a, b in zip([*scaled, 0], [0, *coefficients], strict=True)]
    return cyclic_generator(sum(c << power for power, c in enumerate(coefficients)), k)
