"""A function of the API as a command: its parameters become arguments and options."""

import inspect
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, get_origin

import typer

from gvss_cli.api.operation import IGNORED, Option, declared, flag
from gvss_cli.api.result import ErrorResult, Result
from gvss_cli.api.workspace import Workspace
from gvss_cli.cli.catalogue import Command
from gvss_cli.cli.faults import as_fault
from gvss_cli.cli.output import Format, show
from gvss_cli.cli.terminal import for_the_terminal
from gvss_cli.core.results import Notice

_COMMON, _CI = "Common", "CI and cron"
_KEYWORD, _MANY = inspect.Parameter.KEYWORD_ONLY, inspect.Parameter.VAR_POSITIONAL


def _common(
    *,
    store: Annotated[
        Path | None, Option("The store's folder; GVSS_STORE or .gvss by default.", "DIR", _COMMON)
    ] = None,
    config: Annotated[
        Path | None, Option("Settings; GVSS_CONFIG, or gvss.toml if it is there.", "FILE", _COMMON)
    ] = None,
    format: Annotated[Format, Option("table, json, markdown or csv.", "FORMAT", _COMMON)] = "table",
    quiet: Annotated[bool, Option("Print only when something needs attention.", "", _COMMON)] = False,
) -> None:
    """The options of every command."""


def _ci(
    *,
    junit: Annotated[Path | None, Option("Write the checks as JUnit XML.", "FILE", _CI)] = None,
    summary: Annotated[Path | None, Option("Append the result as Markdown.", "FILE", _CI)] = None,
    prometheus: Annotated[
        Path | None, Option("Write gauges for the textfile collector.", "FILE", _CI)
    ] = None,
) -> None:
    """The files that are written whatever the verdict, and after an error too."""


def callback(name: str, command: Command, line: Sequence[str]) -> Callable[..., None]:
    """What typer calls. `line` is the whole command line."""
    module, _, attribute = f"gvss_cli.{command.function}".rpartition(".")
    function = getattr(import_module(module), attribute)
    own, common, ci = (_declared(item) for item in (function, _common, _ci))
    parameters = [*own, *ci * command.is_monitor, *common]

    def run(**values: Any) -> None:
        form, is_quiet, files = values["format"], values["quiet"], [values.get(item.name) for item in ci]
        arguments = [
            value for item in own if item.kind is not _KEYWORD for value in _as_list(item, values[item.name])
        ]
        keywords = {item.name: values[item.name] for item in own if item.kind is _KEYWORD}
        unused = [] if command.uses_store else [key for key in ("store", "config") if values[key]]
        notices = [Notice(IGNORED, f"{flag(key)} has no effect on 'gvss {name}'.") for key in unused]
        try:
            with for_the_terminal(name, form) as extras:
                store = Workspace(values["store"], config=values["config"])
                result: Result = function(store, *arguments, **keywords, **extras)
        except Exception as error:
            fault = as_fault(error)
            _with_ci_files(name, ErrorResult.from_error(fault), files)
            raise fault from None
        result = _with_ci_files(name, result.warned(*notices, *_repeated(parameters, line)), files)
        show(result, form, is_quiet=is_quiet)
        raise typer.Exit(result.exit_code)

    run.__doc__ = inspect.cleandoc(function.__doc__).partition("\n\nIn Python")[0]
    run.__signature__ = inspect.Signature(list(map(_for_typer, parameters)))  # type: ignore[attr-defined]
    run.__annotations__ = {item.name: item.annotation for item in inspect.signature(run).parameters.values()}
    return run


def _declared(function: Callable[..., object]) -> list[inspect.Parameter]:
    return [item for item in inspect.signature(function).parameters.values() if declared(item.annotation)[0]]


def _as_list(parameter: inspect.Parameter, value: Any) -> list[Any]:
    return list(value or ()) if parameter.kind is _MANY else [value]


def _typed_as(parameter: inspect.Parameter) -> Any:
    """Of the types that Python callers may give, the one that a command line can."""
    types = declared(parameter.annotation)[1]
    origins = [get_origin(member) or member for member in types]
    if Sequence in origins:
        return list[str]
    one = Path if {Path, os.PathLike} & {*origins} else str if str in origins else types[0]
    return list[one] if parameter.kind is _MANY else one  # type: ignore[valid-type]


def _for_typer(parameter: inspect.Parameter) -> inspect.Parameter:
    option, kind = declared(parameter.annotation)[0] or Option(""), _typed_as(parameter)
    default = False if kind is bool else None if parameter.kind is _MANY else parameter.default
    # Paths are checked where they are opened, so that a bad one exits 4 and not 2.
    shared: dict[str, Any] = {"help": option.help, "rich_help_panel": option.panel, "readable": False}
    if parameter.kind is _KEYWORD:
        # With no metavar typer shows `<bool>` after a flag, as if it took a value.
        info = typer.Option(flag(parameter.name), metavar=option.metavar, **shared)
    else:
        info = typer.Argument(metavar=option.metavar or None, **shared)
    hint = Annotated[kind | None if default is None else kind, info]  # type: ignore[valid-type]
    return inspect.Parameter(parameter.name, _KEYWORD, default=default, annotation=hint)


def _repeated(parameters: list[inspect.Parameter], line: Sequence[str]) -> Iterator[Notice]:
    """Options that take one value, and were given several."""
    kinds = {flag(item.name): _typed_as(item) for item in parameters if item.kind is _KEYWORD}
    counts, words = Counter[str](), iter(line)
    for word in words:
        if word == "--":
            break
        name, sign, _ = word.partition("=")
        if kinds.get(name, bool) is not bool:
            counts[name] += get_origin(kinds[name]) is not list
            if not sign:
                next(words, None)
    for name, count in counts.items():
        if count > 1:
            yield Notice(
                IGNORED, f"{name} takes one value and was given {count} times, so only the last is used."
            )


def _with_ci_files(command: str, result: Result, files: list[Any]) -> Result:
    if any(files):
        from gvss_cli.api.ci_files import write_ci_files

        for fault in write_ci_files(command, result, *files):
            result = result.despite(fault)
    return result
