import math
import warnings

import pytest
import torch
from fec.signals import bpsk_llrs, failures

import shortblock as sb
from shortblock.core.random_streams import keyed_generator, random_bits, uniform
from shortblock.fec.ldpc import LdpcCode
from shortblock.modems.outer import OuterCoded
from shortblock.simulation.store import read_results


@pytest.fixture(scope="module")
def sionna():
    with torch.random.fork_rng([]):
        from sionna.phy.fec import ldpc
    return ldpc


@pytest.mark.parametrize(
    ("k", "n"), [(12, 60), (100, 150), (500, 2500), (1000, 1053), (3872, 11616), (4000, 9001)]
)
def test_codewords_are_sionnas_and_decode(sionna, k, n):
    code = LdpcCode(k=k, n=n)
    bits, llr = bpsk_llrs(code, 9, 4)
    with warnings.catch_warnings(action="ignore"):
        theirs = sionna.LDPC5GEncoder(k, n, device="cpu")(bits)
    assert torch.equal(code.encode(bits).float(), theirs)
    decoded, solved = code.decoder.propagate(llr)
    assert failures(decoded, bits) == 0
    assert solved.all()


@pytest.mark.parametrize(("k", "n", "ebn0"), [(64, 128, 2.0), (300, 900, 0.6), (600, 700, 3.5)])
def test_decoder_is_within_a_tenth_of_a_db_of_sionnas(sionna, k, n, ebn0):
    code, frames = LdpcCode(k=k, n=n), 60_000 // n
    oracle = sionna.LDPC5GDecoder(
        sionna.LDPC5GEncoder(k, n, device="cpu"), num_iter=60, device="cpu"
    )
    bits, llr = bpsk_llrs(code, ebn0, frames)
    theirs = failures(oracle(llr), bits)
    assert 0 < theirs < frames
    assert (
        failures(code.decoder.propagate(bpsk_llrs(code, ebn0 + 0.1, frames)[1])[0], bits) <= theirs
    )


def test_a_frame_decodes_alike_in_any_batch():
    code = LdpcCode(k=200, n=600)
    _, llr = bpsk_llrs(code, 0.7, 24)
    together, solved = code.decoder.propagate(llr)
    assert 0 < solved.sum() < len(llr)
    for row in solved.nonzero()[:4, 0]:
        torch.testing.assert_close(
            code.decoder.propagate(llr[row][None])[0][0], together[row], atol=0.05, rtol=0.05
        )


@pytest.mark.parametrize("size", [0.0, 1e-20, 1e30, math.inf])
def test_extreme_llrs_give_finite_ones(size):
    modem = OuterCoded(sb.load("qpsk"), 100, 300)
    signs = random_bits((3, 300), keyed_generator("signs")) * 2 - 1
    assert modem.decode_coded(signs * size).isfinite().all()
    assert not modem.code.decoder.propagate(torch.zeros(1, 300))[1].any()


@pytest.mark.parametrize("fault", ["timid", "bold", "wild"])
def test_miscalibrated_llrs_still_decode(fault):
    modem = OuterCoded(sb.load("qpsk"))
    bits, llr = bpsk_llrs(modem.code, 0.7, 6)
    wild = uniform(llr.shape, keyed_generator("wild")) < 0.005
    llr = {"timid": llr / 10, "bold": llr * 10, "wild": llr.where(~wild, -30 * llr.sign())}[fault]
    assert failures(modem.code.decoder.propagate(llr)[0], bits) == 6
    assert failures(modem.decode_coded(llr), bits) == 0


def test_hard_decisions_do_as_well_as_with_their_true_llr():
    modem, generator, p = (
        OuterCoded(sb.load("qpsk:hard"), 1000, 3000),
        keyed_generator("bsc"),
        0.148,
    )
    bits = random_bits((120, 1000), generator)
    signs = (modem.code.encode(bits).bool() ^ (uniform((120, 3000), generator) < p)) * 2.0 - 1
    told = failures(modem.code.decoder.propagate(signs * math.log((1 - p) / p))[0], bits)
    assert 0 < told < 60
    assert failures(modem.decode_coded(signs), bits) <= told + 3


def test_padding_is_charged_and_each_block_has_its_own_fade():
    [point] = sb.simulate(
        "qpsk+hamming", channel="rayleigh", fading="block", ebn0=12,
        outer="ldpc", outer_k=100, outer_n=300, max_blocks=1000,
    )  # fmt: skip
    assert (point.k, point.n, point.outer) == (100, 38 * 7, "ldpc 100/300")
    assert point.esn0_db == pytest.approx(12 + 10 * math.log10(100 / 266))
    assert point.max_weight == 1
    assert point.bler < 0.02  # one fade for the whole frame would lose about a tenth


def test_the_waterfall_lies_just_above_capacity(cli):
    """BPSK at rate 1/3 cannot work below −0.50 dB."""
    done = cli("simulate qpsk --outer ldpc --ebn0 -0.6,0.6 --max-blocks 20 -o r.csv")
    assert all(word in done.out for word in ("ldpc 3872/11616", "FER", "frames"))
    below, above = read_results("r.csv")
    assert (below.outer, below.blocks, below.block_errors) == ("ldpc 3872/11616", 20, 20)
    assert (above.block_errors, above.upper_bound) == (0, True)


def test_a_trained_modem_takes_the_code_with_numpy_and_relay_csi(small_model):
    modem = OuterCoded(small_model, 60, 180)
    bits = random_bits((2, 3, 60), keyed_generator("bits")).numpy()
    llr = modem.decode(modem.encode(bits) * 1j, sb.CSI(h_sr=1j, h_rd=1))
    assert ((llr > 0) == bits).all()


def test_building_the_code_leaves_the_global_seed_alone():
    before = torch.get_rng_state()
    LdpcCode(k=77, n=200)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--outer ldpc --outer-k 11", "from 12 to 8,448"),
        ("--outer ldpc --outer-k 8449", "from 12 to 8,448"),
        ("--outer ldpc --outer-k 100 --outer-n 501", "from 106 to 500"),
        ("--outer ldpc --outer-k 100 --outer-n 105", "from 106 to 500"),
        ("--outer ldpc --outer-k 3841 --outer-n 11524", "to 11523"),
        ("--outer ldpc --outer-k 100 --outer-n 106", "send at least 108"),
        ("--outer golay --outer-k 12", "outer_n"),
        ("--outer bch-63-36 --outer-k 36", "has its sizes already"),
        ("--outer-k 100", "add --outer ldpc"),
        ("--outer turbo", "ldpc"),
        ("--outer ldpc --decision codeword", "bit by bit"),
    ],
)
def test_illegal_options_are_refused(refused, flags, words):
    assert words in refused("simulate qpsk", flags)


def test_the_rates_between_the_two_base_graphs_are_refused():
    with pytest.raises(sb.InputError, match="at most 11520 or at least 15360"):
        sb.OuterCoded(sb.load("qpsk"), 3840, 12000)
    assert sb.OuterCoded(sb.load("qpsk"), 3840, 15360).n == 7680
