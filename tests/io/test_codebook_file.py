import io
import struct

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import torch
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import shortblock as sb
from shortblock.core.errors import InputError
from shortblock.io.arrays import read_arrays
from shortblock.io.codebook_file import read_codebook
from shortblock.modems.loading import load_each


def sample(k=3, n=2, seed=0):
    """A codebook in label order, the labels of a shuffled file, and that file's rows."""
    rng = np.random.default_rng(seed)
    codebook = rng.normal(size=(2**k, n)) + 1j * rng.normal(size=(2**k, n))
    labels = rng.permutation(2**k)
    return codebook, labels, codebook[labels]


CODEBOOK, LABELS, ROWS = sample()


def pairs(rows):
    return np.ascontiguousarray(rows).view(np.float64)


def bits(labels):
    k = len(labels).bit_length() - 1
    return (labels[:, None] >> np.arange(k)[::-1]) & 1


def assert_reads(path, expected=CODEBOOK, **options):
    found, expected = read_codebook(path, **options).codewords, np.asarray(expected)
    expected = expected.reshape(len(expected), -1)
    np.testing.assert_allclose(
        found / np.linalg.norm(found), expected / np.linalg.norm(expected), atol=1e-7
    )


@pytest.fixture
def text(tmp_path):
    def write(content, name="points.csv"):
        (tmp_path / name).write_bytes(content.encode())
        return tmp_path / name

    return write


@settings(max_examples=150, phases=[Phase.generate])
@given(
    k=st.integers(2, 5),
    n=st.integers(1, 3),
    seed=st.integers(0, 99),
    scale=st.sampled_from([1e-60, 1.0, 3e4]),
    separator=st.sampled_from([",", ", ", ";", "; ", "\t", " ", "   ", "\t\t", " | "]),
    decimal_comma=st.booleans(),
    style=st.sampled_from(["pairs", "{}{:+}j", "{}{:+}i", "({}{:+}j)", "spaced"]),
    label_form=st.sampled_from([None, "number", "from one", "string", "bits"]),
    labels_last=st.booleans(),
    above=st.sampled_from(["", "My 16-point code, v2\n\n", "# made 2024-01-02\n", "sep=;\n"]),
    headed=st.booleans(),
    ending=st.sampled_from(["\n", "\r\n", "\r", "\n\n", " % a note\n", ";\n"]),
    bom=st.booleans(),
)
def test_text_reads_the_same_however_it_is_written(
    tmp_path_factory, k, n, seed, scale, separator, decimal_comma, style, label_form,
    labels_last, above, headed, ending, bom,
):  # fmt: skip
    codebook, labels, rows = sample(k, n, seed)

    def cells(z):
        if style == "pairs":
            return [str(z.real), str(z.imag)]
        if style == "spaced":
            return [f"{z.real} {'+-'[int(z.imag < 0)]} {abs(z.imag)}i"]
        return [style.format(z.real, z.imag)]

    def label_cells(label):
        string = f"{label:0{k}b}"
        forms = {"number": [label], "from one": [label + 1], "string": [string], "bits": string}
        return [str(cell) for cell in forms.get(label_form, [])]

    def line(label_part, point_part):
        return separator.join(point_part + label_part if labels_last else label_part + point_part)

    body = [
        line(label_cells(label), [cell for z in row for cell in cells(z)])
        for label, row in zip(labels, scale * rows, strict=True)
    ]
    if decimal_comma and "," not in separator:
        body = [row.replace(".", ",") for row in body]
    if headed:
        stems = ["Re", "IM"] if style == "pairs" else ["x"]
        names = [f"{stem}{use}" for use in range(n) for stem in stems]
        body.insert(0, line([f"bit{i}" for i in range(len(label_cells(0)))], names))
    path = tmp_path_factory.getbasetemp() / "written.txt"
    path.write_bytes(("\ufeff" * bom + above + ending.join(body)).encode())
    assert_reads(path, codebook if label_form else rows)


@settings(max_examples=200)
@given(st.text('01-.,;e+ij()"# \tIQ\n\n', max_size=40), st.booleans())
def test_any_text_is_read_or_refused(tmp_path_factory, content, as_labels):
    path, good = (tmp_path_factory.getbasetemp() / name for name in ("any.csv", "good.csv"))
    path.write_text(content)
    good.write_text("1\n-1\n")
    try:
        codewords = read_codebook(*([good, path] if as_labels else [path])).codewords
    except InputError:
        return
    assert np.isfinite(codewords).all()
    assert len(codewords).bit_count() == 1


@settings(max_examples=60)
@given(row=st.integers(0, 7), column=st.integers(0, 4), slip=st.sampled_from(
    ["", "nan", "n/a", "#DIV/0!", "0.1.2", "O.5", "(0.5)", "0.5-", "1 2"]
))  # fmt: skip
def test_a_damaged_cell_is_never_passed_over(tmp_path_factory, row, column, slip):
    cells = np.column_stack([LABELS, pairs(ROWS)]).astype(str).astype(object)
    cells[row, column] = slip
    path = tmp_path_factory.getbasetemp() / "damaged.csv"
    path.write_text("\n".join(map(",".join, cells)))
    with pytest.raises(InputError, match=rf"line {row + 1}\b"):
        read_codebook(path)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("#Symbol\tI\t\tQ\r\n1.\t2.\r\n-1.\t-2.\r\n", [1 + 2j, -1 - 2j]),
        ("1,0\n-1,0\n", [1, -1]),
        ("1,1\n1,-1\n-1,1\n-1,-1\n", [1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j]),
        ("-3\n-1\n3\n1\n", [-3, -1, 3, 1]),
        ("1\n1i\n−1\n-1i\n", [1, 1j, -1, -1j]),
        ("Q,I\n1,2\n3,4\n", [2 + 1j, 4 + 3j]),
        ("x\n1,5\n-0,5\n", [1.5, -0.5]),
        ("re1 re2 im1 im2\n1 2 3 4\n5 6 7 8\n", [[1 + 3j, 2 + 4j], [5 + 7j, 6 + 8j]]),
        ("x2,x1\n1j,2j\n3j,4j\n", [[2j, 1j], [4j, 3j]]),
        ('"0,5","1,5"\n"-0,5",2\n', [0.5 + 1.5j, -0.5 + 2j]),
        ("(1,2) (3,4)\n(-1,-2) (5,6)\n", [[1 + 2j, 3 + 4j], [-1 - 2j, 5 + 6j]]),
        ("[[1.5D0, 2],\n [3, 4]]\n", [1.5 + 2j, 3 + 4j]),
        ("I,Q,label,note\n1,2,1,outer ring\n3,4,0,\nend\n", [3 + 4j, 1 + 2j]),
        ("0x1 0.5 2\n0x0 3 4\n", [3 + 4j, 0.5 + 2j]),
    ],
)
def test_small_files(text, content, expected):
    assert_reads(text(content), expected)


@pytest.mark.parametrize(
    ("content", "cause", "layout", "expected"),
    [
        ("1,5\n-2,5\n", "decimal mark", "decimal-comma", [1.5, -2.5]),
        ("1,5\n-2,5\n", "decimal mark", "decimal-point", [1 + 5j, -2 + 5j]),
        ("1.200;2\n950;3\n", "thousands", "decimal-point", [1.2 + 2j, 950 + 3j]),
        ("2 3 4 5\n6 7 8 9\n", "2 codewords or 4", "columns", [2 + 6j, 3 + 7j, 4 + 8j, 5 + 9j]),
        ("2 3 4\n5 6 7\n", "I/Q pairs", "real", [[2, 3, 4], [5, 6, 7]]),
        ("1 0\n0 1\n", "zeros and ones", "pairs", [1, 1j]),
        ("0\n1\n3\n2\n", "labels alone", "no-labels", [0, 1, 3, 2]),
    ],
)
def test_an_ambiguous_file_names_the_flag_that_settles_it(text, content, cause, layout, expected):
    with pytest.raises(InputError, match=f"{cause}.*--layout.*{layout}"):
        read_codebook(text(content))
    assert_reads(text(content), expected, layout=layout)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows of numbers"),
        ("1 2\n3 4\n5 6\n", "3 rows of numbers"),
        ("0 0\n0 0\n", "every codeword is zero"),
        ("0 0 .1 .2\n0 1 .3 .4\n0 1 .5 .6\n1 1 .7 .8\n", "2 and 3 both have the label 01"),
        ("radius,phase\n1,0.5\n1,3.14\n", "polar"),
        ("I,Q,probability\n1,1,0.3\n-1,-1,0.7\n", "'probability' is not understood"),
        ("1,5;2.5\n3,5;4,5\n", "different decimal marks"),
        ("1\0 \0002\0", "UTF-8"),
        pytest.param("1 2\n" * 200_000, "limit is 65,536 rows", id="too long"),
        pytest.param("0.5 " * 9998 + "\n" + "2 " * 9998, "n up to", id="too wide"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(text, content, message):
    with pytest.raises(InputError, match=message):
        sb.load(text(content))


@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("values", [pairs(CODEBOOK), CODEBOOK])
def test_pandas_and_numpy_text(tmp_path, values, index):
    pd.DataFrame(values).to_csv(tmp_path / "frame.csv", index=index)
    np.savetxt(tmp_path / "array.txt", values, header="my codebook")
    assert_reads(tmp_path / "frame.csv")
    assert_reads(tmp_path / "array.txt")


@pytest.mark.parametrize(
    ("array", "layout"),
    [
        (CODEBOOK.astype(np.complex64), None),
        (pairs(CODEBOOK), None),
        (pairs(CODEBOOK).reshape(8, 2, 2), None),
        (np.hstack([CODEBOOK.real, CODEBOOK.imag]), "halves"),
        (CODEBOOK.T, "Columns"),
        (np.column_stack([bits(LABELS), ROWS]), None),
    ],
)
def test_npy(tmp_path, array, layout):
    np.save(tmp_path / "points.npy", array)
    assert_reads(tmp_path / "points.npy", layout=layout)


def save_mat73(path, variables):
    """As MATLAB does: HDF5 after a user block, transposed, complex numbers as a compound."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            value, kind = np.atleast_2d(value), "double"
            if value.dtype.kind == "U":
                value, kind = np.uint16([list(map(ord, row)) for row in value[0]]), "char"
            elif value.dtype.kind == "c":
                value = np.rec.fromarrays([value.real, value.imag], names="real,imag")
            file.create_dataset(name, data=value.T).attrs["MATLAB_class"] = np.bytes_(kind)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.npz", lambda path, variables: np.savez(path, **variables)),
        ("a.mat", scipy.io.savemat),
        ("a.MAT", lambda path, variables: scipy.io.savemat(path, {"code": variables})),
        ("a.mat", save_mat73),
    ],
)
@pytest.mark.parametrize(
    "variables",
    [
        {"X": pairs(ROWS), "Lbin": bits(LABELS).astype(np.uint8), "snr": 12.0, "by": ["me"]},
        {"C": ROWS.T, "order": LABELS + 1.0, "copy": bits(LABELS).T},
        {"re": ROWS.real, "im": ROWS.imag, "words": [f"{label:03b}" for label in LABELS]},
    ],
)
def test_files_of_variables(tmp_path, name, save, variables):
    save(tmp_path / name, variables)
    assert_reads(tmp_path / name)


def test_rival_variables_are_chosen_by_name(tmp_path):
    path = tmp_path / "two.npz"
    np.savez(path, old=-ROWS, new=ROWS, good=LABELS, bad=LABELS[::-1])
    with pytest.raises(InputError, match=r"old \[8, 2\], new \[8, 2\].*points=NAME"):
        read_codebook(path)
    with pytest.raises(InputError, match=r"good and bad give different labels.*labels=NAME"):
        read_codebook(path, layout="points=new")
    assert_reads(path, layout="points=new,labels=good")


@pytest.mark.parametrize(
    "content",
    [
        "\n".join(map(str, LABELS)),
        ",".join(map(str, LABELS + 1)),
        "bits\n" + "\n".join(f"{label:03b}" for label in LABELS),
        "\n".join(",".join(f"{label:03b}") for label in LABELS),
        "\n".join(f"{row};{label:03b}" for row, label in enumerate(LABELS)),
    ],
)
def test_labels_in_a_second_file(tmp_path, text, content):
    np.save(tmp_path / "points.npy", ROWS)
    assert_reads(tmp_path / "points.npy", labels=text(content))
    np.save(tmp_path / "points.npy", ROWS[:4])
    with pytest.raises(InputError, match=r"4 codewords, but .* 8 labels"):
        read_codebook(tmp_path / "points.npy", labels=text(content))


def test_nothing_is_unpickled_and_damage_is_reported(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}, {}]))
    scipy.io.savemat(tmp_path / "cut.mat", {"X": CODEBOOK})
    (tmp_path / "cut.mat").write_bytes((tmp_path / "cut.mat").read_bytes()[:200])
    (tmp_path / "text.npz").write_text("1 2")
    for name in ("objects.npy", "cut.mat", "text.npz"):
        with pytest.raises(InputError, match=f"cannot read .*{name}"):
            read_arrays(tmp_path / name)


def test_an_import_is_a_modem_of_unit_energy(text):
    path = text("10+10i\n10-10i\n-10+10i\n-10-10i\n")
    imported, built_in = load_each([f"{path}:exact", "qpsk"], layout="rows")
    np.testing.assert_allclose(imported.codebook, built_in.codebook, atol=1e-6)
    assert imported.name == "points"
    with pytest.raises(InputError, match="drop --labels"):
        load_each(["qpsk"], labels=path)
    with pytest.raises(InputError, match="drop --layout"):
        sb.load("qpsk", layout="rows")
    with pytest.raises(InputError, match="did you mean 'halves'"):
        sb.load(path, layout="halfs")


@pytest.mark.parametrize(
    ("header", "order"),
    [
        ("Q1,I1,bit4,bit3,bit2,bit1", [5, 4, 3, 2, 1, 0]),
        ("bit3,I1,bit1,bit4,Q1,bit2", [2, 4, 0, 3, 5, 1]),
        ("b3,b2,b1,b0,I,Q", [0, 1, 2, 3, 4, 5]),
    ],
)
def test_numbered_bit_columns_are_read_by_their_names(tmp_path, header, order):
    sb.export_modem("16qam", path := tmp_path / "code.csv")
    table = np.loadtxt(path, delimiter=",", skiprows=1)
    np.savetxt(path, table[:, order], "%.9g", ",", header=header, comments="")
    assert np.allclose(sb.load(path).codebook, sb.load("16qam").codebook, atol=1e-6)


@pytest.mark.parametrize(
    "show", [str, repr, lambda a: str(a.tolist()), lambda a: str(torch.tensor(a))]
)
@pytest.mark.parametrize(("k", "n"), [(4, 1), (4, 8), (3, 7)])
def test_an_array_as_python_prints_it(text, show, k, n):
    codebook = sample(k, n)[0].round(4)
    assert_reads(text(show(codebook.squeeze())), codebook)
    if n == 1:
        assert_reads(text(show(pairs(codebook))), codebook)


QPSK = [1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j]


@pytest.mark.parametrize(
    "content",
    [
        "X = [1 1; 1 -1; -1 1; -1 -1];",
        "[1 1\n1 -1\n-1 1\n-1 -1]",
        "float x[4][2] = {\n {1, 1},\n {1, -1},\n {-1, 1},\n {-1, -1}\n};",
        "| Q | I |\n|---|---|\n| 1 | 1 |\n| -1 | 1 |\n| 1 | -1 |\n| -1 | -1 |",
        "QPSK constellation\n1 1\n1 -1\n-1 1\n-1 -1\nmade by hand",
        "y,x\n1,1\n-1,1\n1,-1\n-1,-1",
        "I,Q,label\n-1,-1,b11\n1,1,b00\n-1,1,b10\n1,-1,b01",
        "time,name,re,im\n0.5,P1,1,1\n0.7,P2,1,-1\n0.8,P3,-1,1\n0.9,P4,-1,-1",
    ],
)
def test_qpsk_as_people_write_it(text, content):
    assert_reads(text(content), QPSK)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("label,I,Q\n0,0.5\n1,-0.5\n", "'Q' has no values"),
        ("I1,Q1,Q2,I3\n1,2,3,4\n5,6,7,8\n", "'Q2' has no I2"),
        ("I\n1\n-1\n", "'I' has no Q"),
        ("r,theta\n1,0.5\n1,-2\n", "polar"),
        ("snr ber\n5 0.5\n7 0.25\n", "not understood"),
        ("1,2,s1\n3,4,s0\n", "line 1 has 's1'"),
        ("1.5,2\n3,4\nTotal,6\n", "line 3 has 'Total'"),
        ("a,1.5,2\nb,3,4\nc,5,6\nTotal,9.5,12\n", "line 4 has 'Total'"),
        ("1.5 2\n3,4\n5,6\n", "line 1"),
        ("1,0,5\n2,1\n3,2\n4,3\n", "line 1 has one number too many"),
        ("1.5 2\n3 4\n1.5 2\n5 6\n", "codewords 1 and 3 coincide"),
        ("1+1j 2 3 4\n" * 15, "15 rows"),
        (str(np.linspace(-3, 3, 16)), "rows or one list"),
        (str(np.arange(2000) * 1j), r"'\.\.\.'"),
        ("1 1 0 1 0 0\n0 1 1 0 1 0\n1 0 1 0 0 1\n", r"bpsk\+FILE"),
        ("1 1 0 1\n0 1 1 0\n", r"bpsk\+FILE"),
    ],
)
def test_no_numbers_are_dropped_and_no_name_is_guessed(text, content, message):
    with pytest.raises(InputError, match=message):
        read_codebook(text(content))


def test_codewords_may_coincide_once_the_layout_is_stated(text):
    assert_reads(text("2 3\n2 3\n"), [2 + 3j, 2 + 3j], layout="rows")


SPARSE = np.array([[0, 2, 0, 1j], [0, -2, 0, -1j], [0, 1j, 0, -2], [0, -1j, 0, 2]])


@pytest.mark.parametrize(
    ("array", "layout", "expected"),
    [
        (SPARSE.T, None, SPARSE),
        (sample(2, 5)[0].T, None, sample(2, 5)[0]),
        (sample(2, 16)[0].T, "k=2", sample(2, 16)[0]),
        (pairs(sample(2, 3)[0]).T, "n=3", sample(2, 3)[0]),
        (np.dstack([SPARSE, SPARSE.T, -SPARSE]), "slice=[:, :, 1]", SPARSE),
        (np.dstack([SPARSE, SPARSE.T, -SPARSE]), "slice=(:,:,3),n=4", -SPARSE),
        (np.r_[CODEBOOK.real.ravel(), CODEBOOK.imag.ravel()], "n=2", CODEBOOK),
        (np.r_[CODEBOOK.real.ravel(), CODEBOOK.imag.ravel()], "k=3", CODEBOOK),
        (pairs(CODEBOOK).ravel(), "n=2,pairs", CODEBOOK),
        (pairs(CODEBOOK).reshape(-1, 2), "n=2,pairs", CODEBOOK),
        (sample(2, 3)[0].ravel(), "n=3", sample(2, 3)[0]),
        (CODEBOOK.real.ravel(), "k=3,n=2", CODEBOOK.real),
        (CODEBOOK.real, "n=2,rows", CODEBOOK.real),
    ],
)
def test_the_one_valid_reading_or_the_one_that_is_stated(tmp_path, array, layout, expected):
    scipy.io.savemat(tmp_path / "a.mat", {"CB": array})
    assert_reads(tmp_path / "a.mat", expected, layout=layout)


@pytest.mark.parametrize(
    ("shape", "layout", "message"),
    [
        ((4, 4, 3), None, "slice="),
        ((4, 4, 3), "slice=[:,:,3]", "does not fit"),
        ((4, 4, 3), "slice=(:,:,0)", "does not fit"),
        ((4, 4, 3), "slice=[:,0]", "does not fit"),
        ((8, 6), "k=2", "it has k=3, n=3"),
        ((16,), "n=3", "do not fit"),
        ((16,), "n=1", "pairs, halves or real"),
        ((16, 2), "n=2", "pairs or real"),
        ((16,), "k=two", "whole numbers"),
    ],
)
def test_a_statement_that_does_not_fit_is_refused(tmp_path, shape, layout, message):
    np.save(tmp_path / "a.npy", np.random.default_rng(0).normal(size=shape))
    with pytest.raises(InputError, match=message):
        read_codebook(tmp_path / "a.npy", layout=layout)


def test_zeros_and_ones_are_bits_if_they_are_a_linear_code(text):
    words = np.array([[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]])
    assert_reads(text("000\n011\n101\n110\n"), 1 - 2 * words)
    assert_reads(text("0 0 1 1\n0 1 0 1\n0 1 1 0\n"), 1 - 2 * words)
    words[0] = 1
    with pytest.raises(InputError, match="--layout binary"):
        read_codebook(path := text("111\n011\n101\n110\n"))
    assert_reads(path, 1 - 2 * words, layout="binary")


def test_a_matlab_object_beside_the_codewords_is_passed_over(tmp_path):
    def element(kind, data):
        return struct.pack("<II", kind, len(data)) + data + bytes(-len(data) % 8)

    scipy.io.savemat(path := tmp_path / "workspace.mat", {"x": CODEBOOK})
    scipy.io.savemat(inner := io.BytesIO(), {"a": np.uint32([[1]])})
    opaque = element(6, struct.pack("<II", 17, 0))
    opaque += b"".join(element(1, word) for word in (b"title", b"MCOS", b"string"))
    path.write_bytes(path.read_bytes() + element(14, opaque + inner.getvalue()[128:]) * 2)
    assert_reads(path)


def test_the_reading_is_logged_in_one_line(text, caplog):
    with caplog.at_level("INFO", "shortblock"):
        sb.load(text("1 2\n3 4\n"))
    assert caplog.messages == [
        "read points.csv as k=1, n=1: a codeword a row, I/Q pairs, labels from their order"
    ]
