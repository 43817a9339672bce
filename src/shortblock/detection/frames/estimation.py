"""Refitting the filter to the decoder's soft symbols: a Gauss-Newton step, under a prior."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from shortblock.detection.frames.model import TINY, Filter, Prior, Structure
from shortblock.detection.frames.smoother import Equalised
from shortblock.modulation.power import energy

_LONGEST_STEP = 0.4


class Step(NamedTuple):
    taps: Tensor
    misfit: Tensor
    """The innovations' energy over their variance, as it is expected after the step."""


def free_taps(structure: Structure, prior: Prior) -> int:
    """How many of the taps, from the first, are not all known."""
    feedback = structure.size + 1
    return prior.variance.shape[2] if prior.variance[..., feedback:].any() else feedback


def gauss_newton(
    structure: Structure, taps: Tensor, prior: Prior, gram: Tensor, times: Tensor, doubt: Tensor
) -> Step:
    """The taps' posterior mean, where the misfit is taken as quadratic in them.

    Args:
        structure: The filter's.
        taps: The estimate at which `gram` was found.
        prior: The taps' prior.
        gram: From `Smoother.fit`.
        times: Each term of the polynomial in each stretch, `[stretches, terms]`.
        doubt: How much of the misfit the decoded symbols' own variance makes up, `[frames]`.
    """
    frames, terms, free = len(taps), times.shape[1], gram.shape[-1] - 1
    times = times.to(gram)
    hessian = torch.einsum("fspq,sj,sk->fjpkq", gram[..., 1:, 1:], times, times)
    hessian = hessian.reshape(frames, terms * free, -1)
    gradient = -torch.einsum("fsp,sj->fjp", gram[..., 1:, 0], times).flatten(1)

    # The fit takes the soft symbols' variance for noise. EM charges it to the gains, which would
    # otherwise grow as the soft symbols shrink.
    charge = torch.zeros_like(prior.variance)
    charge[:, 0] = doubt[:, None] * _per_gain(structure, taps[:, 0])
    now, centre, deviation, charge = (
        part[..., :free].flatten(1) for part in (taps, prior.centre, prior.variance.sqrt(), charge)
    )
    charged = hessian + torch.diag_embed(charge)
    pull = gradient - charge * centre + _times(hessian, now - centre)

    # Coordinates in which the prior is CN(0, I): the loop, the other unknown taps, then α.
    places = torch.arange(terms * free, device=taps.device)
    unknown = (places < structure.loop) | deviation.any(0)
    gain_step = torch.nn.functional.pad(prior.gain_step[:, :free], (0, (terms - 1) * free))
    basis = torch.cat([torch.diag_embed(deviation)[..., unknown], gain_step[..., None]], 2)
    offset = _posterior_mean(basis.mH @ charged @ basis, _times(basis.mH, pull), structure.loop)

    # α stays positive.
    offset[:, -1] = offset[:, -1].real.clamp_min(-3)
    change = centre + _times(basis, offset) - now
    # Far from the estimate the misfit is not quadratic, least of all where zeros cancel poles.
    change *= (_LONGEST_STEP / change[:, : structure.loop].norm(dim=1, keepdim=True)).clamp_max(1)
    saved = (change.conj() * (2 * gradient - _times(hessian, change))).sum(1).real
    change = torch.nn.functional.pad(change.unflatten(1, (terms, free)), (0, taps.shape[2] - free))
    return Step(taps + change, gram[..., 0, 0].real.sum(1) - saved)


def _per_gain(structure: Structure, taps: Tensor) -> Tensor:
    """The second derivative of the received signal's power by each gain, over that power."""
    heard = structure.heard(taps)
    first = energy(taps[:, structure.input_places]).sum(1, keepdim=True)
    second = energy(heard[..., : structure.outputs]).sum((1, 2))[:, None]
    direct = energy(heard[..., structure.outputs :]).sum((1, 2))[:, None]
    outputs = torch.ones_like(heard.real)
    outputs[..., : structure.outputs] = first[:, None]
    loop, power = first.new_zeros(len(taps), structure.loop), first * second + direct + TINY
    return structure.join(loop, second.expand(-1, structure.inputs), outputs) / power


def _posterior_mean(hessian: Tensor, pull: Tensor, loop: int) -> Tensor:
    """For a prior of CN(0, I), except that the last coordinate is real and the first `loop` share
    one unit of power. That power lies either in one of them, as one echo's does, or in all alike.
    """
    hessian = hessian.clone()
    hessian.diagonal(dim1=1, dim2=2)[:, loop:] += 1
    inverse = torch.linalg.inv_ex(hessian[:, loop:, loop:]).inverse
    cross = hessian[:, :loop, loop:]
    through = cross @ inverse
    taps = pull[:, :0]
    if loop:
        reduced = hessian[:, :loop, :loop] - through @ cross.mH
        taps = _echoes(reduced, pull[:, :loop] - _times(through, pull[:, loop:]))
    rest = _times(inverse, pull[:, loop:] - _times(cross.mH, taps))
    rest = rest - inverse[..., -1] * (1j * rest[:, -1:].imag / inverse[:, -1:, -1].real)
    return torch.cat([taps, rest], 1)


def _echoes(hessian: Tensor, pull: Tensor) -> Tensor:
    """The mean over the hypotheses of one echo at each delay, and of echoes at all of them.

    The last is given a third of the prior, and each is weighed by its evidence.
    """
    loop = pull.shape[1]
    alone = hessian.diagonal(dim1=1, dim2=2).real.clamp_min(0) + 1
    evidence = energy(pull) / alone - alone.log()
    lu, pivots, _ = torch.linalg.lu_factor_ex(hessian + torch.diag_embed(loop + 0 * alone))
    together: Tensor = torch.linalg.lu_solve(lu, pivots, pull[..., None])[..., 0]
    volume = (lu.diagonal(dim1=1, dim2=2).abs() / loop).log().sum(1)
    spread = (pull.conj() * together).sum(1).real - volume + math.log(loop / 2)
    shares = torch.cat([evidence, spread[:, None]], 1).softmax(1)
    return shares[:, :-1] * pull / alone + shares[:, -1:] * together


def _times(matrix: Tensor, vector: Tensor) -> Tensor:
    return (matrix * vector[:, None]).sum(2)


def floored(structure: Structure, estimate: Filter, prior: Prior) -> Filter:
    """With neither noise below what the destination is told."""
    relay = prior.relay_noise * energy(estimate.taps[:, 0, structure.input_places]).sum(1)
    least = torch.stack([prior.noise, relay], 1)
    return Filter(estimate.taps, torch.maximum(estimate.noises, least))


def rebalanced(estimate: Filter, equalised: Equalised) -> Filter:
    """With noise moved from w to u or back, to the one that the smoother found more of."""
    found, expected, noises = equalised.found + TINY, equalised.expected + TINY, estimate.noises
    pooled = (found * noises).sum(1) / (expected * noises).sum(1)
    return estimate._replace(noises=noises * (found / expected / pooled[:, None]).clamp(0.25, 4))


def unexplained(
    structure: Structure, estimate: Filter, prior: Prior, steps: int, undecided: Tensor
) -> Tensor:
    """What the loop's own error adds to u, `[frames]`, with this mean variance in the symbols.

    A fit of L taps to T samples leaves L/T of all that it takes for noise. Without this a first,
    blind fit is trusted too far, and the whitened noise keeps a null at the loop's resonance.
    """
    taps, unknown = estimate.taps[:, 0], prior.variance[:, 0, : structure.loop].sum(1)
    through = energy(structure.heard(taps)[..., : structure.outputs]).sum((1, 2))
    noise = structure.loop / steps * estimate.noises[:, 0] / (through + TINY)
    symbols = undecided * energy(taps[:, structure.input_places]).sum(1) * (unknown > 0)
    return torch.minimum(noise, 0.01 * unknown) + 2 * (structure.loop + 1) / steps * symbols
