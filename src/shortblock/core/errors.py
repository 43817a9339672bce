"""The errors that a user can cause, and the checks that raise them."""

import math
from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from numbers import Integral, Real
from types import ModuleType


class InputError(ValueError):
    """A user's mistake. The message is one line that names the value and the fix."""


class MissingCSIError(InputError):
    """A receiver was not given a field of `CSI` that it needs."""

    def __init__(self, field: str) -> None:
        super().__init__(field)
        self.field = field

    def __str__(self) -> str:
        return f"this receiver needs {self.field}: pass CSI({self.field}=...) to decode"


class RunError(RuntimeError):
    """Valid input, but the work failed. The command line exits with status 1."""


def one_of(what: str, value: object, choices: Iterable[str]) -> str:
    """`value` as one of `choices`, in any letter case.

    >>> one_of("channel", "AWGN", ["awgn", "relay"])
    'awgn'
    """
    known = list(choices)
    text = str(value).strip().lower()
    if text in known:
        return text
    near = get_close_matches(text, known, n=1)
    hint = f"did you mean {near[0]!r}?" if near else f"choose from {', '.join(known)}"
    raise InputError(f"unknown {what} {value!r}: {hint}")


def whole_number(what: str, value: object, low: int, high: int) -> int:
    """`value` as an int from `low` to `high`. A float such as 1e6 will do."""
    if isinstance(value, Integral | float) and low <= float(value) <= high and value % 1 == 0:
        return int(value)
    raise InputError(f"{what} must be a whole number from {low} to {high:,}, not {value!r}")


def positive_number(what: str, value: object, high: float = math.inf) -> float:
    """`value` as a float above 0 and at most `high`."""
    if isinstance(value, Real) and 0 < float(value) <= high:
        return float(value)
    limit = f" and at most {high:g}" if high < math.inf else ""
    raise InputError(f"{what} must be a number above 0{limit}, not {value!r}")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra provides it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"this needs {error.name}: in the shortblock checkout, run pip install '.[{extra}]'"
        ) from error
