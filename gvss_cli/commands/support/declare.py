"""Declares a command whose shared options come as dataclasses, so that each option is written once."""

import inspect
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from enum import StrEnum
from typing import Any, get_type_hints

import typer

from gvss_cli.commands.support.ci_files import CiOptions
from gvss_cli.commands.support.faults import as_fault
from gvss_cli.commands.support.options import CommonOptions
from gvss_cli.commands.support.reply import Reply, show
from gvss_cli.render.page import Page

Command = Callable[..., Reply]


class Panel(StrEnum):
    """The sections of `gvss --help`, in order."""

    START = "Start here"
    STORE = "The store"
    ROUTING = "Routing"
    MODELS = "Models"
    DIAGNOSIS = "Diagnosis"


def command(app: typer.Typer, name: str, panel: Panel | None, example: str) -> Callable[[Command], Command]:
    """Register a function that takes `common: CommonOptions` and returns a Reply.

    A parameter whose type is a dataclass is an option group: each of its fields becomes an option.
    With `ci: CiOptions` among them, those files are written from the reply, or from the error.
    """

    def register(function: Command) -> Command:
        declared = inspect.signature(function).parameters.values()
        groups: dict[str, Any] = {
            item.name: item.annotation for item in declared if is_dataclass(item.annotation)
        }
        options = [item.replace(kind=item.KEYWORD_ONLY) for item in declared if item.name not in groups]
        options += [option for group in groups.values() for option in _options_of(group)]

        def run(**values: Any) -> None:
            def built(key: str) -> Any:
                return groups[key](**{item.name: values.pop(item.name) for item in fields(groups[key])})

            common: CommonOptions = built("common")
            ci: CiOptions = built("ci") if "ci" in groups else CiOptions()
            try:
                given = {key: built(key) for key in groups.keys() - {"common", "ci"}}
                if "intervals" in given:
                    common.settings = given["intervals"].applied_to(common.settings)
                reply = function(**values, **given, common=common, **({"ci": ci} if "ci" in groups else {}))
            except Exception as error:
                fault = as_fault(error)
                ci.write(name, Reply("error", {}, Page(fault.message), exit_code=fault.exit_code))
                raise fault from None
            for fault in ci.write(name, reply):
                reply.notes.warn(fault.code, fault.message)
                reply.exit_code = fault.exit_code
            if reply.exit_code or reply.needs_attention or not common.quiet:
                show(reply, common.format)
            raise typer.Exit(reply.exit_code)

        run.__signature__ = inspect.Signature(options)  # type: ignore[attr-defined]
        run.__annotations__ = {option.name: option.annotation for option in options}
        app.command(name, help=function.__doc__, epilog=f"Example: {example}", rich_help_panel=panel)(run)
        return function

    return register


def _options_of(group: Any) -> list[inspect.Parameter]:
    hints = get_type_hints(group, include_extras=True)
    kind = inspect.Parameter.KEYWORD_ONLY
    return [
        inspect.Parameter(item.name, kind, default=item.default, annotation=hints[item.name])
        for item in fields(group)
    ]
