"""A radio link at the level of the waveform, for testing. It imports nothing from shortblock.

Pulses are made in the frequency domain and clocks by splines, neither of which the product does.
"""

import numpy as np
from scipy import interpolate, signal


def shaped(symbols, sps, roll_off=0.35):
    """Root-raised-cosine pulses of unit power, with 32 idle symbols on each side."""
    impulses = np.zeros((len(symbols) + 64) * sps, complex)
    impulses[32 * sps : -32 * sps : sps] = symbols
    return sps * _root_raised(impulses, sps, roll_off)


def matched(samples, sps, roll_off=0.35):
    return _root_raised(np.pad(samples, (0, 32 * sps)), sps, roll_off)[: len(samples)]


def _root_raised(samples, sps, roll_off):
    edge = (abs(np.fft.fftfreq(len(samples), 1 / sps)) - (1 - roll_off) / 2) / roll_off
    return np.fft.ifft(np.fft.fft(samples) * np.cos(np.pi / 2 * edge.clip(0, 1)))


def relayed(samples, pole, delay):
    """A relay that hears itself `delay` samples late, and sends as much power as it is given."""
    feedback = np.r_[1, np.zeros(delay - 1), -pole]
    return signal.lfilter([np.sqrt(1 - abs(pole) ** 2)], feedback, np.pad(samples, (0, 8 * delay)))


def noise(count, power, rng):
    return rng.normal(scale=np.sqrt(power / 2), size=(count, 2)) @ [1, 1j]


def received(
    samples, sps, esn0, rng, *, frequency=0.0, ppm=0.0, dc=0.0, lead=100.37, swap=False, rate=1.0
):
    """What a receiver makes of a waveform of unit power at `sps`, which starts `lead` symbols in.

    Its clock runs `rate` times as fast as the transmitter's should, less `ppm`. `frequency` is in
    cycles a symbol, and `dc` is relative to the signal.
    """
    if sps == 1:
        y = np.pad(samples, (int(lead), 50))
    else:
        times = np.arange(-lead * sps, len(samples) + 50 * sps, (1 + ppm * 1e-6) / rate)
        spline = interpolate.make_interp_spline(np.arange(len(samples)), samples, k=5)
        y = np.nan_to_num(spline(times, extrapolate=False))
    y = y * np.exp(2j * np.pi * (frequency / (sps * rate) * np.arange(len(y)) + rng.random()))
    y = y + noise(len(y), sps * rate * 10 ** (-esn0 / 10), rng) + dc
    return y.imag + 1j * y.real if swap else y


def quantised(y, dtype, backoff_db=14):
    """I and Q in turn, from an ADC whose full scale is `backoff_db` above their RMS."""
    parts = np.c_[y.real, y.imag].ravel()
    limits = np.iinfo(dtype)
    middle, half = (limits.max + limits.min) / 2, (limits.max - limits.min) / 2
    levels = middle + half * parts / np.sqrt(np.mean(parts**2)) * 10 ** (-backoff_db / 20)
    return np.rint(levels).clip(limits.min, limits.max).astype(dtype)


def read(path, dtype):
    """What a transmitter's tool takes from a raw file, at unit power."""
    parts = np.fromfile(path, dtype).astype(float) - (127.5 if dtype == np.uint8 else 0)
    x = parts[::2] + 1j * parts[1::2]
    return x / np.sqrt(np.mean(abs(x) ** 2))
