"""A modem as the mapper and demapper of a Sionna link.

Sionna's own pair handles one symbol at a time. These take the same shapes, with a codeword of n
symbols in the place of a symbol. They are plain modules, so Sionna need not be imported here.
"""

import torch
from torch import Tensor, nn

from shortblock.core.csi import CSI
from shortblock.core.errors import InputError
from shortblock.modems.loading import ModemSource, load


class SionnaMapper(nn.Module):
    """Bits `[..., m·k]` → complex symbols `[..., m·n]`.

    Args:
        modem: Anything that `load` takes.

    >>> SionnaMapper("qpsk+hamming")(torch.zeros(3, 16)).shape
    torch.Size([3, 14])
    """

    def __init__(self, modem: ModemSource) -> None:
        super().__init__()
        self.modem = load(modem)

    def forward(self, bits: Tensor) -> Tensor:
        """Map `bits`, which are zeros and ones."""
        x: Tensor = self.modem.encode(_in_blocks("bits", bits, self.modem.k)).flatten(-2)
        return x.to(bits.device, torch.promote_types(bits.dtype, torch.complex64))


class SionnaDemapper(nn.Module):
    """Received symbols `[..., m·n]` → LLRs `[..., m·k]`.

    Args:
        modem: Anything that `load` takes.
        hard_out: Whether to return bits instead.

    >>> SionnaDemapper("bpsk")(torch.tensor([1 + 0j, -0.5]), no=2.0)
    tensor([-2.,  1.])
    """

    def __init__(self, modem: ModemSource, hard_out: bool = False) -> None:
        super().__init__()
        self.modem, self.hard_out = load(modem), hard_out

    def forward(
        self, y: Tensor, no: Tensor | float, h: Tensor | None = None, **csi: Tensor
    ) -> Tensor:
        """Demap `y`.

        Args:
            y: The received symbols.
            no: N0, which must broadcast to `y`.
            h: The gain of each symbol, which must too.
            **csi: Other fields of `CSI`, each `[..., m]` or a scalar.
        """
        blocks, noise = _in_blocks("y", y, self.modem.n), self._per_symbol("no", no, y)
        gain = None if h is None else self._per_symbol("h", h, y)
        mean = noise.mean(-1, keepdim=True)
        direct = gain is not None or not self.modem.link or self.modem.link.channel == "awgn"
        if direct and not csi and self.modem.receiver_name == "exact":
            # After an equaliser each symbol has a noise of its own, which is the same as a gain.
            scale = (mean.clamp_min(1e-30) / noise.clamp_min(1e-30)).sqrt()
            blocks, gain = blocks * scale, scale if gain is None else gain * scale
        llr = self.modem.decode(blocks, CSI(noise_power=mean[..., 0], h=gain, **csi)).flatten(-2)
        result: Tensor = (llr > 0 if self.hard_out else llr).to(y.device, y.real.dtype)
        return result

    def _per_symbol(self, what: str, value: Tensor | float, y: Tensor) -> Tensor:
        tensor = torch.as_tensor(value, device=y.device)
        try:
            return _in_blocks(what, tensor.expand(y.shape), self.modem.n)
        except RuntimeError:
            raise InputError(
                f"{what} must broadcast to {list(y.shape)}, and {list(tensor.shape)} does not"
            ) from None


def _in_blocks(what: str, values: Tensor, size: int) -> Tensor:
    if values.ndim == 0 or values.shape[-1] % size:
        raise InputError(
            f"the last axis of {what} must be a multiple of {size}, not {list(values.shape)}"
        )
    return torch.unflatten(values, -1, (-1, size))
