"""The contract of a receiver, which decodes any codebook."""

from typing import TYPE_CHECKING, Generic, TypeVar, cast

from torch import Tensor, nn

from shortblock.core.csi import CSI

if TYPE_CHECKING:
    import typing_extensions

    Code = typing_extensions.TypeVar("Code", default=Tensor)
else:
    Code = TypeVar("Code")


class Receiver(nn.Module, Generic[Code]):
    """Decodes any codebook. A subclass writes `forward`, and may write `prepare` and `decide`.

    >>> import shortblock as sb
    >>> class Signs(sb.Receiver):
    ...     def forward(self, y, csi, codebook):
    ...         return -4 * y.real / csi.noise_power[:, None]
    >>> sb.load("bpsk", receiver=Signs()).decode([-0.5], sb.CSI(noise_power=1.0))
    array([2.], dtype=float32)
    """

    @property
    def name(self) -> str:
        """What results call it."""
        return type(self).__name__

    @property
    def decides_codewords(self) -> bool:
        """Whether `decide` is its own, and so more than the signs of the LLRs."""
        return type(self).decide is not Receiver.decide

    def prepare(self, codebook: Tensor) -> Code:
        """What `forward` and `decide` are given for a codebook; by default, the codebook itself.

        It is called once for a fixed codebook, and at each step for one in training.

        Args:
            codebook: The complex codewords, `[2**k, n]`. Row i carries the bits of i.
        """
        return cast(Code, codebook)

    def forward(self, y: Tensor, csi: CSI, codebook: Code) -> Tensor:
        """The LLRs `[blocks, k]`, positive for a one.

        Args:
            y: The received symbols, `[blocks, n]`.
            csi: What the destination knows, with a row for each block.
            codebook: What `prepare` returned.
        """
        raise NotImplementedError

    def decide(self, y: Tensor, csi: CSI, codebook: Code) -> Tensor:
        """The bits `[blocks, k]` of the most likely codeword.

        Args:
            y: The received symbols, `[blocks, n]`.
            csi: What the destination knows, with a row for each block.
            codebook: What `prepare` returned.
        """
        return self.forward(y, csi, codebook) > 0
