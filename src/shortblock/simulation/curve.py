"""A modem on a channel: what defines it, and where it can run."""

import copy
from dataclasses import dataclass, field, replace
from functools import cached_property

import torch
from torch import Tensor

from shortblock.core.channel import Channel, Level
from shortblock.core.identity import identities, is_ours
from shortblock.core.modem import Modem
from shortblock.core.random_streams import private_global_seed
from shortblock.core.units import to_db
from shortblock.io.model_file import content_hash
from shortblock.io.user_identity import code_digest
from shortblock.modems.checks import evaluating, probe
from shortblock.modems.outer import inner_of
from shortblock.modulation.power import energy

_PROBED_AT = Level(ebn0_db=10.0, rsi_db=0.0)


@dataclass(frozen=True, eq=False)
class Curve:
    modem: Modem
    channel: Channel
    decision: str
    weighted: bool
    _moved: dict[torch.device, "Curve"] = field(default_factory=dict, init=False)

    @property
    def uses(self) -> int:
        """The channel uses that a codeword costs, pilots included."""
        return self.channel.charged_uses(self.modem.n, self.modem.blocks)

    @cached_property
    def users_parts(self) -> list[object]:
        """The instances of a user's classes among its modules and its channel."""
        parts = [*self.modem.modules(), self.channel]
        return [p for p in parts if not (is_ours(p) or type(p).__module__.startswith("torch."))]

    @cached_property
    def fingerprint(self) -> str:
        parts = identities([*self.modem.modules(), self.channel])
        code = [code_digest(*self.users_parts)] if self.users_parts else []
        facts = [parts, code, self.modem.receiver_name, self.channel.link.as_data(), self.decision]
        learned = self.channel.trainable().state_dict(prefix="channel.")
        return content_hash(facts, self.modem.state_dict() | learned)

    @cached_property
    def papr_db(self) -> float:
        """The most |x|² over its mean: of every codeword, or of a large, fixed sample."""
        modem = inner_of(self.modem)
        with evaluating(modem), private_global_seed("profile"):
            power = energy(modem.sample_codewords())
        return round(to_db(float(power.max() / power.mean())), 3) + 0.0

    def trial_run(self, level: Level = _PROBED_AT) -> dict[str, Tensor]:
        """What arrives of the same few codewords each time, and their LLRs."""
        with evaluating(self.modem), private_global_seed("identity"):
            _, reception = probe(self.modem, self.channel, level, 8)
            llr = self.modem.decode(reception.y, reception.csi)
        return {"y": torch.view_as_real(reception.y), "llr": llr}

    @cached_property
    def travels(self) -> bool:
        """Whether copies may run in other processes.

        Copies of a user's code that keeps state, such as a generator of its own, would all give
        the same samples.
        """
        if not self.users_parts:
            return True
        first, second = self.trial_run(), self.trial_run()
        return all(torch.equal(first[name], second[name]) for name in first)

    @property
    def gpu_pays(self) -> bool:
        """Whether it runs on a GPU, and gains by that. A user's code is tried there."""
        if not all(getattr(part, "gpu_pays", True) for part in self.modem.modules()):
            return False
        if not self.users_parts or self.modem.device.type == "cuda":
            return True
        if not torch.cuda.is_available():
            return False
        try:
            moved = self.on(torch.device("cuda"))
            return moved.trial_run()["llr"].is_cuda
        except Exception:  # whatever code that was written for the CPU raises there
            return False

    def on(self, device: torch.device) -> "Curve":
        """This curve with a copy of its modem on `device`, if the modem has tensors to move."""
        if self.modem.device == device or not [*self.modem.parameters(), *self.modem.buffers()]:
            return self
        if device not in self._moved:
            modem, channel = copy.deepcopy(self.modem).to(device), copy.copy(self.channel)
            channel.attach(inner_of(modem))
            self._moved[device] = replace(self, modem=modem, channel=channel)
        return self._moved[device]
