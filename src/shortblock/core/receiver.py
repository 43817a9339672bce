"""The contract of a receiver, which decodes any codebook."""

from torch import Tensor, nn

from shortblock.core.csi import CSI


class Receiver(nn.Module):
    """Decodes any codebook. A subclass writes `forward`."""

    @property
    def name(self) -> str:
        return type(self).__name__

    def forward(self, y: Tensor, csi: CSI, codebook: Tensor) -> Tensor:
        """`y` `[blocks, n]` and `codebook` `[2**k, n]` → LLRs `[blocks, k]`."""
        raise NotImplementedError

    def decide(self, y: Tensor, csi: CSI, codebook: Tensor) -> Tensor:
        """The bits `[blocks, k]` of the most likely codeword."""
        return self.forward(y, csi, codebook) > 0
