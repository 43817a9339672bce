"""A user's class or function, named as `mynet.py:MyNet`, and how it travels to a worker.

Each load runs the file as it is now, in a package of its own with the modules beside it that it
imports. So two folders can each have a `config.py`, and an edit is never hidden by a cache.
"""

import ast
import builtins
import io
import re
import secrets
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import reduce
from importlib.util import resolve_name
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, TypeVar

import cloudpickle

from shortblock.core.errors import InputError

Base = TypeVar("Base")
CLASS_REFERENCE = re.compile(r"(?P<file>.+?\.py):(?P<name>\w+)")
_PREFIX = "shortblock_user_"


def load_class(reference: str, base: type[Base]) -> type[Base]:
    """Run the file that `reference` names, and return its subclass of `base`."""
    found: type[Base] = _load(
        reference,
        f"shortblock.{base.__name__} subclass",
        lambda value: isinstance(value, type) and issubclass(value, base) and value is not base,
    )
    return found


def load_function(reference: str) -> Callable[..., Any]:
    """Run the file that `reference` names, and return its function."""
    found: Callable[..., Any] = _load(reference, "function", lambda v: isinstance(v, FunctionType))
    return found


def _load(reference: str, kind: str, fits: Callable[[object], bool]) -> Any:
    match = CLASS_REFERENCE.fullmatch(reference)
    if match is None:
        raise InputError(f"{reference!r} does not name a {kind}: write FILE.py:NAME")
    if not (path := Path(match["file"])).is_file():
        raise InputError(f"no such file: {path}")
    folder = path.absolute().parent
    sys.path.append(str(folder))  # for what is not Python source, such as a compiled module
    try:
        package = UserPackage(_PREFIX + secrets.token_hex(6), folder, sources_of(path))
        module = package.run("__script__", path.name)
    except Exception as error:
        raise InputError(f"{path} failed to run: {type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(str(folder))
    found = {name: value for name, value in vars(module).items() if fits(value)}
    if match["name"] not in found:
        raise InputError(
            f"{path} has no {kind} named {match['name']!r}; it has {', '.join(found) or 'none'}"
        )
    return found[match["name"]]


def sources_of(script: Path) -> dict[str, bytes]:
    """`script`, and every module beside it that it imports, by its path from that folder."""
    sources, due = dict[str, bytes](), [script.name]
    while due:
        if (file := due.pop()) not in sources and (script.parent / file).is_file():
            sources[file] = (script.parent / file).read_bytes()
            due += [one for name in _imports(file, sources[file]) for one in _files(name)]
    return sources


def _imports(file: str, source: bytes) -> Iterator[str]:
    """Every dotted name that may be a module which `source` imports, and its parents."""
    try:
        tree = ast.parse(source, file)
    except SyntaxError:  # running the file reports it
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            start = []
            if isinstance(node, ast.ImportFrom):
                start = [*Path(file).parts[: -node.level]] if node.level else []
                start += node.module.split(".") if node.module else []
            for parts in ([*start, *alias.name.split(".")] for alias in node.names):
                yield from (".".join(parts[: end + 1]) for end in range(len(parts)))


def _files(name: str) -> list[str]:
    stem = name.replace(".", "/")
    return [f"{stem}/__init__.py", f"{stem}.py"]


class UserPackage(ModuleType):
    """The modules of one load. Their `import` statements look among `sources` first."""

    def __init__(self, name: str, folder: Path, sources: dict[str, bytes]) -> None:
        super().__init__(name)
        self.folder, self.sources = folder, sources
        self.script = next(iter(sources))
        self.builtins = vars(builtins) | {"__import__": self._import}
        sys.modules[name] = self

    def module(self, name: str) -> ModuleType:
        if (found := sys.modules.get(f"{self.__name__}.{name}")) is not None:
            return found
        if name == "__script__":
            return self.run(name, self.script)
        parent, _, last = name.rpartition(".")
        above = self.module(parent) if parent else None
        # The parent may have imported it.
        module = sys.modules.get(f"{self.__name__}.{name}") or self.run(
            name, next((file for file in _files(name) if file in self.sources), None)
        )
        if above is not None:
            vars(above).setdefault(last, module)
        return module

    def run(self, name: str, file: str | None) -> ModuleType:
        """Run `file` as the module `name`. With no file, that is a folder of modules."""
        module = sys.modules[f"{self.__name__}.{name}"] = ModuleType(f"{self.__name__}.{name}")
        if file is not None:
            module.__file__ = str(self.folder / file)
            module.__package__ = ".".join([self.__name__, *Path(file).parts[:-1]])
            vars(module)["__builtins__"] = self.builtins
            code = compile(self.sources[file], module.__file__, "exec", dont_inherit=True)
            exec(code, vars(module))
        return module

    def _holds(self, name: str) -> bool:
        stem = name.replace(".", "/")
        return any(file == f"{stem}.py" or file.startswith(f"{stem}/") for file in self.sources)

    def _import(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        if level and globals:
            name = resolve_name("." * level + name, globals["__package__"]).partition(".")[2]
        top = name.partition(".")[0]
        # A script named like a library, such as `sionna.py`, means the library.
        if not self._holds(name) or f"{top}.py" == self.script:
            return builtins.__import__(name, globals, locals, fromlist or (), 0)
        module = self.module(name)
        for part in fromlist or ():
            if self._holds(f"{name}.{part}"):
                self.module(f"{name}.{part}")
        return module if fromlist else self.module(top)


def package_of(module_name: str) -> UserPackage | None:
    """The load that a module belongs to, if it is one of a user's files."""
    found = sys.modules.get(module_name.partition(".")[0])
    return found if isinstance(found, UserPackage) else None


def pickled(value: object, data_files: Mapping[Path, bytes] | None = None) -> bytes:
    """`value` for a worker, with the source of any user's file that it needs, and `data_files`."""

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, part: Any) -> Any:
            if isinstance(part, UserPackage):
                data = {seen_from(part.folder, at): d for at, d in (data_files or {}).items()}
                return _restored, (part.__name__, str(part.folder), part.sources, data)
            if isinstance(part, ModuleType | type | FunctionType):
                is_module = isinstance(part, ModuleType)
                module = part.__name__ if is_module else part.__module__ or ""
                path = [] if is_module else part.__qualname__.split(".")
                if (package := package_of(module)) and all(map(str.isidentifier, path)):
                    return _member, (package, module.partition(".")[2], path)
            return super().reducer_override(part)

    Pickler(stream := io.BytesIO()).dump(value)
    return stream.getvalue()


def seen_from(folder: Path, path: Path) -> str:
    """Where a data file lies beside the scripts of `folder`, once both have travelled."""
    return path.relative_to(folder).as_posix() if path.is_relative_to(folder) else path.name


def _restored(name: str, home: str, sources: dict[str, bytes], data: dict[str, bytes]) -> Any:
    if name in sys.modules:
        return sys.modules[name]
    package, files = UserPackage(name, Path(home), sources), sources | data
    if not all(Path(home, file).is_file() for file in files):
        vars(package)["copy"] = copy = tempfile.TemporaryDirectory(prefix="shortblock-")
        package.folder = Path(copy.name)
        for file, content in files.items():
            (package.folder / file).parent.mkdir(parents=True, exist_ok=True)
            (package.folder / file).write_bytes(content)
    return package


def _member(package: UserPackage, module: str, path: list[str]) -> Any:
    return reduce(getattr, path, package.module(module))
