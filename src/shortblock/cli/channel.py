from typing import Annotated

from shortblock.cli import options, radio_options
from shortblock.cli.options import option


def channel(
    recording: radio_options.Recording,
    output: Annotated[str, option("RECORDING", "Likewise.", "-o", "--output")],
    channel: options.AnyChannel = None,
    ebn0: Annotated[str | None, option("DB", "Eb/N0, with all of a frame charged.")] = None,
    esn0: Annotated[str | None, option("DB", "Es/N0, instead of --ebn0.")] = None,
    rsi: Annotated[str | None, option("DB", "Residual self-interference; 0 by default.")] = None,
    csi: options.Csi = None,
    csi_quality: Annotated[
        str | None, option("X", "Quality of the channel estimates; inf is perfect.")
    ] = None,
    relay_gain: options.RelayGain = None,
    duplex: options.Duplex = None,
    fading: options.Fading = None,
    effects: options.Effects = None,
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
) -> None:
    """Pass a recording through a simulated channel."""
    arguments = {**locals(), "effects": effects or None}
    arguments["overwrite"] = arguments.pop("force")

    from shortblock.radio.propagation import apply_channel
    from shortblock.simulation.naming import phrase

    with radio_options.share_done(output) as show:
        done = apply_channel(**arguments, on_progress=show)
    facts = {**vars(done.link), "channel": done.channel}
    levels = {"ebn0_db": done.ebn0_db, "esn0_db": done.esn0_db, "rsi_db": done.rsi_db}
    words = [phrase(*fact) for fact in (facts | levels).items()]
    kept = f"; CSI in {done.csi_file}" if done.csi_file else ""
    radio_options.report(
        output, f"{done.symbols:,} symbols: {', '.join(filter(None, words))}{kept}"
    )
