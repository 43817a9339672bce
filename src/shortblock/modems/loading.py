"""`load`: any modem, from a built-in name, a file, an array or a user's class."""

import copy
import inspect
from collections.abc import Iterable
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Unpack

from numpy.typing import ArrayLike
from torch import Tensor

from shortblock.core.errors import InputError, one_of
from shortblock.core.link import Link, LinkOptions
from shortblock.core.modem import Modem
from shortblock.core.random_streams import private_global_seed
from shortblock.core.receiver import Receiver
from shortblock.fec.names import FAMILIES, exists, load_code, names_file
from shortblock.io.arrays import ARRAY_SUFFIXES
from shortblock.io.codebook_file import read_codebook
from shortblock.io.model_file import read_model
from shortblock.io.user_code import load_class
from shortblock.modems.catalogue import catalogue
from shortblock.modems.coded import CodedModem
from shortblock.modems.names import OWN_CLASS, ModemName, file_kind
from shortblock.modems.piloted import Piloted
from shortblock.modems.receivers import with_receiver
from shortblock.modems.repeated import repeated
from shortblock.modems.stored import stored_class
from shortblock.modems.table import CodebookModem
from shortblock.modulation.textbook import MODULATIONS, SCHEMES

ModemSource = str | PathLike[str] | Modem | Tensor | ArrayLike
"""What `load` takes."""


def load(
    source: ModemSource,
    *,
    receiver: str | Receiver[Any] | None = None,
    channel: str | None = None,
    labels: str | PathLike[str] | None = None,
    layout: str | None = None,
    matrix: str | None = None,
    modem: type[Modem] | Modem | None = None,
    collapsed: bool = False,
    **link: Unpack[LinkOptions],
) -> Modem:
    """A modem, ready to encode and decode.

    Args:
        source: A built-in name such as `16qam`, `qpsk+golay` or `matched-8`, a model file, a
            codebook file, `mynet.py:MyNet`, `mynet.py:MyNet@model-file`, a complex array
            `[2**k, n]` or a modem. In text, `4x` before it sends four blocks as one, `+8pilots`
            after it adds pilots, and `:RECEIVER` at the end picks a receiver.
        receiver: A receiver or a code's decoder, by name, or your own `Receiver`.
        channel: The link that an untrained receiver is to expect.
        labels: A file of labels for a codebook file.
        layout: What a codebook file leaves open.
        matrix: `parity` or `generator`, for a code's file that does not say which it holds.
        modem: Your own network's class or an instance, for its model file, which never names code
            to run.
        collapsed: Whether to take a model whose training collapsed, as `:collapsed` in text does.
        **link: The rest of that link, as `Link` takes it.

    >>> load("qpsk+hamming:hard").encode([0, 0, 0, 0, 0, 0, 0, 0]).shape
    (7,)
    >>> load("16qam+polar-128-64").n
    32
    """
    _refuse_unused([source], labels, layout, matrix)
    if isinstance(source, str | PathLike):
        name = ModemName.of(fspath(source))
        opened = _open(name, labels, layout, matrix, modem, collapsed or name.collapsed).eval()
        loaded = with_receiver(opened, receiver or name.receiver)
    else:
        loaded = source if isinstance(source, Modem) else CodebookModem.from_codewords(source)
        loaded = loaded if receiver is None else with_receiver(loaded, receiver)
    if (asked := Link(channel, **link)) != Link():  # type: ignore[arg-type]
        loaded = loaded.for_link(asked.resolve(loaded.link, coherent=loaded.coherent))
    return loaded


def load_each(
    sources: Iterable[ModemSource],
    *,
    labels: str | PathLike[str] | None = None,
    layout: str | None = None,
    matrix: str | None = None,
    collapsed: bool = False,
) -> list[Modem]:
    """A modem for each source. Each option of `load` applies to the files of its own kind."""
    sources = list(sources)
    _refuse_unused(sources, labels, layout, matrix)
    return [
        load(source, labels=labels, layout=layout)
        if file_kind(source) == "codebook"
        else load(source, matrix=matrix if file_kind(source) else None, collapsed=collapsed)
        for source in sources
    ]


def _open(
    name: ModemName,
    labels: str | PathLike[str] | None,
    layout: str | None,
    matrix: str | None,
    modem: type[Modem] | Modem | None,
    collapsed: bool,
) -> Modem:
    opened: Modem
    if name.modulation:
        opened = CodedModem(name.modulation, load_code(name.core, matrix=matrix))
    elif name.file_kind == "codebook":
        opened = _imported(name.core, labels, layout)
    elif exists(name.core):
        opened = _from_file(Path(name.core), modem, collapsed)
    elif own := OWN_CLASS.fullmatch(name.core):
        kind, weights = load_class(own["reference"], Modem), own["weights"]
        opened = _from_file(Path(weights), kind, collapsed) if weights else build_modem(kind, {})
    else:
        opened = _built_in(name.core)
    opened = opened if name.count is None else repeated(opened, name.count)
    return opened if name.pilots is None else Piloted(opened, name.pilots)


def _built_in(text: str) -> Modem:
    modulation, plus, code = text.lower().partition("+")
    if plus and code != "hamming":
        one_of("modulation", modulation, MODULATIONS)
    if names_file(text):
        raise InputError(f"no such file: {text}")
    if modulation.partition("-")[0] in FAMILIES:
        raise InputError(f"{text} is a code: give it a modulation, as qpsk+{text}")
    name = one_of("modem", text, [*SCHEMES, *catalogue()])
    if name not in SCHEMES:
        return _from_file(catalogue()[name], None, False)
    return CodebookModem.from_codewords(SCHEMES[name].codebook(), scheme=name)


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


def _imported(path: str, labels: str | PathLike[str] | None, layout: str | None) -> Modem:
    imported = read_codebook(path, labels, layout)
    try:
        modem = CodebookModem.from_codewords(imported.codewords)
    except InputError as error:
        raise InputError(f"{path}: {error} (read as {imported.reading})") from error
    modem.name, modem.recipe = Path(path).stem, {"imported": imported.reading}
    return modem


def _refuse_unused(
    sources: Iterable[object], labels: object, layout: str | None, matrix: str | None
) -> None:
    kinds = set(map(file_kind, sources))
    options = (
        ("labels", labels, "codebook"),
        ("layout", layout, "codebook"),
        ("matrix", matrix, "code"),
    )
    for flag, value, kind in options:
        if value is not None and kind not in kinds:
            raise InputError(
                f"--{flag} describes a {kind} file ({', '.join(ARRAY_SUFFIXES)}), and none is "
                f"given: drop --{flag}"
            )


def _from_file(path: Path, modem: type[Modem] | Modem | None, collapsed: bool) -> Modem:
    if not path.is_file():
        raise InputError(f"{path} is not a file")
    try:
        header, tensors = read_model(path)
    except InputError as error:
        if path.suffix == ".safetensors":
            raise
        raise InputError(f"{error}; a codebook file ends in {', '.join(ARRAY_SUFFIXES)}") from error
    if not collapsed and header["recipe"].get("verdict", {}).get("status") == "collapsed":
        raise InputError(
            f"the training of {path} collapsed, so it loses bits at any SNR: train it again, or "
            f"to use it all the same, write {path}:collapsed"
        )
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
