"""A user's code, from a file of its generator or parity-check matrix."""

import hashlib
import re
from os import PathLike
from pathlib import Path

import numpy as np
import torch

from shortblock.core.errors import InputError, one_of
from shortblock.core.identity import Identity
from shortblock.fec import gf2
from shortblock.fec.belief_propagation import BeliefPropagation, layers_of
from shortblock.fec.code import Decoder
from shortblock.fec.enumeration import CHEAP_BITS
from shortblock.fec.linear import LinearCode, general_decoder
from shortblock.fec.ordered_statistics import is_affordable
from shortblock.io.alist import MAX_BITS, read_alist
from shortblock.io.matrix_file import read_binary_matrix
from shortblock.io.readings import about, announce

# Belief propagation does well where a bit is in few checks.
_SPARSE_DEGREE = 8
_WORDS = {
    "parity": {"h", "pcm", "parity", "check", "checks"},
    "generator": {"g", "gen", "generator"},
}


class ParityCheckCode(LinearCode):
    """The words that meet `checks`. The message is the earliest bits that can be chosen freely.

    A sparse code too long for near-ML ordered statistics is decoded by belief propagation.

    Args:
        name: What results call it.
        checks: Zeros and ones `[checks, n]`. Rows may depend on each other.
    """

    def __init__(self, name: str, checks: gf2.Matrix) -> None:
        self.checks = checks
        generator, self.information = gf2.null_space(checks)
        if len(generator) in (0, checks.shape[1]):
            raise InputError(f"its checks leave {len(generator)} of {checks.shape[1]} bits free")
        super().__init__(name, generator)

    def decoder_named(self, name: str | None) -> Decoder:
        long = self.k > CHEAP_BITS and not is_affordable(self.k, self.n)
        if name == "bp" or (not name and long and self.checks.sum() <= _SPARSE_DEGREE * self.n):
            information = torch.from_numpy(self.information)
            return BeliefPropagation(layers_of(self.checks), torch.arange(self.n), information)
        return general_decoder(self, name, "bp") if name else super().decoder_named(None)

    def declared_identity(self) -> Identity:
        # Belief propagation depends on which checks describe the code.
        digest = hashlib.sha256(self.checks.tobytes()).hexdigest()
        return Identity("ParityCheckCode", n=self.n, checks=digest, decoder=self.decoder.name)


def read_code(path: str | PathLike[str], matrix: str | None = None) -> LinearCode:
    """The code in a file. `matrix` says whether that is `parity` or `generator`."""
    asked = matrix and one_of("matrix", matrix, ("parity", "generator"))
    if not Path(path).is_file():
        raise InputError(f"no such file: {path}")
    kind: str | None
    if Path(path).suffix.lower() == ".alist":
        values, kind = read_alist(path), asked or "parity"
    else:
        values, named = read_binary_matrix(path, asked)
        if asked and named and asked != named:
            raise InputError(f"{path} names its matrix as the {named} one: drop --matrix {asked}")
        if not (kind := asked or named or _kind_shown(Path(path), values)):
            raise InputError(
                f"{path} may be a parity-check or a generator matrix: add --matrix parity or "
                "--matrix generator"
            )
    with about(path):
        if values.shape[1] > MAX_BITS:
            raise InputError(f"a code has at most {MAX_BITS:,} bits, not {values.shape[1]:,}")
        if kind == "generator" and len(values) > values.shape[1]:
            raise InputError(f"a generator has k rows of n bits, not {values.shape}: transpose it")
        build = ParityCheckCode if kind == "parity" else LinearCode
        code = build(Path(path).stem, values)
    form = "parity-check" if kind == "parity" else kind
    announce(path, f"a {form} matrix: {code.k} information bits in {code.n}")
    return code


def _kind_shown(path: Path, values: gf2.Matrix) -> str | None:
    """What a word of the file's name says, or else a standard form: H = [P | I], G = [I | P]."""
    words, rows = set(re.findall("[a-z0-9]+", path.stem.lower())), len(values)
    ends = {"parity": values[:, -rows:], "generator": values[:, :rows]}
    kinds = [kind for kind in _WORDS if words & _WORDS[kind]]
    kinds = kinds or [kind for kind in ends if np.array_equal(ends[kind], np.eye(rows))]
    return kinds[0] if len(kinds) == 1 else None
