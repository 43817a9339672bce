import pytest
import torch
from oracles import assert_llrs_close, receive

import shortblock as sb


@pytest.mark.parametrize(("name", "k"), [("qpsk", 2), ("16qam", 4), ("64qam", 6)])
def test_qam_labels_noise_and_llrs(name, k):
    with torch.random.fork_rng([]):
        from sionna.phy.mapping import Demapper, Mapper
        from sionna.phy.utils import ebnodb2no

    modem = sb.load(name)
    bits, (y, csi, _) = receive(modem, "awgn", 5, blocks=500)
    torch.testing.assert_close(modem.encode(bits), Mapper("qam", k, device="cpu")(bits))
    noise = ebnodb2no(5.0, k, 1.0, device="cpu")
    assert csi.noise_power[0] == pytest.approx(float(noise))
    assert_llrs_close(modem.decode(y, csi), Demapper("app", "qam", k, device="cpu")(y, noise))
