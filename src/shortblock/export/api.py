"""`export_modem`: a modem as a codebook table, a GNU Radio table, ONNX graphs or C."""

from os import PathLike
from pathlib import Path
from typing import Any

import torch

from shortblock.core.errors import InputError, import_extra, one_of
from shortblock.core.link import Link
from shortblock.export import c_files, onnx_files
from shortblock.export.graphs import graphs_of
from shortblock.export.tables import WRITERS
from shortblock.io.atomic import check_writable, replacing
from shortblock.modems.checks import evaluating
from shortblock.modems.loading import load

_WITH_RECEIVER = {".onnx": onnx_files, ".c": c_files}


def export_modem(
    modem: Any,
    output: str | PathLike[str],
    *,
    channel: str | None = None,
    csi: str | None = None,
    relay_gain: str | None = None,
    duplex: str | None = None,
    fading: str | None = None,
    imperfect_csi: bool = False,
    labels: str | PathLike[str] | None = None,
    layout: str | None = None,
    overwrite: bool = False,
) -> dict[Path, str]:
    """Write `modem`, which is anything that `load` takes. Return each file and what it holds.

    The suffix of `output` picks the format: .mat, .npz or .csv for the codebook and its labels,
    .py for GNU Radio's table, and .onnx for NAME.encoder.onnx and NAME.receiver.onnx. The link
    options and `imperfect_csi` say which link that receiver is for.
    """
    path = Path(output)
    formats = [*WRITERS, *_WITH_RECEIVER]
    suffix = one_of(f"export format of {path}", path.suffix or "no suffix", formats)
    asked = Link(channel, csi, relay_gain, duplex, fading)
    if writer := _WITH_RECEIVER.get(suffix):
        paths = [check_writable(each, overwrite=overwrite) for each in writer.paths_for(path)]
        import_extra(writer.NEEDS, "onnx")
        loaded = load(modem, labels=labels, layout=layout)
        link = asked.resolve(loaded.link, coherent=loaded.coherent)
        graphs = graphs_of(loaded.for_link(link), link, imperfect_csi)
        return dict(zip(paths, writer.write(graphs, paths), strict=True))

    if asked != Link() or imperfect_csi:
        raise InputError(
            f"{path} holds no receiver: drop the link options, or export to .onnx or .c"
        )
    check_writable(path, overwrite=overwrite)
    loaded = load(modem, labels=labels, layout=layout)
    with evaluating(loaded):
        codebook = loaded.codebook.to(torch.complex64).contiguous().numpy(force=True)
    with replacing(path, overwrite=overwrite) as draft:
        WRITERS[suffix](draft, codebook)
    return {path: f"{len(codebook):,} codewords, k={loaded.k}, n={loaded.n}"}
