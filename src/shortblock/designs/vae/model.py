"""The variational transceiver of AEVB-Comm, as published.

Its convolutions have kernel 1, so they are dense layers that act on each symbol alone. Two things
follow, and neither changes a result. The transmitter runs on the 2**k labels once, however large
the batch. And batch normalisation folds into the layer before it, given the moments of that
layer's few inputs.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from shortblock.compute.products import matmul
from shortblock.compute.tiles import tiles
from shortblock.core.csi import CSI, NO_CSI
from shortblock.core.errors import InputError, whole_number
from shortblock.core.identity import Identity
from shortblock.core.labels import to_bits, to_index
from shortblock.core.link import Link
from shortblock.core.modem import Modem
from shortblock.designs.dense import EluNetwork, as_pairs, glorot_linear, network_tile
from shortblock.detection.posterior import label_sides, llrs_of
from shortblock.modems.table import MAX_USES, CodebookModem

MAX_VAE_BITS = 12
_EPSILON = 1e-3  # of batch normalisation, as in Keras


class VaeModem(Modem):
    """One-hot → dense, batch norm, ELU → μ and log σ². Back: dense, batch norm, ELU → softmax.

    Without `sampling` there is no σ, which leaves a plain autoencoder. A trained
    modem sends μ, unless it `sends_samples`. If `coherent`, the receiver also reads h. A `real`
    code keeps to the real axis.
    """

    design = "vae"

    def __init__(
        self,
        k: int,
        n: int,
        coherent: bool = False,
        width: int = 256,
        sampling: bool = True,
        sends_samples: bool = False,
        real: bool = False,
    ) -> None:
        super().__init__(whole_number("k", k, 1, MAX_VAE_BITS), whole_number("n", n, 1, MAX_USES))
        if sends_samples and not sampling:
            raise InputError("sends_samples needs a σ to draw from: turn sampling on")
        self.reads_fades, self.sends_samples = coherent, sends_samples
        self.width = width = whole_number("width", width, 1, 4096)
        self.real, reals = real, 2 * self.n
        sent = self.n if real else reals
        self.spread = glorot_linear(2**self.k, width)
        self.spread_norm = nn.BatchNorm1d(width, _EPSILON, dtype=torch.float32)
        self.mean = glorot_linear(width, sent)
        self.log_variance = glorot_linear(width, sent) if sampling else None
        self.gather = glorot_linear(2 * reals if coherent else reals, width)
        self.gather_norm = nn.BatchNorm1d(width, _EPSILON, dtype=torch.float32)
        self.classify = glorot_linear(width, 2**self.k)

    @property
    def codebook(self) -> Tensor:
        mean = self.latent()[0]
        return self.symbols(mean, mean.square().mean().clamp_min(1e-30))

    def encode(self, bits: Tensor) -> Tensor:
        labels = to_index(bits)
        if not self.sends_samples:
            return torch.view_as_complex(torch.view_as_real(self.codebook).index_select(0, labels))
        mean, log_variance = self.latent()
        assert log_variance is not None
        centres = mean[labels]
        drawn = centres + (log_variance / 2).exp()[labels] * torch.randn_like(centres)
        return self.symbols(drawn, (mean.square() + log_variance.exp()).mean())

    def decode(self, y: Tensor, csi: CSI = NO_CSI) -> Tensor:
        sides = label_sides(2**self.k, y.device)
        return llrs_of(torch.cat([matmul(sides, mass) for mass in self._masses(y, csi)], 1))

    def decide(self, y: Tensor, csi: CSI = NO_CSI) -> Tensor:
        best = torch.cat([mass.max(0).indices for mass in self._masses(y, csi)])
        return to_bits(best, self.k) > 0

    @property
    def decides_by_its_llrs(self) -> bool:
        return True

    def symbols(self, latents: Tensor, mean_square: Tensor) -> Tensor:
        """Rows of `latents`, whose entries have this `mean_square`, as codewords of unit energy."""
        scaled = latents * (mean_square * (1 if self.real else 2)).rsqrt()
        return torch.view_as_complex(as_pairs(scaled, self.n).contiguous())

    def latent(self, share: Tensor | None = None, count: int = 0) -> tuple[Tensor, Tensor | None]:
        """μ and log σ², a row for each label.

        In training, `share` is each label's share of the batch, which has `count` symbols.
        """
        hidden, norm = self.spread.weight.T + self.spread.bias, self.spread_norm
        mean, variance = _running(norm)
        if share is not None:
            mean = share @ hidden
            variance = share @ (hidden - mean).square()
            _track(norm, mean, variance, count)
        gain = norm.weight * (variance + norm.eps).rsqrt()
        hidden = nn.functional.elu(torch.addcmul(norm.bias, hidden - mean, gain))
        return self.mean(hidden), None if self.log_variance is None else self.log_variance(hidden)

    def inputs(self, y: Tensor, csi: CSI) -> Tensor:
        """What the receiver reads, `[2n or 4n, symbols]`, and a last row of ones."""
        parts = [torch.view_as_real(y)]
        if self.reads_fades:
            parts.append(torch.view_as_real(csi.need("h")).expand_as(parts[0]))
        rows = [part.flatten(1).T for part in parts]
        return torch.cat([*rows, torch.ones_like(rows[0][:1])])

    def receiver(self, batch: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
        """The weights of the receiver as an `EluNetwork`, with its batch norm folded in.

        In training, `batch` holds the `inputs`. With their mean m and covariance C, that layer's
        outputs have mean W·m + b and variances diag(W·C·Wᵀ).
        """
        weight, norm = self.gather.weight, self.gather_norm
        mean, variance = _running(norm)
        if batch is not None:
            moments = batch @ batch.T / batch.shape[1]
            centre = moments[-1, :-1]
            covariance = torch.addr(moments[:-1, :-1], centre, centre, alpha=-1)
            mean = torch.addmv(self.gather.bias, weight, centre)
            variance = (weight @ covariance * weight).sum(1)
            _track(norm, mean, variance, batch.shape[1])
        gain = norm.weight * (variance + norm.eps).rsqrt()
        bias = torch.addcmul(norm.bias, self.gather.bias - mean, gain)
        first = torch.cat([weight * gain[:, None], bias[:, None]], 1)
        return first, self.classify.weight, self.classify.bias

    def tile(self, device: torch.device) -> int:
        """How many symbols the receiver takes at a time."""
        return network_tile(max(self.width, 2**self.k), device)

    @property
    def receiver_name(self) -> str:
        return "vae"

    def for_link(self, link: Link) -> Modem:
        trained_for = self.link.channel if self.link else link.channel
        if link.channel == trained_for != "relay":
            return self
        return CodebookModem.from_modem(self, None).for_link(link)

    def settings(self) -> dict[str, Any]:
        return {
            **super().settings(),
            "coherent": self.reads_fades,
            "width": self.width,
            "sampling": self.log_variance is not None,
            "sends_samples": self.sends_samples,
            "real": self.real,
        }

    def _masses(self, y: Tensor, csi: CSI) -> Iterator[Tensor]:
        """The unnormalised softmax `[2**k, symbols]` of each tile in turn."""
        mean, log_variance = self.latent()
        if log_variance is not None and not self.sends_samples:
            # With no samples to pay for, μ is sent louder than the receiver learned it. Undo that.
            share = mean.square().mean() / (mean.square() + log_variance.exp()).mean()
            y = torch.view_as_complex(torch.view_as_real(y) * share.sqrt())
        inputs, receiver = self.inputs(y, csi), EluNetwork(*self.receiver())
        for rows in tiles(y.shape[0], self.tile(y.device)):
            yield receiver.masses(inputs[:, rows])

    def declared_identity(self) -> Identity:
        return Identity(
            "VaeModem",
            k=self.k,
            n=self.n,
            reads_fades=self.reads_fades,
            sends_samples=self.sends_samples,
            width=self.width,
        )


def _running(norm: nn.BatchNorm1d) -> tuple[Tensor, Tensor]:
    assert norm.running_mean is not None
    assert norm.running_var is not None
    return norm.running_mean, norm.running_var


def _track(norm: nn.BatchNorm1d, mean: Tensor, variance: Tensor, count: int) -> None:
    """Update the running moments as `norm` would, had it seen the batch."""
    unbiased = variance.detach() * (count / max(count - 1, 1))
    for running, value in zip(_running(norm), (mean.detach(), unbiased), strict=True):
        running.lerp_(value, norm.momentum or 0.0)
