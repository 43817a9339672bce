"""The points that a study's curves ask for, and whether the stored ones satisfy them."""

from dataclasses import dataclass

from shortblock.simulation.engine import Limits
from shortblock.simulation.point import Point
from shortblock.simulation.results import Result
from shortblock.studies.calls import Call
from shortblock.studies.folder import Folder
from shortblock.studies.jobs import planned
from shortblock.studies.reading import located
from shortblock.studies.tasks import Measurement


@dataclass(frozen=True, eq=False)
class Demand:
    """One point of one curve. Several may ask for the same point, each to its own precision."""

    curve: Measurement
    call: Call
    index: int
    point: Point
    limits: Limits
    seed: int

    def stop(self, stored: Result | None) -> str | None:
        """Why `stored` is enough, if it is."""
        if stored is None:
            return None
        chunks = run.chunks if (run := stored.tally.get(self.seed)) else 0
        return self.limits.reason_to_stop(stored, self.point.chunk_trials(chunks), stored.seconds)


class Demands:
    """Plans each curve once, when its model is there."""

    def __init__(self, folder: Folder) -> None:
        self.folder, self.known = folder, dict[Measurement, list[Demand]]()

    def is_ready(self, task: Measurement) -> bool:
        return task.model is None or self.folder.has_model(task.model.key)

    def of(self, curve: Measurement) -> list[Demand]:
        if curve not in self.known and self.is_ready(curve):
            call = curve.call(self.folder.model_bytes)
            with located(f"curve {curve.title}"):
                points, limits, seed = planned(call)
            self.known[curve] = [
                Demand(curve, call, index, point, limits, seed)
                for index, point in enumerate(points)
            ]
            for point in points:
                _ = point.identity  # while a user's source file is still there to be read
        return self.known.get(curve, [])
