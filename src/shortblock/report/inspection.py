"""`inspect`: a look inside any modem's codebook."""

import math
from dataclasses import asdict, dataclass
from numbers import Real
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor

from shortblock.core.errors import InputError
from shortblock.core.text import aligned
from shortblock.modems.checks import evaluating
from shortblock.modems.loading import ModemSource, load
from shortblock.modulation.geometry import Geometry, measure_geometry, unit_energy
from shortblock.modulation.information import (
    ESN0_LIMIT_DB,
    Information,
    esn0_reaching,
    measure_information,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_GROUPS_SHOWN, _MEMBERS_SHOWN = 8, 6


@dataclass(frozen=True, eq=False, repr=False)
class Inspection(Geometry):
    """A codebook's geometry, and what else was asked for. Printing it gives the table."""

    name: str
    codebook: Tensor
    """At unit mean energy per use, as it was measured."""
    reading: str | None
    """How a codebook file was understood."""
    information: Information | None
    reach: dict[str, float] | None
    """A `share` of k, and the `mi_esn0_db` and `gmi_esn0_db` at which it is reached."""

    @property
    def mi(self) -> float | None:
        return self.information.mi if self.information else None

    @property
    def gmi(self) -> float | None:
        return self.information.gmi if self.information else None

    def histogram(self) -> tuple[list[int], list[float]]:
        """The counts and bin edges of the distances to the nearest neighbour."""
        low, high = self.d_min, float(self.nearest.max())
        pad = 0.05 * (high or 1) if high - low <= 1e-3 * high else 0  # a lattice has one value
        bins = min(2 * math.isqrt(len(self.nearest)) + 3, 41)
        counts, edges = np.histogram(self.nearest, bins, (max(low - pad, 0), high + pad))
        return counts.tolist(), edges.tolist()

    def to_dict(self) -> dict[str, Any]:
        """Everything as JSON data. What is infinite is None."""
        counts, edges = self.histogram()
        figures = ("k", "n", "distinct", "d_min", "second_moment", "kurtosis")
        return {
            "modem": self.name,
            **_finite({name: getattr(self, name) for name in (*figures, "papr_db", "correlation")}),
            "nearest_mean": float(self.nearest.mean()),
            "nearest_deviation": float(self.nearest.std()),
            **(asdict(self.information) if self.information else {}),
            **({"reach": _finite(self.reach)} if self.reach else {}),
            **({"reading": self.reading} if self.reading else {}),
            "neighbourhoods": [asdict(within) for within in self.neighbourhoods],
            "nearest_histogram": {"counts": counts, "edges": edges},
            "coinciding": [[self._label(row) for row in group] for group in self.coinciding],
        }

    def plot(self, output: str | PathLike[str] | None = None) -> "Figure":
        """Draw the constellations, the neighbour histogram and the label distances.

        Args:
            output: A .png, .svg or .pdf file to write.
        """
        from shortblock.report.codebook_pictures import draw_codebook

        return draw_codebook(self, output)

    def __repr__(self) -> str:
        parts = [f"{self.name}: k={self.k}, n={self.n}, at unit mean energy per use"]
        parts += [f"read as: {self.reading}"] if self.reading else []
        within = [["ξ", "radius", "neighbours", "Hamming distance"]] + [
            [f"{at.margin:g}", f"{at.radius:.4f}", f"{at.neighbours:,.2f}", f"{at.hamming:.3f}"]
            for at in self.neighbourhoods
        ]
        parts += ["", aligned(self._figures()), "", aligned(within)]
        if self.coinciding:
            parts += ["", "These codewords coincide, to within 1% of √n:", *self._groups()]
        return "\n".join(parts)

    def _figures(self) -> list[list[str]]:
        rows = [
            ["distinct codewords", f"{self.distinct:,} of {len(self.nearest):,}"],
            ["minimum distance d_min", f"{self.d_min:.6g}"],
            ["nearest neighbour, mean", f"{self.nearest.mean():.4f}"],
            ["nearest neighbour, deviation", f"{self.nearest.std():.4f}"],
            ["second moment E_n", f"{self.second_moment:.5g}"],
            ["kurtosis χ", f"{self.kurtosis:.4f}"],
            ["peak-to-average power, dB", f"{self.papr_db:.2f}"],
            ["largest correlation", f"{self.correlation:.4f}"],
        ]
        if at := self.information:
            for name, value, error in (("MI", at.mi, at.mi_error), ("GMI", at.gmi, at.gmi_error)):
                title = f"{name} on awgn at Es/N0 {at.esn0_db:g} dB, bits"
                rows.append([title, f"{value:.4f} ± {max(error, 1e-4):.4f}"])
        if self.reach:
            for name in ("MI", "GMI"):
                level = self.reach[f"{name.lower()}_esn0_db"]
                title = f"Es/N0 for {name} = {self.reach['share']:g}·k, dB"
                rows.append([title, f"{level:.3f}" if level < math.inf else "never"])
        return rows

    def _groups(self) -> list[str]:
        lines = []
        for group in self.coinciding[:_GROUPS_SHOWN]:
            more = len(group) - _MEMBERS_SHOWN
            named = ", ".join(f"{self._label(row)} ({row})" for row in group[:_MEMBERS_SHOWN])
            lines.append(f"  {named}" + (f" and {more:,} more" if more > 0 else ""))
        if (more := len(self.coinciding) - _GROUPS_SHOWN) > 0:
            lines.append(f"  and {more:,} more groups, which --json lists")
        return lines

    def _label(self, row: int) -> str:
        return f"{row:0{self.k}b}"


def inspect(
    modem: ModemSource,
    *,
    esn0: float | None = None,
    reach: float | None = None,
    labels: str | PathLike[str] | None = None,
    layout: str | None = None,
    matrix: str | None = None,
) -> Inspection:
    """A codebook's distances and labelling, and on request its information on `awgn`.

    Args:
        modem: Anything that `load` takes, with k up to 16. A collapsed model will do.
        esn0: An Es/N0 in dB, at which to add the MI and GMI.
        reach: A share of k, such as 0.8, to add the Es/N0 at which MI and GMI get there.
        labels: A file of labels for a codebook file.
        layout: What a codebook file leaves open, as for `load`.
        matrix: `parity` or `generator`, for a code's file that does not show which it is.

    >>> round(inspect("16qam").second_moment, 4)
    2.5
    """
    if esn0 is not None and not (isinstance(esn0, Real) and abs(esn0) <= ESN0_LIMIT_DB):
        raise InputError(f"esn0 must be one level within ±{ESN0_LIMIT_DB:g} dB, not {esn0!r}")
    if reach is not None and not (isinstance(reach, Real) and 0.01 <= reach <= 0.99):
        raise InputError(f"reach must be a share of k from 0.01 to 0.99, not {reach!r}")
    loaded = load(modem, labels=labels, layout=layout, matrix=matrix, collapsed=True)
    with evaluating(loaded):
        codebook = unit_energy(loaded.codebook)
    levels = None
    if reach is not None:
        mi, gmi = esn0_reaching(codebook, reach * loaded.k)
        levels = {"share": float(reach), "mi_esn0_db": mi, "gmi_esn0_db": gmi}
    return Inspection(
        **vars(measure_geometry(codebook)),
        name=loaded.name,
        codebook=codebook.cpu(),
        reading=loaded.recipe.get("imported"),
        information=None if esn0 is None else measure_information(codebook, float(esn0)),
        reach=levels,
    )


def _finite(values: dict[str, float]) -> dict[str, float | None]:
    return {name: value if math.isfinite(value) else None for name, value in values.items()}
