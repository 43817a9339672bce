"""The contract of a modem: bits to symbols, and received symbols to LLRs."""

from itertools import chain
from os import PathLike
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from shortblock.core.adapters import any_bits, any_y
from shortblock.core.csi import CSI, NO_CSI
from shortblock.core.errors import InputError, whole_number
from shortblock.core.identity import Identity, is_ours
from shortblock.core.labels import MAX_TABLE_BITS, label_table
from shortblock.core.link import Link
from shortblock.core.random_streams import keyed_generator, random_bits
from shortblock.io.model_file import write_model

_PROFILED_BITS = 12


class Modem(nn.Module):
    """Maps `k` bits to `n` complex symbols, and received symbols back to LLRs, ln P(1)/P(0).

    A subclass writes `encode` and `decode` for a flat batch of tensors. Callers may then pass
    any leading shape, and NumPy arrays or lists, for which they get NumPy back.

    Args:
        k: The bits in a block.
        n: The complex channel uses in a block.

    >>> class Bpsk(Modem):
    ...     def encode(self, bits):
    ...         return 1 - 2 * bits + 0j
    ...
    ...     def decode(self, y, csi):
    ...         return -4 * y.real / csi.noise_power[:, None]
    >>> Bpsk(k=2, n=2).decode([1, -0.5], CSI(noise_power=2)).tolist()
    [-2.0, 1.0]
    """

    design: ClassVar[str | None] = None
    """The name under which a model file rebuilds this class; None for a user's class."""
    blocks: int = 1
    """How many blocks, each with its own fades, one codeword spans. Above 1, the CSI of a
    codeword has one more axis, of this length."""
    blocks_in_frame: int = 1
    """How many blocks, which a BLER counts one by one, share one draw of the gains."""
    has_soft_output: bool = True
    """False where `decode` gives only ±1, so that results have no MI."""
    decides_fast: bool = False
    """Whether `decide` is so much cheaper than `decode` that it should be called alone."""
    detects_errors: bool = False
    """Whether `decide_and_check` has a check, such as a CRC."""
    coherent: bool = True
    """Whether the paper would pair this modem with CSI. It only picks the default link."""
    gpu_pays: bool = True
    """False where the decoder runs on the CPU, so that `auto` keeps the whole run there."""
    _y_shape: tuple[int, ...] | None = None

    def __init__(self, k: int, n: int) -> None:
        super().__init__()
        self.k = whole_number("k", k, 1, 2**20)
        self.n = whole_number("n", n, 1, 2**20)
        self.name = type(self).__name__
        self.link: Link | None = None
        """The link that the modem was trained or loaded for."""
        self.recipe: dict[str, Any] = {}
        """How it was trained."""
        self.history: list[dict[str, float]] = []
        """A row for each epoch of its training."""

    def __init_subclass__(cls) -> None:
        for name, adapt in (("encode", any_bits), ("decode", any_y), ("decide", any_y)):
            if name in vars(cls):
                setattr(cls, name, adapt(vars(cls)[name]))

    def __repr__(self) -> str:
        # A user's own network lists its layers too, as torch's modules do.
        return f"<Modem {self.extra_repr()}>" if is_ours(self) else super().__repr__()

    def extra_repr(self) -> str:
        link = f"for {self.link}" if self.link else "with no link of its own"
        return f"{self.name}: k={self.k}, n={self.n}, {self.receiver_name} receiver, {link}"

    def encode(self, bits: Tensor) -> Tensor:
        """Complex symbols `[..., n]` of mean energy 1.

        Args:
            bits: Zeros and ones, `[..., k]`.
        """
        raise InputError(f"{type(self).__name__} must define encode(self, bits)")

    def decode(self, y: Tensor, csi: CSI = NO_CSI) -> Tensor:
        """LLRs `[..., k]`, positive for a one.

        Args:
            y: Received symbols, `[..., *y_shape]`.
            csi: What is known of each block's channel.
        """
        raise InputError(f"{type(self).__name__} must define decode(self, y, csi)")

    def decide(self, y: Tensor, csi: CSI = NO_CSI) -> Tensor:
        """The bits `[..., k]`, as booleans, of the most likely codeword.

        Args:
            y: Received symbols, `[..., *y_shape]`.
            csi: What is known of each block's channel.
        """
        return self.decode(y, csi) > 0

    def decide_and_check(self, y: Tensor, csi: CSI) -> tuple[Tensor, Tensor]:
        """`decide`, and whether each block passed the code's own check, `[rows]`.

        Args:
            y: A flat batch of received symbols.
            csi: What is known of each row's channel.
        """
        bits = self.decide(y, csi)
        return bits, torch.ones_like(bits[:, 0])

    @property
    def decides_codewords(self) -> bool:
        """Whether `decide` is its own, and so more than the signs of the LLRs."""
        return type(self).decide is not Modem.decide

    @property
    def y_shape(self) -> tuple[int, ...]:
        """The shape of one received block: `(n,)`, or `(antennas, n)` if its link has several.

        A modem sets it for a channel that delivers another shape.
        """
        antennas = self.link.antennas if self.link else None
        return self._y_shape or ((antennas, self.n) if antennas and antennas > 1 else (self.n,))

    @y_shape.setter
    def y_shape(self, shape: tuple[int, ...]) -> None:
        self._y_shape = tuple(shape)

    @property
    def decides_by_its_llrs(self) -> bool:
        """Whether `decide` takes the peak of the very posterior that the LLRs are marginals of."""
        return False

    @property
    def codebook(self) -> Tensor:
        """Every codeword, `[2**k, n]`. Row i carries the bits of i, most significant first."""
        if self.k > MAX_TABLE_BITS:
            raise InputError(f"k={self.k} is too large to list: the limit is {MAX_TABLE_BITS}")
        return self.encode(label_table(self.k, self.device))

    def energy_profile(self) -> Tensor:
        """The mean energy of each use, `[n]`, over `sample_codewords`."""
        return torch.view_as_real(self.sample_codewords()).square().sum(-1).mean(0)

    def sample_codewords(self) -> Tensor:
        """Every codeword, or if there are too many a large, fixed sample of them."""
        if self.k <= _PROFILED_BITS:
            bits = label_table(self.k, self.device)
        else:
            generator = keyed_generator("profile", device=self.device)
            bits = random_bits((max(2**18 // self.n, 8), self.k), generator)
        x = self.encode(bits)
        if not x.is_complex():
            raise InputError(f"{self.name}.encode must return complex symbols, not {x.dtype}")
        return x

    @property
    def device(self) -> torch.device:
        first = next(chain(self.parameters(), self.buffers()), None)
        return torch.device("cpu") if first is None else first.device

    @property
    def receiver_name(self) -> str:
        """What results call this modem's receiver."""
        return "own"

    def for_link(self, link: Link) -> "Modem":
        """This modem with the receiver that suits `link`. Most have only one."""
        return self

    def settings(self) -> dict[str, Any]:
        """The constructor's arguments, as JSON data, for the model file."""
        return {"k": self.k, "n": self.n}

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write a model file, whole or not at all.

        Args:
            path: The file, whose name usually ends in `.safetensors`.
            overwrite: Whether to replace a file that is there.
        """
        header = {
            "design": self.design,
            "class": type(self).__name__,
            "settings": self.settings(),
            "link": self.link and self.link.as_data(),
            "recipe": self.recipe,
            "history": self.history,
        }
        write_model(path, header, self.state_dict(), overwrite=overwrite)

    def declared_identity(self) -> Identity:
        """The data that defines its results, beside its tensors and its submodules' own."""
        return Identity(str(self.design), **self.settings())
