import pytest
import torch
from oracles import receive

import shortblock as sb


class Scaled(sb.Receiver):
    """Correlates with each bit's mean symbols, and learns the size of its LLRs."""

    prepared = 0

    def __init__(self, width=1):
        super().__init__()
        self.head = torch.nn.Linear(1, width, bias=False)
        torch.nn.init.constant_(self.head.weight, 0.1)

    def prepare(self, codebook):
        Scaled.prepared += 1
        return codebook[1] - codebook[0]

    def forward(self, y, csi, codebook):
        return self.head((y @ codebook.conj()).real[:, None])


@pytest.mark.filterwarnings("ignore:verdict")
def test_a_trained_receiver_is_saved_and_loaded(tmp_path):
    options = {"channel": "awgn", "ebn0": 3, "steps": 60, "learning_rate": 0.1}
    trained = sb.train(sb.load("bpsk", receiver=Scaled()), **options)
    assert float(trained.receiver.head.weight.detach()) > 1
    trained.save(path := tmp_path / "mine.safetensors")
    sb.load(path).save(tmp_path / "copy.safetensors")

    given = Scaled()
    again = sb.load(tmp_path / "copy.safetensors", receiver=given)
    _, (y, csi, _) = receive(trained, "awgn", 3)
    assert torch.equal(again.decode(y, csi), trained.decode(y, csi))
    assert given.head.weight.item() == pytest.approx(0.1)
    assert sb.load(f"{path}:exact").receiver_name == "exact"
    with pytest.raises(sb.InputError, match=r"receiver=Scaled\(\)"):
        sb.simulate(path, ebn0=3)
    with pytest.raises(sb.InputError, match="do not fit this Scaled"):
        sb.load(path, receiver=Scaled(2))


def test_a_receiver_is_prepared_again_only_when_the_code_changes():
    modem, Scaled.prepared = sb.load("bpsk", receiver=Scaled()).requires_grad_(False), 0
    first, second = modem.decode([1.0]), modem.decode([1.0])
    assert Scaled.prepared == 1
    modem.load_state_dict({**modem.state_dict(), "pairs": -modem.pairs})
    assert modem.decode([1.0]) == -first == -second


def test_only_a_receiver_with_its_own_decide_claims_codeword_decisions():
    class Deciding(Scaled):
        def decide(self, y, csi, codebook):
            return y.real < 0

    assert not sb.load("bpsk", receiver=Scaled()).decides_codewords
    for receiver in (Deciding(), "hard", "exact"):
        assert sb.load("bpsk", receiver=receiver).decides_codewords
