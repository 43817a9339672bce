"""What a destination knows about the channel."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from shortblock.core.errors import MissingCSIError

COMPLEX_FIELDS = ("h", "h_sr", "h_rd", "h_rr", "h_sd")
# The lowest CSI level that reveals each field. The others are long-term, and known at every level.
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
    """Channel state for blocks of shape `[..., n]`. Every field is optional.

    `h` is `[..., n]` or `[..., 1]`; the others are `[...]` or scalars. Each may be a tensor, an
    array or a number. Inside `Modem.decode` each is a tensor with one row a block.
    """

    h: Any = None
    """The gain of a direct link."""
    h_sr: Any = None
    """The gain from source to relay."""
    h_rd: Any = None
    """The gain from relay to destination."""
    relay_gain: Any = None
    """α, the relay's amplification."""
    h_rr: Any = None
    """The relay's residual self-interference gain."""
    h_sd: Any = None
    """The gain of the direct path beside a relay, where there is one."""
    gain_error: Any = None
    """Set where only the relay link's end-to-end gain α·h_sr·h_rd is known, as from pilots: the
    variance of its estimate, which is then given as `h_sr`, with `h_rd` = 1."""
    noise_power: Any = None
    """N0 per complex use."""
    rsi_power: Any = None
    """σ_rr², the mean of |h_rr|²; 0 in half duplex."""
    estimation_error: Any = None
    """σ_e², the error variance of `h`, `h_sr` and `h_rd`, where they are estimates."""

    def known(self) -> dict[str, Any]:
        """The fields that are set."""
        return {name: value for name, value in vars(self).items() if value is not None}

    def need(self, name: str) -> Tensor:
        """The field `name`, or an error that says it is missing."""
        value: Tensor | None = getattr(self, name)
        if value is None:
            raise MissingCSIError(name)
        return value

    def map(self, change: Callable[[Tensor], Tensor]) -> "CSI":
        """The same fields, each passed through `change`."""
        return type(self)(**{name: change(value) for name, value in self.known().items()})

    def __getitem__(self, rows: Any) -> "CSI":
        return self.map(lambda value: value[rows])
