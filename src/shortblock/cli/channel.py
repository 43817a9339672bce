from dataclasses import replace
from typing import Annotated, Unpack

from shortblock.cli import options, radio_options
from shortblock.cli.link_options import link_flags
from shortblock.cli.options import option
from shortblock.core.link import LinkOptions


@link_flags
def channel(
    recording: radio_options.Recording,
    output: Annotated[str, option("RECORDING", "Likewise.", "-o", "--output")],
    ebn0: Annotated[str | None, option("DB", "Eb/N0, with all of a frame charged.")] = None,
    esn0: Annotated[str | None, option("DB", "Es/N0, instead of --ebn0.")] = None,
    rsi: Annotated[str | None, option("DB", "Residual self-interference; 0 by default.")] = None,
    channel: options.AnyChannel = None,
    csi_quality: Annotated[
        str | None, option("X", "Quality of the channel estimates; inf is perfect.")
    ] = None,
    n: Annotated[
        int | None, option("USES", "The block length, if the recording is not frames.", "--n")
    ] = None,
    sps: radio_options.Sps = None,
    roll_off: radio_options.RollOff = None,
    format: radio_options.Format = None,
    csi_file: Annotated[
        str | None, option("FILE", "Where the CSI goes; by default NAME.csi.npz, by the output.")
    ] = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    force: options.Force = False,
    **link: Unpack[LinkOptions],
) -> None:
    """Pass a recording through a simulated channel. A relay's fades hold for a frame or packet."""
    from shortblock.radio.propagation import apply_channel

    with radio_options.share_done(output) as show:
        done = apply_channel(
            recording,
            output,
            channel=channel,
            ebn0=ebn0,
            esn0=esn0,
            rsi=rsi,
            csi_quality=csi_quality,
            n=n,
            sps=sps,
            roll_off=roll_off,
            format=format,
            csi_file=csi_file,
            seed=seed,
            device=device,
            overwrite=force,
            on_progress=show,
            **link,
        )
    shown = replace(done.link, coherence=None) if done.by_burst else done.link
    words = [done.channel, *str(shown).split(", ")[1:]]
    if done.link.has_loop:
        words.append("loop running" if done.link.coherence else "loop emptied")
    words += ["fades held for each frame or packet"] * done.by_burst
    levels = {"Eb/N0": done.ebn0_db, "Es/N0": done.esn0_db, "RSI": done.rsi_db}
    words += [f"{name} {level:z.4g} dB" for name, level in levels.items() if level is not None]
    kept = f"; CSI in {done.csi_file}" if done.csi_file else ""
    radio_options.report(output, f"{done.symbols:,} symbols: {', '.join(words)}{kept}")
