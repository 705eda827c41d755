"""Runs the benchmarks that have no result yet, or those that are named: python -m benchmarks [--list] [PART...]

Each part's result is kept in .bench/, with the commit that gave it.
"""

import argparse
import subprocess
import sys
from pathlib import Path

from benchmarks import peers, speed
from benchmarks.accuracy.__main__ import NAMES

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / ".bench"


def all_parts() -> dict[str, list[str]]:
    """Each part's module and arguments. Any module here that runs as a program is a part."""
    divided = {"accuracy": NAMES, "speed": speed.PARTS}
    parts = {f"{name}.{part}": [name, "--only", part] for name in divided for part in divided[name]}
    for file in sorted(ROOT.glob("benchmarks/[!_]*.py")):
        if file.stem not in divided and '__name__ == "__main__"' in file.read_text():
            parts[file.stem] = [file.stem]
    return parts


def commit() -> str:
    """It ends in -dirty if a tracked file has changes that are not committed."""
    line = ["git", "describe", "--always", "--dirty", "--exclude=*"]
    return subprocess.run(line, cwd=ROOT, capture_output=True, text=True).stdout.strip() or "unknown"


def heading(name: str) -> str | None:
    """The first line of a part's result, if it has one."""
    result = RESULTS / f"{name}.md"
    return result.read_text().partition("\n")[0] if result.exists() else None


def run(name: str, module: str, *arguments: str) -> bool:
    """Whether the part ran without error. Only a whole result replaces the one that is kept."""
    print(text := f"## {name}, at commit {commit()}\n\n", end="", flush=True)
    # A process of its own keeps one benchmark's memory out of the next one's figures.
    line = [sys.executable, "-u", "-m", f"benchmarks.{module}", *arguments]
    with subprocess.Popen(line, cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        for printed in process.stdout:
            print(printed, end="", flush=True)
            text += printed
    if not process.returncode and "\nSkipped:" not in text:
        RESULTS.mkdir(exist_ok=True)
        (draft := RESULTS / f"{name}.draft").write_text(text)
        draft.replace(RESULTS / f"{name}.md")
    return not process.returncode


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help="such as router, accuracy.ope, speed, or all"
    )
    parser.add_argument("--list", action="store_true", help="show each part and its commit, and run nothing")
    options, parts = parser.parse_args(arguments), all_parts()
    names = {name: {name, name.partition(".")[0], "all"} for name in parts}
    if unknown := set(options.parts).difference(*names.values()):
        parser.error(f"there is no part {min(unknown)}; --list names them")
    wanted = [
        name for name in parts if (names[name] & {*options.parts} if options.parts else not heading(name))
    ]
    failed = []
    if not options.list:
        if any(name.startswith(("accuracy.", "speed.")) for name in wanted):
            peers.install()
        failed = [name for name in wanted if not run(name, *parts[name])]
    for name in parts:
        found = (heading(name) or f"{name}, no result").removeprefix("## ")
        print(found + " (failed just now)" * (name in failed))
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
