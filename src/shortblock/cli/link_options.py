"""Flags that are made from the fields of a dataclass, and those of a link."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import fields
from typing import Annotated, Any, TypeVar

from shortblock.cli.options import option
from shortblock.core.link import Link

Command = TypeVar("Command", bound=Callable[..., None])


def with_flags(
    kind: Any, *, after: str, skip: Collection[str] = ()
) -> Callable[[Command], Command]:
    """Give a command a flag for each field of the dataclass `kind` whose metadata has a `help`.

    The metadata also has the `metavar`, and may have another `flag` or `type` than the field's.
    The flags are listed `after` that parameter, and arrive in the command's `**keywords`, as None
    where they are not given.
    """

    def decorate(command: Command) -> Command:
        keyword = inspect.Parameter.KEYWORD_ONLY
        signature = inspect.signature(command)
        own = signature.parameters.values()
        parameters = [at.replace(kind=keyword) for at in own if at.kind is not at.VAR_KEYWORD]
        place = [at.name for at in parameters].index(after) + 1
        for field in reversed(fields(kind)):
            about = field.metadata
            if "help" in about and field.name not in (*skip, *signature.parameters):
                flag = about.get("flag", "--" + field.name.replace("_", "-"))
                flagged = option(about["metavar"], about["help"], flag)
                hint = Annotated[about.get("type", field.type), flagged]  # type: ignore[valid-type]
                parameters.insert(
                    place, inspect.Parameter(field.name, keyword, default=None, annotation=hint)
                )
        command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {at.name: at.annotation for at in parameters}
        return command

    return decorate


link_flags = with_flags(Link, after="channel")
"""For a command that has its own `channel` and takes `**link: Unpack[LinkOptions]`."""
