"""Keeping the C allocator from handing each tile's memory back to the system."""

import ctypes
import platform
from functools import cache

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
_LARGEST_KEPT = 32 * 2**20


@cache
def keep_freed_memory() -> None:
    """Set glibc's two thresholds to where they rise by themselves once a large block is freed.

    Below that, page faults on a tile's memory cost more than its arithmetic. They never rise on a
    Dask worker, which starts with one of them fixed at 64 KiB.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_THRESHOLD, _LARGEST_KEPT)
        mallopt(_TRIM_THRESHOLD, 2 * _LARGEST_KEPT)
