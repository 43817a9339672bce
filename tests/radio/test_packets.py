import hashlib
import json
import zlib
from pathlib import Path

import air
import numpy as np
import pytest

import shortblock as sb


def symbols(message, modem="matched-8"):
    sb.encode_file(modem, message, "tx.npy", packet=True, overwrite=True)
    return np.load("tx.npy")


def heard(y, modem="matched-8", **options):
    np.save("rx.npy", y)
    return list(sb.decode_packets(modem, "rx.npy", **options))


def traffic(messages, rng, modem="matched-8"):
    """Packets from many senders, each with its own phase and frequency."""
    sent = {message: symbols(message, modem) for message in set(messages)}
    parts = []
    for message in messages:
        turns = rng.uniform(-0.01, 0.01) * np.arange(len(sent[message])) + rng.random()
        parts += [sent[message] * np.exp(2j * np.pi * turns), np.zeros(rng.integers(60))]
    return np.concatenate(parts)


def test_a_packet_takes_at_most_twice_its_codewords_even_with_the_tails_of_its_pulses():
    sent = sb.encode_file("matched-8", bytes(16), "tx.cs8", packet=True, sps=8)
    assert sent.symbols < Path("tx.cs8").stat().st_size / 2 / 8 <= 2 * 16 * 7


def test_the_format_does_not_drift():
    """By the manual's description of it, for 3 bytes in QPSK."""

    def stream(name, count):
        return np.frombuffer(hashlib.shake_256(f"shortblock {name}".encode()).digest(count), "u1")

    def q(name, count):
        return np.exp(1j * np.pi * (2 * (stream(name, count) % 4) + 1) / 4)

    data = np.frombuffer(b"abc" + zlib.crc32(b"abc").to_bytes(4), "u1")
    bits = np.unpackbits(data ^ stream("packet whitener", 7)).reshape(-1, 2)
    length = np.exp(2j * np.pi * 3 * np.arange(17) / 17) * q("packet length", 17)
    words = sb.load("qpsk").encode(bits).ravel()
    expected = np.r_[q("packet preamble", 40), length, words, q("packet pilots", 92)[85:]]
    np.testing.assert_allclose(symbols(b"abc", "qpsk"), expected, atol=1e-6)


@pytest.mark.parametrize("modem", ["matched-8", "bpsk", "64qam", "qpsk+hamming:frame"])
def test_every_size_back_to_back(rng, modem):
    messages = [rng.bytes(size) for size in (0, 1, 16, 17, 256, 3, 100)]
    x = np.concatenate([symbols(message, modem) for message in messages])
    y = air.received(air.shaped(x, 4), 4, 32, rng, frequency=-0.2, ppm=150, dc=0.3, swap=True)
    assert [packet.payload for packet in heard(y, modem, sps=4)] == messages


@pytest.mark.parametrize(("pole", "delay", "esn0"), [(0.4, 1, 14), (-0.4j, 1.5, 14), (0.8j, 3, 25)])
def test_packets_cross_an_echo(rng, pole, delay, esn0):
    x = air.shaped(traffic([rng.bytes(16)] * 40, rng), 4)
    y = air.received(air.relayed(x, pole, round(4 * delay)), 4, esn0, rng, ppm=40, dc=0.1)
    assert len(heard(y, sps=4)) == 40


def test_synchronisation_costs_under_a_decibel(rng):
    """At 1 dB more, fewer are lost than of 16 bare codewords under a perfect receiver."""
    codebook, esn0 = sb.load("matched-8").codebook.numpy(force=True), 7.0
    sent = rng.integers(256, size=16 * 2000)
    y = codebook[sent] + air.noise(7 * len(sent), 10 ** (-esn0 / 10), rng).reshape(-1, 7)
    scores = 2 * (y @ codebook.conj().T).real - (abs(codebook) ** 2).sum(1)
    ideal_loss = (scores.argmax(1) != sent).reshape(-1, 16).any(1).mean()
    x = air.shaped(traffic([rng.bytes(16) for _ in range(10)] * 100, rng), 2)
    assert 1 - len(heard(air.received(x, 2, esn0 + 1, rng), sps=2)) / 1000 < ideal_loss


def test_no_packet_is_found_in_noise_or_in_frames(cli, rng):
    assert heard(air.noise(2**20, 1, rng)) == []
    done = cli("decode matched-8 rx.npy --packet -o out.bin")
    assert (done.status, Path("out.bin").exists()) == (1, False)
    assert "no packets were found" in done.err
    sb.encode_file("matched-8", rng.bytes(5000), "frames.npy")
    assert heard(np.load("frames.npy")) == []


def test_json_lines_give_time_frequency_and_snr(cli, rng):
    x = air.shaped(np.r_[symbols(b"one"), np.zeros(500), symbols(b"\xff\x00")], 8)
    y = air.received(x, 8, 18, rng, frequency=0.004, lead=968)
    air.quantised(y, np.int16).tofile("rx.cs16")
    done = cli("decode matched-8 rx.cs16 --packet --sps 8 --sample-rate 2e6")
    first, second = map(json.loads, done.out.splitlines())
    assert (first["payload"], second["payload"]) == (b"one".hex(), "ff00")
    assert (first["sample"], first["time"]) == pytest.approx((8000, 0.004), rel=2e-4)
    assert (first["frequency"], first["frequency_hz"]) == pytest.approx((0.004, 1000), rel=0.05)
    assert first["snr_db"] == pytest.approx(18, abs=1.5)
    assert cli("decode matched-8 rx.cs16 --packet --sps 8 -o out.bin").status == 0
    assert Path("out.bin").read_bytes() == b"one\xff\x00"


def test_failures_name_their_cause(cli, refused):
    np.save("cut.npy", symbols(bytes(100))[:300])
    assert "ends inside a packet" in cli("decode matched-8 cut.npy --packet").err
    assert "another modem" in cli("decode qpsk+hamming tx.npy --packet").err
    assert "add --packet" in cli("decode matched-8 tx.npy -o out.bin").err
    Path("long").write_bytes(bytes(257))
    assert "at most 256 bytes" in refused("encode qpsk long -o x.cf32 --packet")
    assert "leave out --outer" in refused("decode qpsk tx.npy --packet --outer ldpc")
