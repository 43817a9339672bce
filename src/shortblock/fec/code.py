"""The contract of a binary code and of its decoder. LLRs are ln P(1)/P(0)."""

import copy
import math
from collections.abc import Callable
from typing import Self, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from shortblock.compute.modes import plain_modes
from shortblock.compute.tiles import tiles
from shortblock.core.arrays import as_tensor
from shortblock.core.errors import InputError

Values = TypeVar("Values", Tensor, NDArray[np.generic])

# Beside a larger LLR, float32 would lose the small ones that settle a word.
_LLR_LIMIT = 1e4
_LLRS_AT_ONCE = 500_000


class Decoder(nn.Module):
    """Decodes one code, from the LLRs `[words, n]` of its coded bits.

    A soft decoder writes `forward` and `posterior`. A hard one clears `has_soft_output` and
    writes `check`.
    """

    name: str
    """What results call it, and what picks it in `CODE:NAME`."""
    has_soft_output = True
    """Whether `forward` gives true LLRs, and not just ±1."""
    decides_fast = False
    """Whether `check` is much cheaper than `forward`."""
    detects_errors = False
    """Whether `check` can reject a word."""
    gpu_pays = True
    """False where it runs on the CPU, wherever its input is."""

    def forward(self, llr: Tensor) -> Tensor:
        """The LLRs `[words, k]` of the information bits, from `llr` `[words, n]` of the coded."""
        return self.check(llr)[0].float().mul_(2).sub_(1)

    def check(self, llr: Tensor) -> tuple[Tensor, Tensor]:
        """From `llr`, the most likely word's bits `[words, k]`, and whether each is accepted."""
        return accepted(self.forward(llr) > 0)

    def posterior(self, llr: Tensor) -> Tensor:
        """The posterior LLRs `[words, n]` of the coded bits, from the channel's, `llr`."""
        raise NotImplementedError


def accepted(bits: Tensor) -> tuple[Tensor, Tensor]:
    """What `check` returns for decisions `bits`, where no error can be detected."""
    return bits, bits.new_ones(len(bits))


class Code(nn.Module):
    """A binary code of `k` information bits and `n` coded bits, with a decoder.

    A subclass writes `forward` and `decoder_named`, and sets `decoder`. Callers may pass any
    leading shape, and NumPy arrays or lists, for which they get NumPy back.

    Args:
        name: What `load_code` calls it.
        k: The information bits of a word.
        n: The coded bits of a word.
    """

    decoder: Decoder

    def __init__(self, name: str, k: int, n: int) -> None:
        super().__init__()
        self.name, self.k, self.n = name, k, n

    def forward(self, bits: Tensor) -> Tensor:
        """`bits`, zeros and ones `[words, k]` → uint8 `[words, n]`."""
        raise NotImplementedError

    def decoder_named(self, name: str | None) -> Decoder:
        """A new decoder for this code: the one called `name`, or the default."""
        raise NotImplementedError

    def with_decoder(self, name: str) -> Self:
        """A copy of this code with another decoder.

        Args:
            name: Such as `ml`, `osd2` or `scl32`.
        """
        code = copy.deepcopy(self)
        code.decoder = self.decoder_named(name.lower()).to(self.device)
        return code

    @property
    def device(self) -> torch.device:
        return next((buffer.device for buffer in self.buffers()), torch.device("cpu"))

    def encode(self, bits: Values) -> Values:
        """The coded bits `[..., n]`, as float32 zeros and ones.

        Args:
            bits: Zeros and ones `[..., k]`.
        """

        def checked(rows: Tensor) -> Tensor:
            if not torch.equal(rows, rows * rows):
                raise InputError("bits must be zeros and ones")
            return self.forward(rows).float()

        return self._on_rows(checked, "bits", bits, self.k)

    def decode(self, llr: Values) -> Values:
        """The LLRs `[..., k]` of the information bits; ±1 from a decoder that is not soft.

        Args:
            llr: ln P(1)/P(0) of each coded bit, `[..., n]`.
        """
        return self._on_llrs(self.decoder.forward, llr)

    def decide(self, llr: Values) -> Values:
        """The bits `[..., k]`, as booleans, of the most likely codeword.

        Args:
            llr: As for `decode`.
        """
        return self.check(llr)[0]

    def check(self, llr: Values) -> tuple[Values, Values]:
        """What `decide` gives, and whether each word `[...]` passed its CRC, if it has one.

        Args:
            llr: As for `decode`.
        """

        def joined(rows: Tensor) -> Tensor:
            bits, passed = self.decoder.check(rows)
            return torch.cat([bits, passed[:, None]], 1)

        both = self._on_llrs(joined, llr)
        return both[..., :-1], both[..., -1]

    def posterior(self, llr: Values) -> Values:
        """The posterior LLRs `[..., n]` of the coded bits, as an equaliser needs them.

        Args:
            llr: As for `decode`.
        """
        soft = self.decoder.has_soft_output
        return self._on_llrs(self.decoder.posterior if soft else self._estimated_posterior, llr)

    def _estimated_posterior(self, llr: Tensor) -> Tensor:
        """The decided word, mixed with the channel's own bits by the odds that it is right.

        Those are Forney's: its probability against 2^(k−n), that of a random code's other words.
        """
        ones = self.forward(self.decoder.check(llr)[0]).bool()
        one, zero = logsigmoid(llr), logsigmoid(-llr)
        odds = one.where(ones, zero).sum(1, keepdim=True) + (self.n - self.k) * math.log(2)
        return torch.where(ones, one.logaddexp(odds) - zero, one - zero.logaddexp(odds))

    def _on_llrs(self, work: Callable[[Tensor], Tensor], llr: Values) -> Values:
        def limited(rows: Tensor) -> Tensor:
            if not isinstance(llr, Tensor) and rows.isnan().any():
                raise InputError("llr holds NaN")
            # A decoder that may run on a GPU cuts its own tiles.
            size = len(rows) if self.decoder.gpu_pays else max(_LLRS_AT_ONCE // self.n, 256)
            limits = -_LLR_LIMIT, _LLR_LIMIT
            return torch.cat([work(rows[tile].clamp(*limits)) for tile in tiles(len(rows), size)])

        return self._on_rows(limited, "llr", llr, self.n)

    def _on_rows(
        self, work: Callable[[Tensor], Tensor], what: str, given: Values, width: int
    ) -> Values:
        tensor = as_tensor(what, given, torch.float32, self.device)
        if tensor.shape[-1:] != (width,):
            raise InputError(f"{what} must have shape [..., {width}], not {list(tensor.shape)}")
        with plain_modes(gradients=False):
            done = work(tensor.reshape(-1, width))
        done = done.reshape(*tensor.shape[:-1], done.shape[1])
        return done if isinstance(given, Tensor) else done.numpy(force=True)

    def __repr__(self) -> str:
        return f"<{self.name}:{self.decoder.name}, k={self.k}, n={self.n}>"
