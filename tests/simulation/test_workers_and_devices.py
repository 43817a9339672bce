"""A point's samples do not depend on who takes them, and none is lost or counted twice."""

import errno
import os
import re
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from purity import HostTraffic

import shortblock as sb
from shortblock.compute.workers import LocalWorkers
from shortblock.core.random_streams import keyed_generator
from shortblock.links.transmission import conditions_at
from shortblock.modems.checks import evaluating
from shortblock.simulation.chunks import chunk_sums, chunk_trials
from shortblock.simulation.counts import Stream
from shortblock.simulation.request import SimulationRequest
from shortblock.simulation.sweep import run_targets


def planned(modems, **options):
    return SimulationRequest.from_keywords(modems=modems, **options).plan()


def run(targets, workers, output=None):
    with workers:
        workers.expect(60)
        return run_targets(targets, workers, output, lambda _: None)


def gpu():
    """Without a GPU, its worker takes the same chunks on the CPU."""
    return LocalWorkers(1, torch.device("cuda", 0))


def test_processes_give_the_counts_of_one():
    targets = planned(["qpsk+hamming:hard", "16qam"], ebn0=[4, 8], precision=0.02, max_blocks=3e5)
    alone, shared = run(targets, LocalWorkers(1)), run(targets + targets[:1], LocalWorkers(3))
    assert [(r.samples, r.stop) for r in shared[1:4]] == [(r.samples, r.stop) for r in alone[1:]]
    assert shared[0].samples == shared[-1].samples == alone[0].samples
    assert {r.stop for r in alone} == {"precision", "max_blocks"}


def test_a_users_channel_with_a_generator_of_its_own_is_not_copied():
    class Stateful(sb.Channel):
        random, processes = np.random.default_rng(0), np.zeros(1)

        def transmit(self, x, conditions, fades, generator):
            self.processes[0] += len(x)
            noise = torch.from_numpy(self.random.normal(size=x.shape)).to(x)
            power = conditions.noise_power[:, None]
            return sb.Reception(x + noise, sb.CSI(noise_power=power), torch.ones(len(x)))

    [result] = run(planned("bpsk", channel=Stateful(), ebn0=0, precision=0.02), LocalWorkers(2))
    assert Stateful.processes[0] >= result.blocks > 20_000


@pytest.mark.filterwarnings("ignore")
def test_a_point_goes_on_from_one_device_to_the_other_and_back(tmp_path, monkeypatch):
    monkeypatch.setattr(LocalWorkers, "describe", lambda self: "a test")

    def sample(workers, most, name):
        targets = planned("bpsk", ebn0=6, precision=1e-3, max_blocks=most)
        return run(targets, workers, tmp_path / name)[0]

    begun = sample(LocalWorkers(1), 40_000, "a.csv")
    moved = sample(gpu(), 240_000, "a.csv")
    back = sample(LocalWorkers(1), 260_000, "a.csv")
    assert (begun.blocks, moved.blocks, back.blocks) == (40_000, 240_000, 260_000)
    assert moved.tally[Stream(0)] == begun.tally[Stream(0)]

    on_cpu, on_gpu = sample(LocalWorkers(1), 60_000, "b.csv"), sample(gpu(), 200_000, "c.csv")
    assert back.tally == on_cpu.tally | on_gpu.tally
    [merged] = sb.merge(
        [tmp_path / name for name in ("c.csv", "b.csv", "a.csv")], tmp_path / "d.csv"
    )
    assert merged.samples == back.samples
    assert merged.ber_low < 2.388e-3 < merged.ber_high
    assert sample(gpu(), 1000, "e.csv").mi != sample(LocalWorkers(1), 1000, "f.csv").mi


def test_a_gpu_gets_chunks_of_millions():
    assert chunk_trials(planned("matched-8")[0].point.curve, True, 99) == 2_000_000


@pytest.mark.parametrize(
    ("modem", "options", "stages"),
    [
        ("matched-8", {}, 1),
        ("matched-8-nocsi", {}, 1),
        ("matched-16", {}, 0),
        ("published-8", {}, 0),
        ("16qam", {"channel": "rayleigh", "csi_quality": 1}, 0),
        ("qpsk+hamming:hard", {"rsi": 0, "relay_gain": "agc"}, 0),
        ("qpsk+hamming:loop", {"rsi": 0, "effects": "pilots=2 relay_saturation=3"}, 0),
        ("dqpsk+hamming:loop", {"rsi": 0, "effects": "relay_power=0"}, 0),
        ("qpsk+hamming:exact", {"rsi": 0}, 1),
        ("8psk", {"decision": "codeword"}, 1),
    ],
)
def test_a_chunk_makes_a_gpu_wait_only_between_a_receivers_stages(modem, options, stages):
    point = planned(modem, **options)[0].point
    rate = point.curve.modem.k / point.curve.modem.n
    conditions = conditions_at([point.level], rate, torch.zeros(300, dtype=torch.long))
    arguments = point.curve, conditions, point.fades, keyed_generator("purity")
    with evaluating(point.curve.modem):
        chunk_sums(*arguments)  # which prepares the receiver
        with HostTraffic() as traffic:
            chunk_sums(*arguments)
    assert traffic.builds == []
    assert len(traffic.reads) <= stages, traffic.reads


@pytest.fixture
def float64():
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("mode", ["no_grad", "inference_mode", "autocast", "float64"])
def test_the_callers_modes_change_no_count(mode, request):
    def counts():
        modems = ["matched-8", "matched-16", "published-8", "qpsk+hamming", "qpsk+hamming:hard"]
        return [(r.point, r.bit_errors) for r in sb.simulate(modems, rsi=0, max_blocks=1000)]

    plain = counts()
    if mode == "float64":
        request.getfixturevalue("float64")
        assert counts() == plain
    else:
        with getattr(torch, mode)(*["cpu"] * (mode == "autocast")):
            assert counts() == plain


def test_a_script_needs_no_guard_and_its_process_is_left_alone():
    script = """
import multiprocessing, os, signal, torch
def state():
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    seed = torch.get_rng_state().tolist()
    return dict(os.environ), handlers, torch.get_num_threads(), seed, torch.is_grad_enabled()
before = state()
import shortblock as sb
sb.simulate("bpsk", ebn0=20, max_blocks=1e12, max_seconds=0.8, workers=2, device="cpu")
assert state() == before
assert not multiprocessing.active_children()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_failed_write_loses_no_finished_point(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    def fill_the_disk(at):
        if at.result.blocks >= 2000:
            monkeypatch.setattr(os, "fsync", full)

    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pytest.raises(OSError, match="No space") as failure:
        sb.simulate("bpsk", ebn0=2, output=tmp_path / "r.csv", on_progress=fill_the_disk)
    [rescued] = sb.read_results(re.search(r"are in (.*),", str(failure.value))[1])
    assert rescued.samples == sb.simulate("bpsk", ebn0=2)[0].samples


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("modem", ["matched-8", "matched-16", "published-8", "qpsk+hamming"])
def test_a_gpu_agrees_with_the_cpu_and_repeats(modem):
    first, again, on_cpu = (
        sb.simulate(modem, rsi=0, device=device)[0] for device in ("cuda", "cuda", "cpu")
    )
    assert (first.point, first.bit_errors) == (on_cpu.point, again.bit_errors)
    assert first.ber == pytest.approx(on_cpu.ber, rel=0.15)


def test_points_that_run_together_each_get_their_time():
    targets = planned("bpsk", ebn0=[20, 21, 22], max_blocks=1e12, max_seconds=0.1)
    started = time.perf_counter()
    results = run(targets, LocalWorkers(2))
    assert all(result.stop == "max_seconds" and result.seconds >= 0.1 for result in results)
    assert sum(result.seconds for result in results) <= time.perf_counter() - started
