"""MkDocs hooks: the site's pages that are not files in docs/, made from the code and the README."""

import inspect
import io
import re
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path
from typing import get_args, is_typeddict

import griffe
from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]
_FROM_ROOT = {"README.md": "index.md", "CHANGELOG.md": "changelog.md"}
_LINK = re.compile(r"(?<=\]\()(?!\w+:)[^)#\s]+")


class Examples(griffe.Extension):
    """Set a docstring's `>>>` lines as code, which Markdown would take for quotations."""

    def on_instance(self, *, obj, **_):
        if obj.docstring:
            example = r"^( *)>>> .*(?:\n.+)*"
            text = obj.docstring.value
            obj.docstring.value = re.sub(example, r"\1```pycon\n\g<0>\n\1```", text, flags=re.M)


def on_files(files, config):
    pages = {page: (ROOT / name).read_text("utf-8") for name, page in _FROM_ROOT.items()}
    pages = {page: _LINK.sub(r"../\g<0>", text) for page, text in pages.items()}
    for page, text in (pages | {"commands.md": _commands(), "python.md": _python()}).items():
        files.append(File.generated(config, page, content=text))
    # The manual also links to examples and benchmarks, which are shown as they are.
    for page in files.documentation_pages():
        for link in _LINK.findall(page.content_string):
            source, place = ROOT / link.removeprefix("../"), _on_site(link)
            if place not in files.src_uris and link.startswith("../") and source.exists():
                files.append(File.generated(config, place, content=_listing(source)))
    return files


def on_page_markdown(markdown, **_):
    return _LINK.sub(lambda link: _on_site(link[0]), markdown)


def _on_site(link):
    """Links are written for the repository, in which the site's root is docs/."""
    if not link.startswith("../"):
        return link
    path = link.removeprefix("../").rstrip("/")
    if path.startswith("docs/"):
        return path.removeprefix("docs/")
    return _FROM_ROOT.get(path, f"files/{path}.txt")


def _listing(source):
    parts = sorted(source.glob("*.py")) if source.is_dir() else [source]
    return "\n".join(
        f"# {part.name}\n" * source.is_dir() + part.read_text("utf-8") for part in parts
    )


def _commands():
    from shortblock.cli import app, run

    parts = ["# Commands", "What `shortblock COMMAND --help` prints."]
    for command in app.registered_commands:
        name = command.name or command.callback.__name__
        with redirect_stdout(io.StringIO()) as text:
            run([name, "--help"])
        parts += [f"## {name}", f"```text\n{text.getvalue().strip()}\n```"]
    return "\n\n".join(parts)


def _python():
    """Every public name, then the types of ours that they take as keywords or return."""
    package = import_module("shortblock")
    public = [getattr(package, name) for name in sorted(package.__all__, key=_functions_first)]
    others = [package.Results.__orig_bases__[0]]
    for thing in public:
        hints = {} if isinstance(thing, type) else thing.__annotations__
        others += [hint for key, hint in hints.items() if key == "return" or _is_options(hint)]
    parts = [
        "# Python",
        "After `import shortblock as sb`, these are `sb.simulate` and so on. The classes from "
        "`Result` on are not imported from there: they are what the functions return, and the "
        "keywords that they share.",
    ]
    for thing in dict.fromkeys([*public, *(kind for hint in others for kind in _ours_in(hint))]):
        parts.append(f"::: {thing.__module__}.{thing.__name__}")
    return "\n\n".join(parts)


def _functions_first(name):
    return name[0].isupper(), name


def _is_options(hint):
    return any(map(is_typeddict, get_args(hint)))


def _ours_in(hint):
    """Our classes in a type, with those whose keywords or fields they say that they share."""
    if isinstance(hint, type) and hint.__module__.startswith("shortblock."):
        yield hint
        for word in re.findall(r"`(\w+)`", (hint.__doc__ or "").partition("\n")[0]):
            yield from _ours_in(getattr(inspect.getmodule(hint), word, None))
    for part in get_args(hint):
        yield from _ours_in(part)
