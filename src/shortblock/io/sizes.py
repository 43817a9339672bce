"""The limits on what is read into memory whole, so that a wrong file is refused at once."""

from pathlib import Path

import numpy as np

from shortblock.core.errors import InputError

MIB = 2**20
ARRAY_BYTES, ARRAY_NUMBERS = 256 * MIB, 2**25
TEXT_BYTES, TEXT_NUMBERS = 128 * MIB, 10**7
RESULT_BYTES = 64 * MIB
STUDY_BYTES = MIB
_IN_NUMBER = bytes(chr(byte) in "0123456789.eE+-" for byte in range(256))


def check_bytes(path: Path, limit: int, advice: str, size: int | None = None) -> None:
    """Refuse a file over `limit`. `size` is what it unpacks or grows to, if not its own."""
    size = path.stat().st_size if size is None else size
    if size > limit:
        raise InputError(
            f"{path} comes to {size / MIB:,.1f} MiB, and the limit is {limit // MIB}: {advice}"
        )


def check_numbers(path: Path, count: int, limit: int, advice: str) -> None:
    if count > limit:
        raise InputError(f"{path} holds {count:,} numbers, and the limit is {limit:,}: {advice}")


def read_text(path: Path, max_rows: int) -> str:
    """The text of a table, if it is within the limits."""
    advice = "save it as .npy, .npz or .mat"
    check_bytes(path, TEXT_BYTES, advice)
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text: save it as CSV UTF-8")
    if len(text) > 2 * TEXT_NUMBERS:
        inside = np.frombuffer(text.encode().translate(_IN_NUMBER), np.uint8)
        check_numbers(path, int((inside[1:] > inside[:-1]).sum()), TEXT_NUMBERS, advice)
    if text.count("\n") > 3 * max_rows:  # comments and empty lines have their share
        raise InputError(f"{path} has over {3 * max_rows:,} lines: the limit is {max_rows:,} rows")
    return text
