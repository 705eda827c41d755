"""The entry point: finds the commands, runs one, and turns every failure into its exit code."""

import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, NoReturn

import typer

from gvss_cli import __version__
from gvss_cli.cli.catalogue import COMMANDS, MODELS, MODELS_SUMMARY
from gvss_cli.cli.faults import as_fault
from gvss_cli.cli.output import show_error
from gvss_cli.cli.parsing import callback
from gvss_cli.core.errors import Exit
from gvss_cli.core.files import remove_scratch_folders

_SUMMARY = "Turns image-generation routing logs into answers, or says that the evidence cannot answer."


def build_app(line: Sequence[str] | None = None) -> typer.Typer:
    """With a command line, only the command that it names is made whole, which starts faster."""
    app = typer.Typer(help=_SUMMARY, epilog="Example: gvss demo", context_settings={"max_content_width": 100})
    app.callback()(_root_options)
    models = typer.Typer(help=MODELS_SUMMARY, epilog="Example: gvss models list")
    words = [word for word in line or () if not word.startswith("-")]
    named = [name for name in COMMANDS if words[: name.count(" ") + 1] == name.split()]
    for name in named or COMMANDS:
        command, is_whole = COMMANDS[name], bool(named) or line is None
        group, panel = (models, None) if " " in name else (app, command.panel)
        group.command(
            name.split()[-1],
            help=None if is_whole else command.summary,
            epilog=f"Example: gvss {name} {command.example}".strip(),
            rich_help_panel=panel,
        )(callback(name, command, line or ()) if is_whole else lambda: None)
    app.add_typer(models, name="models", rich_help_panel=MODELS)
    return app


def run(arguments: Sequence[str]) -> int:
    """Run one command line, and return its exit code."""
    arguments = list(arguments) or ["--help"]
    try:
        cli = typer.main.get_command(build_app(arguments))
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
