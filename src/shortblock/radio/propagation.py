"""`apply_channel`: a recording through a simulated channel, with the CSI written beside it."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from shortblock.core.csi import CSI
from shortblock.core.effects import Effects
from shortblock.core.errors import InputError, whole_number
from shortblock.core.link import Link
from shortblock.core.random_streams import checked_seed, keyed_generator
from shortblock.core.sweeps import parse_sweep
from shortblock.core.units import to_db
from shortblock.links.fades import PlainFades
from shortblock.links.transmission import (
    ChannelSource,
    Level,
    asked_link,
    channel_for,
    conditions_at,
    open_channel,
)
from shortblock.modulation.power import energy
from shortblock.radio.csi_file import csi_path, new_csi_file
from shortblock.radio.framing import frame_rate
from shortblock.radio.header import Header
from shortblock.radio.layout import PREAMBLE, SYNC_SYMBOLS, Layout
from shortblock.radio.recordings import Recording, check_recording_output, files_of, new_recording
from shortblock.radio.search import FrameFinder, first_preamble
from shortblock.radio.streams import Place, check_output, is_stream

_CHUNK_SYMBOLS = 2**18


@dataclass(frozen=True)
class Carried:
    symbols: int
    channel: str
    link: Link
    ebn0_db: float | None
    """For each bit of the file, with all of a frame charged; None if there are no frames."""
    esn0_db: float
    rsi_db: float | None
    csi_file: Place | None


def apply_channel(
    recording: Place,
    output: Place,
    *,
    channel: ChannelSource | None = None,
    ebn0: float | str | None = None,
    esn0: float | str | None = None,
    rsi: float | str | None = None,
    csi: str | None = None,
    csi_quality: float | str | None = None,
    relay_gain: str | None = None,
    duplex: str | None = None,
    fading: str | None = None,
    effects: Effects | None = None,
    n: int | None = None,
    csi_file: Place | None = None,
    seed: int = 0,
    overwrite: bool = False,
    on_progress: Callable[[str, float], object] | None = None,
) -> Carried:
    """Scale `recording` to unit symbol energy and pass it through a channel, block by block.

    The frames' header gives the block length, the rate, and the link that their modem remembers,
    which these arguments override. Any other recording needs `esn0` and `n`. The CSI goes to
    `csi_file`, by default `NAME.csi.npz` beside an output that is a file.
    """
    if (ebn0 is None) == (esn0 is None):
        raise InputError("give one of ebn0 and esn0, in dB")
    snr = _level("esn0", esn0) if ebn0 is None else _level("ebn0", ebn0)
    quality = math.inf if csi_quality is None else _level("csi_quality", csi_quality)
    loop, seed = 0.0 if rsi is None else _level("rsi", rsi), checked_seed(seed)
    opened = open_channel(channel)
    asked = asked_link(
        opened, csi=csi, relay_gain=relay_gain, duplex=duplex, fading=fading, effects=effects
    )
    if "decode_and_forward" in asked.effect_values:
        raise InputError("a relay that decodes would not pass preambles and pilots: leave it out")
    if rsi is not None and asked.implied_channel() is None:
        asked = replace(asked, channel="relay")
    check_recording_output(output, overwrite, *files_of(recording))
    if csi_file is None and not is_stream(output):
        csi_file = csi_path(output)
    if csi_file is not None:
        if is_stream(csi_file) or not str(csi_file).lower().endswith(".npz"):
            raise InputError(f"the CSI file {csi_file} must be a file whose name ends in .npz")
        check_output(csi_file, overwrite)

    with ExitStack() as stack:
        source = Recording(recording, stack)
        opening = source.read(_CHUNK_SYMBOLS)
        header, start, size = _survey(source, opening)
        if header is None and (n is None or esn0 is None):
            raise InputError(
                f"no frame was found at the start of {source.name}, so its rate and block length "
                "are unknown: give --esn0 and --n"
            )
        n = whole_number("n", header.n if header and n is None else n, 1, 256)
        rate = frame_rate(Layout.of(header)) if header else 1.0
        link = asked.resolve(header.link, coherent=header.coherent) if header else asked.resolve()
        link.check_levels(rsi, csi_quality)
        carrier = channel_for(link, opened)
        level = Level(snr - to_db(rate) * (ebn0 is None), loop if link.has_loop else None, quality)
        conditions = conditions_at([level], rate, torch.zeros(1, dtype=torch.long))
        esn0_db = level.ebn0_db + to_db(rate)

        about = f"{Path(source.name).name} through {carrier.name} at Es/N0 {esn0_db:.2f} dB"
        write = stack.enter_context(new_recording(output, about, source.sample_rate))
        write_csi = stack.enter_context(new_csi_file(csi_file, link)) if csi_file else None
        symbols = 0
        # Zeros in front put the frames' blocks on the channel's.
        for index, x in enumerate(_blocks(source, _padded(opening, -start % n, 0), n)):
            generator = keyed_generator("channel", seed, index)
            with torch.no_grad():
                y, known, _ = carrier.transmit(x[None] / size, conditions, PlainFades(), generator)
            write(y)
            if write_csi is not None:
                noise = conditions.noise_power.expand(len(x))  # a user's channel may leave it out
                write_csi(y[0], CSI(**{"noise_power": noise, **known[0].known()}))
            symbols += x.numel()
            if on_progress is not None:
                share = source.position / source.length if source.length else 0.0
                on_progress(f"{symbols:,} symbols", share)
    return Carried(
        symbols,
        carrier.name,
        link,
        level.ebn0_db if header else None,
        esn0_db,
        level.rsi_db,
        csi_file,
    )


def _level(what: str, value: float | str | None) -> float:
    levels = parse_sweep(what, "" if value is None else value)
    if len(levels) != 1:
        raise InputError(f"{what} must be one level here, not the sweep {value!r}")
    return levels[0]


def _survey(source: Recording, opening: Tensor) -> tuple[Header | None, int, float]:
    """The first frame's header and start, and the size of a symbol of unit energy."""
    finder, (start, _) = FrameFinder(SYNC_SYMBOLS), first_preamble(opening) or (0, 0.0)
    finder.read_header(opening[None, start:])
    if finder.header is not None:
        finder.header.check_version()
        opening = opening[start : start + len(PREAMBLE)]
    size = float(energy(opening.to(torch.complex128)).mean().sqrt())
    if not size:
        raise InputError(f"{source.name} starts with nothing but zeros: cut them off")
    return finder.header, start if finder.header else 0, size


def _blocks(source: Recording, pending: Tensor, n: int) -> Iterator[Tensor]:
    """`pending` and the rest of `source` as chunks `[blocks, n]`, the last filled with zeros."""
    size = _CHUNK_SYMBOLS // n * n
    while len(pending):
        if source.truncated:
            raise InputError(f"{source.name} is truncated: copy or encode it again")
        chunk = pending[:size]
        yield _padded(chunk, 0, -len(chunk) % n).reshape(-1, n)
        pending = torch.cat([pending[size:], source.read(size)])


def _padded(x: Tensor, before: int, after: int) -> Tensor:
    return torch.nn.functional.pad(x, (before, after))
