import threading

import pytest
import torch

import shortblock as sb
from shortblock.compute.tiles import in_batches


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def test_runs_go_to_single_thread_workers_and_leave_the_caller_alone(two_threads):
    batch, seen = torch.arange(1000.0).requires_grad_(), []

    def work(rows):
        seen.append((torch.get_num_threads(), len(batch[rows])))
        return batch[rows].square()

    in_batches(work, batch, 300).sum().backward()
    assert seen == [(1, 250)] * 4
    assert torch.equal(batch.grad, 2 * batch)
    with torch.no_grad():
        assert not in_batches(work, batch, 300).requires_grad

    later = threading.Thread(target=lambda: seen.append(torch.get_num_threads()))
    later.start()
    later.join()
    assert torch.get_num_threads() == seen[-1] == 2


def test_the_thread_count_does_not_change_a_simulation(two_threads):
    [threaded] = sb.simulate("qpsk+hamming:hard", rsi=-20, precision=0.02)
    torch.set_num_threads(1)
    [alone] = sb.simulate("qpsk+hamming:hard", rsi=-20, precision=0.02)
    assert (threaded.blocks, threaded.bit_errors) == (alone.blocks, alone.bit_errors)
    assert alone.blocks > 60_000


@pytest.mark.filterwarnings("ignore:verdict")
def test_a_loss_that_is_shared_out_trains_the_same_and_gives_the_threads_back(two_threads):
    options = {"epochs": 1, "samples": 128, "validation_samples": 8}
    shared = sb.train("vae", **options)
    assert torch.get_num_threads() == 2
    torch.set_num_threads(1)
    assert shared.history[0]["loss"] == pytest.approx(
        sb.train("vae", **options).history[0]["loss"], rel=1e-4
    )
