"""python -m benchmarks.accuracy [--runs N] [--only NAME] [--install-peers]"""

import argparse
import importlib
import os
import sys
import time

from benchmarks import peers

# Each is a module with `tables(runs)`.
NAMES = (
    "ope",
    "routers",
    "audited",
    "false_fails",
    "false_passes",
    "unsteady_logs",
    "doubts",
    "monitors",
    "diagnostic",
    "hidden_difficulty",
    "decisiveness",
    "forecasts",
    "exploring",
    "people",
    "ranks",
    "savings",
    "stopping",
)
# Simulated logs for each figure. The parts that run many more commands get fewer.
_DEARER = ("unsteady_logs", "doubts", "monitors", "hidden_difficulty", "exploring", "ranks", "stopping")
RUNS = dict.fromkeys(NAMES, 200) | dict.fromkeys(_DEARER, 100)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy")
    parser.add_argument("--runs", type=int, help="simulated logs for each figure; 200 for most")
    parser.add_argument("--only", action="append", choices=NAMES, help="repeatable")
    parser.add_argument("--install-peers", action="store_true", help="create .venv-peers first")
    options = parser.parse_args(arguments)
    if options.runs is not None and options.runs < 2:
        parser.error("--runs must be at least 2")
    # As in the command itself: the matrices are too small for threads to pay.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if options.install_peers:
        peers.install()
    for name in options.only or NAMES:
        began = time.monotonic()
        for table in importlib.import_module(f"benchmarks.accuracy.{name}").tables(
            options.runs or RUNS[name]
        ):
            print(table, end="\n\n", flush=True)
        print(f"{name}: {time.monotonic() - began:.0f} s", file=sys.stderr)


if __name__ == "__main__":
    main()
