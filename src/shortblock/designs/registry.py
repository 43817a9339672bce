"""The designs that `train` knows by name."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

from shortblock.core.errors import one_of
from shortblock.designs.autoencoder.trainer import AutoencoderSettings, AutoencoderTrainer
from shortblock.designs.matched.direct import matched_on_direct
from shortblock.designs.matched.relay import matched_on_relay
from shortblock.designs.matched.settings import DirectSettings, MatchedSettings
from shortblock.designs.onehot.trainer import OneHotSettings, OneHotTrainer
from shortblock.designs.vae.trainer import VaeSettings, VaeTrainer
from shortblock.training.trainer import Task, Trainer


@dataclass(frozen=True)
class Design:
    """A design on one channel: the dataclass of its settings, and what builds its trainer."""

    settings: type[Any]
    build: Callable[[Task, Any], Trainer[Any]]

    @property
    def setting_names(self) -> list[str]:
        return [field.name for field in fields(self.settings)]

    def trainer(self, task: Task, given: dict[str, object], owner: str) -> Trainer[Any]:
        names = self.setting_names
        named = {one_of(f"setting of {owner}", name, names): at for name, at in given.items()}
        return self.build(task, self.settings(**named))


# A design's first channel is its default.
DESIGNS: dict[str, dict[str, Design]] = {
    "matched": {
        "relay": Design(MatchedSettings, matched_on_relay),
        **dict.fromkeys(["awgn", "rayleigh"], Design(DirectSettings, matched_on_direct)),
    },
    "autoencoder": dict.fromkeys(
        ["relay", "awgn", "rayleigh"], Design(AutoencoderSettings, AutoencoderTrainer)
    ),
    "vae": dict.fromkeys(["awgn", "rayleigh"], Design(VaeSettings, VaeTrainer)),
    "onehot": {"awgn": Design(OneHotSettings, OneHotTrainer)},
}
