"""The published relay autoencoder in Keras: how fast does it train and decode?

    python benchmarks/keras_autoencoder.py [--k 8] [--csi fading|none] [--fraction 0.2]

It needs TensorFlow, and not shortblock, so run it in an environment of its own. It prints JSON.
With a fraction below 1, that share of the epochs is timed and the time is scaled up. At 0, only
decoding is timed.
"""

import argparse
import json
import os
import time
from functools import partial
from statistics import median

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

import keras
import numpy as np
import tensorflow as tf

N, SAMPLES, EBN0_DB, RSI_DB = 7, 300_000, 30, [-60, -20, 0, 20]
SCHEDULES = {"fading": (128, 15), "none": (6000, 60)}  # batch size and epochs


def network(widths):
    hidden = [keras.layers.Dense(width, "tanh") for width in widths[:-1]]
    return keras.Sequential([*hidden, keras.layers.Dense(widths[-1])])


def gaussian(shape, variance=1.0):
    parts = tf.random.normal([2, *shape]) * tf.sqrt(variance / 2)
    return tf.complex(parts[0], parts[1])


class Autoencoder(keras.Model):
    def __init__(self, k, coherent):
        super().__init__()
        self.coherent, self.noise = coherent, N / (k * 10 ** (EBN0_DB / 10))
        self.encoder = network([256, 128, 64, 2 * N])
        self.rtn = network([16, 2 * N]) if coherent else None
        self.decoder = network([1024, 512, 256, 64, k])

    def call(self, inputs):
        bits, rsi = inputs
        x = tf.math.l2_normalize(self.encoder(bits), 1) * N**0.5
        return self.decode(*self.relay(tf.complex(x[:, :N], x[:, N:]), rsi))

    def relay(self, x, rsi):
        blocks = tf.shape(x)[0]
        h_sr, h_rd, h_rr = gaussian([blocks, 1]), gaussian([blocks, 1]), gaussian([blocks, 1], rsi)
        heard = tf.abs(h_sr) ** 2 + tf.abs(h_rr) ** 2 if self.coherent else 1 + rsi
        alpha = tf.cast(tf.math.rsqrt(heard + self.noise), tf.complex64)
        forwarded = tf.split(alpha * (h_sr * x + gaussian([blocks, N], self.noise)), N, 1)
        for use in range(1, N):
            forwarded[use] += alpha * h_rr * forwarded[use - 1]
        return h_rd * tf.concat(forwarded, 1) + gaussian([blocks, N], self.noise), h_sr, h_rd

    def decode(self, y, h_sr, h_rd):
        y = y / (h_sr * h_rd) if self.coherent else y
        signal = tf.concat([tf.math.real(y), tf.math.imag(y)], 1)
        return self.decoder(signal + self.rtn(signal) if self.coherent else signal)


def seconds(call):
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def time_training(model, k, csi, fraction):
    """Seconds for the whole recipe, of which tracing the graphs is paid once."""
    batch, epochs = SCHEDULES[csi]
    bits = np.random.default_rng(0).integers(2, size=(SAMPLES, k)).astype("float32")
    rsi = np.resize(10 ** (np.float32(RSI_DB) / 10), (SAMPLES, 1))
    model.compile(keras.optimizers.Adam(1e-3), keras.losses.BinaryCrossentropy(from_logits=True))

    def fit(samples, passes):
        model.fit(
            (bits[:samples], rsi[:samples]),
            bits[:samples],
            batch_size=batch,
            epochs=passes,
            validation_split=0.2,
            validation_batch_size=6000,
            verbose=0,
        )

    # Ragged last batches make Keras trace its general graphs now.
    tracing = seconds(partial(fit, 3 * batch + 7, 1))
    passes = max(round(fraction * epochs), 1)
    samples = max(round(SAMPLES * min(fraction * epochs, 1)), 5 * batch)
    share = passes * samples / (epochs * SAMPLES)
    return tracing + seconds(partial(fit, samples, passes)) / share, tracing, share


def time_decoding(model, budget):
    """The median seconds of one compiled call, for each batch size."""
    decode, times = tf.function(model.decode), {}
    for blocks in (1, 256, 1024, 4096, 16384):
        inputs = gaussian([blocks, N]), gaussian([blocks, 1]), gaussian([blocks, 1])
        decode(*inputs)
        calls = []
        while len(calls) < 3 or sum(calls) < budget:
            calls.append(seconds(lambda inputs=inputs: decode(*inputs).numpy()))
        times[blocks] = median(calls)
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--k", type=int, default=8)
    parser.add_argument("--csi", choices=SCHEDULES, default="fading")
    parser.add_argument("--fraction", type=float, default=1.0, help="of the epochs to time")
    given = parser.parse_args()
    if not 0 <= given.fraction <= 1:
        parser.error("--fraction must be from 0 to 1")
    keras.utils.set_random_seed(0)
    model = Autoencoder(given.k, given.csi == "fading")
    model((tf.zeros([1, given.k]), tf.ones([1, 1])))
    training = tracing = share = None
    if given.fraction:
        training, tracing, share = time_training(model, given.k, given.csi, given.fraction)
    times = time_decoding(model, 0.5)
    best = max(times, key=lambda blocks: blocks / times[blocks])
    report = {
        "k": given.k,
        "csi": given.csi,
        "parameters": model.count_params(),
        "fraction": share,
        "training_seconds": training,
        "tracing_seconds": tracing,
        "decoding_blocks_per_second": best / times[best],
        "decoding_batch": best,
        "latency_seconds": times[1],
        "keras": keras.__version__,
        "tensorflow": tf.__version__,
    }
    print(json.dumps(report))


if __name__ == "__main__":
    main()
