"""`export_modem`: a modem as a codebook table, a GNU Radio table, ONNX graphs or C."""

from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Unpack, cast

import torch

from shortblock.core.errors import InputError, import_extra, one_of
from shortblock.core.link import Link, LinkOptions
from shortblock.export import c_files, onnx_files
from shortblock.export.graphs import graphs_of
from shortblock.export.tables import WRITERS
from shortblock.io.atomic import check_writable, replacing
from shortblock.modems.checks import evaluating
from shortblock.modems.loading import ModemSource, load

_WITH_RECEIVER = {".onnx": onnx_files, ".c": c_files}


def export_modem(
    modem: ModemSource,
    output: str | PathLike[str],
    *,
    channel: str | Link | None = None,
    imperfect_csi: bool = False,
    labels: str | PathLike[str] | None = None,
    layout: str | None = None,
    matrix: str | None = None,
    overwrite: bool = False,
    **link: Unpack[LinkOptions],
) -> dict[Path, str]:
    """Write a modem for another tool, and return each file with what it holds.

    Args:
        modem: Anything that `load` takes.
        output: Its suffix picks the format: .mat, .npz or .csv for the codebook and its labels,
            .py for GNU Radio's table, .onnx for NAME.encoder.onnx and NAME.receiver.onnx, and .c
            for C99 with NAME.h.
        channel: The link that an exported receiver is for. By default, the modem's own.
        imperfect_csi: Whether that receiver takes `estimation_error` too.
        labels: A file of labels for a codebook file.
        layout: What a codebook file leaves open.
        matrix: What a code's matrix file holds: `parity` or `generator`.
        overwrite: Whether to replace files that are there.
        **link: The other options of that `Link`.

    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     print(*export_modem("16qam", f"{folder}/qam.csv").values())
    16 codewords, k=4, n=1
    """
    path = Path(output)
    formats = [*WRITERS, *_WITH_RECEIVER]
    suffix = one_of(f"export format of {path}", path.suffix or "no suffix", formats)
    asked = Link(**cast(Any, link)).over(channel if isinstance(channel, Link) else Link(channel))
    opened = partial(load, modem, labels=labels, layout=layout, matrix=matrix)
    if writer := _WITH_RECEIVER.get(suffix):
        paths = [check_writable(each, overwrite=overwrite) for each in writer.paths_for(path)]
        import_extra(writer.NEEDS, "onnx")
        loaded = opened()
        resolved = asked.resolve(loaded.link, coherent=loaded.coherent)
        graphs = graphs_of(loaded.for_link(resolved), resolved, imperfect_csi)
        return dict(zip(paths, writer.write(graphs, paths), strict=True))

    if asked != Link() or imperfect_csi:
        raise InputError(
            f"{path} holds no receiver: drop the link options, or export to .onnx or .c"
        )
    check_writable(path, overwrite=overwrite)
    loaded = opened()
    with evaluating(loaded):
        codebook = loaded.codebook.to(torch.complex64).contiguous().numpy(force=True)
    with replacing(path, overwrite=overwrite) as draft:
        WRITERS[suffix](draft, codebook)
    return {path: f"{len(codebook):,} codewords, k={loaded.k}, n={loaded.n}"}
