"""The two passes of the Kalman filter over frames, with tensors in and out."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from shortblock.detection.frames import kalman
from shortblock.detection.frames.lanes import LaneArray
from shortblock.detection.frames.model import Structure, Symbols


class Equalised(NamedTuple):
    terms: Tensor
    """`[frames, spans, n + n(n+1)/2]`: h, then the lower triangle of Q, for each span of n
    symbols. With all other symbols as Gaussians, the span's log-likelihood is 2·Re(cᴴh) − cᴴQc."""
    precision: Tensor
    """`[frames, spans, n]`: the Q of each symbol alone."""
    found: Tensor
    expected: Tensor
    """`[frames, 2]`: the energies of the smoothed w and u, each over its variance squared, and
    what they would be if the variances were right."""
    misfit: Tensor
    residual: Tensor
    """`[frames]`: the innovations' power, weighed by their precision: its sum and its mean."""


class Smoother:
    """The Kalman filter of some frames.

    Args:
        structure: The filter's.
        y: `[frames, samples, antennas]`. The last sample belongs to the last step.
        symbols: One for each step. There may be more steps than samples.
        spread: The variance of z before the first step, `[frames]`.
        stretch: For how many steps one set of taps and noises holds.
    """

    def __init__(
        self, structure: Structure, y: Tensor, symbols: Symbols, spread: Tensor, stretch: int
    ) -> None:
        self.structure, self.count, self.steps = structure, len(y), symbols.mean.shape[1]
        self.samples = y[0].numel()
        self.shape = np.array(structure.seen), structure.source, stretch
        self.signal = tuple(map(LaneArray.of, (spread, y, *symbols)))

    def fit(self, taps: Tensor, noises: Tensor, free: int) -> Tensor:
        """The Gram matrix of the innovation and its derivatives by the first `free` taps.

        `taps` and `noises` are `[frames, stretches, ...]`, and so is the result.
        """
        frames = self._frames(taps, noises)
        gram = LaneArray.zeros(*frames[0].shape[:2], free + 1, free + 1)
        kalman.fit(self.shape, frames, self._work(free + 1, 1), gram)
        lower = gram.frames(self.count)
        return lower + lower.tril(-1).mH

    def equalise(self, taps: Tensor, noises: Tensor, starts: Tensor, n: int) -> Equalised:
        """The likelihood of the `n` symbols from each of the steps `starts`."""
        frames = self._frames(taps, noises)
        shapes = (len(starts), n * (n + 3) // 2), (len(starts), n), (6,)
        blocks, own, moments = (LaneArray.zeros(len(frames[0]), *shape) for shape in shapes)
        kalman.smooth(
            self.shape,
            frames,
            self._work(n + 1, n),
            starts.contiguous().numpy(),
            blocks,
            own,
            moments,
        )
        terms, precision = (part.frames(self.count, torch.complex64) for part in (blocks, own))
        found, expected = moments.frames(self.count).real.reshape(-1, 3, 2).unbind(2)
        return Equalised(
            terms,
            precision.real,
            found[:, :2],
            expected[:, :2],
            found[:, 2],
            found[:, 2] / expected[:, 2],
        )

    def _frames(self, taps: Tensor, noises: Tensor) -> tuple[LaneArray, ...]:
        parts = taps[..., : self.structure.size + 1], self.structure.heard(taps), noises
        return *map(LaneArray.of, parts), *self.signal

    def _work(self, vectors: int, n: int) -> tuple[LaneArray, ...]:
        places = self.structure.size + 1
        trace = self.steps, self.structure.antennas, places + 1
        shapes = trace, (places, places), (vectors, places), (places,), (n, n + 1)
        return tuple(LaneArray.zeros(*shape) for shape in shapes)
