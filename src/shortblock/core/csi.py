"""What a destination knows about the channel."""

from collections.abc import Callable
from dataclasses import dataclass
from types import EllipsisType
from typing import Self, TypeAlias

from torch import Tensor

from shortblock.core.errors import MissingCSIError

Index: TypeAlias = int | slice | Tensor | EllipsisType | None

COMPLEX_FIELDS = ("h", "h_sr", "h_rd", "h_rr", "h_sd", "before")
# The lowest CSI level that reveals each field. The others are known at every level.
LEVEL_OF = {
    "h": "fading",
    "h_sr": "fading",
    "h_rd": "fading",
    "h_sd": "fading",
    "gain_error": "fading",
    "relay_gain": "gain",
    "h_rr": "genie",
}


@dataclass(frozen=True, kw_only=True, eq=False)
class CSI:
    """Channel state for blocks or frames `[...]`. Every field is optional.

    A field is `[...]` unless it says otherwise, and an axis in round brackets is there only where
    the link has more than one of those. Arrays and numbers may stand for tensors. Inside
    `Modem.decode` each field is a tensor with one row a block. A channel that has more to hand
    over adds fields in a subclass, which is a frozen dataclass too.

    Args:
        h: The gain of a direct link, `[..., (antennas,) n or 1]`. In frames it is
            `[..., (antennas,) (paths)]`.
        h_sr: The gain from source to relay, `[..., (paths)]`.
        h_rd: The gain from relay to destination, `[..., (antennas,) (paths)]`.
        relay_gain: α, the relay's amplification.
        h_rr: The relay's residual self-interference gain, `[..., (taps)]`.
        h_sd: The gain of the direct path beside a relay, shaped like `h_rd`.
        gain_error: Set where only the relay link's end-to-end gain α·h_sr·h_rd is known, as from
            pilots: the variance of its estimate, which is then given as `h_sr`, with `h_rd` = 1.
        noise_power: N0 per complex use.
        rsi_power: σ_rr², the mean of |h_rr|²; 0 in half duplex.
        estimation_error: σ_e², the error variance of `h`, `h_sr` and `h_rd`, where they are
            estimates.
        before: What was received just before a frame, `[..., (antennas,) taps]`, oldest first.

    >>> list(CSI(h_sr=0.8j, h_rd=1, noise_power=0.01).known())
    ['h_sr', 'h_rd', 'noise_power']
    """

    h: Tensor | None = None
    h_sr: Tensor | None = None
    h_rd: Tensor | None = None
    relay_gain: Tensor | None = None
    h_rr: Tensor | None = None
    h_sd: Tensor | None = None
    gain_error: Tensor | None = None
    noise_power: Tensor | None = None
    rsi_power: Tensor | None = None
    estimation_error: Tensor | None = None
    before: Tensor | None = None

    def known(self) -> dict[str, Tensor]:
        """The fields that are set."""
        return {name: value for name, value in vars(self).items() if value is not None}

    def need(self, name: str) -> Tensor:
        """The field `name`, or an error that says it is missing."""
        value: Tensor | None = getattr(self, name, None)
        if value is None:
            raise MissingCSIError(name)
        return value

    def map(self, change: Callable[[Tensor], Tensor]) -> Self:
        """The same fields, each passed through `change`."""
        return type(self)(**{name: change(value) for name, value in self.known().items()})

    def __getitem__(self, rows: Index | tuple[Index, ...]) -> Self:
        return self.map(lambda value: value[rows])


NO_CSI = CSI()
