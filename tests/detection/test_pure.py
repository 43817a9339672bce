"""Receivers read nothing back to the host but once a stage, and ignore the caller's modes."""

from contextlib import contextmanager

import pytest
import torch
from oracles import assert_llrs_close, receive
from purity import HostTraffic

import shortblock as sb

# Each receiver, and the reads that its stages may make.
CASES = [
    ("16qam", sb.Link("awgn"), 0),
    ("qpsk+hamming", sb.Link("rayleigh"), 1),
    ("dqpsk+hamming", sb.Link("rayleigh", "none", fading="block"), 0),
    ("16qam+hamming:hard", sb.Link("relay", "fading"), 0),
    ("qpsk+hamming:nearest", sb.Link("relay"), 0),
    ("qpsk+hamming:loop", sb.Link("relay"), 0),
    ("qpsk+hamming:genie", sb.Link("relay", "genie"), 0),
    ("qpsk+hamming", sb.Link("relay", "fading"), 1),
    ("d8psk+hamming", sb.Link("relay", "none", "fixed"), 1),
    ("matched-8", sb.Link("relay", "fading"), 1),
    ("matched-12-nocsi", sb.Link("relay", "none", "fixed"), 0),
]


def prepared(name, link):
    modem = sb.load(name).for_link(link.resolve())
    _, (y, csi, _) = receive(modem, link, 8, 0 if link.channel == "relay" else None)
    return modem, y, csi


@pytest.mark.parametrize(("name", "link", "reads"), CASES, ids=str)
def test_no_host_traffic(name, link, reads):
    modem, y, csi = prepared(name, link)
    for method in (modem.decode, modem.decide):
        with HostTraffic() as traffic:
            method(y, csi)
        assert (len(traffic.reads), traffic.builds) == (reads, [])


@contextmanager
def float64_default():
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize(("name", "link", "_"), CASES, ids=str)
def test_the_callers_modes_change_nothing(name, link, _):
    modem, y, csi = prepared(name, link)
    expected = modem.decode(y, csi)
    for mode in (torch.inference_mode(), torch.autocast("cpu"), float64_default()):
        with mode:
            found = sb.load(name).for_link(modem.link).decode(y, csi)
        assert found.dtype == torch.float32
        assert_llrs_close(found, expected)


def test_what_is_prepared_in_inference_mode_passes_gradients_later():
    modem, y, csi = prepared("qpsk+hamming:loop", sb.Link("relay"))
    with torch.inference_mode():
        modem.decode(y, csi)
    modem.decode(y.requires_grad_(), csi).sum().backward()
    assert y.grad.any()
