"""Training for links with frames."""

import pytest
import torch

import shortblock as sb
from shortblock.designs.request import TrainingRequest
from shortblock.training.loop import validate

pytestmark = pytest.mark.filterwarnings("ignore:verdict")


class Matched(sb.Modem):
    """BPSK that undoes the hops' phases and knows nothing of the loop."""

    def __init__(self):
        super().__init__(3, 3)
        self.size = torch.nn.Parameter(torch.ones(()))

    def encode(self, bits):
        return 2 * bits - 1 + 0j

    def decode(self, y, csi):
        return self.size * (y * (csi.h_sr * csi.h_rd).conj()[:, None]).real


@pytest.mark.parametrize("link", [{"loop": "0,1"}, {"doppler": 0.004, "rsi": -30}])
def test_a_block_in_training_meets_the_link_of_a_simulated_frame(link):
    options = {"channel": "relay", "coherence": 16, "ebn0": 30, "rsi": 0} | link
    plan = TrainingRequest.from_keywords(design=Matched(), **options).plan("cpu")
    rates = validate(plan._trainer, plan.modem).bit_error_rates
    [simulated] = sb.simulate(Matched(), **options, precision=0.05)
    assert simulated.ber > 0.02
    # On an emptied loop the first use would have no echo, and no errors.
    assert rates == pytest.approx([simulated.ber] * 3, rel=0.25)


def test_a_network_trained_on_frames_beats_one_trained_on_the_emptied_loop(examples):
    run = {"k": 3, "n": 4, "rsi": 5, "steps": 200, "batch_size": 128, "learning_rate": 0.01}
    running, emptied = (
        sb.train(f"{examples}/mynet.py:MyNet", coherence=blocks, **run) for blocks in (8, 0)
    )
    assert running.link.coherence == 8
    ours, theirs = sb.simulate([running, emptied], coherence=8, rsi=5, precision=0.1)
    assert ours.ber_high < theirs.ber_low


def test_a_published_network_takes_one_antenna(refused):
    command = "train --design autoencoder --coherence 4 --antennas 2 -o m.safetensors"
    assert "reads one antenna" in refused(command)


def test_a_users_modem_trains_on_several_antennas():
    class Combining(Matched):
        def decode(self, y, csi):
            return self.size * (y * csi.h.conj()).real.sum(1)

    link = {"channel": "rayleigh", "coherence": 4, "antennas": 2, "ebn0": 0}
    last = sb.train(Combining(), **link, steps=2).history[-1]
    assert last["ber"] == pytest.approx(0.0581, rel=0.15)  # BPSK with two-branch diversity
