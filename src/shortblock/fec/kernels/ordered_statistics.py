"""Ordered-statistics decoding on the columns of the parity-check matrix, 64 checks to a word.

The least reliable independent columns are made a basis. Every other column then lists the basis
bits that flip with its own bit, and the syndrome lists those that flip if none of them does.
"""
# mypy: disable-error-code="assignment, arg-type, call-overload, index, no-any-return, operator"

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from shortblock.fec.kernels import Flags, Floats, Places, kernel

Words = NDArray[uint64]
_ONE = uint64(1)


@kernel
def decode(llr: Floats, ranking: Places, checks: Words, order: int) -> Flags:
    """The best codewords `[blocks, n]`. `ranking` has each block's bits from the least reliable."""
    n, size = checks.shape
    words = llr > 0
    columns = np.empty((size, n + 1), uint64)
    basis, free = np.empty(64 * size, np.int64), np.empty(n, np.int64)
    flips, flip_costs = np.empty((n, size), uint64), np.empty(n, np.float32)
    costs, least = np.zeros(64 * size, np.float32), np.zeros(n + 1, np.float32)
    for block in range(len(llr)):
        word, ranked = words[block], ranking[block]
        for w in range(size):
            syndrome = uint64(0)
            for j in range(n):
                columns[w, j] = checks[ranked[j], w]
                syndrome ^= checks[j, w] * uint64(word[j])
            columns[w, n] = syndrome
        rows = _eliminate(columns)
        k = 0
        for j in range(n):
            cost = abs(llr[block, ranked[j]])
            if rows[j] < 0:
                free[k], flip_costs[k] = ranked[j], cost
                for w in range(size):
                    flips[k, w] = columns[w, j]
                k += 1
            else:
                basis[rows[j]], costs[rows[j]] = ranked[j], cost
                least[j - k + 1] = least[j - k] + cost
        rest = columns[:, n].copy()
        for place in _search(rest, flips, flip_costs[:k], costs, least, order):
            word[free[place]] ^= True
            for w in range(size):
                rest[w] ^= flips[place, w]
        for row in range(n - k):
            word[basis[row]] ^= rest[row >> 6] >> uint64(row & 63) & _ONE != 0
    return words


@kernel
def _eliminate(columns: Words) -> Places:
    """Gauss-Jordan, in place. Returns the pivot row of each column, or −1 for a dependent one."""
    size, count = columns.shape
    rows, used = np.full(count - 1, -1), np.zeros(size, uint64)
    for j in range(count - 1):
        at = 0
        while at < size and not columns[at, j] & ~used[at]:
            at += 1
        if at == size:
            continue
        unused = columns[at, j] & ~used[at]
        bit = unused & ~(unused - _ONE)
        used[at] |= bit
        rows[j] = 64 * at + _weight(bit - _ONE)
        for w in range(size):
            others = columns[w, j] & ~bit if w == at else columns[w, j]
            for later in range(uint64(j + 1), uint64(count)):
                columns[w, later] ^= others if columns[at, later] & bit else uint64(0)
    return rows


@kernel
def _search(
    syndrome: Words, flips: Words, flip_costs: Floats, costs: Floats, least: Floats, order: int
) -> Places:
    """The cheapest choice of up to `order` flips, with the basis bits that follow them.

    `flip_costs` ascends, and `least[w]` is the least that w basis bits can cost. Both bounds are
    exact, so the answer is that of trying every pattern.
    """
    k, size = len(flip_costs), len(syndrome)
    places, spent = np.zeros(order + 1, np.int64), np.zeros(order + 1, np.float32)
    sums = np.empty((order + 1, size), uint64)
    for w in range(size):
        sums[0, w] = syndrome[w]
    best, chosen, found = _cost(sums, 0, costs), np.empty(order, np.int64), 0
    for count in range(1, order + 1):
        depth, places[0] = 0, 0
        while depth >= 0:
            at, left, before = places[depth], count - depth, spent[depth]
            if at + left <= k and before + left * flip_costs[at] < best:
                if left > 1:
                    for w in range(size):
                        sums[depth + 1, w] = sums[depth, w] ^ flips[at, w]
                    depth += 1
                    places[depth], spent[depth] = at + 1, before + flip_costs[at]
                    continue
                head = sums[depth, 0]
                for last in range(uint64(at), uint64(k)):
                    paid = before + flip_costs[last]
                    if paid >= best:
                        break
                    if paid + least[_weight(head ^ flips[last, 0])] >= best:
                        continue
                    for w in range(size):
                        sums[count, w] = sums[depth, w] ^ flips[last, w]
                    paid += _cost(sums, count, costs)
                    if paid < best:
                        best, found, places[depth] = paid, count, last
                        for flip in range(count):
                            chosen[flip] = places[flip]
            depth -= 1
            places[depth] += 1
    return chosen[:found]


@kernel
def _cost(sums: Words, row: int, costs: Floats) -> np.float32:
    """That of the basis bits in one `row` of `sums`."""
    total = np.float32(0)
    for w in range(sums.shape[1]):
        word = sums[row, w]
        for bit in range(64):
            total += costs[uint64(64 * w + bit)] if word >> uint64(bit) & _ONE else np.float32(0)
    return total


@kernel
def _weight(word: uint64) -> uint64:
    """The number of ones. LLVM knows these steps, and makes them one instruction."""
    word -= word >> _ONE & uint64(0x5555555555555555)
    word = (word & uint64(0x3333333333333333)) + (word >> uint64(2) & uint64(0x3333333333333333))
    word = word + (word >> uint64(4)) & uint64(0x0F0F0F0F0F0F0F0F)
    return word * uint64(0x0101010101010101) >> uint64(56)
