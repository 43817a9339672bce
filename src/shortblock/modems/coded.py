"""A binary code on a constellation: one word fills one block."""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from shortblock.core.identity import Identity
from shortblock.core.labels import label_table
from shortblock.detection.symbols import word_metrics, word_moments
from shortblock.fec.code import Code, accepted
from shortblock.fec.tail_biting import TailBitingCode
from shortblock.fec.trellis import bit_llrs
from shortblock.modems.equalised import EqualisedModem, in_tiles, refuse_to_save, row_tiles
from shortblock.modulation.textbook import MODULATIONS

_NEVER, _CERTAIN = -1e30, 100.0


class CodedModem(EqualisedModem):
    """`code` on `modulation`, with the last symbol filled with zeros.

    The decoder gets each coded bit's LLR. On 8-PSK and QAM those are not independent, so a trellis
    is scored on whole symbols instead. A differential block starts with one reference symbol.

    Args:
        modulation: `bpsk`, `qpsk`, `8psk`, `16qam`, `64qam`, `dbpsk`, `dqpsk` or `d8psk`.
        code: The code, with its decoder.
    """

    design = "coded"
    save = refuse_to_save
    pairs: Tensor
    label_bits: Tensor

    def __init__(self, modulation: str, code: Code) -> None:
        scheme, decoder = MODULATIONS[modulation], code.decoder
        self.width = scheme.bits_per_symbol
        self.symbols, self.spare = -(-code.n // self.width), -code.n % self.width
        super().__init__(code.k, self.symbols + scheme.differential)
        self.modulation, self.code, self.name = modulation, code, f"{modulation}+{code.name}"
        self.coherent, self.has_soft_output = not scheme.differential, decoder.has_soft_output
        self.decides_fast, self.detects_errors = decoder.decides_fast, decoder.detects_errors
        self.gpu_pays = decoder.gpu_pays
        self.register_buffer("pairs", torch.view_as_real(scheme.points()))
        self.register_buffer("label_bits", label_table(self.width), persistent=False)
        self.trellis = None
        if isinstance(code, TailBitingCode) and decoder.name == "viterbi" and self.width > 2:
            self.trellis = code.trellis(self.width)
        # Zeros in the last symbol could leave it with more or less than the mean energy.
        last = float(self.pairs[:: 2**self.spare].square().sum(1).mean())
        self.pairs *= math.sqrt(self.symbols / (self.symbols - 1 + last)) if self.spare else 1
        self.eval()

    @property
    def receiver_name(self) -> str:
        return self.code.decoder.name

    @property
    def points(self) -> Tensor:
        """The constellation, or the phase steps, as a column."""
        return torch.view_as_complex(self.pairs)[:, None]

    def encode(self, bits: Tensor) -> Tensor:
        def mapped(rows: slice) -> Tensor:
            coded = self._by_symbol(self.code(bits[rows]), 0)
            labels = coded[..., 0].long()
            for place in range(1, self.width):
                labels.add_(labels).add_(coded[..., place])
            return self.points.T.expand(len(labels), -1).gather(1, labels)

        x = torch.cat([mapped(rows) for rows in row_tiles(bits, self._size)])
        return x if self.coherent else _accumulated(x)

    def llrs(self, z: Tensor, precision: Tensor) -> Tensor:
        def work(z: Tensor, precision: Tensor) -> tuple[Tensor]:
            if self.trellis:
                return (self.trellis.bcjr(self._metrics(z, precision)),)
            return (self.code.decode(self._coded_llrs(z, precision)),)

        return in_tiles(work, *self._steps(z, precision), self._size)[0]

    def decisions(self, z: Tensor, precision: Tensor) -> tuple[Tensor, Tensor]:
        def work(z: Tensor, precision: Tensor) -> tuple[Tensor, Tensor]:
            if self.trellis:
                return accepted(self.trellis.viterbi(self._metrics(z, precision)))
            return self.code.check(self._coded_llrs(z, precision))

        bits, passed = in_tiles(work, *self._steps(z, precision), self._size)
        return bits, passed

    def moments(self, z: Tensor, precision: Tensor) -> tuple[Tensor, Tensor]:
        def work(z: Tensor, precision: Tensor) -> tuple[Tensor, Tensor]:
            if self.trellis:
                masses = self.trellis.log_posteriors(self._metrics(z, precision))
            else:
                llr = self.code.posterior(self._coded_llrs(z, precision))
                masses = self.label_bits @ self._by_symbol(llr, -_CERTAIN).permute(1, 2, 0)
            return word_moments(self.points, masses)

        mean, variance = in_tiles(work, *self._steps(z, precision), self._size)
        if self.coherent:
            return mean, variance
        mean = _accumulated(mean)
        return mean, (1 - mean.abs().square()).clamp_min_(0)

    @property
    def _size(self) -> int:
        return self.symbols * len(self.pairs)

    def _by_symbol(self, coded: Tensor, fill: float) -> Tensor:
        filled = pad(coded, (0, self.spare), value=fill) if self.spare else coded
        return filled.reshape(len(coded), self.symbols, self.width)

    def _steps(self, z: Tensor, precision: Tensor) -> tuple[Tensor, Tensor]:
        """What is heard of each point: for a differential block, of each step between symbols."""
        if self.coherent:
            return z, precision
        variance = precision.reciprocal().expand(z.shape)
        steps = z[..., 1:] * z[..., :-1].conj()
        precision = 1 / (variance[..., 1:] + variance[..., :-1])
        return (steps.mean(1), precision.sum(1)) if z.ndim == 3 else (steps, precision)

    def _metrics(self, z: Tensor, precision: Tensor) -> Tensor:
        metrics = word_metrics(self.points, z, precision)
        # The last symbol's labels that do not end in its zeros are never sent.
        metrics[-1].unflatten(0, (-1, 2**self.spare))[:, 1:] = _NEVER
        return metrics

    def _coded_llrs(self, z: Tensor, precision: Tensor) -> Tensor:
        if self.modulation in ("bpsk", "qpsk"):
            # Each bit has an axis of its own, on which it is ±amplitude.
            scale = -4 / math.sqrt(self.width) * precision[..., None]
            llr = (torch.view_as_real(z)[..., : self.width] * scale).flatten(1)
        else:
            llr = bit_llrs(self._metrics(z, precision)).flatten(0, 1).T
        return llr[:, : self.code.n]

    def declared_identity(self) -> Identity:
        return Identity("CodedModem", modulation=self.modulation)


def _accumulated(steps: Tensor) -> Tensor:
    """A reference symbol, then one turned by each of `steps` in turn."""
    return pad(steps, (1, 0), value=1).cumprod(1)
