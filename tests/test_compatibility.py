"""What programs written against each release rely on. Each release wrote its own list: never rewrite one."""

import csv
import io
import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from gvss_cli.cli.app import build_app

FROZEN = Path(__file__).with_name("frozen")
STORES = {"0.1": "store-1", "0.2": "store-0.2"}
RELEASED = {release: json.loads((FROZEN / f"release-{release}.json").read_text()) for release in STORES}

# The changelog gives the upgrade step for these, which gvss.drift-test/2 no longer has.
SCAN_REPEATS = {"first_alarm", "change_time", "cells", "rows"}
REMOVED = (".comparisons[].paired", *(f".scans[].{name}" for name in SCAN_REPEATS))


def each(part):
    return [(release, name) for release, listed in RELEASED.items() for name in listed[part]]


def keys_of(value, path=""):
    if isinstance(value, dict):
        return {
            key
            for name, item in value.items()
            for key in {f"{path}.{name}", *keys_of(item, f"{path}.{name}")}
        }
    return {key for item in value for key in keys_of(item, f"{path}[]")} if isinstance(value, list) else set()


def gauges_of(text):
    """Each gauge's name with the names of its labels, but for `file`, which every series has gained."""
    series = re.findall(r"^(\w+)\{(.*)\}", text, re.M)
    return {
        " ".join([name, *sorted(set(re.findall(r'(\w+)="', labels)) - {"file"})]) for name, labels in series
    }


def flags_of(command):
    def takes(option):
        return "nothing" if option.is_flag else "many values" if option.multiple else "a value"

    return {flag: takes(option) for option in command.params for flag in option.opts if flag.startswith("--")}


@pytest.mark.parametrize(("release", "name"), each("flags"))
def test_every_flag_is_still_accepted(release, name):
    command = typer.main.get_command(build_app(name.split()))
    for word in name.split():
        command = command.commands[word]
    present = flags_of(command)
    for flag, took in RELEASED[release]["flags"][name].items():
        # A flag that may now be repeated still takes one value.
        assert present[flag] == took or (took, present[flag]) == ("a value", "many values")


@pytest.mark.parametrize(("release", "line"), each("lines"))
def test_every_key_column_and_gauge_is_still_there(gvss, kept_results, release, line):
    def run(*more):
        shutil.rmtree(".gvss", ignore_errors=True)
        shutil.copytree(FROZEN / STORES[release], ".gvss")
        return gvss(*shlex.split(line), *more, code=released["exit_code"])

    released = RELEASED[release]["lines"][line]
    for name, text in RELEASED[release]["files"].items():
        Path(name).write_text(text)
    monitored = ["--prometheus", "gvss.prom"] * bool(released["gauges"])
    shown = run("--format", "json", *monitored).json
    gone = (
        *(REMOVED if line.startswith("drift-test") else ()),
        *(() if shown["warnings"] else [".warnings[]"]),
    )
    assert {key for key in released["keys"].split() if not key.startswith(gone)} - keys_of(shown) == set()
    if monitored:
        assert set(released["gauges"]) <= gauges_of(Path("gvss.prom").read_text())
    if released["columns"]:
        assert set(released["columns"].split()) - (SCAN_REPEATS if "--scan" in line else set()) <= set(
            next(csv.reader(io.StringIO(run("--format", "csv").out)))
        )


def test_the_package_still_runs_as_a_module():
    ran = subprocess.run(
        [sys.executable, "-m", "gvss_cli", "--version"], capture_output=True, text=True, check=True
    )
    assert ran.stdout.startswith("gvss ")
