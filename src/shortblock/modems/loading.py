"""`load`: any modem, from a built-in name, a file, an array or a user's class."""

import copy
import inspect
import re
from collections.abc import Iterable
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from shortblock.core.errors import InputError, one_of
from shortblock.core.link import Link
from shortblock.core.modem import Modem
from shortblock.core.random_streams import private_global_seed
from shortblock.core.receiver import Receiver
from shortblock.io.arrays import ARRAY_SUFFIXES
from shortblock.io.codebook_file import read_codebook
from shortblock.io.model_file import read_model
from shortblock.io.user_code import CLASS_REFERENCE, load_class
from shortblock.modems.catalogue import catalogue
from shortblock.modems.stored import stored_class
from shortblock.modems.table import CodebookModem
from shortblock.modulation.textbook import SCHEMES


def load(
    source: Any,
    *,
    receiver: str | Receiver | None = None,
    channel: str | None = None,
    csi: str | None = None,
    relay_gain: str | None = None,
    duplex: str | None = None,
    fading: str | None = None,
    labels: str | PathLike[str] | None = None,
    layout: str | None = None,
    modem: type[Modem] | Modem | None = None,
) -> Modem:
    """A modem, ready to encode and decode.

    `source` is a built-in name, a model file, a codebook file, `mynet.py:MyNet`,
    `mynet.py:MyNet@model-file`, a complex array `[2**k, n]` or a modem. Text may end in
    `:RECEIVER`. The link options tell an untrained receiver which link to expect. `labels` is a
    file of labels for a codebook file, and `layout` settles what such a file leaves open. A model
    file never names code to run: for your own network, pass its class or an instance as `modem`.

    >>> load("qpsk+hamming:hard").encode([0, 0, 0, 0, 0, 0, 0, 0]).shape
    (7,)
    """
    is_codebook_file = _names_codebook_file(source)
    if not is_codebook_file:
        _refuse_file_options(labels, layout)
    if isinstance(source, str | PathLike):
        text, suffix = _split_receiver(fspath(source))
        loaded = _imported(text, labels, layout) if is_codebook_file else _open(text, modem).eval()
        receiver = receiver or suffix
    else:
        loaded = source if isinstance(source, Modem) else CodebookModem.from_codewords(source)
    if receiver is not None:
        loaded = _with_receiver(loaded, receiver)
    asked = Link(channel, csi, relay_gain, duplex, fading)
    if asked != Link():
        loaded = loaded.for_link(asked.resolve(loaded.link, coherent=loaded.coherent))
    return loaded


def load_each(
    sources: Iterable[Any],
    *,
    labels: str | PathLike[str] | None = None,
    layout: str | None = None,
) -> list[Modem]:
    """A modem for each source. `labels` and `layout` apply to the codebook files among them."""
    sources = list(sources)
    is_file = [_names_codebook_file(source) for source in sources]
    if not any(is_file):
        _refuse_file_options(labels, layout)
    return [
        load(source, labels=labels, layout=layout) if applies else load(source)
        for source, applies in zip(sources, is_file, strict=True)
    ]


def build_modem(kind: type[Modem], settings: dict[str, Any], seed: int = 0) -> Modem:
    """An instance of `kind`, given those `settings` that it takes, with seeded weights."""
    signature = inspect.signature(kind)
    takes_any = any(p.kind is p.VAR_KEYWORD for p in signature.parameters.values())
    taken = {
        key: value for key, value in settings.items() if takes_any or key in signature.parameters
    }
    try:
        signature.bind(**taken)
    except TypeError as error:
        raise InputError(
            f"cannot build {kind.__name__} ({error}): give its arguments defaults"
        ) from error
    with private_global_seed("weights", seed):
        return kind(**taken)


def _names_codebook_file(source: Any) -> bool:
    if not isinstance(source, str | PathLike):
        return False
    return Path(_split_receiver(fspath(source))[0]).suffix.lower() in ARRAY_SUFFIXES


def _imported(path: str, labels: str | PathLike[str] | None, layout: str | None) -> Modem:
    imported = read_codebook(path, labels, layout)
    try:
        modem = CodebookModem.from_codewords(imported.codewords)
    except InputError as error:
        raise InputError(f"{path}: {error} (read as {imported.reading})") from error
    modem.name, modem.recipe = Path(path).stem, {"imported": imported.reading}
    return modem


def _refuse_file_options(labels: object, layout: str | None) -> None:
    for flag, value in (("--labels", labels), ("--layout", layout)):
        if value is not None:
            raise InputError(
                f"{flag} describes a codebook file ({', '.join(ARRAY_SUFFIXES)}), and none is "
                f"given: drop {flag}"
            )


def _split_receiver(text: str) -> tuple[str, str | None]:
    head, colon, tail = text.rpartition(":")
    if not colon or not tail.isalpha() or _exists(text) or CLASS_REFERENCE.fullmatch(text):
        return text, None
    return head, tail


def _exists(text: str) -> bool:
    try:
        return bool(text) and Path(text).exists()
    except OSError:
        return False


def _open(text: str, modem: type[Modem] | Modem | None) -> Modem:
    if _exists(text):
        return _from_file(Path(text), modem)
    reference, _, weights = text.partition("@")
    if CLASS_REFERENCE.fullmatch(reference):
        kind = load_class(reference, Modem)
        return _from_file(Path(weights), kind) if weights else build_modem(kind, {})
    if re.search(r"[./\\]", text):
        raise InputError(f"no such file: {text}")
    name = one_of("modem", text, [*SCHEMES, *catalogue()])
    if name not in SCHEMES:
        return _from_file(catalogue()[name], None)
    return CodebookModem.from_codewords(SCHEMES[name].codebook(), scheme=name)


def _from_file(path: Path, modem: type[Modem] | Modem | None) -> Modem:
    if not path.is_file():
        raise InputError(f"{path} is not a file")
    try:
        header, tensors = read_model(path)
    except InputError as error:
        if path.suffix == ".safetensors":
            raise
        raise InputError(f"{error}; a codebook file ends in {', '.join(ARRAY_SUFFIXES)}") from error
    if header["design"] is not None and modem is None:
        modem = stored_class(header["design"], path)
    if modem is None:
        raise InputError(
            f"{path} holds weights for your class {header['class']}: name it too, as "
            f"FILE.py:{header['class']}@{path} or load(path, modem={header['class']})"
        )
    built = (
        copy.deepcopy(modem) if isinstance(modem, Modem) else build_modem(modem, header["settings"])
    )
    try:
        built.load_state_dict(tensors)
    except RuntimeError as error:
        raise InputError(
            f"{path} holds weights for {header['class']} that do not fit this "
            f"{type(built).__name__}: {' '.join(str(error).split())}"
        ) from error
    built.name, built.recipe, built.history = path.stem, header["recipe"], header["history"]
    built.link = header["link"] and Link(**header["link"])
    return built.requires_grad_(False) if built.design else built


def _with_receiver(modem: Modem, receiver: str | Receiver) -> Modem:
    if not isinstance(modem, CodebookModem) and receiver == modem.receiver_name:
        return modem
    return CodebookModem.from_modem(modem, receiver)
