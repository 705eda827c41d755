"""The entry point: finds the commands, runs one, and turns every failure into its exit code."""

import gc
import importlib
import io
import os
import pkgutil
import signal
import sys
from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, NoReturn

import typer

from gvss_cli import __version__, commands
from gvss_cli.commands.support.declare import Panel
from gvss_cli.commands.support.faults import as_fault
from gvss_cli.commands.support.reply import show_error
from gvss_cli.core.errors import Exit
from gvss_cli.core.files import remove_scratch_folders

_SUMMARY = "Turns image-generation routing logs into answers, or says that the evidence cannot answer."


def build_app(wanted: str | None = None) -> typer.Typer:
    """Every command, or only `wanted` if there is one of that name, which starts faster."""
    names = [module.name for module in pkgutil.iter_modules(commands.__path__) if module.name != "support"]
    names = [name for name in names if name.replace("_", "-") == wanted] or names
    parts = [importlib.import_module(f"{commands.__name__}.{name}").app for name in names]
    app = typer.Typer(help=_SUMMARY, epilog="Example: gvss demo", context_settings={"max_content_width": 100})
    app.callback()(_root_options)
    app.registered_commands = sorted(
        (command for part in parts for command in part.registered_commands),
        key=lambda command: list(Panel).index(Panel(str(command.rich_help_panel))),
    )
    app.registered_groups = [group for part in parts for group in part.registered_groups]
    return app


def run(arguments: Sequence[str]) -> int:
    """Run one command line, and return its exit code."""
    arguments = list(arguments) or ["--help"]
    try:
        cli = typer.main.get_command(build_app(arguments[0]))
        code = cli.main(arguments, prog_name="gvss", standalone_mode=False)
        sys.stdout.flush()
        return int(code or Exit.OK)
    except Exception as error:
        fault = as_fault(error)
        as_json = "--format=json" in arguments or ("--format", "json") in pairwise(arguments)
        show_error(fault, as_json=as_json)
        return fault.exit_code


def main() -> NoReturn:
    # The matrices are small, and starting BLAS threads costs more than they save.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and no garbage; looking for it takes a fifth of a short command's time.
    gc.set_threshold(200_000)
    for number in (getattr(signal, name, None) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGPIPE")):
        # Python itself ignores SIGPIPE; any other ignored signal is the caller's choice, as with nohup.
        if number and (number.name == "SIGPIPE" or signal.getsignal(number) is not signal.SIG_IGN):
            signal.signal(number, _end_by_signal)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    code = run(sys.argv[1:])
    gc.freeze()
    sys.exit(code)


def _end_by_signal(number: int, _frame: object) -> None:
    """Tidy up, then die of the signal, so that the shell sees its usual code."""
    remove_scratch_folders()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)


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
