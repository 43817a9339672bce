import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse

from shortblock.core.errors import InputError
from shortblock.io.matrix_file import read_binary_matrix

H = np.array([[0, 1, 1, 1, 1, 0, 0], [1, 0, 1, 1, 0, 1, 0], [1, 1, 0, 1, 0, 0, 1]])


@pytest.mark.parametrize(
    "content",
    [
        str(H),
        "0111100\n1011010\n1101001\n",
        "H = [0 1 1 1 1 0 0; 1 0 1 1 0 1 0; 1 1 0 1 0 0 1];",
        pd.DataFrame(H).to_csv(),
        pd.DataFrame(H).to_csv(index=False),
    ],
)
def test_text(tmp_path, content):
    (tmp_path / "code.txt").write_text(content)
    np.testing.assert_array_equal(read_binary_matrix(tmp_path / "code.txt")[0], H)


def test_a_variables_name_gives_its_kind(tmp_path):
    path = tmp_path / "code.mat"
    scipy.io.savemat(path, {"H": scipy.sparse.csc_array(1.0 * H), "G": 1 - H, "n": 7})
    for asked, expected, kind in [(None, H, "parity"), ("generator", 1 - H, "generator")]:
        matrix, found = read_binary_matrix(path, asked)
        assert (matrix.tolist(), found) == (expected.tolist(), kind)


def test_other_numbers_are_refused(tmp_path):
    (tmp_path / "code.txt").write_text("1 0 1\n0 -1 1\n")
    with pytest.raises(InputError, match="-1 in row 2, column 2"):
        read_binary_matrix(tmp_path / "code.txt")
