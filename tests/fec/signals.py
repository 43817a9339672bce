"""Words of a code, and their LLRs after BPSK on AWGN."""

from shortblock.core.random_streams import complex_normal, keyed_generator, random_bits


def bpsk_llrs(code, ebn0, frames):
    """The same bits and the same noise, at any Eb/N0."""
    generator = keyed_generator("bpsk", code.k, code.n)
    bits, noise = random_bits((frames, code.k), generator), code.n / code.k / 10 ** (ebn0 / 10)
    w = complex_normal((frames, code.n), generator).real * noise**0.5
    return bits, 4 * (2 * code.encode(bits) - 1 + w) / noise


def failures(llr, bits):
    return int(((llr > 0) != bits.bool()).any(1).sum())
