"""The commands in typer, which reads a command line and writes the help."""

import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated, Any, get_args, get_origin

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup

from gvss_cli import __version__
from gvss_cli.api.operation import Option, declared, flag
from gvss_cli.cli.catalogue import COMMANDS, MODELS, MODELS_SUMMARY, named_command
from gvss_cli.cli.parsing import KEYWORD, Call, default_of, typed_as
from gvss_cli.core.errors import Exit, UsageError

_SUMMARY = "Says which image model to ship and what it saves, or that the evidence cannot tell."


class _Adjusted:
    """What typer has no setting for."""

    def get_params(self, ctx: Any) -> Any:
        for parameter in (parameters := super().get_params(ctx)):  # type: ignore[misc]
            parameter.get_runtime_param = lambda: SimpleNamespace(coerce=_converted)
            # The help would show `<bool>` after a switch, and an argument's type, such as `<list[str]>`.
            if isinstance(parameter, TyperArgument):
                vars(parameter)["display_type_rich"] = lambda **_: None
            elif parameter.is_flag:
                parameter.metavar = ""
        return parameters


class _Command(_Adjusted, TyperCommand): ...


class _Group(_Adjusted, TyperGroup): ...


def _converted(value: Any, param: Any, ctx: Any) -> Any:
    """Typer would load pydantic to convert any value, or even none. It is left to explain the bad ones."""
    kind = param.type_descriptor.annotation
    if value is None or value in get_args(kind):
        return value
    if get_origin(kind) is list:
        return [*map(get_args(kind)[0], value)]
    with suppress(ValueError):
        if kind in (str, Path) or (kind in (int, float) and str(value).isascii()):
            return kind(value)
    return type(param).get_runtime_param(param).coerce(value, param, ctx)


def build_app(line: Sequence[str] | None = None) -> typer.Typer:
    """With a command line, only the command that it names is made whole, which starts faster."""
    app = typer.Typer(
        cls=_Group, help=_SUMMARY, epilog="Example: gvss demo", context_settings={"max_content_width": 100}
    )
    app.callback()(_root_options)
    models = typer.Typer(cls=_Group, help=MODELS_SUMMARY, epilog="Example: gvss models list")
    named = named_command([word for word in line or () if not word.startswith("-")])
    for name in [named] if named else COMMANDS:
        command, is_whole = COMMANDS[name], bool(named) or line is None
        group, panel = (models, None) if " " in name else (app, command.panel)
        group.command(
            name.split()[-1],
            cls=_Command,
            help=None if is_whole else command.summary,
            epilog=f"Example: gvss {name} {command.example}".strip(),
            rich_help_panel=panel,
        )(_callback(Call(name, line or ())) if is_whole else lambda: None)
    app.add_typer(models, name="models", rich_help_panel=MODELS)
    return app


def run_in_typer(line: list[str]) -> int:
    try:
        cli = typer.main.get_command(build_app(line))
        return int(cli.main(line, prog_name="gvss", standalone_mode=False) or Exit.OK)
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        path = context.command_path if context else "gvss"
        raise UsageError("usage", f"{error.format_message()}\nSee '{path} --help'.") from None


def _callback(call: Call) -> Callable[..., None]:
    def run(**values: Any) -> None:
        raise typer.Exit(call.run(values))

    run.__doc__ = inspect.cleandoc(call.function.__doc__).partition("\n\nIn Python")[0]
    common = call.command.common
    ordered = sorted(call.parameters, key=lambda item: (*common, item.name).index(item.name))
    run.__signature__ = inspect.Signature([_for_typer(item, common) for item in ordered])  # type: ignore[attr-defined]
    run.__annotations__ = {item.name: item.annotation for item in inspect.signature(run).parameters.values()}
    return run


def _for_typer(parameter: inspect.Parameter, common: Sequence[str]) -> inspect.Parameter:
    option, kind = declared(parameter.annotation)[0] or Option(""), typed_as(parameter)
    default, panel = default_of(parameter), option.panel
    if common and parameter.kind is KEYWORD:
        panel = None if parameter.name in common else panel or "More options"
    # Paths are checked where they are opened, so that a bad one exits 4 and not 2.
    shared: dict[str, Any] = {"help": option.help, "rich_help_panel": panel, "readable": False}
    if parameter.kind is KEYWORD:
        info = typer.Option(flag(parameter.name), metavar=option.metavar, **shared)
    else:
        info = typer.Argument(metavar=option.metavar or None, **shared)
    hint = Annotated[kind | None if default is None else kind, info]  # type: ignore[valid-type]
    return inspect.Parameter(parameter.name, KEYWORD, default=default, annotation=hint)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"gvss {__version__}")
        raise typer.Exit


def _root_options(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Options of `gvss` itself; each acts through its callback."""
