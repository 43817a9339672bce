"""A codebook prepared for scoring: fixed features of its codewords, each built once.

A receiver's score of a codeword is made of products of such features with terms of the block. A
label splits into a high half, its row, and a low half, its column. A bit's LLR needs only the
marginals of the rows or of the columns, and there are far fewer of those than of codewords.
"""

import copy
from collections.abc import Callable

import torch
from torch import Tensor

from shortblock.compute.products import matmul
from shortblock.compute.split_complex import SplitComplex
from shortblock.core.labels import bits_of_table, label_table
from shortblock.detection.posterior import llrs_of

Features = Callable[[Tensor], Tensor]
"""A codebook `[codewords, n]` → a real table with a row for each codeword."""


class Codewords:
    """All the codewords of a codebook `[2**k, n]`, or some of them."""

    def __init__(self, codebook: Tensor) -> None:
        self.codebook, self.k = codebook, bits_of_table(len(codebook))
        self.rows, self.columns = 2 ** (self.k // 2), 2 ** (self.k - self.k // 2)
        self._tables: dict[tuple[Features, bool], Tensor] = {}
        self._chosen: slice | Tensor | None = None

    def chosen(self, which: slice | Tensor) -> "Codewords":
        """A slice of the codewords, or a shortlist `[blocks, length]` for each block."""
        some = copy.copy(self)
        some._chosen = which
        return some

    def table(self, features: Features) -> Tensor:
        """`[codewords, features]`, or `[blocks, length, features]` for a shortlist."""
        # A table that one stage built without a gradient must not serve one that needs it.
        key = features, self.codebook.requires_grad and torch.is_grad_enabled()
        if key not in self._tables:
            self._tables[key] = features(self.codebook).contiguous()
        if isinstance(self._chosen, Tensor):
            return torch.nn.functional.embedding(self._chosen, self._tables[key])
        return self._tables[key] if self._chosen is None else self._tables[key][self._chosen]

    def dot(self, features: Features, terms: Tensor, *, negative_part: bool = False) -> Tensor:
        """Terms `[features, ..., blocks]` → products `[codewords, ..., blocks]`, as by `matmul`."""
        table, shape = self.table(features), terms.shape[1:]
        if table.ndim == 3:
            by_block = terms.reshape(len(terms), -1, shape[-1]).permute(2, 1, 0).contiguous()
            products = matmul(by_block, table.mT, negative_part=negative_part).permute(2, 1, 0)
        else:
            products = matmul(table, terms.flatten(1), negative_part=negative_part)
        return products.reshape(len(products), *shape) if len(shape) > 1 else products

    def halves(self, values: Tensor, reduce: Callable[[Tensor, int], Tensor]) -> list[Tensor]:
        """`values` `[codewords, blocks]` reduced within each row, and within each column."""
        grid = values.view(len(values) // self.columns, self.columns, values.shape[1])
        return [reduce(grid, 1), reduce(grid, 0)]

    def joined(self, sliced: Tensor, reduce: Callable[[Tensor, int], Tensor]) -> Tensor:
        """The `halves` of each slice of rows, stacked → `[rows + columns, blocks]`."""
        rows, columns = sliced[:, : -self.columns], sliced[:, -self.columns :]
        return torch.cat([rows.flatten(0, 1), reduce(columns, 0)])

    def llrs(self, marginals: Tensor, chance: float = 0.0) -> Tensor:
        """The masses `[rows + columns, blocks]` of the labels' halves → LLRs `[blocks, k]`.

        Each value of each bit is also given the mass `chance`.
        """
        return llrs_of(matmul(self.table(_bit_values).T, marginals).add_(chance))


def linear_features(codebook: Tensor) -> Tensor:
    """`[codewords, 2n + 1]`: real parts, imaginary parts and 1. With w they give Re(cᴴw)."""
    return _with_one(*SplitComplex.of(codebook))


def quadrature_features(codebook: Tensor) -> Tensor:
    """`[codewords, 2n]`: with the same w, they give Im(cᴴw)."""
    c = SplitComplex.of(codebook)
    return torch.cat([-c.im, c.re]).T


def energy_features(codebook: Tensor) -> Tensor:
    """`[codewords, n + 1]`: each |c[t]|², and 1. They give cᴴMc for a diagonal M."""
    return _with_one(SplitComplex.of(codebook).energy())


def quadratic_features(codebook: Tensor) -> Tensor:
    """`[codewords, n² + 1]`: each codeword's `outer`, and 1. They give cᴴMc for any Hermitian M."""
    return _with_one(SplitComplex.of(codebook).outer().flatten(0, 1))


def _with_one(*columns: Tensor) -> Tensor:
    return torch.cat([*columns, torch.ones_like(columns[0][:1])]).T


def _bit_values(codebook: Tensor) -> Tensor:
    """`[rows + columns, 2k]`: which halves of labels have a one at each bit, then a zero."""
    k = bits_of_table(len(codebook))
    halves = [label_table(bits, codebook.device) for bits in (k // 2, k - k // 2)]
    signs = torch.cat(
        [
            torch.nn.functional.pad(2 * halves[0] - 1, (0, k - k // 2)),
            torch.nn.functional.pad(2 * halves[1] - 1, (k // 2, 0)),
        ]
    )
    return torch.cat([signs, -signs], 1).relu()
