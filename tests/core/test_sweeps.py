import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from shortblock.core.errors import InputError
from shortblock.core.sweeps import parse_sweep


@given(st.integers(-400, 400), st.integers(1, 30), st.integers(0, 20))
def test_a_range_includes_both_ends(start, step, count):
    expected = [(start + index * step) / 10 for index in range(count + 1)]
    assert parse_sweep("ebn0", f"{start / 10}:{step / 10}:{expected[-1]}") == expected


@given(st.text("0123456789:,.-e naif", max_size=12))
def test_any_text_is_a_sweep_or_a_clear_error(text):
    try:
        values = parse_sweep("rsi", text)
    except InputError as error:
        values = [0] if "rsi" in str(error) else []
    assert 0 < len(values) <= 1000
    assert np.isfinite(values).all()


@pytest.mark.parametrize(
    "sweep",
    ["4:-2:0", " 4, 2,0 ,2", range(4, -1, -2), np.array([4, 2, 0]), torch.tensor([4, 2, 0])],
)
def test_forms(sweep):
    assert parse_sweep("ebn0", sweep) == [4, 2, 0]
