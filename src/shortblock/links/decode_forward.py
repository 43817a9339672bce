"""The rival of amplify-and-forward: a relay that decodes each block, and sends it on afresh."""

import torch
from torch import Tensor

from shortblock.compute.tiles import tiles
from shortblock.core.channel import Conditions
from shortblock.core.csi import CSI
from shortblock.core.errors import InputError
from shortblock.core.modem import Modem
from shortblock.core.random_streams import uniform
from shortblock.links.base import add_noise
from shortblock.links.fades import estimate
from shortblock.links.relay import Relay, RelayGains
from shortblock.links.relayed import RelayedChannel
from shortblock.modulation.power import energy

MAX_DECODED_BITS = 12


class DecodeAndForward(Relay):
    """The relay knows h_sr, and the earlier codeword that it is sending while it listens.

    It does not know h_rr, so it integrates that out, and picks the most likely codeword.
    """

    kind = "DecodeAndForward"
    effect_names = RelayedChannel.effect_names - {"direct_path", "pilots"}

    def attach(self, modem: Modem) -> None:
        if modem.k > MAX_DECODED_BITS:
            raise InputError(f"a decoding relay lists its codewords: keep k to {MAX_DECODED_BITS}")
        super().attach(modem)

    def forward(
        self,
        x: Tensor,
        gains: RelayGains,
        alpha: Tensor,
        conditions: Conditions,
        generator: torch.Generator,
    ) -> Tensor:
        if self.modem is None:
            raise InputError(
                "a decoding relay needs the modem, so works in train and simulate only"
            )
        assert conditions.rsi_power is not None
        codebook, noise = self.modem.codebook, self.relay_noise(conditions)
        with torch.no_grad():
            own = codebook[(uniform(x.shape[:2], generator) * len(codebook)).long()]
            h_sr, rsi = gains.h_sr[..., None], conditions.rsi_power[:, None]
            heard = add_noise(h_sr * x + gains.h_rr[..., None] * own, noise, generator)
            share = rsi / (noise[:, None] + rsi * energy(own).sum(-1))
            flat = [value.flatten(0, 1) for value in (heard, own, h_sr, share[..., None])]
            parts = tiles(len(flat[0]), 2**18 // len(codebook))
            best = torch.cat([_likeliest(codebook, *(v[part] for v in flat)) for part in parts])
        return self.hardware(codebook[best].reshape(x.shape), generator)

    def known(
        self,
        y: Tensor,
        conditions: Conditions,
        gains: RelayGains,
        alpha: Tensor,
        generator: torch.Generator,
    ) -> CSI:
        """To the destination this is a direct link: a first hop and a gain of 1, and no loop."""
        one, zero = torch.ones_like(alpha), torch.zeros_like(conditions.noise_power)
        h_rd = estimate(gains.h_rd, conditions.estimation_error, generator)
        state = {"h_sr": one + 0j, "h_rd": h_rd, "relay_gain": one, "h_rr": 0j * one}
        quiet = Conditions(conditions.noise_power, zero, conditions.estimation_error)
        return self.reveal(y, quiet, **state)


def _likeliest(codebook: Tensor, heard: Tensor, own: Tensor, h_sr: Tensor, share: Tensor) -> Tensor:
    """The least ‖e‖² − share·|ownᴴe|², where e = heard − h_sr·c."""
    matched = (h_sr * (heard.conj() @ codebook.T)).real
    leak = (own.conj() * heard).sum(-1, keepdim=True) - h_sr * (own.conj() @ codebook.T)
    distance = energy(h_sr) * energy(codebook).sum(1) - 2 * matched
    return (distance - share * energy(leak)).argmin(1)
