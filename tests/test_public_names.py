"""What the generated reference needs of every public name."""

import inspect
import re
from typing import get_args, is_typeddict

import pytest

import shortblock as sb


def public_callables():
    for name in sb.__all__:
        yield name, (thing := getattr(sb, name))
        for member, value in vars(thing).items() if inspect.isclass(thing) else ():
            function = getattr(value, "__func__", value)
            if inspect.isfunction(function) and not member.startswith("_"):
                yield f"{name}.{member}", function


def described_in(thing, seen=()):
    """The names under `Args:` or `Attributes:`, there or in a class that the docstring names."""
    text = inspect.getdoc(thing) or ""
    names = re.findall(r"^ +\*{0,2}(\w+): \S", text, re.MULTILINE)
    if inspect.isclass(thing):
        names += re.findall(r'^    (\w+): .*\n    """', inspect.getsource(thing), re.MULTILINE)
        for word in re.findall(r"`([A-Z]\w+)`", text):
            other = getattr(inspect.getmodule(thing), word, None)
            if inspect.isclass(other) and other not in seen and "shortblock" in other.__module__:
                names += described_in(other, (*seen, thing))
        names += described_in(thing.__init__) if "__init__" in vars(thing) else []
    elif "." in thing.__qualname__:  # a method's few arguments may stand in its prose
        names += re.findall(r"`(\w+)`", text)
    return names


PUBLIC = dict(public_callables())


@pytest.mark.parametrize("name", PUBLIC)
def test_every_argument_is_described_and_typed(name):
    thing = PUBLIC[name]
    described, arguments = described_in(thing), {}
    function = thing
    if inspect.isclass(thing):
        function = vars(thing).get("__init__") or (thing if issubclass(thing, tuple) else None)
    for key, parameter in inspect.signature(function or (lambda: 0)).parameters.items():
        options = next(filter(is_typeddict, get_args(parameter.annotation)), None)
        if options:  # **options: Unpack[Options]
            arguments |= options.__annotations__
            described += described_in(options)
        elif key not in ("self", "cls"):
            arguments[key] = parameter.annotation
    faults = [] if inspect.getdoc(thing) else ["no docstring"]
    faults += [f"{key} not described" for key in arguments if key not in described]
    faults += [f"{key} is Any" for key, kind in arguments.items() if str(kind) == "typing.Any"]
    if faults:
        pytest.fail(f"{name}: {', '.join(faults)}", pytrace=False)
