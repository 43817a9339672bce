"""A polyphase FIR filter that is read at any instants. It is imported late, as Numba is slow to.

SciPy's resamplers take one rational ratio, and a clock that is off by 37 ppm has none.
"""

import numba
import numpy as np

from shortblock.radio.samples import Complex, Real


def _filter_at(planes: Real, bank: Real, first: Real, step: Real, out: Complex) -> None:
    """Fill `out` `[rows, count]` from the I and Q `planes` `[2, rows, samples]`.

    Output m of a row is centred on its sample `first` + m·`step`, and is 0 where the filter would
    pass an end. Row p of `bank` `[phases + 1, taps]` is centred p/phases after tap taps/2 − 1.
    """
    phases, taps = bank.shape[0] - 1, bank.shape[1]
    for row in range(out.shape[0]):
        for m in range(out.shape[1]):
            centre = first[row] + m * step[row]
            whole = int(np.floor(centre))
            start = whole + 1 - taps // 2
            real = imaginary = np.float32(0)
            if start >= 0 and start + taps <= planes.shape[2]:
                weights = bank[int((centre - whole) * phases + 0.5)]
                i, q = planes[0, row, start : start + taps], planes[1, row, start : start + taps]
                for tap in range(taps):
                    real += weights[tap] * i[tap]
                    imaginary += weights[tap] * q[tap]
            out[row, m] = complex(real, imaginary)


filter_at = numba.njit(cache=True, fastmath=True, nogil=True)(_filter_at)
