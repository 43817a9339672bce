from typing import TYPE_CHECKING, Annotated

import typer

from shortblock.cli import options, outer_options, radio_options
from shortblock.cli.options import option
from shortblock.core.errors import InputError

if TYPE_CHECKING:
    from shortblock.radio.receiver import Received


def decode(
    modem: radio_options.Modem,
    recording: radio_options.Recording,
    output: Annotated[
        str | None, option("FILE", "The file to write, or - for stdout.", "-o", "--output")
    ] = None,
    packet: Annotated[
        bool, typer.Option("--packet", help="Read packets: to a file, or as JSON lines to stdout.")
    ] = False,
    outer: outer_options.Outer = None,
    outer_k: outer_options.OuterK = None,
    outer_n: outer_options.OuterN = None,
    sps: radio_options.Sps = None,
    roll_off: radio_options.RollOff = None,
    format: radio_options.Format = None,
    antennas: Annotated[
        int | None, option("N", "How many antennas' samples alternate in a raw recording.")
    ] = None,
    sample_rate: Annotated[
        float | None, option("HZ", "To give packets' times in seconds, and offsets in Hz.")
    ] = None,
    follow: Annotated[
        bool, typer.Option("--follow", help="Go on reading a pipe after its file is whole.")
    ] = False,
    csi_file: Annotated[
        str | None, option("FILE", "CSI from `channel`; by default, the one beside the recording.")
    ] = None,
    csi: Annotated[str | None, option("none", "Use no CSI file, only the pilots.", "--csi")] = None,
    channel: Annotated[
        str | None, option("NAME", "With no CSI file, what fades the blocks: relay or rayleigh.")
    ] = None,
    relay_gain: Annotated[str | None, option("RULE", "That relay's gain rule.")] = None,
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
    matrix: options.Matrix = None,
    device: options.Device = "auto",
    force: options.Force = False,
) -> None:
    """Recover a file, or packets, from a receiver's IQ samples."""
    if llrs + coded_llrs + (partial or packet) > 1:
        raise InputError("give only one of --llrs, --coded-llrs, --partial and --packet")
    if output is None and not packet:
        raise InputError("name the file to write with -o, or give -o - for stdout")
    output = output or "-"

    from shortblock.radio.receiver import DecodeOptions, decode_file, decode_llrs

    shared = DecodeOptions(
        outer=outer,
        outer_k=outer_k,
        outer_n=outer_n,
        sps=sps,
        roll_off=roll_off,
        format=format,
        antennas=antennas,
        sample_rate=sample_rate,
        csi_file=csi_file,
        csi=csi,
        channel=channel,
        relay_gain=relay_gain,
        labels=labels,
        layout=layout,
        matrix=matrix,
        device=device,
    )
    with radio_options.share_done(output) as show:
        if llrs or coded_llrs:
            got = decode_llrs(
                modem,
                recording,
                output,
                coded=coded_llrs,
                overwrite=force,
                on_progress=show,
                **shared,
            )
            what = f"wrote {got.size // 4:,} LLRs"
        else:
            got = decode_file(
                modem,
                recording,
                output,
                packet=packet,
                partial=partial,
                follow=follow,
                overwrite=force,
                on_progress=show,
                **shared,
            )
            what = f"decoded {got.size:,} bytes"
    counts = f"{got.good:,} good {'packets' if packet else 'frames'} of {got.found:,}"
    radio_options.report(output, "; ".join([f"{what}: {counts}", _state(got), *got.notes]))


def _state(got: "Received") -> str:
    if got.csi_file:
        return f"Es/N0 {got.esn0_db:.1f} dB, CSI from {got.csi_file}"
    seen = got.estimates
    facts = [
        f"estimated Es/N0 {seen.snr_db:.1f} dB",
        f"offset {seen.frequency:z.5f} cycles a symbol",
        seen.clock_ppm and f"clock {seen.clock_ppm:+z.0f} ppm",
        seen.swapped and "I and Q swapped",
        seen.echoes and f"loop {seen.echoes}",
    ]
    return ", ".join(map(str, filter(None, facts)))
