"""Results as a plain-text table."""

from collections.abc import Callable, Sequence

from shortblock.core.text import aligned
from shortblock.simulation.naming import LINK_FIELDS, describe, differing, modem_name, trial_name
from shortblock.simulation.results import Result
from shortblock.simulation.series import distinct

Column = tuple[str, Callable[[Result], str]]
_SHARED = ("k", "n", *LINK_FIELDS)
_TRIAL_RATES = {"block": "BLER", "frame": "FER", "block/frame": "BLER/FER"}


def format_table(results: Sequence[Result]) -> str:
    """What all points share, as a heading, then a row for each."""
    if not results:
        return "no points"
    varied = differing(results, _SHARED)
    trial = trial_name(results)
    on_relay = any(result.relay_power is not None for result in results)
    columns: list[Column] = [("modem", _names(results))]
    columns += [_field(name.replace("_", " "), name, "") for name in varied]
    columns += [_field("Eb/N0", "ebn0_db", ".4g"), _field("Es/N0", "esn0_db", ".2f")]
    if any(result.rsi_db is not None for result in results):
        columns.append(_field("RSI", "rsi_db", ".4g"))
    if any(result.csi_quality is not None for result in results):
        columns.append(("CSI quality", lambda r: f"{r.csi_quality or float('inf'):g}"))
    columns += [
        ("BER", lambda r: _rate(r, r.ber)),
        ("95% interval", lambda r: f"{r.ber_low:.2e} to {r.ber_high:.2e}"),
        (_TRIAL_RATES[trial], lambda r: _rate(r, r.bler)),
    ]
    if trial == "block":
        columns.append(_field("MI", "mi", ".3f"))
    else:
        columns.append(("95% interval", lambda r: f"{r.bler_low:.2e} to {r.bler_high:.2e}"))
    if any(result.undetected is not None for result in results):
        columns.append(_field("undetected", "undetected", ".1e"))
    if any(result.papr_db for result in results):
        columns.append(_field("PAPR", "papr_db", ".1f"))
    if differing(results, ["throughput"]) or any(result.duplex == "half" for result in results):
        columns.append(_field("bits/use", "throughput", ".3g"))
    if on_relay and any(result.relay_gain != "variable" for result in results):
        columns.append(_field("relay power", "relay_power", ".3g"))
    columns += [_field(trial.replace("/", "s/") + "s", "blocks", ","), _field("stop", "stop", "")]

    rows = [[title for title, _ in columns]]
    rows += [[cell(result) for _, cell in columns] for result in results]
    heading = describe(results[0], [name for name in _SHARED if name not in varied])
    return f"{heading}; levels in dB\n{aligned(rows)}"


def _names(results: Sequence[Result]) -> Callable[[Result], str]:
    """A retrained model keeps its file's name, so curves that no column tells apart get numbers."""
    curves = {(modem_name(result), result.curve): result for result in results}
    titles = [modem_name(one) + describe(one, _SHARED) for one in curves.values()]
    marks = (new.removeprefix(old) for old, new in zip(titles, distinct(titles), strict=True))
    names = {key: key[0] + mark for key, mark in zip(curves, marks, strict=True)}
    return lambda result: names[modem_name(result), result.curve]


def _field(title: str, name: str, style: str) -> Column:
    return title, lambda r: "-" if (value := getattr(r, name)) is None else format(value, style)


def _rate(result: Result, value: float) -> str:
    return f"<{value:.1e}" if result.upper_bound else f"{value:.2e}"
