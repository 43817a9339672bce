import pytest
import torch

import shortblock as sb


def test_matched_beats_the_hard_baseline_and_its_own_start(small_model):
    start = sb.train(k=4, n=4, steps=1, learning_rate=1e-9)
    modems = [small_model, start, "qpsk+hamming:hard"]
    trained, untrained, hard = sb.simulate(modems, ebn0=30, rsi=0)
    assert trained.ber_high < untrained.ber_low
    assert trained.ber < hard.ber / 5
    torch.testing.assert_close(small_model.codebook.abs().square().sum(1), torch.full((16,), 4.0))


def test_without_csi_it_decodes_from_y_alone():
    modem = sb.train(k=3, n=4, csi="none", steps=150, batch_size=256)
    assert modem.link == sb.Link("relay", "none", "fixed", "full")
    bits = torch.tensor([[0, 1, 1], [1, 0, 0]])
    assert torch.equal(modem.decode(-0.5j * modem.encode(bits)) > 0, bits > 0)


def test_the_seed_alone_decides_and_global_state_is_untouched():
    state, threads, steps = torch.get_rng_state(), torch.get_num_threads(), []
    options = {"k": 2, "n": 2, "steps": 5, "on_step": steps.append}
    first, again, other = (sb.train(seed=seed, **options) for seed in (1, 1, 2))
    rates = [sb.simulate(first, rsi=0, seed=seed, max_blocks=2000)[0].ber for seed in (1, 1, 2)]
    assert torch.equal(first.codebook, again.codebook)
    assert not torch.equal(first.codebook, other.codebook)
    assert rates[0] == rates[1] != rates[2]
    assert [(at.step, at.steps) for at in steps[:5]] == [(step, 5) for step in range(1, 6)]
    assert torch.equal(state, torch.get_rng_state())
    assert threads == torch.get_num_threads()


def test_a_misspelt_setting_is_named():
    with pytest.raises(sb.InputError, match="did you mean 'batch_size'"):
        sb.train(batchsize=3)
