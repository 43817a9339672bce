"""Successive-cancellation list decoding with min-sum updates (Tal and Vardy).

Arrays are `[row, lane]`, flattened, and a lane is one path of one block: path·blocks + block.
A node of 2^s bits has its LLRs, here ln P(0)/P(1), in rows 2^s to 2^(s+1), and its re-encoded bits,
as ±1, in its own rows of `signs`. Paths are copied late: a node keeps the lane that each of its
paths came from, and its parent's rows are moved when it ends.
"""
# mypy: disable-error-code="assignment, arg-type, call-overload, index, no-any-return, operator"

import math

import numpy as np
from numpy import float32, int32, uint64
from numpy.typing import NDArray

from shortblock.fec.kernels import Flags, Floats, Places, kernel

Lanes = NDArray[np.uint32]
_LANES, _NEVER = 128, 1e30


@kernel
def decode(
    llr: Floats,
    rows: Places,
    sent: Places,
    prior: Floats,
    free: Flags,
    checks: NDArray[int32],
    message: Places,
    paths: int,
    bits: Flags,
    passed: Flags,
) -> None:
    """Fill `bits` and `passed` for those `rows` of `llr`.

    `free` marks the inputs that carry the message and its CRC. `checks` has a bit for each parity
    equation that an input is in. An input that is not free meets its equation, or else is 0.
    """
    length, blocks = len(free), max(_LANES // paths, 16)
    width = paths * blocks
    beliefs, signs = np.zeros((2 * length, width), float32), np.empty((length, width), float32)
    for first in range(0, len(rows), blocks):
        group = rows[first : first + blocks]
        for bit in range(length):
            for lane in range(blocks):
                beliefs[length + bit, lane] = prior[bit]
        for block, row in enumerate(group):
            for place in range(len(sent)):
                beliefs[uint64(length + sent[place]), block] -= llr[row, place]
        for bit in range(length, 2 * length):
            for lane in range(uint64(blocks), uint64(width)):
                beliefs[bit, lane] = beliefs[bit, lane - uint64(blocks)]
        costs, syndromes = _descend(beliefs, signs, free, checks, blocks)
        # The transform is its own inverse, so it turns the codewords back into its inputs.
        half = 1
        while half < length:
            for start in range(0, length, 2 * half):
                _combine(signs.ravel(), uint64(start * width), uint64(half * width))
            half *= 2
        for block, row in enumerate(group):
            best = block
            for lane in range(block + blocks, width, blocks):
                if (syndromes[lane] != 0, costs[lane]) < (syndromes[best] != 0, costs[best]):
                    best = lane if costs[lane] < _NEVER / 2 else best
            passed[row] = syndromes[best] == 0
            for place in range(len(message)):
                bits[row, place] = signs[uint64(message[place]), best] < 0


@kernel
def _descend(
    beliefs: Floats, signs: Floats, free: Flags, checks: NDArray[int32], blocks: int
) -> tuple[Floats, NDArray[int32]]:
    """Decide every input in turn. Returns each path's cost, and the equations that it fails."""
    length, width = signs.shape
    flat, flat_signs, listed = beliefs.ravel(), signs.ravel(), width > blocks
    costs, syndromes = np.zeros(width, float32), np.zeros(width, int32)
    costs[blocks:] = _NEVER
    # The origins of the node that has just ended, and of each level's finished left child.
    origins, left = np.empty(width, np.uint32), np.empty((11, width), np.uint32)
    moved, left_moved = False, np.zeros(11, np.bool_)
    spare, ranks = np.empty(2 * width, float32), np.empty(2 * width, int32)
    half = length
    for bit in range(length):
        while half > 1:
            half //= 2
            _check_node(flat, uint64(half * width))
        moved = listed and free[bit]
        for lane in range(width):
            origins[lane] = lane
        if moved:
            _fork(beliefs[1], costs, syndromes, blocks, signs[bit], origins, spare, ranks)
        else:
            for lane in range(width):
                belief = beliefs[1, lane]
                one = belief < 0 if free[bit] else syndromes[lane] & checks[bit] != 0
                signs[bit, lane] = -1 if one else 1
                costs[lane] += max(belief if one else -belief, float32(0))
        for lane in range(width):
            syndromes[lane] ^= checks[bit] if signs[bit, lane] < 0 else 0

        level = 0
        while bit & half:  # a right child has ended, and with it its parent
            start = bit + 1 - 2 * half
            if moved:
                _move(signs, start, half, origins, spare)
            _combine(flat_signs, uint64(start * width), uint64(half * width))
            if left_moved[level]:
                moved = True
                for lane in range(width):
                    origins[lane] = left[level, origins[lane]]
            half, level = 2 * half, level + 1
        if half < length:
            left_moved[level] = moved
            if moved:
                for lane in range(width):
                    left[level, lane] = origins[lane]
                _move(beliefs, 2 * half, 2 * half, origins, spare)
            _bit_node(flat, flat_signs, uint64((bit + 1 - half) * width), uint64(half * width))
    return costs, syndromes


@kernel
def _fork(
    beliefs: Floats,
    costs: Floats,
    syndromes: NDArray[int32],
    blocks: int,
    signs: Floats,
    origins: Lanes,
    candidates: Floats,
    ranks: NDArray[int32],
) -> None:
    """Extend each path both ways, and keep the cheaper half of each block's."""
    width, step = uint64(len(costs)), uint64(blocks)
    for lane in range(width):
        candidates[lane] = costs[lane] + max(-beliefs[lane], float32(0))
        candidates[width + lane] = costs[lane] + max(beliefs[lane], float32(0))
    ranks.fill(0)
    for a in range(uint64(0), width + width, step):
        for b in range(uint64(0), a, step):
            for block in range(step):
                later = candidates[b + block] <= candidates[a + block]
                ranks[a + block] += later
                ranks[b + block] += not later
    before = syndromes.copy()
    for a in range(uint64(0), width + width, step):
        source, sign = (a, 1) if a < width else (a - width, -1)
        for block in range(step):
            lane = uint64(ranks[a + block]) * step + block
            if lane < width:
                costs[lane], signs[lane] = candidates[a + block], sign
                origins[lane], syndromes[lane] = source + block, before[source + block]


@kernel
def _check_node(beliefs: Floats, size: uint64) -> None:
    for at in range(size, size + size):
        a, b = beliefs[at + size], beliefs[at + size + size]
        beliefs[at] = math.copysign(min(abs(a), abs(b)), a * b)


@kernel
def _bit_node(beliefs: Floats, signs: Floats, start: uint64, size: uint64) -> None:
    for at in range(size):
        upper = at + size + size
        beliefs[at + size] = beliefs[upper + size] + signs[start + at] * beliefs[upper]


@kernel
def _combine(signs: Floats, start: uint64, size: uint64) -> None:
    for at in range(start, start + size):
        signs[at] *= signs[at + size]


@kernel
def _move(values: Floats, start: int, count: int, origins: Lanes, spare: Floats) -> None:
    for row in range(uint64(start), uint64(start + count)):
        for lane in range(len(origins)):
            spare[lane] = values[row, lane]
        for lane in range(len(origins)):
            values[row, lane] = spare[origins[lane]]
