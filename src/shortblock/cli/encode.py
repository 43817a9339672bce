from typing import Annotated

import typer

from shortblock.cli import options, outer_options, radio_options
from shortblock.cli.options import option


def encode(
    modem: radio_options.Modem,
    file: Annotated[str, typer.Argument(metavar="FILE", help="Any file, or - for stdin.")],
    output: Annotated[str, option("RECORDING", radio_options.FORMATS, "-o", "--output")],
    packet: Annotated[
        bool, typer.Option("--packet", help="Send one short packet, of up to 256 bytes.")
    ] = False,
    outer: outer_options.Outer = None,
    outer_k: outer_options.OuterK = None,
    outer_n: outer_options.OuterN = None,
    sps: radio_options.Sps = None,
    roll_off: radio_options.RollOff = None,
    format: radio_options.Format = None,
    peak: Annotated[
        float | None, option("X", "Scale so that no sample's magnitude passes this, for a DAC.")
    ] = None,
    repeat: Annotated[int, typer.Option(metavar="N", help="Send the file this many times.")] = 1,
    sample_rate: Annotated[
        float | None, option("HZ", "The sample rate to note in a SigMF or WAV file.")
    ] = None,
    labels: options.Labels = None,
    layout: options.Layout = None,
    matrix: options.Matrix = None,
    device: options.Device = "auto",
    force: options.Force = False,
) -> None:
    """Turn a file into IQ samples for a transmitter."""
    from shortblock.radio.sender import encode_file

    with radio_options.share_done(output) as show:
        sent = encode_file(
            modem,
            file,
            output,
            packet=packet,
            outer=outer,
            outer_k=outer_k,
            outer_n=outer_n,
            sps=sps,
            roll_off=roll_off,
            format=format,
            peak=peak,
            repeat=repeat,
            sample_rate=sample_rate,
            labels=labels,
            layout=layout,
            matrix=matrix,
            device=device,
            overwrite=force,
            on_progress=show,
        )
    held = "a packet" if packet else f"{sent.frames:,} frames"
    shaped = f" in {sent.samples:,} samples" * (sent.samples != sent.symbols)
    radio_options.report(
        output,
        f"encoded {sent.size:,} bytes in {held}: {sent.symbols:,} symbols{shaped}, "
        f"{sent.rate:.3f} bits a symbol",
    )
