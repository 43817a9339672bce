import air
import numpy as np
import pytest

import shortblock as sb
from shortblock.radio.known_blocks import known_blocks


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"outer": "ldpc", "outer_k": 400, "repeat": 2}, "2 good frames of 2"),
        ({"packet": True, "repeat": 30}, "30 good packets of 30"),
    ],
)
def test_a_capture_gives_its_blocks_and_the_bits_in_them(rng, options, words):
    modem = sb.load("matched-8")
    sb.encode_file(modem, rng.bytes(100), "tx.cf32", sps=4, **options)
    y = air.received(air.read("tx.cf32", np.float32), 4, 15, rng, frequency=0.02, dc=0.5, swap=True)
    air.quantised(y, np.int8).tofile("rx.cs8")
    arrays, description = known_blocks(modem, "rx.cs8", sps=4)
    error = (arrays["y"] - modem.encode(arrays["bits"])).abs().square().mean()
    assert -10 * np.log10(error.item()) == pytest.approx(15, abs=0.7)
    assert words in description


def test_a_capture_with_nothing_good_is_refused(rng):
    air.quantised(air.noise(50_000, 1, rng), np.int8).tofile("rx.cs8")
    with pytest.raises(sb.InputError, match="nothing to learn from: no frames"):
        known_blocks(sb.load("matched-8"), "rx.cs8")


def test_a_receiver_adapted_to_a_capture_gives_decode_better_llrs(rng):
    def captured(name, frames):
        sb.encode_file("matched-8", rng.bytes(466 * frames), "tx.npy", outer="ldpc", overwrite=True)
        x = np.load("tx.npy")
        clipped = np.sign(x) * np.minimum(abs(x), 1) * np.exp(0.5j * abs(x) ** 2)
        np.save(name, air.received(clipped, 1, 8, rng, frequency=0.01))

    def cross_entropy(modem):
        sb.decode_llrs(modem, "later.npy", "llr.npy", outer="ldpc", coded=True, overwrite=True)
        return np.logaddexp(0, -np.load("llr.npy") * signs).mean()

    captured("first.npy", 8)
    adapted = sb.train(start="matched-8", recording="first.npy", steps=100)
    captured("later.npy", 2)
    sb.decode_llrs("matched-8", "tx.npy", "clean.npy", outer="ldpc", coded=True)
    signs = np.sign(np.load("clean.npy"))
    assert cross_entropy(adapted) < 0.8 * cross_entropy("matched-8")
