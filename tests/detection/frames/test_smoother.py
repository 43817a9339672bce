"""The Kalman passes against whole covariance matrices."""

import numpy as np
import pytest
import torch
from scipy.signal import lfilter

from shortblock.detection.frames.model import Structure, Symbols
from shortblock.detection.frames.smoother import Smoother

STEPS, SPAN, STARTS, FRAMES = 20, 3, [2, 5, 11, 17], 9
NOISES = [0.3, 0.1]
STRUCTURES = [Structure(3, 1, 1, 0, 1), Structure(0, 1, 3, 0, 2), Structure(2, 2, 2, 2, 2)]


def response(numerator, denominator=(1,)):
    return lfilter(numerator, denominator, np.eye(STEPS, dtype=complex), axis=0)


class Case:
    """A random filter that starts empty, as matrices: y = H·x + G·u + w."""

    def __init__(self, structure):
        rng = np.random.default_rng(1)

        def draw(*shape):
            return rng.normal(size=(*shape, 2)) @ [1, 1j] / 2

        a, g = draw(structure.loop) / 2, draw(structure.inputs)
        heard = draw(structure.antennas, len(structure.seen))
        c, d = heard[:, : structure.outputs], heard[:, structure.outputs :]
        self.G = np.vstack([response(taps, [1, *-a]) for taps in c])
        self.H = self.G @ response([0] * structure.lead + [*g])
        if structure.direct:
            self.H += np.vstack([response(taps) for taps in d])
        self.y = draw(FRAMES, structure.antennas, STEPS)
        self.mean, self.variance = draw(FRAMES, STEPS), rng.uniform(size=(FRAMES, STEPS))

        # Known zeros before the first sample empty the state.
        symbols = [np.pad(part, ((0, 0), (4, 0))) for part in (self.mean, self.variance)]
        y, symbols = torch.tensor(self.y).mT, Symbols(*map(torch.tensor, symbols))
        self.smoother = Smoother(structure, y, symbols, torch.zeros(FRAMES), 4)
        taps = structure.join(*map(torch.tensor, (a, g, heard)))
        self.taps = taps.repeat(FRAMES, STEPS // 4 + 1, 1)
        self.noises = torch.tensor(NOISES, dtype=torch.float64).repeat(FRAMES, STEPS // 4 + 1, 1)
        self.taps[:, 0] = self.noises[:, 0, 1] = 0

    def whitened(self, frame, without=slice(0)):
        """C⁻¹ and y − E y, with some symbols left out of both."""
        mean, variance = self.mean[frame].copy(), self.variance[frame].copy()
        mean[without] = variance[without] = 0
        noise = NOISES[0] * np.eye(len(self.H)) + NOISES[1] * self.G @ self.G.conj().T
        inverse = np.linalg.inv(self.H * variance @ self.H.conj().T + noise)
        return inverse, self.y[frame].ravel() - self.H @ mean


@pytest.mark.parametrize("structure", STRUCTURES)
def test_a_blocks_likelihood_is_that_of_the_whole_matrices(structure):
    case = Case(structure)
    terms = case.smoother.equalise(case.taps, case.noises, torch.tensor(STARTS) + 4, SPAN).terms
    for frame in (0, FRAMES - 1):
        for block, start in enumerate(STARTS):
            own = slice(start, start + SPAN)
            inverse, left = case.whitened(frame, own)
            matched = case.H[:, own].conj().T @ inverse
            expected = [*matched @ left, *(matched @ case.H[:, own])[np.tril_indices(SPAN)]]
            np.testing.assert_allclose(terms[frame, block], expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("structure", STRUCTURES)
def test_the_misfit_is_that_of_the_whole_matrices(structure):
    case = Case(structure)
    misfit = case.smoother.fit(case.taps, case.noises, 0)[..., 0, 0].sum(1)
    inverse, left = case.whitened(3)
    assert complex(misfit[3]) == pytest.approx(left.conj() @ inverse @ left)


@pytest.mark.parametrize("structure", STRUCTURES)
def test_the_gradient_is_the_misfits_where_the_kalman_gain_is_zero(structure):
    case = Case(structure)
    y = torch.tensor(case.y).mT
    symbols = Symbols(torch.tensor(np.pad(case.mean, ((0, 0), (4, 0)))), torch.zeros(FRAMES, 24))
    smoother = Smoother(structure, y, symbols, torch.zeros(FRAMES), 4)
    case.noises[..., 1] = 0
    step = 1e-7 * torch.randn(case.taps.shape[2], dtype=torch.complex128)
    moved = case.taps.clone()
    moved[:, 1:] += step
    gram, after = (smoother.fit(taps, case.noises, len(step)).sum(1) for taps in (case.taps, moved))
    predicted = 2 * (gram[:, 0, 1:] @ step).real
    torch.testing.assert_close((after - gram)[:, 0, 0].real, predicted, rtol=1e-3, atol=1e-10)
