"""The weights of a user's receiver, as a model file holds them. A file never names code to run."""

import copy
from typing import Any, NoReturn

from torch import Tensor

from shortblock.core.csi import CSI
from shortblock.core.errors import InputError
from shortblock.core.receiver import Receiver


class StoredReceiver(Receiver):
    """Takes whatever weights are loaded into it, and keeps them until the class is given."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self._name = name
        self.weights: dict[str, Tensor] = {}

    @property
    def name(self) -> str:
        return self._name

    def forward(self, y: Tensor, csi: CSI, codebook: Tensor) -> NoReturn:
        raise InputError(
            f"this model's receiver is your class {self.name}: pass one, as "
            f"load(path, receiver={self.name}()), or pick a built-in one, as MODEL:exact"
        )

    def restored(self, receiver: Receiver, source: str) -> Receiver:
        """A frozen copy of `receiver` with these weights. One that has none is another receiver."""
        if not self.weights or not receiver.state_dict():
            return receiver
        receiver = copy.deepcopy(receiver)
        try:
            receiver.load_state_dict(self.weights)
        except RuntimeError as error:
            raise InputError(
                f"{source} holds weights for the receiver {self.name} that do not fit this "
                f"{receiver.name}: {' '.join(str(error).split())}"
            ) from error
        return receiver.requires_grad_(False)

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
        self.weights = {key.removeprefix(prefix): value for key, value in state.items()}

    def _save_to_state_dict(self, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
        state.update({prefix + key: value for key, value in self.weights.items()})
