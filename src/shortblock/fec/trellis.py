"""A tail-biting trellis, decoded from branch metrics by Viterbi's algorithm and by BCJR.

Both go round the block as a circle, after a warm-up over its last sections. That is all that most
blocks need. Viterbi's lap also bounds the paths through each state, and it runs again from every
state that might beat its best path, so its decisions are ML. BCJR runs again from the likeliest
few where the start is in doubt.
"""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from shortblock.core.errors import InputError
from shortblock.core.labels import label_table

_MAX_FRESH = 8
_ROUNDING = 2e-6
# BCJR tries this many starts if the best has less than this share. The circle's own answer
# keeps the share of the others, within these limits, so that no bit lacks a rival.
_STARTS, _SURE_START, _REST = 8, 0.95, (0.1, 0.5)
# A bit rests on the evidence within this many times the memory. Round a shorter block, the circle
# counts some of it twice.
_REACH = 5.5
_BLOCKS_AT_ONCE = 4000

Places = NDArray[np.int64]


class TailBitingTrellis:
    """Section t takes `fresh[t]` new bits, and the last section leads back to the first.

    A branch is a section's new bits and the `memory` before them, read as a number with the newest
    bit lowest. Metrics are log-likelihoods `[sections, labels, blocks]`, on any device.

    Args:
        memory: The bits of a state.
        fresh: The new bits of each section, from 0 to 8.
        labels: For each section, the row of the metrics that each branch reads. By default that is
            the branch's own number.

    >>> trellis = TailBitingTrellis(1, [1, 1, 1])
    >>> trellis.branches(torch.tensor([[1, 0, 1]]))
    tensor([[3, 2, 1]])
    """

    def __init__(
        self, memory: int, fresh: Sequence[int], labels: Sequence[ArrayLike] | None = None
    ) -> None:
        if max(fresh) > _MAX_FRESH:
            raise InputError(f"a section takes at most {_MAX_FRESH} bits, not {max(fresh)}")
        self.memory, self.fresh, self.k = memory, tuple(fresh), sum(fresh)
        self.labels = np.tile(np.arange(2 ** (memory + max(fresh))), (len(fresh), 1))
        self._inputs = self.labels & (2 ** np.array(fresh)[:, None] - 1)
        for t, count in enumerate(fresh):
            self.labels[t, 2 ** (memory + count) :] = 0
            if labels is not None:
                self.labels[t, : 2 ** (memory + count)] = labels[t]
        ends = np.cumsum(fresh)
        self._places = np.zeros((self.k, len(fresh)), np.float32)
        for t, count in enumerate(fresh):
            ages = np.arange(memory + count)
            np.add.at(self._places[:, t], (ends[t] - 1 - ages) % self.k, 2**ages)
        self._section_of = np.repeat(np.arange(len(fresh)), fresh)
        self._age_of = (ends[self._section_of] - 1 - np.arange(self.k)).astype(np.uint8)

    def branches(self, bits: Tensor) -> Tensor:
        """Zeros and ones `[blocks, k]` → the branch taken in each section, `[blocks, sections]`."""
        return (bits.float() @ torch.from_numpy(self._places).to(bits.device)).long()

    def viterbi(self, metrics: Tensor) -> Tensor:
        """The bits `[blocks, k]`, as booleans, of the best path that ends as it starts."""
        inputs = np.hstack([self._best_inputs(part) for part in self._parts(metrics)])
        return self._bits(inputs).bool().to(metrics.device)

    def bcjr(self, metrics: Tensor) -> Tensor:
        """The LLRs `[blocks, k]` of the bits."""
        width = max(self.fresh)
        llr = bit_llrs(self._log_posteriors(metrics, self._inputs, 2**width))
        return llr[self._section_of, width - 1 - self._age_of.astype(int)].T.to(metrics.device)

    def log_posteriors(self, metrics: Tensor) -> Tensor:
        """ln P(label) of each section, in the shape of `metrics`."""
        return self._log_posteriors(metrics, self.labels, metrics.shape[1]).to(metrics.device)

    def posteriors(self, metrics: Tensor) -> Tensor:
        """P(label), which is also the gradient of the log mass of all paths by `metrics`."""
        return self.log_posteriors(metrics).clamp_min_(-60).exp_()

    def _parts(self, metrics: Tensor) -> list[NDArray[np.float32]]:
        if metrics.ndim != 3 or len(metrics) != len(self.fresh):
            raise InputError(f"metrics must have shape [{len(self.fresh)}, labels, blocks]")
        if metrics.shape[1] <= self.labels.max():
            raise InputError(f"metrics must have a row for each label, to {self.labels.max()}")
        parts = metrics.detach().float().cpu().split(_BLOCKS_AT_ONCE, 2)
        return [part.contiguous().numpy() for part in parts]

    def _best_inputs(self, metrics: NDArray[np.float32]) -> NDArray[np.uint8]:
        from shortblock.fec.kernels.trellis import viterbi

        shape = metrics, np.array(self.fresh), self.labels, 2**self.memory
        blocks = np.arange(metrics.shape[2])
        inputs, found, bounds = viterbi(*shape, blocks, np.full_like(blocks, -1), self._span(3))

        def run(blocks: Places, starts: Places, warm: int) -> NDArray[np.float32]:
            paths, scores, bounds = viterbi(*shape, blocks, starts, warm)
            np.maximum.at(found, blocks, scores)
            best = scores == found[blocks]
            inputs[:, blocks[best]] = paths[:, best]
            return bounds

        def beatable(bounds: NDArray[np.float32]) -> NDArray[np.bool_]:
            above: NDArray[np.bool_] = bounds > found[blocks] + _ROUNDING * np.abs(found[blocks])
            return above

        # A long warm-up tightens the bounds. With none, they also rank the starts.
        for warm in (self._span(12), 0):
            doubt = beatable(bounds.max(0))
            blocks, bounds = blocks[doubt], bounds[:, doubt]
            bounds = np.minimum(bounds, run(blocks, np.full_like(blocks, -1), warm))
        for starts in np.split(np.argsort(-bounds, axis=0), [2, 16]):
            ranks, columns = np.nonzero(beatable(np.take_along_axis(bounds, starts, 0)))
            run(blocks[columns], starts[ranks, columns], 0)
        return inputs

    def _span(self, memories: int) -> int:
        """The sections that take that many times the memory."""
        return -(-memories * self.memory * len(self.fresh) // self.k)

    def _bits(self, inputs: NDArray[np.uint8]) -> Tensor:
        return torch.from_numpy(inputs[self._section_of] >> self._age_of[:, None] & 1).T

    def _log_posteriors(self, metrics: Tensor, outputs: Places, count: int) -> Tensor:
        """ln P(output) `[sections, count, blocks]`, where `outputs` gives each branch's."""
        from shortblock.fec.kernels.trellis import bcjr

        done, tries = [], min(_STARTS, 2**self.memory)
        laps = max(_REACH * self.memory / self.k, 1)
        for part in self._parts(metrics):
            shape = part, np.array(self.fresh), self.labels, 2**self.memory
            blocks = np.arange(part.shape[2])
            free = bcjr(*shape, blocks, np.full_like(blocks, -1), self._span(4), outputs, count)
            circular, starts = (torch.from_numpy(mass / laps).log_softmax(-2) for mass in free)
            # The circle also counts paths that do not close, so Viterbi's start is its check.
            best = self.branches(self._bits(self._best_inputs(part)))[:, 0] >> self.fresh[0]
            doubt = (starts[best, blocks].exp() < _SURE_START).nonzero()[:, 0]
            shares = starts[:, doubt].T.exp()
            tried = shares.scatter(1, best[doubt, None], 2).topk(tries).indices
            rest = (1 - shares.gather(1, tried).sum(1)).clamp(*_REST)
            runs = doubt.repeat_interleave(tries).numpy(), tried.flatten().numpy()
            pinned = torch.from_numpy(bcjr(*shape, *runs, 0, outputs, count)[0])
            listed = pinned.unflatten(2, (len(doubt), tries)).logsumexp(3).log_softmax(1)
            circular[..., doubt] = torch.logaddexp(
                listed + (-rest).log1p(), circular[..., doubt] + rest.log()
            )
            done.append(circular)
        return torch.cat(done, 2)


def bit_llrs(log_masses: Tensor) -> Tensor:
    """The log masses `[sections, 2**m, blocks]` of labels → their bits' LLRs `[sections, m, …]`."""
    ones = label_table(log_masses.shape[1].bit_length() - 1, log_masses.device).T
    # The floor keeps LLRs finite, and their signs.
    masses = (log_masses - log_masses.amax(1, keepdim=True)).clamp_min_(-69).exp_()
    return (ones @ masses).log_() - ((1 - ones) @ masses).log_()
