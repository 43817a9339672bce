from pathlib import Path
from typing import Annotated, Unpack

import typer

from shortblock.cli import options
from shortblock.cli.link_options import with_flags
from shortblock.cli.options import option
from shortblock.core.link import Link, LinkOptions


@with_flags(Link, after="channel", skip=("loop", "paths", "doppler"))
def export(
    modem: Annotated[
        str,
        typer.Argument(
            metavar="MODEM",
            help="A model file, a codebook file or a built-in name. Add :RECEIVER to pick one.",
        ),
    ],
    output: Annotated[
        Path,
        option(
            "FILE",
            "A .mat, .npz or .csv for the codebook; a .py for GNU Radio; NAME.onnx for "
            "NAME.encoder.onnx and NAME.receiver.onnx; NAME.c for C99, with NAME.h.",
            "-o",
            "--output",
        ),
    ],
    channel: options.Channel = None,
    imperfect_csi: Annotated[
        bool, typer.Option("--imperfect-csi", help="Give the receiver an estimation_error input.")
    ] = False,
    labels: options.Labels = None,
    layout: options.Layout = None,
    matrix: options.Matrix = None,
    force: options.Force = False,
    **link: Unpack[LinkOptions],
) -> None:
    """Write a modem for MATLAB, NumPy, GNU Radio, an ONNX runtime or a C compiler."""
    from shortblock.export.api import export_modem

    written = export_modem(
        modem,
        output,
        channel=channel,
        imperfect_csi=imperfect_csi,
        labels=labels,
        layout=layout,
        matrix=matrix,
        overwrite=force,
        **link,
    )
    for path, contents in written.items():
        print(f"wrote {path}: {contents}")
