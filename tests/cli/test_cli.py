import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from shortblock.simulation.store import read_results


def test_train_simulate_plot(cli, refused):
    assert cli("train --channel relay --k 3 --n 3 --steps 20 -o m.safetensors").status == 0
    command = "simulate m.safetensors dqpsk+hamming:hard --ebn0 30 --rsi -60:40:20 --precision 0.3"
    assert "relay power" in cli("simulate dqpsk+hamming:hard --rsi 0 --precision 0.3").out
    table = cli(command, "-o r.csv").out
    assert all(word in table for word in ("variable gain", "PAPR", "95% interval"))
    rows = json.loads(cli(command, "--json").out)
    assert [(row["modem"], row["csi"], row["rsi_db"]) for row in rows] == [
        (*curve, rsi)
        for curve in [("m", "fading"), ("dqpsk+hamming", "none")]
        for rsi in (-60, -20, 20)
    ]
    assert [row["ber"] for row in rows] == [result.ber for result in read_results("r.csv")]
    assert cli("plot r.csv -o ber.png").status == 0
    assert Path("ber.png").stat().st_size > 10_000
    assert "--force" in refused("train -o m.safetensors")
    assert "--csi fading" in refused("simulate m.safetensors --csi none")
    [direct] = json.loads(cli("simulate m.safetensors --channel awgn --esn0 3 --json").out)
    assert (direct["receiver"], direct["esn0_db"], direct["rsi_db"]) == ("exact", 3, None)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("simulate qpsk+haming", "did you mean 'hamming'"),
        ("simulate qpsk:lop", "did you mean 'loop'"),
        ("simulate qpsk --channel realy", "did you mean 'relay'"),
        ("simulate missing.safetensors", "no such file"),
        ("simulate qpsk --ebn0 10:2:0", "backward"),
        ("simulate qpsk --ebn0 0:10:2", "start:step:stop"),
        ("simulate qpsk --ebn0 0:0:2", "step"),
        ("simulate qpsk --ebn0 ,", "empty"),
        ("simulate qpsk --ebn0 nan", "nan"),
        ("simulate qpsk --ebn0 0:1e-12:9", "over 1,000"),
        ("simulate qpsk --ebn0 1 --esn0 1", "not both"),
        ("simulate qpsk --precision nan", "precision"),
        ("simulate qpsk --max-blocks nan", "max_blocks"),
        ("simulate qpsk --seed -1", "seed"),
        ("simulate qpsk --device cuda:99", "not available"),
        ("simulate qpsk --channel awgn --rsi 0", "applies to the relay"),
        ("simulate qpsk --channel awgn --duplex half", "applies to relay"),
        ("simulate qpsk:loop --channel awgn", "for the relay"),
        ("simulate qpsk qpsk:genie --channel relay", "use --csi genie"),
        ("simulate qpsk:hard --channel relay --csi none", "use --csi fading"),
        ("simulate qpsk -o nowhere/r.csv", "does not exist"),
        ("simulate qpsk -o r.xlsx", ".csv"),
        ("simulate qpsk --ebno 3", "--ebn0"),
        ("simulat qpsk", "simulate"),
        ("train --k 0 -o m.safetensors", "k must be"),
        ("train --k 999 -o m.safetensors", "k must be"),
        ("train --n 1000 -o m.safetensors", "n must be"),
        ("train --n 20 --csi none -o m.safetensors", "unstable"),
        ("train --k two -o m.safetensors", "--k"),
        ("train --design matchd -o m.safetensors", "did you mean 'matched'"),
        ("train -o .", "folder"),
        ("train -o m.npy", ".safetensors"),
        ("plot missing.csv -o a.png", "missing.csv"),
        ("plot missing.csv -o a.bmp", ".png"),
    ],
)
def test_bad_input_is_one_line_and_writes_nothing(refused, command, message):
    assert message in refused(command)
    assert not list(Path().iterdir())


def test_help_does_not_import_torch():
    code = (
        "import sys, shortblock.cli as c; c.run(['train', '-h']); sys.exit('torch' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "--channel" in done.stdout


def test_a_signal_keeps_the_points(tmp_path):
    command = "-m shortblock simulate bpsk --ebn0 30 --max-blocks 1e12 -o r.csv"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, *command.split()], cwd=tmp_path, **pipes) as process:
        assert "simulating on" in process.stderr.readline()
        assert "bpsk" in process.stderr.readline()
        process.send_signal(signal.SIGTERM)
        out, err = process.communicate()
    assert process.returncode == 130
    assert "interrupted" in out
    assert "Traceback" not in err
    assert read_results(tmp_path / "r.csv")[0].stop == "interrupted"
