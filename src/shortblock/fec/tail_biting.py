"""Tail-biting convolutional codes: the encoder starts in the state that the message ends in."""

import re

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from shortblock.core.errors import InputError, whole_number
from shortblock.core.labels import label_table
from shortblock.fec.code import Decoder, accepted
from shortblock.fec.enumeration import CHEAP_BITS
from shortblock.fec.linear import LinearCode, general_decoder
from shortblock.fec.trellis import TailBitingTrellis, bit_llrs

# By memory: the polynomials at rates 1/2 and 1/3. The highest bit of each taps the newest input.
POLYNOMIALS = {
    2: ((0o5, 0o7), (0o5, 0o7, 0o7)),
    3: ((0o15, 0o17), (0o13, 0o15, 0o17)),
    4: ((0o23, 0o35), (0o25, 0o33, 0o37)),
    5: ((0o53, 0o75), (0o47, 0o53, 0o75)),
    6: ((0o133, 0o171), (0o133, 0o171, 0o165)),
    7: ((0o247, 0o371), (0o225, 0o331, 0o367)),
    8: ((0o515, 0o677), (0o557, 0o663, 0o711)),
}
_MAX_BITS = 1024


class TailBitingCode(LinearCode):
    """A code of rate 1/2 or 1/3, with coded bits left out or repeated evenly at other rates.

    Args:
        n: The coded bits.
        k: The information bits.
        variant: `m2` to `m8`, the memory. It is 8 by default, or LTE's 6 at rate 1/3.
    """

    def __init__(self, n: int, k: int, variant: str | None = None) -> None:
        name = "-".join(["tbcc", str(n), str(k), *([variant] if variant else [])])
        whole_number(f"the k of {name}", k, 1, _MAX_BITS)
        whole_number(f"the n of {name}", n, k + 1, 8 * _MAX_BITS)
        if variant and not re.fullmatch("m[2-8]", variant):
            raise InputError(f"{name} must end in its memory, from -m2 to -m8, or in its k")
        self.memory = int(variant[1]) if variant else 6 if n == 3 * k else 8
        polynomials = POLYNOMIALS[self.memory][n > 2 * k]
        self.taps = np.array([list(f"{p:b}") for p in polynomials], np.uint8)
        """`[outputs, memory + 1]`, from the newest input."""
        self.steps, self.outputs = _sent(n, k, len(polynomials))
        generator = np.zeros((k, n), np.uint8)
        for age in range(self.memory + 1):
            generator[(self.steps - age) % k, np.arange(n)] ^= self.taps[self.outputs, age]
        super().__init__(name, generator)

    def decoder_named(self, name: str | None) -> Decoder:
        name = name or ("ml" if self.k <= CHEAP_BITS else "viterbi")
        return Viterbi(self) if name == "viterbi" else general_decoder(self, name, "viterbi")

    def trellis(self, bits_per_symbol: int) -> TailBitingTrellis:
        """The trellis with one section a symbol, whose labels are the symbol's coded bits.

        A symbol that shares an input with the one before it costs one more bit of state.
        """
        starts = range(0, self.n, bits_per_symbol)
        groups = [slice(start, start + bits_per_symbol) for start in starts]
        ends = np.array([self.steps[group][-1] + 1 for group in groups])
        fresh = np.diff(ends, prepend=0)
        memory = self.memory + int((self.steps[starts] < ends - fresh).any())
        labels = []
        for group, end, count in zip(groups, ends, fresh, strict=True):
            ages, taps = end - 1 - self.steps[group], self.taps[self.outputs[group]]
            labels.append(_labels(taps, ages, memory + count) << bits_per_symbol - len(ages))
        return TailBitingTrellis(memory, fresh.tolist(), labels)


def _sent(n: int, k: int, outputs: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The input step and the polynomial of each coded bit. The polynomials take turns."""
    places = np.arange(n)
    steps, turns = places * k // n, places % outputs
    return steps, turns[np.lexsort((turns, steps))]


def _labels(taps: NDArray[np.uint8], ages: NDArray[np.int64], window: int) -> NDArray[np.int64]:
    """For each branch of `window` bits, the outputs of `taps` delayed by `ages`, as a number."""
    masks = taps @ (1 << np.arange(taps.shape[1])) << ages
    bits = np.bitwise_count(np.arange(2**window)[:, None] & masks) & 1
    labels: NDArray[np.int64] = bits @ (1 << np.arange(len(taps))[::-1])
    return labels


class Viterbi(Decoder):
    """Wrap-around Viterbi decoding for decisions, and BCJR for LLRs."""

    name, decides_fast, gpu_pays = "viterbi", True, False
    places: Tensor
    label_bits: Tensor

    def __init__(self, code: TailBitingCode) -> None:
        super().__init__()
        outputs = len(code.taps)
        labels = _labels(code.taps, np.zeros(outputs, np.int64), code.memory + 1)
        self.trellis = TailBitingTrellis(code.memory, [1] * code.k, [labels] * code.k)
        places = torch.from_numpy(code.steps * outputs + code.outputs)
        self.register_buffer("places", places, persistent=False)
        self.register_buffer("label_bits", label_table(outputs), persistent=False)

    def forward(self, llr: Tensor) -> Tensor:
        return self.trellis.bcjr(self._metrics(llr))

    def check(self, llr: Tensor) -> tuple[Tensor, Tensor]:
        return accepted(self.trellis.viterbi(self._metrics(llr)))

    def posterior(self, llr: Tensor) -> Tensor:
        masses = self.trellis.log_posteriors(self._metrics(llr))
        return bit_llrs(masses).flatten(0, 1)[self.places].T

    def _metrics(self, llr: Tensor) -> Tensor:
        k, outputs = self.trellis.k, self.label_bits.shape[1]
        summed = llr.new_zeros(k * outputs, len(llr)).index_add_(0, self.places, llr.T.contiguous())
        return self.label_bits @ summed.view(k, outputs, len(llr))
