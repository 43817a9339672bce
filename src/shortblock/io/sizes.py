"""The limits on what is read into memory whole, so that a wrong file is refused at once."""

from pathlib import Path

from shortblock.core.errors import InputError

MIB = 2**20
ARRAY_BYTES, ARRAY_NUMBERS = 256 * MIB, 2**25
TEXT_BYTES, TEXT_NUMBERS = 128 * MIB, 10**7
RESULT_BYTES = 64 * MIB
STUDY_BYTES = MIB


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
