"""What holds for every command: settings, errors, and a light start."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from gvss_cli.cli.app import build_app
from gvss_cli.cli.main import run
from tests.logs import easy_hard


def test_help_imports_nothing_heavy():
    script = "import sys; from gvss_cli.cli.main import run; run(['--help']); print(*sys.modules)"
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "drift-test" in output and not {"duckdb", "pyarrow", "numpy", "scipy"} & set(output.split())


def test_flag_beats_environment_beats_file(gvss, monkeypatch):
    for store, n in (("by-file", 1), ("by-environment", 2), ("by-flag", 3)):
        gvss.ingest(easy_hard(n, 0), "--store", store)
    gvss.configure('store = "by-file"\nalpha = 0.1')
    assert gvss.json("status")["records"]["routing"] == 1
    monkeypatch.setenv("GVSS_STORE", "by-environment")
    assert gvss.json("status")["records"]["routing"] == 2
    assert gvss.json("status", "--store", "by-flag")["records"]["routing"] == 3
    assert [gvss.json("ope", *flag)["parameters"]["alpha"] for flag in ([], ["--alpha", "0.2"])] == [0.1, 0.2]


def test_a_configured_store_is_beside_its_file(gvss, monkeypatch):
    Path("team").mkdir()
    Path("team/gvss.toml").write_text('\ufeffstore = "logs"\r\n')
    monkeypatch.setenv("GVSS_CONFIG", "team/gvss.toml")
    gvss.ingest(easy_hard(3, 0))
    assert Path("team/logs").is_dir()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[gate]\nmargn = 0.1", "unknown key 'gate.margn'. Did you mean 'margin'?"),
        ("alpha = 5", "'alpha' is the error level"),
        ("alpha = nan", "'alpha' must be a number"),
        ('[gate]\nmargin = "0.1"', "'gate.margin' must be a number"),
        ('[gate]\ncritical = "text"', "'gate.critical' must be a list"),
        ("[gate]\nmix = { a = 20, b = 80 }", "sum to 1"),
        ("[utility]\nweights = { cost = -1 }", "'utility.ranges.cost' is required"),
        ("[utility]\nmax_latency = { share = 0.9 }", "'utility.max_latency.seconds' is required"),
        ("[routing]\nfloor = true", "'routing.floor' must be a number"),
        ("gate = 3", "'gate' must be a table"),
        ("[gate", "line 1"),
    ],
)
def test_a_bad_setting_names_its_key(gvss, text, words):
    gvss.configure(text + "\n")
    assert words in gvss("coverage", code=2).err


@pytest.mark.parametrize(
    "arguments",
    [
        ["--no-such-flag"],
        ["--alpha", "95"],
        ["--alpha", "nan"],
        ["--method", "guess"],
        ["--since", "yesterday"],
        ["--settle", "48"],
        ["--where", "provider"],
        ["--range", "1"],
        ["--metric", "cost", "--range", "1:1"],
        ["--as-of", "99"],
        ["--policy", "always:A@"],
        ["--config", "absent.toml"],
    ],
)
def test_wrong_usage_is_exit_2_and_a_json_document(gvss, arguments):
    gvss.ingest(easy_hard(3, 0))
    error = gvss.json("ope", *arguments, code=2)["error"]
    assert error["code"] and error["message"]


def test_a_crash_is_exit_5(gvss, monkeypatch, capsys):
    monkeypatch.setattr("gvss_cli.store.records.open_records", lambda *_: 1 / 0)
    assert run(["coverage"]) == 5
    assert "bug in gvss" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "guess"),
    [
        (["covrage"], "coverage"),
        (["coverage", "--where", "task_cel=easy"], "task_cell"),
        (["coverage", "--where", "task_cell=eazy"], "easy"),
        (["coverage", "--where", "provider=a"], "A"),
        (["drift-test", "A", "b"], "B"),
    ],
)
def test_a_slip_gets_a_guess(gvss, arguments, guess):
    gvss.ingest(easy_hard(20, 0))
    assert f"Did you mean '{guess}'?" in gvss(*arguments).err


@pytest.mark.slow
def test_every_help_ends_with_an_example(gvss):
    for name in (command.name for command in build_app().registered_commands):
        assert "Example: gvss" in "".join(gvss(name, "--help", code=0).out.strip().splitlines()[-2:])


def test_help_shows_the_common_options_first_and_no_value_for_a_switch(gvss):
    first = gvss("drift-test", "--help", code=0).out.partition("More options")[0]
    assert re.findall(r"^\W+(--[\w-]+)  ", first, re.M)[:4] == [
        "--baseline",
        "--candidate",
        "--file",
        "--metric",
    ]
    assert "--tv-margin" not in first
    for line in ([], ["models"], ["models", "list"], ["drift-test"]):
        assert not re.search(r"<(bool|str|list)", gvss(*line, "--help", code=0).out)


def test_the_shell_completes_commands():
    asked = {"_GVSS_COMPLETE": "complete_bash", "COMP_WORDS": "gvss dr", "COMP_CWORD": "1"}
    result = subprocess.run([sys.executable, "-m", "gvss_cli"], env=os.environ | asked, capture_output=True)
    assert result.stdout.split() == [b"drift-test"]


def test_a_store_under_an_unknown_users_home_is_refused(gvss):
    gvss.configure('store = "~nosuchuser/store"')
    assert "~nosuchuser" in gvss("coverage", code=2).err
