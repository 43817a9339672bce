import pytest
import torch

import shortblock as sb
from shortblock.core.labels import label_table
from shortblock.core.random_streams import complex_normal, keyed_generator


@pytest.fixture(scope="module")
def trained():
    return sb.train("onehot", k=4, n=7, real=True, ebn0=4, steps=1500, learning_rate=0.01)


def test_it_is_the_published_network(trained):
    assert sum(map(torch.numel, trained.parameters())) == 791
    hidden = trained.spread(torch.eye(16)).relu()
    sent = torch.nn.functional.normalize(trained.shape(hidden)) * 7**0.5
    torch.testing.assert_close(trained.encode(label_table(4)), sent + 0j)
    y = 0.3 * complex_normal((100, 7), keyed_generator(0))
    p, ones = trained.classify(y.real).double().softmax(1), label_table(4).double()
    torch.testing.assert_close(trained.decode(y), ((p @ ones) / (p @ (1 - ones))).log().float())


def test_it_comes_near_the_hamming_code_under_ml_decoding(trained):
    ours, hamming = sb.simulate(
        [trained, "bpsk+hamming"], ebn0=4, decision="codeword", precision=0.03
    )
    assert ours.bler == pytest.approx(hamming.bler, rel=0.25)
