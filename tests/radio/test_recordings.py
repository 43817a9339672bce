"""Recordings as other programs write and read them."""

import io
import json
import tarfile
import zipfile
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import sigmf
from scipy.io import wavfile

import shortblock as sb

DATA = np.random.default_rng(0).bytes(300)


def symbols(**options):
    sb.encode_file("qpsk", DATA, "symbols.npy", overwrite=True, **options)
    return np.load("symbols.npy")


def decodes(recording, **options):
    sb.decode_file("qpsk", recording, "out.bin", overwrite=True, **options)
    return Path("out.bin").read_bytes() == DATA


def write_meta(facts, captures=()):
    meta = {
        "global": {"core:datatype": "cf32_le", **facts},
        "captures": captures,
        "annotations": [],
    }
    Path("rx.sigmf-meta").write_text(json.dumps(meta))


SIGMF = ["sigmf", "sigmf.gz", "sigmf.xz", "sigmf.zip", "sigmf-meta", "sigmf-data"]


@pytest.mark.parametrize("suffix", [*SIGMF, "cf32", "npy", "CF32", "cs8", "cu8", "cs16", "wav"])
def test_every_format_carries_a_file_through_a_channel(cli, suffix):
    Path("in.bin").write_bytes(DATA)
    assert cli(f"encode qpsk in.bin -o tx.{suffix} --sample-rate 1e6").status == 0
    assert cli(f"channel tx.{suffix} -o rx.{suffix} --ebn0 18").status == 0
    assert decodes(f"rx.{suffix}")
    assert not list(Path().glob(".*"))
    if suffix.startswith("sigmf"):
        opened = sigmf.fromfile(f"tx.{suffix}")
        opened.validate()
        assert sigmf.fromfile(f"rx.{suffix}").sample_rate == 1e6
        assert np.array_equal(opened.read_samples(), symbols())


@pytest.mark.parametrize(
    ("name", "dtype", "zero", "full"),
    [("tx.cs8", "i1", 0, 127), ("tx.cu8", "u1", 127.5, 127.5), ("tx.cs16", "<i2", 0, 32767)],
)
def test_integers_are_i_then_q_at_full_scale(name, dtype, zero, full):
    sb.encode_file("qpsk", DATA, name)
    expected = symbols().view(np.float32) * full + zero
    np.testing.assert_allclose(np.fromfile(name, dtype), expected, atol=0.55)
    Path(name).rename("capture.bin")
    assert decodes("capture.bin", format=name[3:])


def test_sigmf_remembers_the_pulses_and_takes_integers():
    sb.encode_file("qpsk", DATA, "tx.sigmf", sps=4, roll_off=0.2, format="cs16")
    opened = sigmf.fromfile("tx.sigmf")
    opened.validate()
    np.testing.assert_allclose(
        opened.read_samples(), symbols(sps=4, roll_off=0.2, peak=1), atol=1e-4
    )
    sb.apply_channel("tx.sigmf", "rx.sigmf", esn0=20)
    assert sb.decode_file("qpsk", "rx.sigmf", "out.bin").esn0_db == pytest.approx(20, abs=0.5)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int32, np.float32])
def test_wav_files(dtype, refused):
    pairs = symbols().view(np.float32).reshape(-1, 2)
    wavfile.write("rx.wav", 48000, (pairs * 100 + 128 * (dtype == np.uint8)).astype(dtype))
    assert decodes("rx.wav")
    # A recorder that is killed leaves the length unwritten.
    data = bytearray(Path("rx.wav").read_bytes())
    data[(at := data.index(b"data") + 4) : at + 4] = bytes(4)
    Path("rx.wav").write_bytes(data)
    assert decodes("rx.wav")
    wavfile.write("mono.wav", 48000, pairs[:, 0].astype(dtype))
    assert "record I and Q" in refused("decode qpsk mono.wav -o no.bin")


def test_a_wav_file_opens_elsewhere():
    sb.encode_file("qpsk", DATA, "tx.wav", sample_rate=96000)
    rate, pairs = wavfile.read("tx.wav")
    assert rate == 96000
    np.testing.assert_allclose(pairs @ [1, 1j] / 32767, symbols(), atol=1e-4)


@pytest.mark.parametrize(
    ("datatype", "dtype"), [("ci16_le", "<i2"), ("ci16_be", ">i2"), ("cf64_le", "<f8")]
)
def test_sigmf_sample_types(datatype, dtype):
    (symbols().view(np.float32) * 2**14).astype(dtype).tofile("rx.sigmf-data")
    write_meta({"core:datatype": datatype})
    assert decodes("rx.sigmf-meta")


def test_channel_keeps_the_frequency_and_reads_quoted_numbers(refused):
    symbols().tofile("rx.sigmf-data")
    write_meta(
        {"core:sample_rate": "48000"}, [{"core:sample_start": 0, "core:frequency": "4.33e8"}]
    )
    sb.apply_channel("rx.sigmf-meta", "on.sigmf", esn0=20)
    opened = sigmf.fromfile("on.sigmf")
    assert (opened.sample_rate, opened.get_captures()[0]["core:frequency"]) == (48000, 433e6)
    write_meta({"core:sample_rate": "48 kHz"})
    assert "core:sample_rate" in refused("decode qpsk rx.sigmf-meta -o out.bin")
    write_meta({"core:datatype": "rf32_le"})
    assert "complex samples" in refused("decode qpsk rx.sigmf-meta -o out.bin")


def test_a_dataset_of_another_name_with_other_bytes_round_it():
    Path("capture.dat").write_bytes(b"H" * 44 + symbols().tobytes() + b"T" * 5)
    facts = {"core:dataset": "capture.dat", "core:trailing_bytes": 5}
    captures = [{"core:sample_start": 0, "core:header_bytes": 44}]
    write_meta(facts, captures)
    assert decodes("rx.sigmf-meta")
    sb.apply_channel("rx.sigmf-meta", "again.cf32", esn0=20)  # refuses a truncated one
    write_meta(facts, [*captures, {"core:sample_start": 100, "core:header_bytes": 8}])
    with pytest.raises(sb.InputError, match="headers between"):
        decodes("rx.sigmf-meta")


def test_archives_made_on_macos():
    sb.encode_file("qpsk", DATA, "tx.sigmf-meta")
    with tarfile.open("mac.sigmf", "w") as tar, zipfile.ZipFile("mac.sigmf.zip", "w") as zipped:
        for part in ("meta", "data"):
            entry = tarfile.TarInfo(f"./tx/._tx.sigmf-{part}")
            entry.size = 4
            tar.addfile(entry, io.BytesIO(b"\0\5\26\7"))
            tar.add(f"tx.sigmf-{part}", f"./tx/tx.sigmf-{part}")
            zipped.write(f"tx.sigmf-{part}")
            zipped.writestr(f"__MACOSX/._tx.sigmf-{part}", b"\0\5\26\7")
    assert decodes("mac.sigmf")
    assert decodes("mac.sigmf.zip")


def test_an_archive_of_two_recordings_is_refused():
    sb.encode_file("qpsk", DATA, "tx.sigmf-meta")
    with tarfile.open("two.sigmf", "w") as archive:
        for name, part in product("ab", ("meta", "data")):
            archive.add(f"tx.sigmf-{part}", f"{name}/{name}.sigmf-{part}")
    with pytest.raises(sb.InputError, match="2 recordings"):
        decodes("two.sigmf")


@pytest.mark.parametrize("suffix", ["sigmf", "sigmf.gz", "sigmf.xz", "sigmf.zip"])
def test_a_truncated_archive_is_refused(refused, suffix):
    sb.encode_file("qpsk", DATA, path := Path(f"tx.{suffix}"))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert "truncated" in refused(f"decode qpsk {path} -o out.bin")
