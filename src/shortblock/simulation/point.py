"""One point of a curve: what defines it, and how one chunk of it is simulated."""

import inspect
import math
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from typing import cast

import torch
from torch import Tensor, nn

from shortblock.compute.tiles import parallel_map, worker_count
from shortblock.core.channel import Channel, Conditions, Fades
from shortblock.core.csi import CSI
from shortblock.core.identity import identities
from shortblock.core.modem import Modem
from shortblock.core.random_streams import keyed_generator, private_global_seed, random_bits
from shortblock.core.units import from_db, noise_power, to_db
from shortblock.io.model_file import content_hash
from shortblock.links.fades import SHALLOWEST_DEPTH, ImportanceSampledFades, PlainFades, fade_depth
from shortblock.links.gain_rules import gain_rule
from shortblock.links.relay import Relay
from shortblock.links.relay_power import mean_sinr_db, relay_power
from shortblock.links.transmission import Level, conditions_at, send
from shortblock.modems.checks import evaluating, probe
from shortblock.modems.outer import OuterCoded, inner_of
from shortblock.simulation.counts import Sums
from shortblock.simulation.results import Setting

# Raise this when a change to a channel, a receiver or the sampling would change any count.
ALGORITHM = 1
# Chunk sizes, in units. They start small and pass through round totals: 1, 2, 5, 10, 20, 40 …
_FIRST_CHUNKS, _FULL_CHUNK = (1, 1, 3, 5, 10), 20
_POWER_TRIALS = 20_000


@dataclass(frozen=True, eq=False)
class Curve:
    """A modem on a channel."""

    modem: Modem
    channel: Channel
    decision: str
    weighted: bool

    @cached_property
    def foreign_classes(self) -> list[type]:
        """The user's classes among its parts."""
        classes = dict.fromkeys(map(type, [*self.modem.modules(), self.channel]))
        ours = ("shortblock.", "torch.")
        return [kind for kind in classes if not kind.__module__.startswith(ours)]

    @cached_property
    def fingerprint(self) -> str:
        parts = identities([*self.modem.modules(), self.channel])
        sources = []
        for kind in self.foreign_classes:
            with suppress(OSError, TypeError):  # a class typed at a prompt has no source
                sources.append(inspect.getsource(kind))
        facts = [
            parts,
            sources,
            self.modem.receiver_name,
            self.channel.link.as_data(),
            self.decision,
        ]
        return content_hash(facts, self.modem.state_dict())

    @cached_property
    def profile(self) -> list[float]:
        """The mean energy of each use of a block."""
        modem = inner_of(self.modem)
        with evaluating(modem), private_global_seed("profile"):
            return modem.energy_profile().reshape(modem.blocks, -1).mean(0).tolist()


@dataclass(frozen=True, eq=False)
class Point:
    curve: Curve
    level: Level

    def conditions(self, trials: int) -> Conditions:
        modem = self.curve.modem
        rows = torch.zeros(trials, dtype=torch.long, device=modem.device)
        return conditions_at([self.level], modem.k / modem.n, rows)

    @cached_property
    def fades(self) -> Fades:
        """Weighted where that helps. Weights multiply, so they do not suit a frame of blocks."""
        curve, conditions = self.curve, self.conditions(1)
        deep = fade_depth(conditions.noise_power, conditions.rsi_power) < SHALLOWEST_DEPTH
        short = curve.modem.blocks == 1 and curve.channel.fade_count(curve.modem.n) > 0
        return ImportanceSampledFades() if curve.weighted and short and deep else PlainFades()

    @cached_property
    def identity(self) -> str:
        """A hash of what defines the point, and not of its name, seed, precision or device."""
        curve, behaviour = self.curve, {}
        if curve.foreign_classes:
            # A user's code can depend on what no hash of it sees, so its behaviour counts too.
            with evaluating(curve.modem), private_global_seed("identity"):
                _, reception = probe(curve.modem, curve.channel, self.level, 8)
                llr = curve.modem.decode(reception.y, reception.csi)
            behaviour = {"y": torch.view_as_real(reception.y).bfloat16(), "llr": llr.bfloat16()}
        sampling = "PlainFades()" if isinstance(self.fades, PlainFades) else "LadderFades()"
        facts = [ALGORITHM, curve.fingerprint, asdict(self.level), sampling]
        # The letter keeps a spreadsheet from reading the digits as a number.
        return "p" + content_hash(facts, behaviour)[:20]

    @cached_property
    def setting(self) -> Setting:
        modem, channel, level = self.curve.modem, self.curve.channel, self.level
        link, n = channel.link, modem.n + modem.blocks * channel.pilots
        rate = modem.k / n
        power, sinr = self._relay_figures(noise_power(level.ebn0_db, rate))
        return Setting(
            modem=modem.name,
            receiver=modem.receiver_name,
            k=modem.k,
            n=n,
            outer=modem.outer_name if isinstance(modem, OuterCoded) else None,
            channel=channel.name,
            csi=link.csi,
            relay_gain=link.relay_gain,
            duplex=link.duplex,
            fading=link.fading,
            effects=link.effects,
            ebn0_db=level.ebn0_db,
            esn0_db=round(level.ebn0_db + to_db(rate), 9) + 0.0,
            rsi_db=level.rsi_db,
            csi_quality=level.csi_quality if math.isfinite(level.csi_quality) else None,
            sinr_db=sinr,
            relay_power=power,
            throughput=rate / 2 if link.duplex == "half" else rate,
            decision=self.curve.decision,
            max_weight=self.fades.max_weight(channel.fade_count(modem.n)),
            curve="c" + self.curve.fingerprint[:12],
            point=self.identity,
        )

    def _relay_figures(self, noise: float) -> tuple[float | None, float | None]:
        """The relay's mean power and the mean SINR in dB, where they can be had."""
        channel, modem = self.curve.channel, inner_of(self.curve.modem)
        if not isinstance(channel, Relay):
            return None, None
        rule = gain_rule(channel.link, modem.n)
        rsi = 0.0 if self.level.rsi_db is None else from_db(self.level.rsi_db)
        if channel.is_ideal:
            return relay_power(rule, noise, rsi, self.curve.profile), mean_sinr_db(rule, noise, rsi)
        if channel.can_run_away:
            beside = ("relay_power", "pilots", "gain_rd", "direct_path", "destination_")
            plain = type(channel) is Relay and all(e.startswith(beside) for e in channel.effects)
            return relay_power(rule, noise, rsi, self.curve.profile) if plain else None, None
        generator = keyed_generator("relay power", device=modem.device)
        with evaluating(modem), private_global_seed("relay power"):
            x = modem.encode(random_bits((_POWER_TRIALS, modem.k), generator))[:, None]
            return channel.mean_power(x, self.conditions(_POWER_TRIALS), generator), None

    def chunk_trials(self, index: int) -> int:
        """How many trials chunk `index` has. It depends on the length of a codeword alone."""
        fitting = 250_000 // self.curve.modem.n
        unit = next((size for size in (1000, 100, 10) if size <= fitting), 1)
        return unit * (_FIRST_CHUNKS[index] if index < len(_FIRST_CHUNKS) else _FULL_CHUNK)

    def simulate_chunk(self, seed: int, index: int) -> Sums:
        """The sums of one chunk. They are the same whenever and wherever it is run."""
        with (
            evaluating(self.curve.modem),
            private_global_seed("layers", self.identity, seed, index),
        ):
            return self._chunk(seed, index)

    def simulate_from(self, seed: int, index: int) -> list[Sums]:
        """Chunk `index`, and as many of those after it as there are cores to run them on."""
        if index < len(_FIRST_CHUNKS) or worker_count() == 1 or not self._suits_threads:
            return [self.simulate_chunk(seed, index)]
        with evaluating(self.curve.modem):
            return parallel_map(partial(self._chunk, seed), range(index, index + worker_count()))

    @cached_property
    def _suits_threads(self) -> bool:
        """A user's code may keep state, and threads would share torch's global generator."""
        curve = self.curve
        if curve.foreign_classes or curve.modem.device.type != "cpu":
            return False
        with evaluating(curve.modem), private_global_seed("threads"):
            before = torch.get_rng_state()
            probe(curve.modem, curve.channel, self.level, 1)
            return torch.equal(before, torch.get_rng_state())

    def _chunk(self, seed: int, index: int) -> Sums:
        modem, trials = self.curve.modem, self.chunk_trials(index)
        generator = keyed_generator(self.identity, seed, index, device=modem.device)
        bits = random_bits((trials, modem.k), generator)
        x, conditions = modem.encode(bits), self.conditions(trials)
        y, csi, weight = send(
            x, self.curve.channel, conditions, self.fades, generator, modem.blocks
        )
        llr = modem.decode(y, csi)
        decided = _codewords(modem, y, csi, llr) if self.curve.decision == "codeword" else llr > 0
        return _sums(bits, llr.float(), decided, weight)


def _codewords(modem: Modem, y: Tensor, csi: CSI, llr: Tensor) -> Tensor:
    """`modem.decide`, run only on the blocks where it may differ from the signs of `llr`.

    If the bits' error probabilities sum to under 1/2, the signs spell the most likely codeword.
    """
    if type(modem).decide is Modem.decide:  # which would only decode again
        return llr > 0
    if not modem.decides_by_its_llrs:
        return cast(Tensor, modem.decide(y, csi))
    rows = (llr.abs().neg_().sigmoid_().sum(1) > 0.45).nonzero()[:, 0]
    decided = llr > 0
    if len(rows):
        decided[rows] = modem.decide(y[rows], csi[rows])
    return decided


def _sums(bits: Tensor, llr: Tensor, decided: Tensor, weight: Tensor) -> Sums:
    errors = (decided.float() - bits).abs_().sum(1).double()
    # Below −30, softplus is nothing beside the sum, and far below it is slow.
    entropy = nn.functional.softplus(llr.addcmul(llr, bits, value=-2).clamp_min_(-30)).sum(1)
    failed = errors.clamp_max(1)
    bit, block = weight * errors, weight * failed
    sums = [errors.sum(), failed.sum(), bit.sum(), bit @ bit, block.sum(), block @ block]
    values = torch.stack([*sums, weight.double() @ entropy.double() / math.log(2)]).tolist()
    return Sums(len(bits), int(values[0]), int(values[1]), *values[2:])
