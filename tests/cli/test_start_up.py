"""What a command does without, so that it starts quickly."""

import subprocess
import sys

import pytest
import typer

from gvss_cli.cli.app import build_app, run_in_typer
from gvss_cli.cli.catalogue import COMMANDS, named_command
from gvss_cli.cli.parsing import Call
from gvss_cli.core.errors import UsageError
from tests.cli import every_command

ODD_TEXTS = [
    "3",
    "-0.5",
    "1e3",
    "1.0",
    "1_0",
    " 2",
    "nan",
    "٣",
    "",
    "-",
    "--",
    "--help",
    "a=b",
    "~/é",
    "json",
    "JSON",
]


@pytest.fixture
def calls(monkeypatch):
    """The values that typer runs a command with."""
    found = []
    monkeypatch.setattr(Call, "run", lambda _, values: found.append(values) or 0)
    return found


@pytest.mark.parametrize("line", every_command.COMMANDS)
def test_a_sound_line_needs_no_typer(calls, line):
    words = [*every_command.arguments(line, {}), "--quiet", "--format=csv", "--format", "json"]
    run_in_typer(words)
    assert calls == [Call(named_command(words), words).plain_values()]


@pytest.mark.parametrize("name", COMMANDS)
def test_a_line_is_read_as_typer_reads_it_or_is_left_to_typer(calls, name):
    cli, call = typer.main.get_command(build_app(name.split())), Call(name, ())
    required = ["routing" for item in call.own if item.default is item.empty]
    one_of_each_type = {call._type_of(flag): flag for flag in call.options}.values()
    endings = [[flag] for flag in call.options] + [["--"], ["--", "--quiet"], ["a", "b", "c"]]
    for text in ODD_TEXTS:
        endings += [[text], *([flag, text, f"{flag}={text}"] for flag in one_of_each_type)]
    for ending in endings:
        call.line = [*name.split(), *required, *ending]
        if values := call.plain_values():
            cli.main(call.line, standalone_mode=False)
            assert repr(sorted(calls.pop().items())) == repr(sorted(values.items())), call.line


@pytest.mark.parametrize(
    "line", ["ope --alpha x", "ope --polcy a", "ope --policy", "ope --quiet=1", "models show"]
)
def test_typer_explains_a_mistake(line):
    assert Call(named_command(line.split()), line.split()).plain_values() is None
    with pytest.raises(UsageError, match="--help"):
        run_in_typer(line.split())


def test_the_gate_on_two_files_loads_no_package_that_it_does_not_use(tmp_path):
    (file := tmp_path / "run.csv").write_text(
        "prompt_id,reward\n" + "".join(f"p{n},0.5\n" for n in range(400))
    )
    line = [sys.executable, "-v", "-m", "gvss_cli", "drift-test", "--baseline", file, "--candidate", file]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    loaded = {
        row.split("'")[1].split(".")[0] for row in done.stderr.splitlines() if row.startswith("import '")
    }
    assert "duckdb" in loaded and not loaded & {"pandas", "polars", "pydantic", "scipy", "typer"}
