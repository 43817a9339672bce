"""The verdict on a run: C1 (the loss has settled), C2 (distinct codewords), dead bits, rivals."""

import math
from dataclasses import asdict, dataclass
from statistics import fmean, median
from typing import Any

import numpy as np
import torch
from torch import Tensor

from shortblock.core.labels import MAX_TABLE_BITS
from shortblock.core.modem import Modem
from shortblock.core.random_streams import keyed_generator, private_global_seed, random_bits
from shortblock.modems.checks import evaluating
from shortblock.modulation.distances import real_rows, squared_distances
from shortblock.training.loop import DivergedError, validate
from shortblock.training.trainer import Comparison, Trainer

_FALLING = 0.05  # between the last two quarters of a run
_RISEN = 0.25  # above the best quarter
_OVERFITTED = 1.5  # validation loss over training loss
_DECAYED = 0.25  # of the learning rate, which then flattens the loss by itself
_FEWEST_DECAYED_STEPS = 200
_BEATEN = 1.05  # a receiver that is not told N0 is a few percent behind one that is
_CLOSE = 0.011  # of √n: just over the distance at which codewords count as distinct
_ALL_PAIRS = 2**13
_SAMPLED_SYMBOLS = 2**15


class CollapseWarning(UserWarning):
    """Training ended with codewords that coincide, or with bits that carry nothing."""


@dataclass(frozen=True)
class Verdict:
    status: str
    """`converged`, `unconverged` (C1 fails), `beaten` (by `rival`) or `collapsed` (C2 fails, or a
    bit is dead)."""
    c1: bool
    c2: bool
    dead_bits: list[int]
    """Counted from 0, the most significant."""
    bit_error_rates: list[float]
    codewords: dict[str, list[int]]
    """For `all` labels or a `sample`, and each set: distinct codewords, and distinct labels."""
    rival: Comparison | None
    findings: list[str]
    """A sentence each for C1, C2, the bits and any rival, with what to change."""


def verdict_on(trainer: Trainer[Any], modem: Modem) -> dict[str, Any]:
    """The `Verdict` on the finished `modem`, as JSON data."""
    rates = validate(trainer, modem).bit_error_rates
    codewords = _codewords(trainer, modem)
    # A bit is given up when it is close to a guess, or poor and far worse than the others.
    limit = min(0.4, max(0.2, 5 * median(rates)))
    dead = [bit for bit, rate in enumerate(rates) if rate > limit]
    c1, settled = _c1(trainer, modem.history)
    c2, distinct = _c2(trainer, modem, codewords)
    status = "collapsed" if dead or not c2 else "converged" if c1 else "unconverged"
    findings = [settled, distinct, _bits(trainer, modem, rates, dead)]
    rival = None if status == "collapsed" else trainer.compare(modem)
    if rival is not None:
        status = "beaten" if rival.low > _BEATEN else status
        findings.append(_rival(trainer, rival))
    return asdict(Verdict(status, c1, c2, dead, rates, codewords, rival, findings))


def describe(verdict: dict[str, Any]) -> str:
    """A verdict in a few lines."""
    return "\n  ".join([f"verdict: {verdict['status']}", *verdict["findings"]])


def _c1(trainer: Trainer[Any], history: list[dict[str, float]]) -> tuple[bool, str]:
    losses = [max(row["validation_loss"], 1e-30) for row in history]
    if trainer.patience:
        kept = losses.index(min(losses))
        stopped = len(losses) - 1 - kept >= trainer.patience
    else:
        kept, stopped = len(losses) - 1, False
    gap = losses[kept] / max(history[kept]["loss"], 1e-30)
    if trainer.message_sets() and gap > _OVERFITTED:
        return False, (
            f"C1 fails: the validation loss is {gap:.1f} times the training loss. Raise --samples."
        )
    if stopped:
        return True, f"C1 holds: stopped early, and kept the weights of epoch {kept + 1}."
    decayed = trainer.rate_factor(7 / 8) < _DECAYED
    if len(losses) < 4 or (decayed and history[-1]["step"] < _FEWEST_DECAYED_STEPS):
        return False, f"C1 is not shown: the run is too short to tell. Raise {trainer.length_flag}."
    span = len(losses) // 4
    last, before = fmean(losses[-span:]), fmean(losses[-2 * span : -span])
    best = min(fmean(losses[at : at + span]) for at in range(len(losses) - span + 1))
    if last > (1 + _RISEN) * best and not trainer.patience:
        return False, (
            f"C1 fails: the validation loss ended {last / best - 1:.0%} above its best. "
            "Lower --learning-rate."
        )
    change = f"changed by {last / before - 1:+.1%} in the last quarter of the run"
    if last < (1 - _FALLING) * before:
        return False, f"C1 fails: the validation loss {change}. Raise {trainer.length_flag}."
    if decayed:
        change += (
            f", as the learning rate decayed. Twice the {trainer.length_flag} would confirm it"
        )
    return True, f"C1 holds: the validation loss {change}."


def _c2(trainer: Trainer[Any], modem: Modem, codewords: dict[str, list[int]]) -> tuple[bool, str]:
    scope = "all" if "all" in codewords else "sample"
    formed, labels = codewords[scope]
    text = f"{formed:,} distinct codewords for {labels:,} {'sampled ' * (scope != 'all')}labels"
    if sets := [f"{codewords[name][0]:,} on the {name} set" for name in trainer.message_sets()]:
        text += f" ({', '.join(sets)})"
    if formed == labels:
        return True, f"C2 holds: {text}."
    if "training" in codewords and codewords["training"][1] < labels:
        return False, f"C2 fails: {text}. Raise --samples to {2 ** (modem.k + 5):,}."
    return False, f"C2 fails: {text}. {_remedy(trainer, modem)}"


def _bits(trainer: Trainer[Any], modem: Modem, rates: list[float], dead: list[int]) -> str:
    if not dead:
        return f"No dead bits: their error rates run from {min(rates):.1e} to {max(rates):.1e}."
    if len(dead) == modem.k:
        return (
            f"Every bit is dead, with error rates of {min(rates):.2f} or more. "
            f"Lower --learning-rate, raise {trainer.length_flag}, or train on a better link."
        )
    named = ", ".join(f"{bit} (error rate {rates[bit]:.2f})" for bit in dead[:8])
    return f"Dead bits: {named}{' and more' * (len(dead) > 8)}. {_remedy(trainer, modem)}"


def _rival(trainer: Trainer[Any], rival: Comparison) -> str:
    text = (
        f"Its {rival.metric} is {rival.ratio:.2f} ({rival.low:.2f} to {rival.high:.2f}) times that "
        f"of {rival.rival}, the best textbook scheme of its size."
    )
    return text + f" Use that, or raise {trainer.length_flag}." * (rival.low > _BEATEN)


def _remedy(trainer: Trainer[Any], modem: Modem) -> str:
    if modem.k > 2 * modem.n:
        return "With k > 2n the bits must share dimensions: raise --n or --ebn0, or lower --k."
    return f"Raise {trainer.length_flag} or --ebn0, lower --learning-rate, or try another --seed."


def _codewords(trainer: Trainer[Any], modem: Modem) -> dict[str, list[int]]:
    with evaluating(modem), private_global_seed("verdict"):
        listed = modem.k <= MAX_TABLE_BITS
        codebook = modem.codebook if listed else modem.encode(_neighbouring_labels(modem))
    if not codebook.isfinite().all():
        raise DivergedError(int(modem.history[-1]["step"]))
    groups = _groups(codebook)
    counts = {"all" if listed else "sample": [len(groups.unique()), len(groups)]}
    for name, messages in trainer.message_sets().items():
        labels = messages.unique()
        counts[name] = [len(groups[labels].unique()), len(labels)]
    return counts


def _neighbouring_labels(modem: Modem) -> Tensor:
    """Random labels, and each with one bit flipped: those that are the likeliest to coincide."""
    count = max(_SAMPLED_SYMBOLS // modem.n // 2, 4)
    bits = random_bits((count, modem.k), keyed_generator("labels", device=modem.device))
    flipped, rows = bits.clone(), torch.arange(count, device=modem.device)
    flipped[rows, rows % modem.k] = 1 - bits[rows, rows % modem.k]
    labels: Tensor = torch.cat([bits, flipped]).unique(dim=0)
    return labels


def _groups(codebook: Tensor) -> Tensor:
    """A number for each row, shared by the rows that coincide."""
    groups = torch.arange(len(codebook), device=codebook.device)
    if not codebook.any():
        return groups * 0
    if _any_close(codebook):
        from shortblock.modulation.geometry import measure_geometry

        for rows in measure_geometry(codebook, margins=()).coinciding:
            groups[rows] = rows[0]
    return groups


def _any_close(codebook: Tensor) -> bool:
    """A quick look, which spares a good run the full geometry and the import of SciPy."""
    limit = _CLOSE * math.sqrt(codebook.shape[1])
    if len(codebook) <= _ALL_PAIRS:
        return any(tile.amin() < limit**2 for _, _, tile in squared_distances(codebook))
    from scipy.spatial import KDTree

    points = np.unique(real_rows(codebook).numpy(force=True), axis=0)
    gaps = KDTree(points).query(points, [2], distance_upper_bound=limit)[0]
    return len(points) < len(codebook) or bool(np.min(gaps) < limit)
