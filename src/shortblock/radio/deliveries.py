"""The files that a recording holds. The first goes to the output, and further ones beside it."""

import shutil
from collections.abc import Iterable
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from shortblock.core.errors import InputError
from shortblock.radio.assembly import Assembly
from shortblock.radio.pieces import Piece
from shortblock.radio.streams import Place, check_output, is_stream, writing


class Deliveries(ExitStack):
    """Each file is put in its place as soon as it is whole. None replaces one of the `inputs`."""

    def __init__(self, output: Place, capacity: int, overwrite: bool, inputs: list[Place]) -> None:
        super().__init__()
        self._output, self._capacity = output, capacity
        self._overwrite, self._inputs = overwrite, inputs
        self._assemblies: dict[int, Assembly] = {}
        self._unfinished: dict[int, tuple[IO[bytes], IO[bytes]]] = {}
        self._numbers = count(2)
        self.others: list[Path] = []
        """Where further files were written."""

    @property
    def first(self) -> Assembly | None:
        return next(iter(self._assemblies.values()), None)

    @property
    def are_whole(self) -> bool:
        return bool(self._assemblies) and not self._unfinished

    @property
    def unwritten(self) -> int:
        """How many further files came whole, and had no place because the output is a pipe."""
        whole = sum(assembly.complete for assembly in self._assemblies.values())
        return whole - 1 if is_stream(self._output) else 0

    def add(self, pieces: Iterable[Piece | None]) -> None:
        for piece in filter(None, pieces):
            if piece.tag not in self._assemblies:
                self._begin(piece.tag)
            if piece.tag not in self._unfinished:
                continue
            assembly, (draft, spool) = self._assemblies[piece.tag], self._unfinished[piece.tag]
            assembly.add(piece)
            draft.flush()
            if assembly.complete:
                del self._unfinished[piece.tag]
                spool.close()
                if not is_stream(self._output):
                    place = self._keep(assembly, draft, "")
                    self.others += [place] * (assembly is not self.first)

    def finish(self, *, keep_partial: bool) -> list[str]:
        """What to say of the files that are not whole."""
        notes = []
        for tag, (draft, _) in self._unfinished.items():
            assembly = self._assemblies[tag]
            if assembly is not self.first:
                notes.append(f"a further file is not whole: {assembly.what_is_missing()}")
            if keep_partial:
                assembly.write_rest()
                place = self._keep(assembly, draft, ".partial")
                notes.append(f"what arrived is in {place}, with zeros in the gaps")
        return notes

    def _begin(self, tag: int) -> None:
        piped = is_stream(self._output)
        folder = None if piped else Path(self._output).parent

        def temporary() -> IO[bytes]:
            return self.enter_context(TemporaryFile(dir=folder))

        direct = piped and not self._assemblies
        draft = self.enter_context(writing(self._output)) if direct else temporary()
        spool = temporary()
        self._assemblies[tag] = Assembly(draft, spool, self._capacity)
        self._unfinished[tag] = draft, spool

    def _keep(self, assembly: Assembly, draft: IO[bytes], ending: str) -> Path:
        place = Path(f"{self._output}{ending}") if assembly is self.first else self._free(ending)
        with draft, writing(place) as file:
            draft.seek(0)
            shutil.copyfileobj(draft, file)
        return place

    def _free(self, ending: str) -> Path:
        output = Path(self._output)
        while True:
            place = output.with_name(f"{output.stem}.{next(self._numbers)}{output.suffix}{ending}")
            try:
                check_output(place, self._overwrite, *self._inputs)
            except InputError:
                if not place.exists():
                    raise
            else:
                return place
