"""Viterbi's and the BCJR recursions round a tail-biting trellis, with blocks in the vector lanes.

Each takes the branch metrics `[sections, labels, blocks]` and a list of runs. A run decodes one
of the `blocks`, with its path pinned to one of the `starts`, or free if that is −1. A free run
first goes over the last `warm` sections, to learn where paths are likely to start.
"""
# mypy: disable-error-code="assignment, arg-type, call-overload, index, no-any-return, operator"

import numpy as np
from numpy import float32, uint64
from numpy.typing import NDArray

from shortblock.fec.kernels import Floats, Places, kernel

LANES = 64
NEVER = -1e30


@kernel
def viterbi(
    metrics: Floats,
    fresh: Places,
    labels: Places,
    states: int,
    blocks: Places,
    starts: Places,
    warm: int,
) -> tuple[NDArray[np.uint8], Floats, Floats]:
    """Each run's inputs `[sections, runs]`, their path's metric, and bounds `[states, runs]`.

    The metric is NEVER where the path does not end as it starts. No closed path through a state
    has a higher metric than the state's bound, which is what the state gained in one lap.
    """
    sections, runs = len(fresh), len(blocks)
    inputs, found = np.empty((sections, runs), np.uint8), np.empty(runs, float32)
    bounds = np.empty((states, runs), float32)
    gamma = np.zeros((sections, metrics.shape[1], LANES), float32)
    old, new = np.empty((states, LANES), float32), np.empty((states, LANES), float32)
    choices = np.empty((sections, states, LANES), np.uint8)
    for first in range(0, runs, LANES):
        width = min(LANES, runs - first)
        _load(metrics, blocks[first : first + width], gamma)
        _start(starts[first : first + width], old)
        for step in range(-warm, sections):
            t = step % sections
            if step == 0:
                for s in range(states):
                    for lane in range(width):
                        bounds[s, uint64(first + lane)] = -old[s, lane]
            _add_compare_select(old, gamma[t], uint64(fresh[t]), labels[t], new, choices[t])
            old, new = new, old
        state, top = np.zeros(LANES, uint64), np.full(LANES, -np.finfo(float32).max)
        for s in range(states):
            for lane in range(width):
                bounds[s, uint64(first + lane)] += old[s, lane]
            for lane in range(LANES):
                state[lane] = uint64(s) if old[s, lane] > top[lane] else state[lane]
                top[lane] = max(old[s, lane], top[lane])
        # The best last state is a poor guess, but the start that its path leads back to is good.
        _trace_back(choices, fresh, state, inputs, first, width)
        for lane in range(width):
            if starts[first + lane] >= 0:
                state[lane] = starts[first + lane]
        last = state.copy()
        _trace_back(choices, fresh, state, inputs, first, width)
        for lane in range(width):
            closed, run = state[lane] == last[lane], first + lane
            gained = old[last[lane], lane] if starts[run] >= 0 else bounds[last[lane], run]
            found[run] = gained if closed else NEVER
    return inputs, found, bounds


@kernel
def _add_compare_select(
    old: Floats,
    gamma: Floats,
    fresh: uint64,
    labels: Places,
    new: Floats,
    choices: NDArray[np.uint8],
) -> None:
    """One section. The branches into state s are s + j·states, and `choices` keeps the best j."""
    states = uint64(len(old))
    for s in range(states):
        other = s + states if fresh else s
        p, q, a, b = s >> fresh, other >> fresh, uint64(labels[s]), uint64(labels[other])
        for lane in range(LANES):
            x, y = old[p, lane] + gamma[a, lane], old[q, lane] + gamma[b, lane]
            new[s, lane], choices[s, lane] = max(x, y), y > x
    for j in range(2, 1 << fresh):
        for s in range(states):
            branch = s + uint64(j) * states
            p, a = branch >> fresh, uint64(labels[branch])
            for lane in range(LANES):
                x, y = new[s, lane], old[p, lane] + gamma[a, lane]
                new[s, lane] = max(x, y)
                choices[s, lane] = max(choices[s, lane], np.uint8(j if y > x else 0))


@kernel
def _trace_back(
    choices: NDArray[np.uint8],
    fresh: Places,
    state: NDArray[uint64],
    inputs: NDArray[np.uint8],
    first: int,
    width: int,
) -> None:
    states = uint64(choices.shape[1])
    for t in range(len(fresh) - 1, -1, -1):
        shift, mask = uint64(fresh[t]), uint64((1 << fresh[t]) - 1)
        for lane in range(uint64(width)):
            branch = state[lane] + states * uint64(choices[t, state[lane], lane])
            inputs[t, uint64(first) + lane], state[lane] = branch & mask, branch >> shift


@kernel
def bcjr(
    metrics: Floats,
    fresh: Places,
    labels: Places,
    states: int,
    blocks: Places,
    starts: Places,
    warm: int,
    outputs: Places,
    count: int,
) -> tuple[Floats, Floats]:
    """The log mass of the paths with each output `[sections, count, runs]`, and with each start.

    `outputs` gives each branch one of `count` values, as `labels` does.
    """
    sections, runs = len(fresh), len(blocks)
    masses = np.empty((sections, count, runs), float32)
    through = np.empty((states, runs), float32)
    gamma = np.zeros((sections, metrics.shape[1], LANES), float32)
    rows = sections + 1  # so that no step writes where it reads
    alpha, mass = np.empty((rows, states, LANES), float32), np.empty((count, LANES), float32)
    old, new = np.empty((states, LANES), float32), np.empty((states, LANES), float32)
    for first in range(0, runs, LANES):
        width = min(LANES, runs - first)
        _load(metrics, blocks[first : first + width], gamma)
        _start(starts[first : first + width], alpha[-warm % rows])
        for step in range(-warm, sections - 1):
            t, shift = step % sections, uint64(fresh[step % sections])
            _extend(alpha[step % rows], gamma[t], shift, labels[t], alpha[(step + 1) % rows], True)
        _start(starts[first : first + width], old)
        for step in range(sections + warm - 1, -1, -1):
            t, shift = step % sections, uint64(fresh[step % sections])
            if step < sections:
                _sum_branches(alpha[t], gamma[t], old, shift, labels[t], outputs[t], mass)
                for output in range(count):
                    for lane in range(width):
                        masses[t, output, uint64(first + lane)] = mass[output, lane]
            _extend(old, gamma[t], shift, labels[t], new, False)
            old, new = new, old
        for s in range(states):
            for lane in range(width):
                through[s, uint64(first + lane)] = alpha[0, s, lane] + old[s, lane]
    return masses, through


@kernel
def _extend(
    old: Floats, gamma: Floats, fresh: uint64, labels: Places, new: Floats, forward: bool
) -> None:
    """One section of α or β. A lone branch is added twice, which scales all states alike."""
    states = uint64(len(old))
    # Going forward, state s gathers the branches s + j·states. Backward, s·2^fresh + j.
    gap, spread = (states, uint64(0)) if forward else (uint64(1), fresh)
    shift, mask = fresh - spread, states - uint64(1)
    for s in range(states):
        branch = s << spread
        other = branch + gap if fresh else branch
        p, q = branch >> shift & mask, other >> shift & mask
        a, b = uint64(labels[branch]), uint64(labels[other])
        for lane in range(LANES):
            new[s, lane] = _log_add(old[p, lane] + gamma[a, lane], old[q, lane] + gamma[b, lane])
    for j in range(2, 1 << fresh):
        for s in range(states):
            branch = (s << spread) + uint64(j) * gap
            p, a = branch >> shift & mask, uint64(labels[branch])
            for lane in range(LANES):
                new[s, lane] = _log_add(new[s, lane], old[p, lane] + gamma[a, lane])


@kernel
def _sum_branches(
    alpha: Floats,
    gamma: Floats,
    beta: Floats,
    fresh: uint64,
    labels: Places,
    outputs: Places,
    mass: Floats,
) -> None:
    states = uint64(len(alpha))
    mass.fill(NEVER)
    for branch in range(states << fresh):
        s, p = branch & (states - uint64(1)), branch >> fresh
        a, output = uint64(labels[branch]), uint64(outputs[branch])
        for lane in range(LANES):
            paths = alpha[p, lane] + gamma[a, lane] + beta[s, lane]
            mass[output, lane] = _log_add(mass[output, lane], paths)


@kernel
def _log_add(x: float32, y: float32) -> float32:
    """ln(eˣ + eʸ) within 0.004: ln(1 + e⁻ᵈ) is nearly ln 2·(1 − d/10.6)⁸."""
    near = max(float32(1) - abs(x - y) * float32(1 / 10.6), float32(0))
    near *= near
    near *= near
    return max(x, y) + float32(0.693) * near * near


@kernel
def _load(metrics: Floats, blocks: Places, gamma: Floats) -> None:

    for t in range(len(metrics)):
        for label in range(metrics.shape[1]):
            for lane in range(len(blocks)):
                gamma[t, label, lane] = metrics[t, label, uint64(blocks[lane])]


@kernel
def _start(starts: Places, metric: Floats) -> None:
    metric.fill(0 if starts[0] < 0 else NEVER)
    for lane in range(len(starts)):
        metric[starts[lane], lane] = 0
