from typing import Annotated

import typer

from shortblock.cli import options, outer_options, radio_options
from shortblock.cli.options import option


def encode(
    modem: radio_options.Modem,
    file: Annotated[str, typer.Argument(metavar="FILE", help="Any file, or - for stdin.")],
    output: Annotated[str, option("RECORDING", radio_options.FORMATS, "-o", "--output")],
    outer: outer_options.Outer = None,
    outer_k: outer_options.OuterK = None,
    outer_n: outer_options.OuterN = None,
    peak: Annotated[
        float | None, option("X", "Scale so that no sample's magnitude passes this, for a DAC.")
    ] = None,
    repeat: Annotated[int, typer.Option(metavar="N", help="Send the file this many times.")] = 1,
    sample_rate: Annotated[
        float | None, option("HZ", "The symbol rate to note in a SigMF recording.")
    ] = None,
    labels: options.Labels = None,
    layout: options.Layout = None,
    force: options.Force = False,
) -> None:
    """Turn a file into frames of IQ samples, one a symbol."""
    arguments = dict(locals())
    arguments["overwrite"] = arguments.pop("force")

    from shortblock.radio.sender import encode_file

    with radio_options.share_done(output) as show:
        sent = encode_file(**arguments, on_progress=show)
    radio_options.report(
        output,
        f"encoded {sent.size:,} bytes in {sent.frames:,} frames: {sent.symbols:,} symbols, "
        f"{sent.rate:.3f} bits a symbol",
    )
