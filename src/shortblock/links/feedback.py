"""The relay's loop as a filter, z[t] = u[t] + Σ a_l·z[t−l], and the gain that keeps it stable."""

import math
from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from shortblock.modulation.power import energy

_LONGEST_IN_ONE_PASS = 400
_BISECTIONS = 32


def looped(
    u: Tensor, poles: Mapping[int, Tensor], distort: Callable[[Tensor, slice], Tensor] | None = None
) -> Tensor:
    """z, from an empty loop, for `u` `[..., uses]` and the a_l `[..., uses or 1]` by delay l.

    `distort` is what the relay's hardware does to some uses before they are sent.
    """
    uses = u.shape[-1]
    u, poles = u.movedim(-1, 0).contiguous(), {lag: a.movedim(-1, 0) for lag, a in poles.items()}
    if distort is None and uses > _LONGEST_IN_ONE_PASS:
        return _in_segments(u, poles).movedim(0, -1)
    return _recursion(u, poles, [], distort).movedim(0, -1)


def _recursion(
    u: Tensor,
    poles: Mapping[int, Tensor],
    before: list[Tensor],
    distort: Callable[[Tensor, slice], Tensor] | None = None,
) -> Tensor:
    """Time runs along the first axis. `before` is what was sent earlier, oldest first."""
    sent = list(before)
    each = {delay: a.expand(len(u), *a.shape[1:]).unbind() for delay, a in poles.items()}
    for t, z in enumerate(u.unbind()):
        for delay, a in each.items():
            if delay <= len(sent):
                z = z.addcmul(a[t], sent[-delay])
        sent.append(z if distort is None else distort(z[..., None], slice(t, t + 1))[..., 0])
    return torch.stack(sent[len(before) :])


def _in_segments(u: Tensor, poles: Mapping[int, Tensor]) -> Tensor:
    """The same in about 3·√uses steps, as a long frame has too few others to fill a step.

    All segments run at once from an empty loop. Each then adds its response to what the one before
    it left there.
    """
    uses, order = len(u), max(poles)
    size = max(math.isqrt(uses), order)
    count = -(-uses // size)

    def cut(series: Tensor) -> Tensor:
        """`[uses, ...]` → `[size, count, ...]`."""
        if len(series) == 1:
            return series[None]
        padded = torch.cat([series, series.new_zeros(size * count - uses, *series.shape[1:])])
        return torch.unflatten(padded, 0, (count, size)).transpose(0, 1).contiguous()

    poles = {delay: cut(a) for delay, a in poles.items()}
    forced = _recursion(cut(u), poles, [])
    impulses = torch.eye(order, dtype=u.dtype, device=u.device).reshape(order, order, *[1] * u.ndim)
    silence = u.new_zeros(size, order, *next(iter(poles.values())).shape[1:])
    free = _recursion(silence, poles, [*impulses]).expand(-1, -1, count, *u.shape[1:])
    states = [torch.zeros_like(forced[-order:, 0])]
    for ends, responses in zip(forced[-order:].unbind(1), free[-order:].unbind(2), strict=True):
        states.append(ends + (responses * states[-1]).sum(1))
    left = torch.stack(states[:-1], 1)
    for index in range(order):
        forced = forced.addcmul(free[:, index], left[index])
    return torch.flatten(forced.transpose(0, 1), 0, 1)[:uses]


def unit_power_gain(h_sr: Tensor, h_rr: Mapping[int, Tensor], noise: Tensor) -> Tensor:
    """The α `[...]` at which a running relay sends unit mean power, so its loop is stable.

    `h_sr` is `[..., paths]`, and the source is white. The loop's taps `[...]` are by delay.
    """
    heard = energy(h_sr).sum(-1) + noise
    if len(h_rr) == 1 and h_sr.shape[-1] <= min(h_rr):
        return torch.rsqrt(heard + energy(*h_rr.values()))
    order = max(*h_rr, h_sr.shape[-1] - 1)
    # In a deep fade the loop runs within a millionth of instability, which float32 cannot place.
    loop, hop = h_sr.new_zeros((2, order + 1, *heard.shape), dtype=torch.complex128)
    for delay, tap in h_rr.items():
        loop[delay] = -tap
    hop[: h_sr.shape[-1]] = h_sr.movedim(-1, 0)
    low = torch.reciprocal(heard.sqrt() + loop.abs().sum(0))
    high = (energy(hop[0]) + noise).rsqrt()
    for _ in range(_BISECTIONS):
        alpha = (low * high).sqrt()
        is_below = alpha.square() * _power(hop, alpha * loop, noise) < 1
        low, high = torch.where(is_below, alpha, low), torch.where(is_below, high, alpha)
    return low.float()


def _power(b: Tensor, a: Tensor, noise: Tensor) -> Tensor:
    """The mean of (|B|² + noise)/|A|² round the unit circle, or infinity if 1/A is unstable.

    Coefficients run along the first axis, and A's first is 1 whatever `a[0]` is. This is Åström's
    recursion, which steps the order of both down as the Schur–Cohn test does.
    """
    first, total = torch.ones_like(a[0].real), torch.zeros_like(a[0].real)
    a, is_stable = a[1:], first > 0
    while len(a):
        mirrored = a.flip(0).conj() / first
        total = total + energy(b[-1]) / first
        first = first - energy(a[-1]) / first
        a, b = a[:-1] - a[-1] * mirrored[1:], b[:-1] - b[-1] * mirrored
        is_stable = is_stable & (first > 0)
    return torch.where(is_stable, total + (energy(b[0]) + noise) / first, torch.inf)
