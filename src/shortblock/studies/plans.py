"""A study's calls as requests to train and to simulate, planned against what its folder holds."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from shortblock.core.link import Link
from shortblock.core.modem import Modem
from shortblock.designs.plan import TrainingPlan
from shortblock.designs.request import TrainingRequest
from shortblock.fec.names import names_file
from shortblock.io.model_file import read_model
from shortblock.io.user_code import CLASS_REFERENCE
from shortblock.modems.loading import load
from shortblock.modems.names import file_kind
from shortblock.simulation.engine import Target
from shortblock.simulation.request import SimulationRequest
from shortblock.studies.calls import Call, digest_of, hash_of
from shortblock.studies.folder import Folder
from shortblock.studies.reading import located
from shortblock.studies.tasks import Measurement, Study, Training

Value = TypeVar("Value")
_READING = ("receiver", "labels", "layout", "matrix")


class Plans:
    """Plans each thing once. Until a model is trained, its untrained form stands in for it."""

    def __init__(self, study: Study, folder: Folder) -> None:
        self.study, self.folder = study, folder
        self._known: dict[tuple[str, object], Any] = {}

    def key(self, model: Training) -> str:
        """The model's name in the folder: a hash of its call, and of the defaults that apply."""
        return self._once("key", model, lambda: self._key(model))

    def is_stored(self, model: Training | None) -> bool:
        return model is None or self.folder.has_model(self.key(model))

    def outline(self, model: Training) -> TrainingPlan:
        """The plan of this model, or of one that differs in its seed alone. It is never run."""

        def plan() -> TrainingPlan:
            start = self.outline(model.start).modem if model.start else None
            with located(f"model {model.title}"):
                return self._request(model, start).plan("cpu")

        kind = model.call.key_without(["seed", "start"] if model.start else ["seed"])
        return self._once("outline", (kind, model.start and self.outline(model.start)), plan)

    def request(self, model: Training) -> TrainingRequest:
        """With all its files opened. The model that it starts from must be stored."""
        return self._request(model, self._trained(model.start) if model.start else None).opened()

    def modem(self, task: Measurement) -> Modem:
        reading: dict[str, Any] = {key: task.call.arguments.get(key) for key in _READING}
        if file_kind(task.call.arguments.get("modem")) != "code":
            reading["matrix"] = None  # it is the outer code's
        if task.model is None:
            source = task.call.arguments["modem"]
            return self._once("modem", (source, *reading.values()), lambda: load(source, **reading))
        stored = self.is_stored(task.model)
        modem = self._trained(task.model) if stored else self.outline(task.model).modem
        return load(modem, **reading)

    def targets(self, curve: Measurement) -> list[Target]:
        def plan() -> list[Target]:
            options = self.options(curve)
            if names_file(str(options.get("outer"))):
                options["matrix"] = curve.call.arguments.get("matrix")
            with located(f"curve {curve.title}"):
                request = SimulationRequest.from_keywords(modems=self.modem(curve), **options)
                targets = request.plan(beside=self._trained_links(curve.labels.get("sweep")))
            return [replace(target, counts_stored_seconds=True) for target in targets]

        return self._once("targets", (curve, self.is_stored(curve.model)), plan)

    def options(self, task: Measurement) -> dict[str, Any]:
        """The arguments of its call, other than those that make its modem."""
        return {k: v for k, v in task.call.arguments.items() if k not in ("modem", *_READING)}

    def geometry_key(self, task: Measurement) -> str:
        """A hash of the call, and of the file of its model, which must be stored."""
        if task.model is None:
            return task.call.key
        name, digests = "trained/model.safetensors", task.call.digests
        digests = digests | {name: digest_of(self.folder.model_bytes(self.key(task.model)))}
        if reference := _own_class(task.model.call.hashed):
            name, digests = f"{reference}@{name}", digests | task.model.call.digests
        return Call({}, task.call.hashed | {"modem": name}, digests).key

    def geometry(self, task: Measurement) -> dict[str, Any] | None:
        stored = self.is_stored(task.model)
        return self.folder.geometry(self.geometry_key(task)) if stored else None

    def _key(self, model: Training) -> str:
        plan, start = self.outline(model), model.start and self.key(model.start)
        # Release 0.1.0 named a model by its call alone. It serves while it is still the same one.
        released = self.folder.model(model.call.key)
        same_start = start == (model.start and model.start.call.key)
        if same_start and released.exists() and plan.fits_released(read_model(released)[0]):
            return model.call.key
        return hash_of([model.call.key, plan.method, start])

    def _request(self, model: Training, start: Modem | None) -> TrainingRequest:
        arguments = model.call.arguments
        if start is not None and _own_class(arguments):  # which goes on from its own weights
            arguments = arguments | {"design": copy.deepcopy(start), "start": None}
        elif start is not None:
            arguments = arguments | {"start": start}
        return TrainingRequest.from_keywords(**arguments)

    def _trained(self, model: Training) -> Modem:
        own = _own_class(model.call.arguments) and self.outline(model).modem
        return load(self.folder.model(self.key(model)), modem=own or None, collapsed=True)

    def _trained_links(self, sweep: object) -> list[Link]:
        """The links that the modems of one sweep were trained for."""

        def links() -> list[Link]:
            found = []
            for curve in self.study.curves:
                if curve.labels.get("sweep") == sweep:
                    model = curve.model
                    found.append(self.outline(model).link if model else self.modem(curve).link)
            return [link for link in found if link is not None]

        return self._once("links", sweep, links)

    def _once(self, kind: str, key: object, make: Callable[[], Value]) -> Value:
        if (kind, key) not in self._known:
            self._known[kind, key] = make()
        value: Value = self._known[kind, key]
        return value


def _own_class(arguments: dict[str, Any]) -> str | None:
    """`mynet.py:MyNet`, if the design is the user's."""
    match = CLASS_REFERENCE.match(str(arguments.get("design")))
    return match[0] if match else None
