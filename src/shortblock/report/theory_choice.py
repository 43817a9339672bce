"""Which theory applies to a measured curve, and if it does not, why."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch

from shortblock.core.errors import InputError
from shortblock.core.labels import MAX_TABLE_BITS
from shortblock.core.link import CHOICES, Link
from shortblock.core.modem import Modem
from shortblock.links.transmission import channel_for
from shortblock.modems.loading import load
from shortblock.modulation.power import energy
from shortblock.simulation.curve import Curve
from shortblock.simulation.results import Result
from shortblock.theory import limits, outage
from shortblock.theory.tails import Array
from shortblock.theory.uncoded import UNCODED, uncoded_rates
from shortblock.theory.union import MAX_UNION_BITS, union_bound

_LINK = ("k", "n", "channel", "fading")


class DoesNotApplyError(Exception):
    """The message completes "… does not apply to this curve: …"."""


class UnknownCodebookError(DoesNotApplyError):
    """It may apply, but that depends on codewords which results do not hold."""


@dataclass(frozen=True)
class Theory:
    label: str
    values: Callable[[Array, Array], Array]
    """Linear Es/N0 and σ_rr², one of each for every point → the curve."""
    depends_on: tuple[str, ...]
    """Curves that agree in these fields share it. `curve` stands for the codewords."""
    rate: float | None = None
    """Bits a use, where they are not those of the measured curve."""


@dataclass(frozen=True)
class Subject:
    """A point of a measured curve, the axis it is drawn on, and the modems that the user gave."""

    result: Result
    y: str
    given: list[Modem]

    def require(self, axes: tuple[str, ...], channels: tuple[str, ...]) -> None:
        result = self.result
        if result.channel not in channels:
            raise DoesNotApplyError(f"it holds on {' and '.join(channels)}, not {result.channel}")
        self.require_flat_blocks()
        if result.effects or result.relay_gain == "agc":
            raise DoesNotApplyError("it is for the ideal link, and this one has effects or an agc")
        if result.outer:
            raise DoesNotApplyError(
                "it is for single blocks, and these are frames of an outer code"
            )
        if self.y not in axes:
            raise DoesNotApplyError(f"it is not a curve of {self.y}, so add --y {axes[0]}")

    def require_flat_blocks(self) -> None:
        result = self.result
        if (result.antennas or 1) > 1:
            raise DoesNotApplyError(f"it is for one antenna, not {result.antennas}")
        if result.coherence or result.paths or result.doppler:
            raise DoesNotApplyError("it is for blocks that are sent alone, and these are in frames")

    @property
    def assumption(self) -> str:
        """What a label must add when the measured receiver knows less than the theory's."""
        result = self.result
        blind = result.channel != "awgn" and (result.csi == "none" or result.csi_quality)
        return ", perfect CSI" if blind else ""

    @cached_property
    def modem(self) -> Modem:
        """The modem that was measured. A name proves nothing, so its hash must agree."""
        result, candidates = self.result, list(self.given)
        # A result file is data: only a plain word in it may name a built-in modem.
        if re.fullmatch(r"[\w+-]+", result.modem):
            with suppress(InputError):
                candidates.append(load(result.modem))
        link = Link(**{name: getattr(result, name) for name in CHOICES})
        for modem in candidates:
            for receiver in (None, result.receiver) if modem.k == result.k else ():
                with suppress(InputError):
                    bound = load(modem, receiver=receiver).for_link(link)
                    curve = Curve(bound, channel_for(link), result.decision, True)
                    if curve.fingerprint.startswith(result.curve[1:]):
                        return modem
        if any(modem.name == result.modem for modem in self.given):
            raise UnknownCodebookError(f"the {result.modem} given is not the one that was measured")
        raise UnknownCodebookError("it needs the codewords, so give their file with --modem")


def _closed_form(subject: Subject) -> Theory:
    subject.require(("ber", "bler"), ("awgn", "rayleigh"))
    name = subject.result.modem
    if name not in UNCODED or subject.assumption:
        raise DoesNotApplyError(f"it is known for {', '.join(UNCODED)} with perfect CSI")
    try:
        _ = subject.modem
    except UnknownCodebookError:
        raise DoesNotApplyError(f"this {name} is not the built-in one") from None
    return _uncoded(name, subject)


def _uncoded(name: str, subject: Subject) -> Theory:
    """A reference that needs no simulation, so it may stand beside any curve on its channel."""
    channel, column = subject.result.channel, int(subject.y == "bler")
    if channel not in ("awgn", "rayleigh"):
        raise DoesNotApplyError(f"it holds on awgn and rayleigh, not {channel}")
    subject.require_flat_blocks()
    if subject.y == "mi" or (subject.result.outer and column):
        raise DoesNotApplyError("it compares as a bit error rate, so use --y ber")
    return Theory(
        f"{name}, closed form{', ideal link' if subject.result.effects else subject.assumption}",
        lambda snr, _: uncoded_rates(name, snr, faded=channel == "rayleigh")[column],
        ("channel",),
        rate=load(name).k,
    )


def _union(subject: Subject) -> Theory:
    subject.require(("ber", "bler"), ("awgn", "rayleigh"))
    result, column = subject.result, int(subject.y == "bler")
    if subject.assumption:
        raise DoesNotApplyError("it needs perfect CSI")
    if result.k > MAX_UNION_BITS:
        raise DoesNotApplyError(
            f"it sums every pair of codewords, so k is at most {MAX_UNION_BITS}"
        )
    if result.receiver != "exact":
        raise DoesNotApplyError(f"it bounds the exact receiver, so simulate {result.modem}:exact")
    with torch.no_grad():
        codebook = subject.modem.codebook
    # Deciding bit by bit never raises the BER, but may raise the BLER a little.
    decided = " for codeword decisions" if column and result.decision != "codeword" else ""
    return Theory(
        f"union bound{decided}",
        lambda snr, _: union_bound(codebook, snr, result.fading)[column],
        ("curve",),
    )


def _shannon(subject: Subject) -> Theory:
    subject.require(("bler",), ("awgn",))
    k, n = subject.result.k, subject.result.n
    if k > MAX_TABLE_BITS:
        raise DoesNotApplyError(f"the energies of 2^{k} codewords cannot be checked: use converse")
    with torch.no_grad():
        # A codeword below the mean energy gains nothing, so only the largest matters.
        peak = float(energy(subject.modem.codebook).mean(1).max())
    if peak > 1.001:
        raise DoesNotApplyError("its codewords differ in energy, so use converse")
    return Theory("Shannon 1959 bound", lambda snr, _: limits.shannon_bound(k, n, snr), _LINK)


def _on_one_fade(label: str, on_awgn: Callable[..., Array], subject: Subject) -> Theory:
    subject.require(("bler",), ("awgn", "rayleigh"))
    k, n = subject.result.k, subject.result.n
    if subject.result.fading == "use" and n > 1:
        raise DoesNotApplyError("it needs one fade a block, so use outage")
    curve: Callable[[Array], Array] = partial(on_awgn, k, n)
    if subject.result.channel == "rayleigh":
        curve = partial(limits.under_block_fading, curve, k / n)
    return Theory(label, lambda snr, _: curve(snr), _LINK)


def _normal(subject: Subject) -> Theory:
    label = f"normal approximation{subject.assumption}"
    theory = _on_one_fade(label, limits.normal_approximation, subject)
    if subject.result.k <= math.log2(2 * subject.result.n) / 2:
        raise DoesNotApplyError("it means nothing unless k is above ½·log2(2n)")
    return theory


def _outage(subject: Subject) -> Theory:
    subject.require(("bler",), ("rayleigh", "relay"))
    result = subject.result
    if result.channel == "relay":
        known = ", loop known" if result.duplex == "full" else subject.assumption
        return _on_relay(f"outage{known}", outage.relay_outage, result)
    return Theory(
        f"outage{subject.assumption}",
        lambda snr, _: outage.rayleigh_outage(result.k, result.n, snr, str(result.fading)),
        _LINK,
    )


def _sinr_outage(subject: Subject) -> Theory:
    subject.require(("bler",), ("relay",))
    if subject.result.duplex != "full":
        raise DoesNotApplyError("half duplex has no loop, so use outage")
    label = f"outage, loop as noise{subject.assumption}"
    return _on_relay(label, outage.sinr_outage, subject.result)


def _on_relay(label: str, at_point: Callable[..., float], result: Result) -> Theory:
    def values(snr: Array, rsi: Array) -> Array:
        levels = zip((1 / snr).tolist(), rsi.tolist(), strict=True)
        return np.array([at_point(result.k, result.n, result.relay_gain, *at) for at in levels])

    return Theory(label, values, (*_LINK, "relay_gain", "duplex"))


def _capacity(subject: Subject) -> Theory:
    subject.require(("mi",), ("awgn", "rayleigh"))
    n, faded = subject.result.n, subject.result.channel == "rayleigh"
    return Theory(
        f"capacity{subject.assumption}",
        lambda snr, _: n * limits.capacity(snr, faded=faded),
        ("k", "n", "channel"),
    )


THEORIES: dict[str, Callable[[Subject], Theory]] = {
    "closed-form": _closed_form,
    "union": _union,
    "shannon": _shannon,
    "converse": partial(_on_one_fade, "converse, any codebook", limits.converse_bound),
    "normal": _normal,
    "outage": _outage,
    "outage-sinr": _sinr_outage,
    "capacity": _capacity,
}
REFERENCES: dict[str, Callable[[Subject], Theory]] = {
    name: partial(_uncoded, name) for name in UNCODED
}
