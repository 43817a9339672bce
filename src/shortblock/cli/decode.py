from typing import Annotated

import typer

from shortblock.cli import options, outer_options, radio_options
from shortblock.cli.options import option
from shortblock.core.errors import InputError


def decode(
    modem: radio_options.Modem,
    recording: radio_options.Recording,
    output: Annotated[str, option("FILE", "The file to write, or - for stdout.", "-o", "--output")],
    outer: outer_options.Outer = None,
    outer_k: outer_options.OuterK = None,
    outer_n: outer_options.OuterN = None,
    csi_file: Annotated[
        str | None, option("FILE", "CSI from `channel`; by default, the one beside the recording.")
    ] = None,
    csi: Annotated[str | None, option("none", "Use no CSI file, only the pilots.", "--csi")] = None,
    channel: Annotated[
        str | None, option("NAME", "With no CSI file, what fades the blocks: relay or rayleigh.")
    ] = None,
    relay_gain: options.RelayGain = None,
    llrs: Annotated[
        bool, typer.Option("--llrs", help="Write each frame's LLRs instead: .npy, or raw float32.")
    ] = False,
    coded_llrs: Annotated[
        bool, typer.Option("--coded-llrs", help="Likewise, but those before the outer decoder.")
    ] = False,
    partial: Annotated[
        bool, typer.Option("--partial", help="Keep a file that is not whole, as FILE.partial.")
    ] = False,
    labels: options.Labels = None,
    layout: options.Layout = None,
    force: options.Force = False,
) -> None:
    """Recover a file from a recording of its frames."""
    arguments = dict(locals())
    arguments["overwrite"] = arguments.pop("force")
    if sum(arguments.pop(name) for name in ("llrs", "coded_llrs", "partial")) > 1:
        raise InputError("give only one of --llrs, --coded-llrs and --partial")

    from shortblock.radio.receiver import decode_file, decode_llrs

    with radio_options.share_done(output) as show:
        if llrs or coded_llrs:
            got = decode_llrs(**arguments, coded=coded_llrs, on_progress=show)
        else:
            got = decode_file(**arguments, partial=partial, on_progress=show)
    what = f"wrote {got.size // 4:,} LLRs" if llrs or coded_llrs else f"decoded {got.size:,} bytes"
    state = (
        f"Es/N0 {got.esn0_db:.1f} dB, CSI from {got.csi_file}"
        if got.csi_file
        else f"estimated Es/N0 {got.esn0_db:.1f} dB, offset {got.frequency:z.5f} cycles a symbol"
    )
    radio_options.report(output, f"{what}: {got.good:,} good frames of {got.found:,}; {state}")
