"""The `matched` design for long blocks: a tail-biting trellis whose symbols are learned."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from shortblock.core.csi import CSI, NO_CSI
from shortblock.core.errors import one_of, whole_number
from shortblock.core.labels import MAX_TABLE_BITS
from shortblock.core.link import Link
from shortblock.core.modem import Modem
from shortblock.designs.matched.symbol_metrics import symbol_metrics, symbol_moments
from shortblock.detection import one_tap
from shortblock.fec.code import accepted
from shortblock.fec.tail_biting import TailBitingCode
from shortblock.fec.trellis import TailBitingTrellis
from shortblock.modems.equalised import EqualisedModem, in_tiles
from shortblock.modems.table import MAX_USES, CodebookModem
from shortblock.modulation.power import Constraint, energy, normalise
from shortblock.modulation.uncoded import (
    FAMILIES,
    MAX_SYMBOL_BITS,
    dealt,
    even_amplitudes,
    gray_points,
)

MAX_LONG = 128
"""The largest k, and the largest n."""
# In deviations of the pilots' phase.
_PHASES = (0, -1.2, 1.2)
_TOLD = Link("rayleigh", "fading")


@dataclass(frozen=True)
class Layout:
    """Which bits choose each use's symbol.

    Args:
        family: The constellation that it starts from: `qam`, `psk` or `pam`.
        width: The coded bits of a symbol. With no code, the most bits that one carries.
        memory: That of the convolutional code, or 0 for none.
        pilots: The known symbols that a block begins with.
        staggered: Whether each symbol's Q part is sent half a block after its I part, so that the
            two meet different fades.
    """

    family: str
    width: int
    memory: int = 0
    pilots: int = 0
    staggered: bool = False

    def sections(self, k: int, n: int) -> tuple[TailBitingTrellis, list[int], Tensor]:
        """The trellis, with a section a use; each use's bits a symbol; and its first amplitude."""
        width = whole_number("width", self.width, 1, MAX_SYMBOL_BITS)
        uses = n - whole_number("pilots", self.pilots, 0, n - 1)
        if self.memory:
            coded = TailBitingCode(width * uses, k, f"m{self.memory}").trellis(width)
            memory, fresh, widths = coded.memory, coded.fresh, [width] * uses
            labels = [
                row[: 2 ** (memory + new)] for row, new in zip(coded.labels, fresh, strict=True)
            ]
            amplitudes = torch.ones(uses, dtype=torch.float32)
        else:
            memory, fresh = 1, dealt(k, uses, min(-(-k // width), uses))
            widths, labels = [*fresh], [np.arange(2 << new) % 2**new for new in fresh]
            amplitudes = even_amplitudes(fresh, self.family)
        known = [0] * self.pilots
        trellis = TailBitingTrellis(memory, [*known, *fresh], [*known, *labels])
        return trellis, known + widths, torch.cat([amplitudes.new_ones(len(known)), amplitudes])


class TailBitingModem(EqualisedModem):
    """Each branch of a classical code's trellis sends a point of a learned constellation.

    Untrained, it is that code on Gray symbols. Training moves the points and each use's energy.
    With a `correction`, the receiver also learns where the hardware takes each point, and how far
    it scatters those of each use. `layout` holds the fields of a `Layout`.
    """

    design = "matched-tail-biting"
    gpu_pays, decides_fast = False, True
    choices: Tensor
    labels: Tensor

    def __init__(
        self,
        k: int,
        n: int,
        layout: dict[str, Any],
        power: str = "average",
        peak: float | None = None,
        real: bool = False,
        correction: bool = False,
    ) -> None:
        super().__init__(whole_number("k", k, 1, MAX_LONG), whole_number("n", n, 1, MAX_LONG))
        self.layout, self.constraint = Layout(**layout), Constraint(power, peak, real)
        family, self.coherent = (
            one_of("family", self.layout.family, FAMILIES),
            not self.layout.pilots,
        )
        self.trellis, widths, amplitudes = self.layout.sections(self.k, self.n)
        self._stagger = self.n // 2 * self.layout.staggered

        # The points of b bits begin at row 2^b − 1. A use lists those that it sends, each equally
        # often, so that its mean over the list is its mean over the messages.
        points = torch.cat([gray_points(bits, family) for bits in range(max(widths) + 1)])
        choices = []
        for row, new, bits in zip(self.trellis.labels, self.trellis.fresh, widths, strict=True):
            branches = row[: 2 ** (self.trellis.memory + new)]
            sent, branches[:] = np.unique(branches, return_inverse=True)
            choices.append(np.resize(sent, 2 ** max(widths)) + 2**bits - 1)
        self.register_buffer("choices", torch.from_numpy(np.stack(choices)), persistent=False)
        self.register_buffer("labels", torch.from_numpy(self.trellis.labels), persistent=False)
        self.points = nn.Parameter(torch.view_as_real(points).clone())
        self.amplitudes = nn.Parameter(amplitudes)
        self.shifts = nn.Parameter(torch.zeros_like(self.points)) if correction else None
        self.scatter = nn.Parameter(torch.full_like(amplitudes, 0.02)) if correction else None

    @property
    def receiver_name(self) -> str:
        return "viterbi"

    def for_link(self, link: Link) -> Modem:
        listable = self.k <= MAX_TABLE_BITS and self.n <= MAX_USES and self.shifts is None
        if listable and link.has_loop and not link.coherence:
            return CodebookModem.from_modem(self, None).for_link(link)  # for `exact`
        return super().for_link(link)

    def symbols(self) -> Tensor:
        """What each use sends for each label, as real pairs `[n, labels, 2]`."""
        points = torch.view_as_complex(self.points)[self.choices]
        if self.constraint.power == "block":
            points = normalise(points[..., None], "block")[..., 0]
        table = (points * self.amplitudes[:, None]).T.contiguous()
        return torch.view_as_real(self.constraint.applied(table)).transpose(0, 1)

    def encode(self, bits: Tensor) -> Tensor:
        pairs = self.symbols().gather(1, self._labels_of(bits)[..., None].expand(-1, -1, 2))
        return torch.complex(pairs[..., 0].T, pairs[..., 1].T.roll(self._stagger, 1))

    def llrs(self, z: Tensor, precision: Tensor) -> Tensor:
        return self._tiled(lambda metrics: (self.trellis.bcjr(metrics),), z, precision)[0]

    def decisions(self, z: Tensor, precision: Tensor) -> tuple[Tensor, Tensor]:
        return accepted(self._tiled(lambda at: (self.trellis.viterbi(at),), z, precision)[0])

    def moments(self, z: Tensor, precision: Tensor) -> tuple[Tensor, Tensor]:
        def means(metrics: Tensor) -> tuple[Tensor, Tensor]:
            return symbol_moments(self._heard(), self.trellis.posteriors(metrics), self._stagger)

        mean, variance = self._tiled(means, z, precision)
        return mean, variance

    def message_losses(self, bits: Tensor, y: Tensor, csi: CSI) -> Tensor:
        """Each block's loss, on a link with no echo, with the gradient of −ln P(`bits`).

        That gradient, by the metrics, is the posterior of the labels less the labels sent. The
        value is the least sure symbol's share, which is most of the whole.
        """
        metrics = self._metrics(*self._without_echo(y, csi, search=False))
        posterior, sent = self.trellis.log_posteriors(metrics), self._labels_of(bits)[:, None]
        slope = (posterior.exp() * metrics).sum((0, 1)) - metrics.gather(1, sent).sum((0, 1))
        return slope - slope.detach() - posterior.gather(1, sent).amin((0, 1)).clamp_min(-70)

    def decode(self, y: Tensor, csi: CSI = NO_CSI) -> Tensor:
        """In training mode it takes the relay's loop to be silent, as its trainer makes it."""
        return self.llrs(*self.equalised(y, csi)) if self.training else super().decode(y, csi)

    def equalised(self, y: Tensor, csi: CSI) -> tuple[Tensor, Tensor]:
        if self._link_of(csi).has_loop and not self.training:
            return super().equalised(y, csi)
        return self._without_echo(y, csi, search=True)

    def _without_echo(self, y: Tensor, csi: CSI, *, search: bool) -> tuple[Tensor, Tensor]:
        """Without CSI the gain comes from the pilots, or after a `search` from a whole codeword.

        That decodes under a few phases about the pilots', and keeps the likeliest codeword.
        """
        link = self._link_of(csi)
        z, precision = one_tap.equalised(y, csi, link)
        if link.csi != "none" or link.channel == "awgn":
            return z, precision
        heard, noise = z.reshape(len(z), -1, self.n), precision.reciprocal()
        pilots = torch.view_as_complex(self._heard()[: self.layout.pilots, 0].contiguous())
        z, precision, _ = _given(pad(pilots, (0, self.n - len(pilots)))[None], heard, noise)
        if not search:
            return z, precision
        deviation = (2 * precision * energy(pilots).sum()).rsqrt().clamp_max(0.5)
        turned = (z * torch.exp(1j * step * deviation) for step in _PHASES)
        words = [self.encode(self.decisions(each, precision)[0]) for each in turned]
        fits = torch.stack([_given(word, heard, noise)[2] for word in words])
        best = torch.stack(words).take_along_dim(fits.argmax(0)[None, :, None], 0)[0]
        return _given(best, heard, noise)[:2]

    def _labels_of(self, bits: Tensor) -> Tensor:
        """`[n, blocks]`."""
        return self.labels.gather(1, self.trellis.branches(bits).T)

    def _heard(self) -> Tensor:
        """What the receiver takes `symbols` to be on the air."""
        symbols = self.symbols()
        return symbols if self.shifts is None else symbols + self.shifts[self.choices]

    def _metrics(self, z: Tensor, precision: Tensor) -> Tensor:
        if self.scatter is not None:
            precision = precision / (1 + precision * self.scatter.square())
        return symbol_metrics(self._heard(), z, precision, self._stagger)

    def _tiled(
        self, reduce: Callable[[Tensor], tuple[Tensor, ...]], z: Tensor, precision: Tensor
    ) -> list[Tensor]:
        size = self.choices.numel()
        return in_tiles(lambda *tile: reduce(self._metrics(*tile)), z, precision, size)

    def settings(self) -> dict[str, Any]:
        parts = {"layout": vars(self.layout), "correction": self.shifts is not None}
        return {**super().settings(), **parts, **vars(self.constraint)}


def _given(x: Tensor, heard: Tensor, noise: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """z, its precision and the log-likelihood, were `x` sent under gains that are CN(0, 1).

    `heard` is `[blocks, antennas, n]`. The estimate's error counts as more noise.
    """
    total = energy(x).sum(1, keepdim=True) + noise
    gain = (heard * x.conj()[:, None]).sum(2) / total
    known = CSI(h=gain[..., None], noise_power=(noise * (1 + 1 / total))[:, 0])
    fit = (energy(gain) * total / noise - total.log()).sum(1)
    return *one_tap.equalised(heard, known, _TOLD), fit
