import numpy as np
import pandas as pd
import pytest
import scipy.io

from shortblock.core.errors import InputError
from shortblock.io.gains_file import read_gains

GAINS = (np.random.default_rng(0).normal(size=(20, 3, 2)) @ [1, 1j]).round(5)
H, G, LOOP = GAINS.T
TIME = np.cumsum(abs(LOOP))


def saved(tmp_path, columns, **options):
    pd.DataFrame(columns).to_csv(tmp_path / "gains.csv", **{"index": False} | options)
    return tmp_path / "gains.csv"


@pytest.mark.parametrize("options", [{}, {"index": True}, {"index": True, "sep": "\t"}])
@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"h": H}, [H]),
        ({0: H}, [H]),
        ({0: H, 1: G}, [H, G]),
        ({"Time (s)": TIME, "h": H}, [H]),
        ({"when": pd.date_range("2024-01-02", periods=20, freq="s"), "h": H, "site": "lab"}, [H]),
        ({"re1": H.real, "re2": G.real, "im1": H.imag, "im2": G.imag}, [H, G]),
        ({"re": abs(H), "im": abs(G)}, [abs(H) + 1j * abs(G)]),
        ({"h_rr": LOOP, "hRD": G, "h_sr": H}, [H, G, LOOP]),
        ({"rd_Q": G.imag, "sr_I": H.real, "rd_I": G.real, "sr_Q": H.imag}, [H, G]),
    ],
)
def test_columns_go_by_their_names(tmp_path, columns, expected, options):
    gains = read_gains(saved(tmp_path, columns, **options))
    np.testing.assert_array_equal(gains, np.transpose(expected))


@pytest.mark.parametrize(
    "columns",
    [[H], [TIME, H], [range(20), H.real, H.imag], [range(1, 21), TIME, H.real, H.imag]],
)
def test_an_index_or_time_without_a_name_is_no_hop(tmp_path, columns):
    np.save(tmp_path / "gains.npy", np.column_stack(columns))
    for path in (tmp_path / "gains.npy", saved(tmp_path, dict(enumerate(columns)), header=False)):
        np.testing.assert_array_equal(read_gains(path), H[:, None])


@pytest.mark.parametrize(
    ("columns", "header", "message"),
    [
        ({"level_dBm": H.real, "phi": H.imag}, True, "decibels"),
        ({"re": H.real, "im": H.imag, "speed": G.real}, True, "'speed' is not understood"),
        ({"sr_re": H.real, "rd_im": H.imag}, True, "has no I"),
        ({"h_sr": H.real, "h_rd": G.real}, True, "not understood"),
        ({"h_sr": H, "h_rd": G, "h_sd": LOOP}, True, "direct path"),
        ({"h_sr": H, "h_rr": G}, True, "not the hops"),
        ({"tap1": H, "tap2": G}, True, "not the hops"),
        ({"h_sr": H, "h_rd": G, "h_rr": np.nan}, True, "'h_rr' has no values"),
        ({0: abs(H), 1: np.angle(H)}, False, "magnitudes"),
        ({0: G.real, 1: H}, False, "magnitudes"),
    ],
)
def test_what_is_unclear_is_refused(tmp_path, columns, header, message):
    with pytest.raises(InputError, match=message):
        read_gains(saved(tmp_path, columns, header=header))


def test_variables_go_by_their_names(tmp_path):
    path = tmp_path / "gains.mat"
    scipy.io.savemat(path, {"run": {"H_rd": G, "h_sr": np.c_[H.real, H.imag]}, "t": TIME})
    np.testing.assert_array_equal(read_gains(path), GAINS[:, :2])
    scipy.io.savemat(path, {"h_rd": G, "h_sr": H, "h_sd": LOOP})
    with pytest.raises(InputError, match="direct path"):
        read_gains(path)
