"""What is checked before a run, so that a modem's mistake does not pass for a result."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from shortblock.compute.modes import plain_modes
from shortblock.core.adapters import trusted
from shortblock.core.channel import Channel, Level, Reception
from shortblock.core.csi import LEVEL_OF
from shortblock.core.errors import InputError, MissingCSIError
from shortblock.core.modem import Modem
from shortblock.core.random_streams import keyed_generator, private_global_seed, random_bits
from shortblock.links.fades import PlainFades
from shortblock.links.transmission import conditions_at, send

_ENERGY_TOLERANCE = 0.02
_GOOD_LINK = Level(ebn0_db=20.0, rsi_db=-30.0)


class WithheldCSIError(InputError):
    """A modem's receiver needs more than its link reveals."""


@contextmanager
def evaluating(modem: Modem) -> Iterator[None]:
    """Put `modem` in evaluation mode with no gradients, and restore its mode afterwards."""
    modes = {module: module.training for module in modem.modules()}
    try:
        modem.eval()
        with plain_modes(gradients=False), trusted():
            yield
    finally:
        for module, training in modes.items():
            module.training = training


def probe(modem: Modem, channel: Channel, level: Level, trials: int) -> tuple[Tensor, Reception]:
    """The same few codewords' bits each time, and what arrives of them."""
    generator = keyed_generator("probe", device=modem.device)
    bits = random_bits((trials, modem.k), generator)
    rows = torch.zeros(trials, dtype=torch.long, device=modem.device)
    conditions = conditions_at([level], modem.k / modem.n, rows)
    x = modem.encode(bits)
    return bits, send(x, channel, conditions, PlainFades(), generator, modem.blocks)


def check_modem(modem: Modem, channel: Channel, *, trained: bool = True) -> None:
    """Refuse a modem that cannot decode `channel`, or whose error rates would be unfair.

    Before training, the LLRs have no sign to check.
    """
    with evaluating(modem), private_global_seed("checks"):
        if modem.design is None:
            check_energy(modem)
        trials = 256 if modem.design is None and modem.blocks == 1 else 2
        bits, reception = probe(modem, channel, _GOOD_LINK, trials)
        if (shape := tuple(reception.y.shape[1:])) != modem.y_shape:
            fix = f"set self.y_shape = {shape} in it" if modem.design is None else "use your own"
            raise InputError(
                f"{channel.name} delivers blocks of shape {list(shape)}, and the modem "
                f"{modem.name} takes {list(modem.y_shape)}: {fix}"
            )
        try:
            llr = modem.decode(reception.y, reception.csi)
        except MissingCSIError as error:
            raise WithheldCSIError(_missing(modem, channel, error.field)) from error
        except (TypeError, AttributeError) as error:
            if "NoneType" not in str(error):
                raise
            raise InputError(
                f"{modem.name}.decode failed ({error}): at --csi {channel.link.csi} on "
                f"{channel.name} its CSI has only {', '.join(reception.csi.known())}"
            ) from error
        if modem.design is None:
            _check_llrs(modem, bits, llr, trained)
            _check_independence(modem, bits, reception, llr)


def _missing(modem: Modem, channel: Channel, field: str) -> str:
    needs = f"{modem.name}:{modem.receiver_name} needs {field}"
    owner = "rayleigh" if field == "h" else "relay"
    if field not in LEVEL_OF or channel.link.channel != owner:
        return f"{needs}, which {channel.name} does not have: use --channel {owner}"
    return f"{needs}, which --csi {channel.link.csi} withholds: use --csi {LEVEL_OF[field]}"


def check_energy(modem: Modem) -> None:
    mean = float(modem.energy_profile().mean())
    if not abs(mean - 1) <= _ENERGY_TOLERANCE:
        raise InputError(
            f"{modem.name} sends a mean energy of {mean:.3g} in each complex use, not 1: "
            f"scale its codewords so that ‖x‖² = n"
        )


def _check_llrs(modem: Modem, bits: Tensor, llr: Tensor, trained: bool) -> None:
    if not llr.is_floating_point() or not llr.isfinite().all():
        raise InputError(f"{modem.name}.decode must return finite, real LLRs")
    if not trained:
        return
    if (llr >= 0).all() and (llr <= 1).all() and llr.std() > 0.2:
        raise InputError(f"{modem.name}.decode returns probabilities: return ln P(1)/P(0)")
    wrong = float(((llr > 0) != (bits > 0)).float().mean())
    if wrong > 0.7:
        raise InputError(
            f"{modem.name} gets {wrong:.0%} of bits wrong on a good link, so its LLR sign is "
            "flipped: return ln P(1)/P(0), positive for a one"
        )


def _check_independence(modem: Modem, bits: Tensor, reception: Reception, llr: Tensor) -> None:
    x = modem.encode(bits)
    for rows in (slice(0, 1), slice(-1, None), slice(1, 4)):
        alone = modem.encode(bits[rows]), modem.decode(reception.y[rows], reception.csi[rows])
        for what, part, whole in zip(("symbols", "LLRs"), alone, (x, llr), strict=True):
            if not torch.allclose(
                part, whole[rows], rtol=1e-2, atol=1e-3 * float(whole.abs().mean())
            ):
                raise InputError(
                    f"the {what} of {modem.name} change with the rest of the batch: "
                    "use no batch statistics and no randomness in evaluation mode"
                )
