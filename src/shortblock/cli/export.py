from pathlib import Path
from typing import Annotated

import typer

from shortblock.cli import options
from shortblock.cli.options import option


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
    csi: options.Csi = None,
    relay_gain: options.RelayGain = None,
    duplex: options.Duplex = None,
    fading: options.Fading = None,
    imperfect_csi: Annotated[
        bool, typer.Option("--imperfect-csi", help="Give the receiver an estimation_error input.")
    ] = False,
    labels: options.Labels = None,
    layout: options.Layout = None,
    force: options.Force = False,
) -> None:
    """Write a modem for MATLAB, NumPy, GNU Radio, an ONNX runtime or a C compiler."""
    arguments = dict(locals())
    arguments["overwrite"] = arguments.pop("force")

    from shortblock.export.api import export_modem

    for path, contents in export_modem(**arguments).items():
        print(f"wrote {path}: {contents}")
