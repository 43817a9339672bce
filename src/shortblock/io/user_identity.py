"""A hash of a user's code, which cannot declare what defines it.

It covers the code that is running and the values that it uses, not only the files: a module may
have been edited since it was imported, and a notebook has no file.
"""

import dis
import hashlib
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from functools import cache, partial
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch

from shortblock.io.user_code import package_of

# What torch and `Modem` keep in an instance, apart from what its class's author put there.
_NOT_THE_AUTHORS = {*vars(torch.nn.Module()), "name", "link", "recipe", "history"}


def code_digest(*roots: object) -> str:
    """A hash of classes, functions or instances, without a module's weights."""
    digest, walk = hashlib.sha256(), _Walk({_module_name(root) for root in roots})
    for fact in walk.facts(list(roots)):
        digest.update(fact if isinstance(fact, bytes) else repr(fact).encode())
        digest.update(b"\0")
    return digest.hexdigest()


def _module_name(value: object) -> str:
    return str((value if isinstance(value, type | FunctionType) else type(value)).__module__)


@cache
def _library_folders() -> tuple[str, ...]:
    installed = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib")]
    return (*installed, *site.getsitepackages(), site.getusersitepackages())


class _Walk:
    def __init__(self, roots: set[str]) -> None:
        self.roots = roots
        self.seen: dict[int, object] = {}

    def is_users(self, module: str) -> bool:
        if module.partition(".")[0] in ("shortblock", "torch", "builtins"):
            return False
        file = getattr(sys.modules.get(module), "__file__", None)
        own_file = file is not None and not file.startswith(_library_folders())
        return own_file or module in (*self.roots, "__main__")

    def facts(self, value: Any) -> Iterator[object]:
        if isinstance(value, bool | int | float | complex | str | bytes | range | slice | None):
            yield value
        elif isinstance(value, PurePath):
            yield value.name
        elif isinstance(value, torch.Tensor):
            plain = value.detach().cpu().resolve_conj()
            yield from self.facts((plain.float() if plain.is_floating_point() else plain).numpy())
        elif isinstance(value, np.ndarray | np.generic):
            yield from (value.shape, b"" if value.dtype.hasobject else value.tobytes())
        elif isinstance(value, tuple) or id(value) not in self.seen:
            self.seen[id(value)] = value
            for part in self._parts(value):
                yield from self.facts(part)

    def _parts(self, value: Any) -> Iterator[object]:
        if isinstance(value, Mapping):
            yield from value.items()
        elif isinstance(value, list | tuple):
            yield from (len(value), *value)
        elif isinstance(value, set | frozenset):
            yield from sorted(repr(one) for one in value if isinstance(one, int | float | str))
        elif isinstance(value, CodeType):
            yield from (value.co_code, value.co_names, value.co_consts)
        elif isinstance(value, partial):
            yield from (value.func, value.args, value.keywords)
        elif isinstance(value, MethodType | classmethod | staticmethod):
            yield value.__func__
        elif isinstance(value, property):
            yield value.fget
        elif isinstance(value, ModuleType):
            if self.is_users(value.__name__):
                yield from _public(vars(value))
        elif isinstance(value, type | FunctionType):
            yield from self._definition(value)
        else:
            yield type(value)
            if self.is_users(_module_name(value)) or type(value).__name__ == "SimpleNamespace":
                held = getattr(value, "__dict__", {})
                yield from _public({k: v for k, v in held.items() if k not in _NOT_THE_AUTHORS})
            else:
                yield getattr(value, "__wrapped__", None)  # as under a cache or a compiler

    def _definition(self, value: Any) -> Iterator[object]:
        yield value.__qualname__
        if not self.is_users(module := _module_name(value)):
            return
        if package := package_of(module):
            yield sorted(source.replace(b"\r\n", b"\n") for source in package.sources.values())
        if isinstance(value, type):
            yield value.__bases__
            yield [one for one in vars(value).items() if _is_written(*one)]
        elif wrapped := getattr(value, "__wrapped__", None):
            yield wrapped
        else:
            yield from (value.__code__, value.__defaults__, value.__kwdefaults__)
            yield [cell.cell_contents for cell in value.__closure__ or ()]
            for operation, name in _lookups(value.__code__):
                if operation != "IMPORT_NAME":
                    yield value.__globals__.get(name)
                elif not package and self.is_users(name):
                    yield sys.modules.get(name)


def _public(members: Mapping[str, object]) -> list[tuple[str, object]]:
    return sorted((one for one in members.items() if one[0][:2] != "__"), key=lambda one: one[0])


def _is_written(name: str, member: object) -> bool:
    """Whether a class's author wrote this member, and Python did not add it."""
    return isinstance(member, FunctionType) or not name.startswith(("__", "_abc_"))


def _lookups(code: CodeType) -> Iterator[tuple[str, str]]:
    """Each global that `code` reads, and each module that it imports as it runs."""
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME", "IMPORT_NAME"):
            yield step.opname, step.argval
        elif isinstance(step.argval, CodeType):
            yield from _lookups(step.argval)
