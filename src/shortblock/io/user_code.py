"""A user's class, named on the command line as `mynet.py:MyNet`."""

import hashlib
import re
import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import TypeVar

from shortblock.core.errors import InputError

Base = TypeVar("Base")
CLASS_REFERENCE = re.compile(r"(?P<file>.+?\.py):(?P<name>\w+)")


def load_class(reference: str, base: type[Base]) -> type[Base]:
    """Run the file that `reference` names, and return its subclass of `base`."""
    match = CLASS_REFERENCE.fullmatch(reference)
    if match is None:
        raise InputError(f"{reference!r} does not name a class: write FILE.py:ClassName")
    path = Path(match["file"])
    name = "shortblock_user_" + hashlib.sha256(bytes(path.resolve())).hexdigest()[:12]
    spec = spec_from_file_location(name, path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise InputError(f"no such file: {path}")
    module = sys.modules[name] = module_from_spec(spec)
    sys.path.append(str(path.parent))  # as for a script, its neighbours can be imported
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        raise InputError(f"{path} failed to run: {type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(str(path.parent))
    classes = {
        key: value
        for key, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, base) and value is not base
    }
    if match["name"] not in classes:
        raise InputError(
            f"{path} has no shortblock.{base.__name__} subclass named {match['name']!r}; "
            f"it has {', '.join(classes) or 'none'}"
        )
    return classes[match["name"]]
