"""Declares a function of the API. Its annotations also give the command line its options and its help."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import wraps
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, ParamSpec, TypeVar, Union, get_args, get_origin, get_type_hints

from gvss_cli.core.errors import UsageError, file_error, suggest
from gvss_cli.core.results import Notes

Parameters = ParamSpec("Parameters")
Answer = TypeVar("Answer")

IGNORED = "ignored_option"


@dataclass(frozen=True)
class Option:
    """Makes a parameter an option of the command line. A parameter without one is for Python alone."""

    help: str
    metavar: str = ""
    panel: str | None = None
    least: float | None = None
    most: float | None = None


def operation(function: Callable[Parameters, Answer]) -> Callable[Parameters, Answer]:
    """Spreads `**options: Unpack[...]` into the signature, and checks what is given against it.

    None means that an option was not given.
    """
    signature = inspect.signature(function)
    signature = signature.replace(parameters=list(_spread(signature)))

    @wraps(function)
    def checked(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Answer:
        for name in sorted(keywords.keys() - signature.parameters.keys()):
            known = suggest(name, list(signature.parameters)[1:])
            raise UsageError("unknown_option", f"{function.__name__}() has no option '{name}'. {known}")
        for name, value in signature.bind(*arguments, **keywords).arguments.items():
            _check(name, value, signature.parameters[name].annotation)
        for name in [name for name, value in keywords.items() if value is None]:
            del keywords[name]
        try:
            return function(*arguments, **keywords)
        except OSError as error:
            raise file_error(error) from None

    checked.__signature__ = signature  # type: ignore[attr-defined]
    return checked


def flag(name: str) -> str:
    """A trailing underscore lets an option be a Python keyword, such as `from`."""
    return "--" + name.rstrip("_").replace("_", "-")


def declared(hint: Any) -> tuple[Option | None, list[Any]]:
    """A parameter's option, and the types that it may have besides None."""
    if get_origin(hint) is not Annotated:
        return None, []
    types, option = get_args(hint)[:2]
    members = get_args(types) if get_origin(types) in (Union, UnionType) else [types]
    return option, [member for member in members if member is not NoneType]


def given(options: Mapping[str, object], *groups: Any) -> list[str]:
    """The options in `groups` that the caller gave. A group is a name, or a TypedDict that stands for all its keys."""
    names = [
        name for group in groups for name in ([group] if isinstance(group, str) else group.__annotations__)
    ]
    return [name for name in names if options.get(name) is not None and options.get(name) is not False]


def only(options: Mapping[str, object], *groups: Any) -> Any:
    return {name: options[name] for name in given(options, *groups)}


def ignore(notes: Notes, options: Mapping[str, object], *groups: Any, when: str) -> None:
    for name in given(options, *groups):
        notes.warn(IGNORED, f"{flag(name)} has no effect {when}.")


def _spread(signature: inspect.Signature) -> Iterator[inspect.Parameter]:
    for parameter in signature.parameters.values():
        if parameter.kind is not parameter.VAR_KEYWORD:
            yield parameter
            continue
        for name, hint in get_type_hints(get_args(parameter.annotation)[0], include_extras=True).items():
            yield inspect.Parameter(name, parameter.KEYWORD_ONLY, default=None, annotation=hint)


def _check(name: str, value: Any, hint: Any) -> None:
    option, types = declared(hint)
    if option is None or value is None:
        return
    if get_origin(types[0]) is Literal and value not in (choices := get_args(types[0])):
        raise UsageError("bad_option", f"{flag(name)} cannot be '{value}'. {suggest(str(value), choices)}")
    if types in ([int], [float]) and not isinstance(value, Integral if types == [int] else Real):
        wanted = "a whole number" if types == [int] else "a number"
        raise UsageError("bad_option", f"{flag(name)} must be {wanted}, and is {value!r}.")
    least, most = option.least, option.most
    # Written so that NaN is refused.
    if least is not None and not least <= value <= (value if most is None else most):
        span = f"{least:g} or more" if most is None else f"between {least:g} and {most:g}"
        raise UsageError("bad_option", f"{flag(name)} must be {span}, and is {value:g}.")
