import hashlib

import numpy as np
import torch

from shortblock.core.random_streams import keyed_generator


def test_a_key_fills_the_whole_state_of_the_mersenne_twister():
    digest = hashlib.sha256(repr(("point", 7)).encode()).digest()
    words = np.frombuffer(hashlib.shake_256(digest).digest(4 * 624), "<u4")
    twister = np.random.MT19937()
    twister.state = {"bit_generator": "MT19937", "state": {"key": words, "pos": 624}}
    drawn = torch.empty(2000, dtype=torch.int32).random_(256, generator=keyed_generator("point", 7))
    assert np.array_equal(drawn, twister.random_raw(2000) % 256)
