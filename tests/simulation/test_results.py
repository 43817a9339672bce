import csv
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import shortblock as sb
from shortblock.simulation.counts import Run, Sums, total, union
from shortblock.simulation.store import add_results, read_results


@pytest.mark.parametrize("name", ["r.csv", "r.json"])
def test_a_rerun_adds_points_and_precision_and_counts_nothing_twice(tmp_path, name):
    path = tmp_path / name
    [rough] = sb.simulate("qpsk", ebn0=4, precision=0.2, output=path)
    assert sb.simulate("qpsk", ebn0=4, precision=0.2, output=path)[0].samples == rough.samples
    resumed = sb.simulate("qpsk", ebn0=[2, 4], precision=0.03, output=path)
    at_once = sb.simulate("qpsk", ebn0=[2, 4], precision=0.03)
    assert [r.samples for r in resumed] == [r.samples for r in at_once]
    assert read_results(path) == resumed[::-1]

    [more] = sb.simulate("qpsk", ebn0=4, precision=0.02, seed=5, output=path)
    assert more.blocks == resumed[1].blocks + more.tally[5, False].sums.trials
    assert len(read_results(path)) == 2


def test_a_models_name_is_not_its_identity(small_model, tmp_path):
    small_model.save(tmp_path / "renamed.safetensors")
    modems = [small_model, tmp_path / "renamed.safetensors", sb.load(small_model, receiver="loop")]
    same, renamed, other = sb.simulate(modems, rsi=0, max_blocks=1000)
    assert same.point == renamed.point != other.point


def test_ctrl_c_keeps_what_was_measured(tmp_path):
    def interrupt(at):
        if at.index == 1 and at.result.blocks >= 5000:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as stop:
        sb.simulate("bpsk", ebn0=[0, 9, 10], output=tmp_path / "r.csv", on_progress=interrupt)
    kept = read_results(tmp_path / "r.csv")
    assert kept == stop.value.results
    assert [r.stop for r in kept] == ["precision", "interrupted"]


def test_the_time_limit_stops_a_point():
    assert sb.simulate("bpsk", ebn0=20, max_seconds=1e-9)[0].stop == "max_seconds"


def test_writers_at_once_lose_nothing(tmp_path):
    results = sb.simulate("bpsk", ebn0="0:1:7", max_blocks=1000)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda result: add_results(tmp_path / "r.csv", [result]), results))
    assert sorted(read_results(tmp_path / "r.csv"), key=lambda r: r.ebn0_db) == results


@given(*[st.dictionaries(st.integers(0, 3), st.integers(1, 9))] * 2)
def test_joining_tallies_is_a_set_union(first, second):
    tallies = [{seed: Run(n, Sums(trials=n)) for seed, n in t.items()} for t in (first, second)]
    chunks = {(seed, index) for t in (first, second) for seed in t for index in range(t[seed])}
    assert total(union(*tallies)).trials == len(chunks)
    assert union(*tallies) == union(*reversed(tallies))


@pytest.mark.parametrize("name", ["=1+1", "'=x", "-a", 'a,"b"\nc', "007"])
def test_a_name_stays_text(tmp_path, name):
    modem = sb.load("bpsk")
    modem.name = name
    sb.simulate(modem, ebn0=0, output=tmp_path / "r.csv")
    with (tmp_path / "r.csv").open(newline="") as file:
        assert list(csv.reader(file))[1][0][0] not in "=+-@"
    assert read_results(tmp_path / "r.csv")[0].modem == name


def test_a_spreadsheets_copy_reads_the_same(tmp_path):
    results = sb.simulate("qpsk:hard", ebn0=[2.5, 4], rsi=-7.5, max_blocks=1000)
    table = (
        results.to_dataframe().rename(columns=str.upper).to_csv(sep=";", decimal=",", index=False)
    )
    text = "My results;;\n\n" + table + ";;;\n"
    (tmp_path / "r.csv").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert read_results(tmp_path / "r.csv") == results
    assert pd.DataFrame(results).equals(results.to_dataframe())


def test_a_level_that_is_not_a_number_is_refused(tmp_path):
    table = sb.simulate("bpsk", ebn0=0).to_dataframe().assign(ebn0_db="NaN")
    table.to_csv(tmp_path / "r.csv", index=False)
    with pytest.raises(sb.InputError, match="result 1: a level"):
        read_results(tmp_path / "r.csv")


def test_other_files_are_never_overwritten(tmp_path):
    path = tmp_path / "r.csv"
    annotated = sb.simulate("bpsk", ebn0=0).to_dataframe().assign(note="keep").to_csv(index=False)
    for text, message in [("a,b\n1,2\n", "not a shortblock result"), (annotated, "note")]:
        path.write_text(text)
        with pytest.raises(sb.InputError, match=message):
            sb.simulate("bpsk", ebn0=1, output=path)
        assert path.read_text() == text


def test_merge_adds_other_seeds_and_counts_overlaps_once(cli):
    [short] = sb.simulate("bpsk", ebn0=0, precision=0.2, output="a.csv")
    [long] = sb.simulate("bpsk", ebn0=0, precision=0.05, output="b.json")
    other, _ = sb.simulate("bpsk", ebn0=[0, 1], precision=0.2, seed=1, output="c.csv")
    assert f"{short.blocks:,} blocks overlapped" in cli("merge a.csv b.json c.csv -o all.csv").out
    joined = read_results("all.csv")
    assert (len(joined), joined[0].blocks) == (2, long.blocks + other.blocks)
    assert joined[0].bit_errors == long.bit_errors + other.bit_errors
    cli("merge c.csv all.csv a.csv -o all.csv")
    assert read_results("all.csv") == joined


def test_results_print_as_the_commands_table(cli):
    printed = cli("simulate bpsk --ebn0 0,2").out
    assert printed == f"{sb.simulate('bpsk', ebn0=[0, 2])}\n"


@pytest.mark.parametrize(
    ("modem", "link"),
    [
        ("8psk", {"channel": "rayleigh", "ebn0": 0}),
        ("qpsk+hamming", {"ebn0": 1}),
        ("bpsk+hamming:exact", {"ebn0": 8, "rsi": 0}),
        ("bpsk+hamming:hard", {"ebn0": 2}),
    ],
)
def test_codeword_decisions_are_those_of_deciding_every_block(modem, link, monkeypatch):
    options = {**link, "decision": "codeword", "max_blocks": 5000, "precision": 1e-3}
    [skipping] = sb.simulate(modem, **options)
    monkeypatch.setattr(type(sb.load(modem)), "decides_by_its_llrs", False)
    assert sb.simulate(modem, **options)[0].samples == skipping.samples
