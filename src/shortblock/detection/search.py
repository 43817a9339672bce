"""What a learned receiver asks of a code: its likelihood under a `Belief`, searched."""

from collections.abc import Callable
from typing import Protocol

from torch import Tensor

from shortblock.compute.split_complex import SplitComplex
from shortblock.core.labels import to_index
from shortblock.detection.codewords import Codewords
from shortblock.detection.exhaustive import in_runs, marginals, most_likely, posterior
from shortblock.detection.glrt import glrt
from shortblock.detection.likelihood import Belief, gaussian_metric


class Search(Protocol):
    """A code, prepared for decoding. Each y is `[n, blocks]`, with any known phase turned out."""

    def in_runs(self, work: Callable[[slice], Tensor], blocks: Tensor) -> Tensor:
        """`work` on as many rows of `blocks` at a time as suit the methods below."""

    def screen(self, y: SplitComplex, phase_known: bool) -> tuple[Tensor | None, Tensor]:
        """Any LLRs `[k, blocks]` that y alone is proof of, and each block's apparent noise."""

    def llrs(self, y: SplitComplex, belief: Belief) -> Tensor:
        """`[blocks, k]`."""

    def decide(self, y: SplitComplex, belief: Belief) -> Tensor:
        """The bits `[blocks, k]` of the most likely codeword."""

    def message_losses(self, y: SplitComplex, belief: Belief, bits: Tensor) -> Tensor:
        """−ln of the posterior of each block's `bits`, `[blocks]`."""


class TableSearch:
    """Scores every codeword of `codebook` `[2**k, n]`."""

    def __init__(self, codebook: Tensor) -> None:
        self.code = Codewords(codebook)

    def in_runs(self, work: Callable[[slice], Tensor], blocks: Tensor) -> Tensor:
        codewords, n = self.code.codebook.shape
        return in_runs(work, blocks, codewords, n * n)

    def screen(self, y: SplitComplex, phase_known: bool) -> tuple[Tensor, Tensor]:
        return glrt(y, self.code, phase_known)

    def llrs(self, y: SplitComplex, belief: Belief) -> Tensor:
        return self.code.llrs(marginals(gaussian_metric(y, belief), self.code))

    def decide(self, y: SplitComplex, belief: Belief) -> Tensor:
        return most_likely(gaussian_metric(y, belief), self.code)

    def message_losses(self, y: SplitComplex, belief: Belief, bits: Tensor) -> Tensor:
        mass = posterior(gaussian_metric(y, belief), self.code)
        return mass.sum(0).log() - mass.gather(0, to_index(bits)[None])[0].log()
