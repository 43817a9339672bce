"""Settings of a whole process. They are for the command and our workers, never for a caller's."""

import ctypes
import os
import platform

from shortblock.compute.cores import allotted_cores

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
_LARGEST_KEPT = 32 * 2**20


def tune_threads() -> None:
    """Set what torch and NumPy read as they load."""
    # torch's threads wait for one another by spinning, by default 300,000 times. If another
    # program has one of the cores, that makes a run fifty times slower.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "1500")
    if (cores := allotted_cores()) < (os.cpu_count() or 1):
        os.environ.setdefault("OMP_NUM_THREADS", str(cores))


def keep_freed_memory() -> None:
    """Set glibc's two thresholds to where they rise by themselves once a large block is freed.

    Below that, page faults on a tile's memory cost more than its arithmetic. They never rise on a
    Dask worker, which starts with one of them fixed at 64 KiB.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_THRESHOLD, _LARGEST_KEPT)
        mallopt(_TRIM_THRESHOLD, 2 * _LARGEST_KEPT)
