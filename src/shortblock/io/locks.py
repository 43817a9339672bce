"""Locks between processes, on any file system.

They are leases: a marker file that its holder keeps fresh. `flock` would not do, since NFS without
lockd refuses it, and Lustre may lack it or honour it on one node only. The marker of a killed run
is taken over at once on its own machine, and after `LEASE_SECONDS` from any other.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import SoftFileLease, Timeout

from shortblock.core.errors import InputError, RunError

LEASE_SECONDS = 30.0
WAIT_SECONDS = 4 * LEASE_SECONDS


class BusyError(RunError):
    """A living process kept the lock for the whole wait."""


@contextmanager
def locked(path: Path, wait: float = WAIT_SECONDS) -> Iterator[None]:
    """Hold the lock of `path`, which need not exist.

    Args:
        path: The file that the lock guards. The marker is hidden beside it.
        wait: The most seconds to wait for another holder. With 0, try once.

    Raises:
        BusyError: The wait ran out.
    """
    path = path.resolve()
    marker = path.with_name(f".{path.name}.lease")
    lease = SoftFileLease(marker, lease_duration=LEASE_SECONDS)
    try:
        lease.acquire(timeout=wait)
    except Timeout:
        raise BusyError(
            f"another run has held {path} for {wait:g} s: end it, or choose another output"
        ) from None
    try:
        yield
    finally:
        lease.release()


def check_lockable(path: Path) -> None:
    """Refuse, before any work is done, an output whose lock could not be taken afterwards."""
    try:
        with locked(path):
            pass
    except OSError as error:
        raise InputError(f"cannot lock {path} ({error.strerror}): write elsewhere") from error
