from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

import shortblock as sb
from shortblock.cli import run

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command line in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def call(*parts):
        words = [w for part in parts for w in (part.split() if type(part) is str else [str(part)])]
        status = run(words)
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return call


@pytest.fixture
def refused(cli):
    """Runs a command line that must be refused in one line, and returns that line."""

    def call(*parts):
        done = cli(*parts)
        assert (done.status, done.out, done.err.count("\n")) == (2, "", 1), done
        return done.err

    return call


@pytest.fixture(scope="session")
def examples():
    return Path(__file__).parents[1] / "examples"


@pytest.fixture(scope="session")
def small_model():
    """A briefly trained relay code. Do not change it."""
    return sb.train(channel="relay", k=4, n=4, csi="fading", steps=120, batch_size=256)
