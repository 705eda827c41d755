"""The entry point: finds the commands, runs one, and turns every failure into its exit code."""

import atexit
import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NoReturn

from gvss_cli.core.files import remove_scratch_folders


def run(arguments: Sequence[str]) -> int:
    """Run one command line, and return its exit code."""
    # Not at the top, so that `main` has already put off the garbage collector.
    from gvss_cli.cli.app import run_in_typer
    from gvss_cli.cli.output import as_fault, show_error

    arguments = list(arguments) or ["--help"]
    try:
        code = run_in_typer(arguments)
        sys.stdout.flush()
        return int(code)
    except Exception as error:
        fault = as_fault(error)
        as_json = "--format=json" in arguments or ("--format", "json") in pairwise(arguments)
        show_error(fault, as_json=as_json)
        return fault.exit_code


def main() -> NoReturn:
    endings = ["SIGINT", "SIGTERM", "SIGHUP"]
    # Users' functions and LiteLLM need every package and thread, and a broken socket must not end them.
    if sys.argv[1:2] not in (["run"], ["inject"]):
        # The matrices are small, and starting BLAS threads costs more than they save.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        # Imports make many objects and no garbage; looking for it takes a fifth of a short command's time.
        gc.set_threshold(200_000)
        sys.meta_path.insert(0, _WithoutExtras())
        endings.append("SIGPIPE")
    for number in (getattr(signal, name, None) for name in endings):
        # Python itself ignores SIGPIPE; any other ignored signal is the caller's choice, as with nohup.
        if number and (number.name == "SIGPIPE" or signal.getsignal(number) is not signal.SIG_IGN):
            signal.signal(number, _end_by_signal)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    code = run(sys.argv[1:])
    # Python would go on to free each object. It is left only to report output that cannot be written.
    atexit._run_exitfuncs()
    with suppress(OSError):
        print(end="", flush=True)
        os._exit(code)
    sys.exit(code)


class _WithoutExtras:
    """pyarrow imports these if it can, and no command needs them: buckets are read by obstore."""

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name in ("pandas", "cloudpickle", "pyarrow._azurefs", "pyarrow._gcsfs", "pyarrow._s3fs"):
            raise ModuleNotFoundError(f"The gvss command runs without {name}.", name=name)


def _end_by_signal(number: int, _frame: object) -> None:
    """Tidy up, then die of the signal, so that the shell sees its usual code."""
    remove_scratch_folders()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
