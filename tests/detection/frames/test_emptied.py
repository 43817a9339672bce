"""A code's own decoder on the papers' relay, against exhaustive scoring of its codewords."""

import pytest
import torch

import shortblock as sb
from shortblock.core.channel import Level
from shortblock.core.random_streams import keyed_generator, random_bits
from shortblock.fec.names import load_code
from shortblock.links.fades import PlainFades
from shortblock.links.transmission import channel_for, conditions_at, send
from shortblock.modems.coded import CodedModem

GOLAY = CodedModem("qpsk", load_code("golay"))


def sent(link, level, blocks):
    generator = keyed_generator("emptied")
    bits = random_bits((blocks, GOLAY.k), generator)
    conditions = conditions_at([level], 1, torch.zeros(blocks, dtype=torch.long))
    y, csi, _ = send(GOLAY.encode(bits), channel_for(link), conditions, PlainFades(), generator)
    return bits > 0, y, csi


@pytest.mark.parametrize("csi", ["fading", "gain"])
def test_it_is_within_a_tenth_of_exhaustive_scoring(csi):
    link = sb.Link("relay", csi=csi).resolve()
    _, y, state = sent(link, Level(15, 5), 200)
    exact = sb.load(GOLAY.codebook).for_link(link).decode(y, state)
    llr = GOLAY.for_link(link).decode(y, state)
    # The errors that the exact posterior expects of each: far steadier than those counted.
    ours, least = ((-exact * signs.sign()).sigmoid().mean() for signs in (llr, exact))
    assert 0.03 < least < ours < 1.1 * least


@pytest.mark.parametrize(
    ("options", "quality"),
    [({"csi": "genie"}, torch.inf), ({"effects": "pilots=8"}, torch.inf), ({}, 1.0)],
)
def test_a_strong_echo_is_removed_whatever_is_known(options, quality):
    link = sb.Link("relay", **options).resolve()
    bits, y, state = sent(link, Level(60, 10, quality), 100)
    assert (GOLAY.for_link(link).decide(y, state) != bits).any(1).sum() <= 1
