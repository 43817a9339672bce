"""A first estimate of the filter, and its prior, from what the destination is told and from y."""

from typing import NamedTuple

import torch
from torch import Tensor

from shortblock.core.csi import CSI
from shortblock.detection.frames.model import TINY, Filter, Prior, Structure, Symbols
from shortblock.modulation.power import energy

# y is float32, so less noise than this share of its power cannot be told from none.
_LEAST_NOISE = 1e-12
# The deviation of α about its first estimate, as a share of that.
_GAIN_DOUBT = 0.3


class Start(NamedTuple):
    estimate: Filter
    prior: Prior
    powers: Tensor
    """The long-term power of each tap, which sets how fast it can drift, `[frames, taps]`."""


class _Taps(NamedTuple):
    """One part of the filter. The fields broadcast to the shape of the first."""

    value: Tensor
    variance: Tensor
    power: Tensor


class _Predicted(NamedTuple):
    loop: Tensor
    response: Tensor
    """`[frames, antennas, lags]`: the weights of the known symbols."""
    residual: Tensor
    """The power that the loop alone leaves, summed over the antennas."""


def is_coherent(csi: CSI) -> bool:
    """Whether `csi` tells the phase at which symbols arrive."""
    return csi.h is not None or (csi.h_sr is not None and csi.h_rd is not None)


def structure_of(csi: CSI, antennas: int, taps: int, paths: int, direct_path: bool) -> Structure:
    """`csi` has every axis of its gains. Where it has none, `paths` spans both hops."""
    if csi.h is not None:
        return Structure(0, 1, csi.h.shape[2], 0, antennas)
    taps = taps if csi.h_rr is None else max(taps, csi.h_rr.shape[1])
    inputs, outputs, hop = 1, paths, (paths + 1) // 2
    if csi.h_sr is not None and csi.h_rd is not None:
        inputs, outputs = csi.h_sr.shape[1], (hop := csi.h_rd.shape[2])
    direct = hop * direct_path if csi.h_sd is None else csi.h_sd.shape[2]
    return Structure(taps, inputs, outputs, direct, antennas)


def start(
    structure: Structure, y: Tensor, known: Symbols, csi: CSI, rate: float, seek_direct: bool
) -> Start:
    """Where the rounds start from.

    Args:
        structure: The filter's.
        y: `[frames, samples, antennas]`.
        known: The symbols sent, as far as they are known. The last goes with the last sample.
        csi: With every axis of its gains.
        rate: The bits in a use.
        seek_direct: Whether the direct path is to be estimated, with any `h_sd` as a first guess.
    """
    power = energy(y).mean((1, 2)) + TINY
    least = _LEAST_NOISE * power
    predicted = _predict(structure, _flattened(y, csi), None if is_coherent(csi) else known)
    residual, colour = predicted.residual + least, 1 + energy(predicted.loop).sum(1)
    if csi.noise_power is None:
        # 3 dB better than the rate needs. From lower the rounds are slow, and from higher rash.
        noise = residual / (structure.antennas * colour * 2 * (2**rate - 1))
    else:
        noise = least = torch.maximum(csi.noise_power, least)
    other = structure.antennas * noise + (0 if csi.h_sd is None else energy(csi.h_sd).sum((1, 2)))
    # A predictor leaves only the stronger of two paths, so that difference can come out too small.
    signal = torch.maximum(residual - other * colour, (0.4 if structure.direct else 0.1) * residual)

    heard = _heard(structure, y, csi, predicted, signal, power, seek_direct)
    through = energy(heard.value[..., : structure.outputs]).sum((1, 2)) + _LEAST_NOISE * power
    zero, one = torch.zeros_like(power)[:, None], torch.ones_like(power)[:, None]
    inputs, loop = _Taps(one + 0j, zero, zero), _Taps(predicted.loop, one, one)
    gain_step, relay_noise = zero, zero[:, 0]
    if csi.h is None and csi.h_sr is not None and csi.h_rd is not None:
        inputs, loop = _relay(structure, csi, predicted, signal / through, signal / residual, y)
        gain_step = _GAIN_DOUBT * (csi.relay_gain is None or csi.estimation_error is not None) * one
        if csi.noise_power is not None:
            relay_noise = csi.noise_power / _first_hop(csi)
    process = relay_noise * energy(inputs.value).sum(1)
    if csi.h is None and (csi.noise_power is None or not is_coherent(csi)):
        process = 0.5 * noise / through

    parts = (loop, inputs, heard)
    taps, variance, powers = (
        structure.join(*(part[field].expand(part.value.shape) for part in parts))
        for field in range(3)
    )
    centre = structure.join(loop.value * (loop.variance == 0), inputs.value, heard.value)
    step = structure.join(0 * loop.value, gain_step * inputs.value, 0 * heard.value)
    spread = one[:, 0] if is_coherent(csi) else structure.antennas * power / through
    prior = Prior(centre[:, None], variance[:, None], step, least, relay_noise, spread)
    return Start(Filter(taps[:, None], torch.stack([noise, process], 1)), prior, powers)


def strongest_direction(y: Tensor) -> Tensor:
    """The unit vector `[frames, antennas]` along which `y` `[frames, samples, antennas]` lies."""
    direction: Tensor = torch.linalg.eigh(y.mT @ y.conj()).eigenvectors[..., -1]
    return direction


def _flattened(y: Tensor, csi: CSI) -> Tensor:
    """`y` without the spectrum of hops that are told, which a predictor would take for the loop."""
    if csi.h_sr is None or csi.h_rd is None or csi.h_sr.shape[1] * csi.h_rd.shape[2] == 1:
        return y
    size = 2 * max(y.shape[1], csi.h_sr.shape[1], csi.h_rd.shape[2])
    first, second = (energy(torch.fft.fft(hop, size)) for hop in (csi.h_sr, csi.h_rd))
    spectrum = first * second.sum(1)
    spectrum = spectrum / (spectrum.mean(1, keepdim=True) + TINY)
    # The floor keeps the noise in the hops' nulls from taking over.
    flat: Tensor = torch.fft.ifft(torch.fft.fft(y.mT, size) * (spectrum[:, None] + 0.03).rsqrt())
    return flat[..., : y.shape[1]].mT


def _predict(structure: Structure, y: Tensor, known: Symbols | None) -> _Predicted:
    """Least squares for y[t] on its own past, and on the symbols that are `known`."""
    taps, lags = structure.loop, structure.outputs + structure.lead
    padded = torch.nn.functional.pad(y.mT, (max(taps + 1 - y.shape[1], 0), 0))
    past = padded.unfold(2, taps + 1, 1).flip(3)
    rows = past.shape[2]
    plain = gram = (past.mH @ past).sum(1)
    weights = y.new_zeros(*past.shape[:2], lags, taps + 1)
    if known is not None and known.mean.any():
        x = torch.nn.functional.pad(known.mean.to(y.dtype), (lags, 0)).unfold(1, lags, 1).flip(2)
        sure = (known.variance == 0)[:, -rows:, None]
        # Unknown symbols are noise to this fit, so they count only where known ones are few.
        share = (2 * (taps + lags) / sure.sum(1, keepdim=True)).clamp_max(1)
        weight = torch.where(sure, 1.0, share)[:, None]
        x, past = weight * x[:, None, -rows:], weight * past
        weights = _solved(x.mH @ x, x.mH @ past)
        left = past - x @ weights
        gram = (left.mH @ left).sum(1)
    loop = _solved(gram[:, 1:, 1:], gram[:, 1:, :1])[..., 0]
    whitener = torch.cat([loop.new_ones(len(y), 1), -loop], 1)
    residual = (whitener.conj()[:, :, None] * plain * whitener[:, None]).sum((1, 2)).real / rows
    return _Predicted(loop, (weights * whitener[:, None, None]).sum(-1), residual.clamp_min(0))


def _solved(gram: Tensor, right: Tensor) -> Tensor:
    """Normal equations, loaded so that they have a solution whatever the data."""
    diagonal = gram.diagonal(dim1=-2, dim2=-1).real
    load = (1e-9 * diagonal.sum(-1, keepdim=True) + TINY).expand_as(diagonal)
    solution: Tensor = torch.linalg.solve_ex(gram + torch.diag_embed(load), right).result
    return solution


def _heard(
    structure: Structure,
    y: Tensor,
    csi: CSI,
    predicted: _Predicted,
    signal: Tensor,
    power: Tensor,
    seek_direct: bool,
) -> _Taps:
    """c and d: as told, else from the known symbols, else the `signal` at an arbitrary phase."""
    value = y.new_zeros(len(y), structure.antennas, len(structure.seen))
    variance = power[:, None, None].expand(value.shape).clone()
    relayed, direct = slice(structure.outputs), slice(structure.outputs, None)
    hop = csi.h_rd if csi.h is None else csi.h
    error = 0 if csi.estimation_error is None else csi.estimation_error[:, None, None]
    if hop is not None and is_coherent(csi):
        value[..., relayed], variance[..., relayed] = hop, error
    elif predicted.response.any():
        value[..., relayed] = predicted.response[..., structure.lead :]
        if structure.lead:
            value[..., structure.outputs] = early = predicted.response[..., 0]
            value[..., 0] += predicted.loop[:, :1].sum(1, keepdim=True) * early
    else:
        value[..., 0] = signal.sqrt()[:, None] * strongest_direction(y)
    if csi.h_sd is not None and structure.direct:
        value[..., direct] = csi.h_sd
        if not seek_direct:
            variance[..., direct] = error
    # A gain of unknown power may be in a fade just now.
    long_term = 4 * energy(value).mean(1, keepdim=True)
    if is_coherent(csi):
        long_term[..., relayed] = 1 / structure.outputs
    return _Taps(value, variance, long_term)


def _first_hop(csi: CSI) -> Tensor:
    error = 0 if csi.estimation_error is None else csi.estimation_error
    return energy(csi.need("h_sr")).sum(1) + error + TINY


def _relay(
    structure: Structure, csi: CSI, predicted: _Predicted, sent: Tensor, share: Tensor, y: Tensor
) -> tuple[_Taps, _Taps]:
    """g and a, where the hops are told.

    `sent` is α² times what the relay hears, as `y` shows it. That is sure as far as it is a large
    `share` of y, and else α is taken to be what a relay of unit power typically has.
    """
    heard = _first_hop(csi) + (0 if csi.noise_power is None else csi.noise_power)
    rsi = csi.rsi_power if structure.loop else 0 * heard
    gain = csi.relay_gain
    if gain is None or csi.estimation_error is not None:
        # 0.7 is the median of |h_rr|²/σ_rr², and `doubt` the deviation of ln α about it.
        typical, doubt = (heard + 0.7, 0.8) if rsi is None else (heard + 0.7 * rsi, 0.4)
        trust = 0.4 * y.shape[1] * (share * doubt).square()
        gain = ((trust * (sent / heard).log() - typical.log()) / (2 * (trust + 1))).exp()
    gain = gain[:, None]
    error = 0 if csi.estimation_error is None else csi.estimation_error[:, None]
    inputs = _Taps(gain * csi.need("h_sr"), gain**2 * error, gain**2 / structure.inputs)

    power = torch.ones_like(gain) if rsi is None else (rsi / (heard + rsi))[:, None]
    loop = _Taps(predicted.loop, power, 2 * power / max(structure.loop, 1))
    if csi.h_rr is not None:
        told = torch.nn.functional.pad(gain * csi.h_rr, (0, structure.loop - csi.h_rr.shape[1]))
        return inputs, loop._replace(value=told, variance=0 * power)
    return inputs, loop._replace(value=predicted.loop * (power > 0))
