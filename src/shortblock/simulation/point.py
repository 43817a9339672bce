"""One point of a curve: what defines it, and what its result says of it."""

import math
from dataclasses import asdict, dataclass
from functools import cached_property

from shortblock.core.channel import Fades, Level
from shortblock.core.labels import MAX_TABLE_BITS
from shortblock.core.random_streams import private_global_seed
from shortblock.core.units import from_db, noise_power, to_db
from shortblock.io.model_file import content_hash
from shortblock.links.fades import SHALLOWEST_DEPTH, ImportanceSampledFades, PlainFades
from shortblock.modems.checks import evaluating
from shortblock.modems.outer import OuterCoded
from shortblock.simulation.chunks import Chunks
from shortblock.simulation.counts import Stream
from shortblock.simulation.curve import Curve
from shortblock.simulation.results import Setting

# Raise this when a change to the sampling would change the counts of every point.
ALGORITHM = 1
# Below this N0, rounding added errors to what release 0.1.0 stored, which must not be added to.
_ROUNDING_MATTERED = from_db(-50)


@dataclass(frozen=True, eq=False)
class Point:
    curve: Curve
    level: Level

    @cached_property
    def fades(self) -> Fades:
        """Importance sampling where that helps. Its weights multiply over a codeword's blocks."""
        curve, modem, level = self.curve, self.curve.modem, self.level
        rsi = 0.0 if level.rsi_db is None else from_db(level.rsi_db)
        deep = self._noise_power * (1 + rsi) < SHALLOWEST_DEPTH
        # It makes about three gains deep, and a code that spans many needs far more to fail.
        most = 32 if modem.k // modem.blocks_in_frame <= MAX_TABLE_BITS else 16
        short = modem.blocks == 1 and 0 < curve.channel.fade_count(modem.n) <= most
        return ImportanceSampledFades() if curve.weighted and short and deep else PlainFades()

    @cached_property
    def identity(self) -> str:
        """A hash of what defines the point, and not of its name, seed, precision or device."""
        curve, behaviour = self.curve, {}
        if curve.users_parts:
            # A user's code can depend on what no hash of it sees, such as a file that it reads.
            behaviour = {
                name: part.bfloat16() for name, part in curve.trial_run(self.level).items()
            }
        sampling = "PlainFades()" if isinstance(self.fades, PlainFades) else "LadderFades()"
        facts = [ALGORITHM, curve.fingerprint, asdict(self.level), sampling]
        if curve.channel.link.fading == "use" and self._noise_power < _ROUNDING_MATTERED:
            facts.append("scored in float64")
        if curve.decision == "codeword" and curve.modem.design == "matched-trellis":
            facts.append("Viterbi")  # where release 0.1.0 took the signs of the LLRs
        # The letter keeps a spreadsheet from reading the digits as a number.
        return "p" + content_hash(facts, behaviour)[:20]

    @cached_property
    def setting(self) -> Setting:
        curve, modem, level = self.curve, self.curve.modem, self.level
        identity = self.identity
        with evaluating(modem), private_global_seed("relay power"):
            link_columns = curve.channel.result_columns(modem, level)
        return Setting(
            modem=modem.name,
            receiver=modem.receiver_name,
            k=modem.k // modem.blocks_in_frame,
            n=curve.uses // modem.blocks_in_frame,
            outer=modem.outer_name if isinstance(modem, OuterCoded) else None,
            **link_columns,
            ebn0_db=level.ebn0_db,
            esn0_db=round(level.ebn0_db + to_db(modem.k / curve.uses), 9) + 0.0,
            rsi_db=level.rsi_db,
            csi_quality=level.csi_quality if math.isfinite(level.csi_quality) else None,
            papr_db=curve.papr_db,
            decision=curve.decision,
            max_weight=self.fades.max_weight(curve.channel.fade_count(modem.n)),
            curve="c" + curve.fingerprint[:12],
            point=identity,
        )

    @property
    def _noise_power(self) -> float:
        return noise_power(self.level.ebn0_db, self.curve.modem.k / self.curve.modem.n)

    def chunks(self, stream: Stream, indices: range) -> Chunks:
        return Chunks(self.identity, self.level, self.fades, stream, indices)
