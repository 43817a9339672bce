"""Adapting a receiver to a recording of known blocks, with no model of the channel."""

from collections.abc import Iterator, Mapping
from dataclasses import fields
from typing import Any

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from shortblock.core.arrays import as_tensor
from shortblock.core.csi import COMPLEX_FIELDS, CSI
from shortblock.core.errors import InputError, MissingCSIError
from shortblock.core.modem import Modem
from shortblock.core.random_streams import keyed_generator
from shortblock.io.model_file import content_hash
from shortblock.training.end_to_end import EndToEnd
from shortblock.training.trainer import Trainer
from shortblock.training.validation import Decoded, Validation, score

MIN_BLOCKS = 100
_MAX_HELD_OUT = 2**15


class FromRecording(EndToEnd):
    """A fifth of the blocks are held out, and the weights that do best on those are kept."""

    patience = 5

    def __init__(self, trainer: Trainer[Any], arrays: Mapping[str, ArrayLike]) -> None:
        """`trainer` gives the modem and the schedule."""
        if not isinstance(trainer, EndToEnd):
            raise InputError("this design has no receiver to adapt: leave recording out")
        super().__init__(trainer.modem, trainer.task, trainer.schedule, trainer.rate_factors)
        self.settings, self.levels = trainer.settings, []
        # A tuple, so that a checkpoint does not take the data for state.
        self.blocks = _known_blocks(arrays, self.modem)
        bits, y, csi = self.blocks
        self.digest = content_hash("", {"bits": bits, "y": y, **csi.known()})
        count, device = len(bits), self.task.device
        shuffle = keyed_generator("held out", self.task.seed, device=device)
        order = torch.randperm(count, generator=shuffle, device=device)
        held_out = min(count // 5, _MAX_HELD_OUT)
        self.split = order[held_out:], order[:held_out]

    def batches(self, generator: torch.Generator) -> Iterator[Tensor]:
        rows, size = self.split[0], (self.batch_size,)
        for _ in range(self.steps_per_epoch):
            yield rows[torch.randint(len(rows), size, generator=generator, device=rows.device)]

    def loss(self, batch: Tensor, generator: torch.Generator) -> Tensor:
        bits, y, csi = self._at(batch)
        return self.llr_loss(self.modem.decode(y, csi), bits).mean()

    def validate(self, modem: Modem, generator: torch.Generator) -> Validation:
        rows = self.split[1]
        bits, y, csi = self._at(rows)
        decoded = Decoded(modem.decode(y, csi), bits, rows, torch.ones_like(bits[:, 0]))
        return score([decoded], self.llr_loss, balanced=False)

    def _at(self, rows: Tensor) -> tuple[Tensor, Tensor, CSI]:
        bits, y, csi = self.blocks
        return bits[rows], y[rows], csi[rows]


def _known_blocks(arrays: Mapping[str, ArrayLike], modem: Modem) -> tuple[Tensor, Tensor, CSI]:
    """The bits, y and CSI of each block."""
    name = "the recording"
    if not {"bits", "y"} <= arrays.keys():
        raise InputError(f"{name} must hold arrays named bits and y, and any CSI such as h_sr")

    def rows(key: str, width: int, dtype: torch.dtype) -> Tensor:
        values = as_tensor(key, arrays[key], dtype, modem.device).detach()
        if not values.isfinite().all():
            raise InputError(f"{key} in {name} holds NaN or infinity: remove those blocks")
        if sum(size > 1 for size in values.shape) <= 1 and values.numel() % width == 0:
            return values.reshape(-1, width)
        if values.ndim != 2 or width not in values.shape:
            raise InputError(f"{key} in {name} must be [blocks, {width}], not {list(values.shape)}")
        return values if values.shape[1] == width else values.T

    bits, y = rows("bits", modem.k, torch.float32), rows("y", modem.n, torch.complex64)
    state = {}
    for key in {field.name for field in fields(CSI)} & arrays.keys():
        per_use = key == "h" and as_tensor(key, arrays[key], y.dtype, y.device).numel() == y.numel()
        dtype = torch.complex64 if key in COMPLEX_FIELDS else torch.float32
        values = rows(key, modem.n if per_use else 1, dtype)
        values = values.expand(len(y), -1) if len(values) == 1 else values
        state[key] = values if key == "h" else values[:, 0]
    for key, values in {"bits": bits, **state}.items():
        if len(values) != len(y):
            raise InputError(f"{name} has {len(y):,} blocks of y, but {len(values):,} of {key}")
    if len(y) < MIN_BLOCKS:
        raise InputError(f"{name} has {len(y)} blocks: record at least {MIN_BLOCKS}")
    try:
        modem.encode(bits)
        modem.decode(y[:2], CSI(**state)[:2])
    except MissingCSIError as error:
        raise InputError(f"this receiver needs {error.field}: add it to {name}") from error
    return bits, y, CSI(**state)
