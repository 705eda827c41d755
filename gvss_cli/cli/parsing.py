"""A function of the API as a command: its parameters become arguments and options."""

import inspect
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from importlib import import_module
from itertools import takewhile
from pathlib import Path
from typing import Annotated, Any, get_origin

from gvss_cli.api.operation import IGNORED, Option, declared, flag
from gvss_cli.api.result import ErrorResult, Result
from gvss_cli.api.workspace import Workspace
from gvss_cli.cli.catalogue import COMMANDS
from gvss_cli.cli.output import Format, as_fault, for_the_terminal, show, show_warnings
from gvss_cli.core.errors import InputError
from gvss_cli.core.results import Notice

_COMMON, _CI = "Common", "CI and cron"
KEYWORD, _MANY = inspect.Parameter.KEYWORD_ONLY, inspect.Parameter.VAR_POSITIONAL


def _common(
    *,
    store: Annotated[
        str | None,
        Option("The store's folder, or a bucket's URL; GVSS_STORE or .gvss by default.", "DIR", _COMMON),
    ] = None,
    config: Annotated[
        Path | None, Option("Settings; GVSS_CONFIG, or gvss.toml if it is there.", "FILE", _COMMON)
    ] = None,
    format: Annotated[Format, Option("table, json, markdown or csv.", "FORMAT", _COMMON)] = "table",
    details: Annotated[bool, Option("Show the methods too, and cut no list.", "", _COMMON)] = False,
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
    webhook: Annotated[
        str | None,
        Option("Post to this Slack URL when something needs attention; or GVSS_WEBHOOK.", "URL", _CI),
    ] = None,
) -> None:
    """The outputs that are made whatever the verdict, and after an error too."""


class Call:
    """A command, and the whole line that names it."""

    def __init__(self, name: str, line: Sequence[str]) -> None:
        self.name, self.line, self.command = name, line, COMMANDS[name]
        module, _, attribute = f"gvss_cli.{self.command.function}".rpartition(".")
        self.function = getattr(import_module(module), attribute)
        self.own, self.ci = _declared(self.function), _declared(_ci) * self.command.is_monitor
        self.parameters = [*self.own, *self.ci, *_declared(_common)]

    def run(self, values: dict[str, Any]) -> int:
        name, own = self.name, self.own
        form = values["format"]
        arguments = [values[item.name] for item in own if item.kind not in (KEYWORD, _MANY)]
        arguments += [value for item in own if item.kind is _MANY for value in values[item.name] or ()]
        keywords = {item.name: values[item.name] for item in own if item.kind is KEYWORD}
        unused = [] if self.command.uses_store else [key for key in ("store", "config") if values[key]]
        notices = [Notice(IGNORED, f"{flag(key)} has no effect on 'gvss {name}'.") for key in unused]
        try:
            with for_the_terminal(name, form, is_quiet=values["quiet"]) as extras:
                store = Workspace(values["store"], config=values["config"])
                result: Result = self.function(store, *arguments, **keywords, **extras)
        except Exception as error:
            fault = as_fault(error)
            show_warnings(self._reported(ErrorResult.from_error(fault), values).warnings)
            raise fault from None
        if values["details"]:
            result = result.with_details()
        result = self._reported(result.warned(*notices, *self._repeated()), values)
        show(result, form, is_quiet=values["quiet"])
        return result.exit_code

    def _reported(self, result: Result, values: dict[str, Any]) -> Result:
        """A file that cannot be written changes the exit code. A post that fails only warns."""
        if not self.ci:
            return result
        if any(files := [values[name] for name in ("junit", "summary", "prometheus")]):
            from gvss_cli.api.ci_files import write_ci_files

            for fault in write_ci_files(self.name, result, *files):
                result = result.despite(fault)
        if url := values["webhook"] or os.environ.get("GVSS_WEBHOOK"):
            from gvss_cli.api.webhook import post_if_needed

            try:
                post_if_needed(url, self.name, result)
            except InputError as fault:
                return replace(result.warned(Notice(fault.code, fault.message)), needs_attention=True)
        return result

    def _repeated(self) -> Iterator[Notice]:
        """Options that take one value, and were given several."""
        kinds = {flag(item.name): typed_as(item) for item in self.parameters if item.kind is KEYWORD}
        counts, words = Counter[str](), takewhile("--".__ne__, self.line)
        for word in words:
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


def _declared(function: Callable[..., object]) -> list[inspect.Parameter]:
    return [item for item in inspect.signature(function).parameters.values() if declared(item.annotation)[0]]


def typed_as(parameter: inspect.Parameter) -> Any:
    """Of the types that Python callers may give, the one that a command line can."""
    types = declared(parameter.annotation)[1]
    origins = [get_origin(member) or member for member in types]
    if Sequence in origins:
        return list[str]
    one = Path if {Path, os.PathLike} & {*origins} else str if str in origins else types[0]
    return list[one] if parameter.kind is _MANY else one  # type: ignore[valid-type]


def default_of(parameter: inspect.Parameter) -> Any:
    kind, default = typed_as(parameter), None if parameter.kind is _MANY else parameter.default
    return False if kind is bool else Path(default) if kind is Path and isinstance(default, str) else default
