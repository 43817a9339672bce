"""From a burst's symbols to the inner modem's LLRs, by each receiver that may suit them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from shortblock.core.csi import CSI
from shortblock.core.errors import InputError
from shortblock.core.link import Link
from shortblock.core.modem import Modem
from shortblock.detection.frames import FrameReceiver, Layout, Received, has_soft_decoder
from shortblock.links.transmission import channel_for
from shortblock.modems.checks import check_modem, evaluating
from shortblock.modems.outer import decode_in_tiles
from shortblock.modems.table import CodebookModem
from shortblock.radio.equaliser import AFTER, BEFORE
from shortblock.radio.samples import Index, Real
from shortblock.radio.synchronisation import Burst, Synchronised

Passed: TypeAlias = NDArray[np.bool_]
"""For each burst of a batch, whether its CRC has held. The caller sets it between attempts."""


class Attempt(NamedTuple):
    rows: Index
    """Which bursts of the batch."""
    llr: Tensor
    """`[rows, blocks, k]`."""


class Blocks(NamedTuple):
    """The codewords of some bursts of a batch, as the modem's own receiver is given them."""

    rows: Index
    y: Tensor
    """`[rows, blocks, n]`. Each field of `csi` has those first two axes."""
    csi: CSI

    def of(self, chosen: list[int] | Passed) -> "Blocks":
        index = torch.as_tensor(np.arange(len(self.rows))[chosen])
        return Blocks(self.rows[index.numpy()], self.y[index], self.csi[index])

    def decoded(self, modem: Modem) -> Attempt:
        csi = self.csi.map(lambda value: value.flatten(0, 1))
        with evaluating(modem):
            llr = decode_in_tiles(modem, self.y.flatten(0, 1), csi)
        return Attempt(self.rows, llr.reshape(*self.y.shape[:2], modem.k))


class Demodulated(NamedTuple):
    attempts: Iterable[Attempt]
    """The best receiver's first. Each later one holds only the bursts that have not passed."""
    blocks: Blocks
    noise: Real
    """For each of its rows, as is the next: N0, at unit gain."""
    frequency: Real
    """In radians a symbol."""
    loops: Mapping[int, tuple[complex, ...]] = {}
    """By row of the batch, where one was found. It is complete once the attempts are."""


class Model(NamedTuple):
    """The shape of the filter that the frame receiver fits."""

    taps: int
    paths: int = 1
    direct_path: bool = False


# A pole and a zero can cancel, so the model with both is the last resort, and its loop is not told.
_SHORT_LOOP, _LONG_LOOP, _MULTIPATH = Model(4), Model(BEFORE), Model(4, 3, direct_path=True)


class SteadyDemodulator:
    """For a channel that holds from block to block, as a real one does."""

    def __init__(self, modem: Modem) -> None:
        self.modem = modem
        self._plain = for_unit_gain(modem)
        # A correction, or training on a capture, knows of distortions that no linear filter undoes.
        corrected = getattr(modem, "correction", None) is not None
        named = isinstance(modem, CodebookModem) and modem.receiver is not None
        adapted = corrected or modem.recipe.get("recording")
        self._preferred = modem if adapted else self._plain if named else None

    def demodulate(
        self, burst: Burst, got: Synchronised, rows: Index, passed: Passed
    ) -> Demodulated:
        y = torch.from_numpy(got.z[rows].take(burst.blocks, 1))
        noise = torch.from_numpy(got.noise.take(burst.blocks[:, y.shape[2] // 2], 1)[rows])
        loops: dict[int, tuple[complex, ...]] = {}

        def linear(modem: Modem) -> Iterator[Attempt]:
            if (left := ~passed[rows]).any():
                blocks = Blocks(rows, y, unit_gain(modem, noise))
                yield (blocks if left.all() else blocks.of(left)).decoded(modem)

        def framed(models: Mapping[int, Model]) -> Iterator[Attempt]:
            for model in dict.fromkeys(models.values()):
                some = np.array([row for row in models if models[row] == model])
                found = self._received(burst, got, some, model)
                if (left := ~passed[some]).any():
                    yield Attempt(some[left], found.llr[left])
                if model != _MULTIPATH:
                    loops.update(zip(some.tolist(), map(tuple, found.loop.tolist()), strict=True))

        def attempts() -> Iterator[Attempt]:
            models = _models(got, rows) if has_soft_decoder(self.modem) else {}
            if self._preferred is not None:
                yield from linear(self._preferred)
            yield from framed(models)
            if self._preferred is not self._plain:
                yield from linear(self._plain)
            failed = [row for row in models if not passed[row]]
            yield from framed(
                {row: _LONG_LOOP if models[row] == _MULTIPATH else _MULTIPATH for row in failed}
            )

        own = Blocks(rows, y, unit_gain(self.modem, noise))
        typical = np.median(noise[:, ::8], 1)
        return Demodulated(attempts(), own, typical, got.frequency[rows], loops)

    def _received(self, burst: Burst, got: Synchronised, rows: Index, model: Model) -> Received:
        layout = Layout(torch.from_numpy(burst.known), burst.blocks[:, 0].tolist())
        y = torch.from_numpy(got.y[np.searchsorted(got.echoing, rows)])
        before = y[..., BEFORE - model.taps : BEFORE]
        with evaluating(self.modem):
            return FrameReceiver(self.modem, layout, *model)(
                y[..., BEFORE:-AFTER], CSI(before=before)
            )


def _models(got: Synchronised, rows: Index) -> dict[int, Model]:
    """For each of `rows` that has an echo, the model that its equaliser's taps suggest."""
    models = {}
    for row in np.intersect1d(rows, got.echoing).tolist():
        late, near, _, early = np.add.reduceat(
            got.profile[row], [0, BEFORE - _SHORT_LOOP.taps, BEFORE, BEFORE + 1]
        )
        long = late > 0.1 * np.median(got.noise[row, ::8])
        models[row] = _MULTIPATH if early > near + late else _LONG_LOOP if long else _SHORT_LOOP
    return models


def checked_for(modem: Modem, link: Link) -> Modem:
    """`modem` with its receiver for `link`. Raises InputError if that lacks CSI that it needs."""
    bound = modem.for_link(link)
    with evaluating(bound):
        check_modem(bound, channel_for(link))
    return bound


def for_unit_gain(modem: Modem) -> Modem:
    """`modem` with its receiver for `awgn`, or if it has none, with the one that it has."""
    try:
        return modem.for_link(Link("awgn").resolve())
    except InputError:
        return modem


def unit_gain(modem: Modem, noise: Tensor) -> CSI:
    """y = x + w, in the terms of whichever link `modem` expects."""
    link = modem.link or Link()
    if link.channel == "awgn":
        return CSI(noise_power=noise)
    one = torch.ones_like(noise, dtype=torch.complex64)
    h = one[..., None].expand(*one.shape, 1 if link.fading == "block" else modem.n)
    if link.channel == "rayleigh":
        return CSI(h=h, noise_power=noise)
    relay = CSI(h_sr=one, h_rd=one, h_rr=0 * one, relay_gain=one.real, rsi_power=0 * noise)
    if link.channel == "relay":  # half of the noise is each hop's
        return replace(relay, noise_power=noise / 2)
    return replace(relay, h=h, noise_power=noise)
