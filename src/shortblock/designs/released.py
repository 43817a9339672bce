"""How release 0.1.0 described a run, so that its checkpoints resume and its studies go on."""

from typing import Any

from shortblock.core.channel import Channel
from shortblock.core.link import Link
from shortblock.core.modem import Modem
from shortblock.io.model_file import content_hash

_RECIPE = ("design", "levels", "start", "receiver_only", "recording", "seed")
_SETS = "epochs samples validation_samples patience power"
# Beside batch_size and learning_rate.
_SETTINGS = {
    "own": "steps",
    "matched": "steps power peak correction memory",
    "matched on a direct link": "steps power objective restarts",
    "autoencoder": f"{_SETS} recipe rtn encoder_widths decoder_widths products",
    "vae": f"{_SETS} beta width length sampling sends_samples averaging",
}


def released_hash(
    recipe: dict[str, Any], given: dict[str, object], channel: Channel, modem: Modem
) -> str:
    """The hash in its checkpoint of this run."""
    run = _as_released(recipe, given, channel.link) | {"version": "0.1.0"}
    link = channel.link.as_data()
    return content_hash([run, link, channel.name, type(modem).__name__, modem.k, modem.n], {})


def trained_alike(
    header: dict[str, Any], recipe: dict[str, Any], given: dict[str, object], link: Link
) -> bool:
    """Whether the model file of that release with this `header` has these settings and levels."""

    def method(recipe: dict[str, Any], link: Link) -> str:
        run = _as_released(recipe, given, link)
        run["settings"].pop("products", None)  # which follows the processor
        return content_hash([run["settings"], run["levels"], link.columns()], {})

    return method(header["recipe"], Link(**header["link"])) == method(recipe, link)


def _as_released(recipe: dict[str, Any], given: dict[str, object], link: Link) -> dict[str, Any]:
    """A choice that did not exist then stays in, so that no run of that release matches it."""
    design = recipe["design"]
    if design == "matched" and link.channel != "relay":
        design += " on a direct link"
    names = ["batch_size", "learning_rate", *_SETTINGS.get(design, "").split(), *given]
    run = {key: recipe[key] for key in _RECIPE}
    run |= {key: recipe[key] for key in ("real", "loss") if recipe.get(key)}
    return run | {"settings": {name: recipe["settings"].get(name) for name in names}}
