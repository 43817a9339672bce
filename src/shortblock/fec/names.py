"""Codes by name. A new family is one line of `FAMILIES`."""

import inspect
import re
from collections.abc import Callable
from os import PathLike, fspath
from pathlib import Path

from shortblock.core.errors import InputError, one_of
from shortblock.fec.bch import bch, extended_bch
from shortblock.fec.code import Code
from shortblock.fec.golay import golay
from shortblock.fec.hamming import hamming
from shortblock.fec.ldpc import LdpcCode
from shortblock.fec.matrix_code import read_code
from shortblock.fec.polar import PolarCode
from shortblock.fec.reed_muller import reed_muller
from shortblock.fec.small_block import small_block
from shortblock.fec.tail_biting import TailBitingCode

# Each takes the parts of its name: none, or n and k, and perhaps a variant.
FAMILIES: dict[str, Callable[..., Code]] = {
    "hamming": hamming,
    "golay": golay,
    "rm": reed_muller,
    "bch": bch,
    "ebch": extended_bch,
    "tbcc": TailBitingCode,
    "small": small_block,
    "polar": PolarCode,
    "ldpc": LdpcCode,
}
_NAME = re.compile(r"(?P<family>[a-z]+)(-(?P<n>\d{1,6})-(?P<k>\d{1,6})(-(?P<variant>\w+))?)?")


def load_code(source: str | PathLike[str] | Code, *, matrix: str | None = None) -> Code:
    """A binary code with its decoder, for use on bits and LLRs of your own.

    Args:
        source: A name such as `golay`, `ebch-128-64` or `polar-128-64`, whose numbers are the coded
            and then the information bits; or a file of the code's matrix. Either may end in
            `:DECODER`.
        matrix: `parity` or `generator`, for a file whose form does not say which it holds.

    >>> code = load_code("golay")
    >>> word = code.encode([1, 0, 1, 1, 0, 0, 0, 0, 0, 0, 0, 1])
    >>> word[:3] = 1 - word[:3]
    >>> code.decide(2 * word - 1).astype(int)
    array([1, 0, 1, 1, 0, 0, 0, 0, 0, 0, 0, 1])
    """
    if isinstance(source, Code):
        return source
    text, decoder = split_suffix(fspath(source))
    code = read_code(text, matrix) if names_file(text) else _named(text.strip().lower())
    return code.with_decoder(decoder) if decoder else code


def names_file(text: str) -> bool:
    """Whether a code's `text` is a path."""
    return bool(re.search(r"[./\\]", text))


def split_suffix(text: str, base: Path = Path()) -> tuple[str, str | None]:
    """`text`, and the word after its last colon. A path that exists is not split."""
    head, colon, tail = text.rpartition(":")
    if colon and re.fullmatch(r"[A-Za-z]+\d*", tail) and not exists(text, base):
        return head, tail
    return text, None


def exists(text: str, base: Path = Path()) -> bool:
    """Whether `text` is the path of something, starting at `base`."""
    try:
        return bool(text) and (base / text).exists()
    except OSError:
        return False


def _named(name: str) -> Code:
    family = one_of("code", name.partition("-")[0], FAMILIES)
    build, parts = FAMILIES[family], _NAME.fullmatch(name)
    arguments: list[int | str] = []
    if parts and parts["n"]:
        arguments = [int(parts["n"]), int(parts["k"]), *filter(None, [parts["variant"]])]
    signature = inspect.signature(build)
    form = f"{family}-N-K, for N coded and K information bits" if signature.parameters else family
    try:
        signature.bind(*arguments)
    except TypeError:
        parts = None
    if not parts or (arguments and int(arguments[0]) < int(arguments[1])):
        raise InputError(f"there is no code {name!r}: write {form}")
    return build(*arguments)
