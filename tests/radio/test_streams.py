"""Live pipes, several files in one recording, and damaged samples."""

import io
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import shortblock as sb

needs_fifo = pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")


def raw(message, name="tx.cf32", **options):
    sb.encode_file("qpsk+hamming", message, name, overwrite=True, **options)
    return Path(name).read_bytes()


@needs_fifo
@pytest.mark.parametrize("sps", [1, 4])
def test_a_frame_comes_out_while_the_pipe_is_still_open(sps, monkeypatch):
    monkeypatch.setattr("shortblock.radio.receiver._GRACE_SECONDS", 0.05)
    os.mkfifo("live")
    with ThreadPoolExecutor() as pool:
        job = pool.submit(sb.decode_file, "qpsk+hamming", "live", "out", sps=sps, format="cu8")
        with Path("live").open("wb", buffering=0) as pipe:
            pipe.write(raw(b"ping", "tx.cu8", sps=sps))
            assert "--follow" in job.result(60).notes[0]
    assert Path("out").read_bytes() == b"ping"


@needs_fifo
def test_each_packet_is_delivered_as_it_ends():
    os.mkfifo("live.cs16")
    packets = sb.decode_packets("qpsk+hamming", "live.cs16", sps=4)
    with ThreadPoolExecutor() as pool:
        job = pool.submit(next, packets)
        with Path("live.cs16").open("wb", buffering=0) as pipe:
            for message in (b"ping", b"", b"pong"):
                data = raw(message, "tx.cs16", packet=True, sps=4)
                pipe.write(data[:1001])  # which ends inside a sample
                pipe.write(data[1001:])
                assert job.result(60).payload == message
                job = pool.submit(next, packets, None)
        assert job.result(60) is None


def test_further_files_are_written_beside_the_first(cli):
    long = bytes(range(250)) * 4
    Path("rx.cf32").write_bytes(raw(b"one") + bytes(8 * 70_000) + raw(long, repeat=2) + raw(b"3"))
    Path("out.2.txt").write_text("mine")
    done = cli("decode qpsk+hamming rx.cf32 -o out.txt")
    assert (done.status, "out.3.txt" in done.out) == (0, True)
    files = {path.name: path.read_bytes() for path in Path().glob("out*")}
    assert files == {"out.txt": b"one", "out.2.txt": b"mine", "out.3.txt": long, "out.4.txt": b"3"}
    piped = cli("decode qpsk+hamming rx.cf32 -o -")
    assert (piped.status, piped.out) == (1, "one")
    assert "2 more file(s)" in piped.err


def test_a_whole_file_is_kept_when_the_first_is_not():
    Path("rx.cf32").write_bytes(raw(bytes(1000))[8 * 4452 :] + raw(b"two"))
    with pytest.raises(sb.IncompleteFileError, match=r"missing frames: 0;.*out\.2"):
        sb.decode_file("qpsk+hamming", "rx.cf32", "out")
    assert (Path("out").exists(), Path("out.2").read_bytes()) == (False, b"two")


def test_samples_that_are_not_finite_cost_only_themselves():
    y = np.r_[np.frombuffer(raw(b"whole", outer="ldpc"), np.complex64), np.nan]
    y[[7, 3000, 3001]] = np.inf, np.nan, 3e38
    y.astype(np.complex64).tofile("rx.cf32")
    got = sb.decode_file("qpsk+hamming", "rx.cf32", "out", outer="ldpc")
    assert (Path("out").read_bytes(), got.notes[0][:11]) == (b"whole", "4 sample(s)")


def test_the_rate_is_that_of_the_file(cli):
    Path("in").write_bytes(b"abcd")
    assert "4,452 symbols, 0.007 bits a symbol" in cli("encode qpsk+hamming in -o tx.cf32").out


def test_an_unbuffered_stdout_loses_nothing_to_short_writes(monkeypatch):
    class Interrupted(io.BytesIO):
        def write(self, data):
            return super().write(bytes(data)[:1000])

    monkeypatch.setattr("sys.stdout", SimpleNamespace(buffer=(stdout := Interrupted())))
    sb.encode_file("qpsk+hamming", b"ping", "-")
    assert stdout.getvalue() == raw(b"ping")
