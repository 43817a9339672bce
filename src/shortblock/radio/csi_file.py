"""The CSI file that `channel` leaves beside a recording: a .npz that NumPy reads as it is.

`blocks` has a row for each block of the recording, and a named column for each field of `CSI`
that the level allows. `about` is JSON: the link, n, a mark of the recording, and
whether the gains were drawn for each frame or packet.
"""

import json
import shutil
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
import torch

from shortblock.core.csi import CSI
from shortblock.core.errors import InputError
from shortblock.core.link import Link
from shortblock.radio.samples import Complex
from shortblock.radio.streams import NpyWriter, Place, read_npy_header, writing

MARKED_SAMPLES = 256


def csi_path(recording: Place) -> Path:
    """
    >>> csi_path("rx.sigmf").name
    'rx.csi.npz'
    >>> csi_path("rx.sigmf.gz").name
    'rx.csi.npz'
    """
    path = Path(recording)
    packed = path.stem.lower().endswith(".sigmf")
    return (path.with_suffix("") if packed else path).with_suffix(".csi.npz")


def mark_of(start: Complex) -> int:
    """What ties a CSI file to the recording that begins with the samples `start`."""
    return zlib.crc32(start.ravel()[:MARKED_SAMPLES].tobytes())


@contextmanager
def new_csi_file(
    place: Place, link: Link, n: int, by_burst: bool
) -> Iterator[Callable[[Complex, CSI], None]]:
    """Yield a function that takes samples `[antennas, any]`, and appends their blocks' CSI."""
    opening = np.zeros((link.antennas or 1, 0), np.complex64)
    with TemporaryFile(dir=Path(place).parent) as spool:
        rows = NpyWriter(spool)

        def write(y: Complex, csi: CSI) -> None:
            nonlocal opening
            opening = np.hstack([opening, y[:, : MARKED_SAMPLES - opening.shape[1]]])
            columns = {name: value.numpy(force=True) for name, value in csi.known().items()}
            types = [(name, value.dtype, value.shape[1:]) for name, value in columns.items()]
            rows.write(np.rec.fromarrays(list(columns.values()), dtype=np.dtype(types)))

        yield write
        about = {"link": link.as_data(), "n": n, "mark": mark_of(opening), "by_burst": by_burst}
        spool.seek(0)
        with writing(place) as file, zipfile.ZipFile(file, "w") as archive:
            with archive.open("about.npy", "w") as member:
                np.save(member, json.dumps(about))
            with archive.open("blocks.npy", "w", force_zip64=True) as member:
                shutil.copyfileobj(spool, member)


class CsiFile:
    """Reads a CSI file forwards. Going back works, but starts from its beginning again."""

    def __init__(self, place: Place, stack: ExitStack) -> None:
        self.place = place
        try:
            archive = stack.enter_context(zipfile.ZipFile(place))
            about = json.loads(str(np.load(archive.open("about.npy"))))
            self.link, self.n = Link(**about["link"]).resolve(), int(about["n"])
            self.mark = about.get("mark")
            self.by_burst = about.get("by_burst", False)
            """Whether each frame or packet had one draw of the gains, which its pilots measure."""
            self._file = stack.enter_context(archive.open("blocks.npy"))
            (self._rows,), self._dtype = read_npy_header(self._file)
            self._first = self._file.tell()
            self.blocks(0, 1)
        except OSError as error:
            raise InputError(f"cannot read {place}: {error.strerror}") from error
        except (zipfile.BadZipFile, KeyError, ValueError, TypeError) as error:
            raise InputError(f"{place} is not a CSI file from `shortblock channel`") from error

    def blocks(self, first: int, count: int) -> CSI:
        """The CSI of `count` blocks from block `first`. Past either end, that of the end."""
        wanted = np.arange(first, first + count).clip(0, self._rows - 1)
        size = self._dtype.itemsize
        try:
            self._file.seek(self._first + int(wanted[0]) * size)
            data = self._file.read(int(wanted[-1] - wanted[0] + 1) * size)
        except zipfile.BadZipFile as error:
            raise InputError(f"{self.place} is damaged: {error}") from error
        rows = np.frombuffer(data, self._dtype)[wanted - wanted[0]]
        return CSI(**{name: torch.tensor(rows[name].copy()) for name in rows.dtype.names or ()})
