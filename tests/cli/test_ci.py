"""Output files, gate rules, and behaviour under cron."""

import os
import signal
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from junitparser import JUnitXml
from prometheus_client.parser import text_string_to_metric_families

from gvss_cli.core.errors import Exit
from gvss_cli.core.results import Verdict
from gvss_cli.render.ci import junit_text
from gvss_cli.render.signals import CheckOutcome
from tests.logs import by, dated, easy_hard, live, suite

PAIR = ("flux@1", "flux@2")
FILES = ("--junit", "out/junit.xml", "--summary", "out/summary.md", "--prometheus", "out/gvss.prom")
GVSS = [sys.executable, "-m", "gvss_cli"]


def cases():
    return {case.name: case for group in JUnitXml.fromfile("out/junit.xml") for case in group}


def gauges(name):
    families = text_string_to_metric_families(Path("out/gvss.prom").read_text())
    return [sample for family in families for sample in family.samples if sample.name == f"gvss_{name}"]


def test_a_failing_gate_writes_every_file(gvss):
    gvss.ingest(suite("1", [1] * 300, "text") + suite("2", [0.5] * 299 + [0], "text"))
    for _ in range(2):
        gvss("drift-test", *PAIR, *FILES, code=1)
    assert not cases()["verdict"].is_passed and "text-299" in cases()["verdict"].result[0].text
    assert "worse" in cases()["cell text"].result[0].message
    summary = Path("out/summary.md").read_text()
    assert summary.count("**FAIL: ") == 2 and "| text-299 |" in summary
    assert {s.labels["verdict"]: s.value for s in gauges("drift_verdict")} == {
        "pass": 0,
        "fail": 1,
        "inconclusive": 0,
    }
    assert gauges("drift_change")[0].value == pytest.approx(-150.5 / 300)
    assert gauges("last_run_timestamp_seconds")[0].value == pytest.approx(time.time(), abs=300)
    assert sorted(path.name for path in Path("out").iterdir()) == ["gvss.prom", "junit.xml", "summary.md"]


@pytest.mark.parametrize("command", ["drift-test", "stale", "ope", "audit"])
def test_an_error_replaces_the_last_good_files(gvss, command):
    gvss(command, *FILES, code=4)
    assert "no store" in cases()["verdict"].result[0].message.lower()
    assert gauges("exit_code")[0].value == 4 and f"## gvss {command}" in Path("out/summary.md").read_text()


@pytest.mark.parametrize("flag", ["--junit", "--summary", "--prometheus"])
def test_an_unwritable_path_is_exit_4_and_the_verdict_still_shows(gvss, flag):
    gvss.ingest(suite("1", [1] * 100) + suite("2", [0] * 100))
    Path("folder").mkdir()
    result = gvss("drift-test", *PAIR, flag, "folder", code=4)
    assert "FAIL" in result.out and "Cannot write folder" in result.err and not list(Path().glob(".*.tmp"))


def test_an_unidentified_value_is_no_gauge(gvss):
    gvss.ingest(easy_hard(200, 0))
    gvss("ope", "--policy", "always:A", "--policy", "logged", *FILES, code=3)
    assert [sample.labels["policy"] for sample in gauges("policy_value")] == ["logged"]
    assert len(gauges("policy_value_low")) == 2 and cases()["always:A"].is_skipped


@pytest.mark.slow
def test_on_inconclusive_changes_only_the_exit_code(gvss):
    gvss.ingest(suite("1", [1] * 10) + suite("2", [1] * 10) + suite("3", [1] * 2) + suite("4", [None] * 10))
    for choice, code in (("pass", 0), ("fail", 1)):
        assert (
            gvss.json("drift-test", *PAIR, "--on-inconclusive", choice, *FILES, code=code)["verdict"]
            == "inconclusive"
        )
        assert cases()["verdict"].is_passed == (code == 0)
    for absent in (
        ["flux@1", "flux@3"],
        ["flux@1", "flux@4"],
        ["flux@1", "flux@9"],
        [*PAIR, "--where", "task_cell=x"],
    ):
        gvss("drift-test", *absent, "--on-inconclusive", "pass", code=3)


@pytest.mark.parametrize(
    ("setting", "name", "code"),
    [
        ("[gate]\nmax_failure_rate = 0.05", "failure_rate", 0),
        ("[gate]\nmax_failure_rate = 0.002", "failure_rate", 1),
        ("[gate]\nmax_failure_rate = 0.011", "failure_rate", 3),
        ("[gate]\nmax_cost = 0.05", "cost", 0),
        ("[gate]\nmax_cost = 0.03", "cost", 1),
        ("[utility]\nmax_cost = 0.03", "cost", 1),
        ("[gate]\nmax_latency = { seconds = 20, share = 0.8 }", "latency", 0),
        ("[utility]\nmax_latency = { seconds = 20, share = 0.95 }", "latency", 1),
    ],
)
def test_limits_on_the_candidate(gvss, setting, name, code):
    new = [
        record
        | {"cost": 0.04, "latency": 30 if index % 10 == 1 else 5}
        | ({"failure_status": "error"} if index % 100 == 0 else {})
        for index, record in enumerate(suite("2", [1] * 1000))
    ]
    gvss.ingest(suite("1", [1] * 1000) + new)
    gvss.configure(setting)
    (found,) = gvss.json("drift-test", *PAIR, code=code)["comparisons"]
    expected = {"failure_rate": 0.01, "cost": 0.04, "latency": 0.1}[name]
    assert by("name", found["limits"])[name]["estimate"] == pytest.approx(expected)
    assert ("over the limit" in found["reason"]) == bool(code)


def test_a_limit_on_something_that_was_not_logged_cannot_pass(gvss):
    gvss.ingest(suite("1", [1] * 500) + suite("2", [1] * 500))
    assert "Log cost" in gvss("drift-test", *PAIR, "--max-cost", "1", "--on-inconclusive", "pass", code=3).out


@pytest.mark.parametrize(
    ("policy", "gain", "code"), [("always:B", "0.01", 0), ("always:B", "0.06", 3), ("always:A", "0", 1)]
)
def test_require_gain_gates_a_router(gvss, policy, gain, code):
    gvss.ingest(easy_hard(20_000, 0.5, with_probabilities=True))
    result = gvss.json("ope", "--policy", policy, "--require-gain", gain, code=code)
    assert result["verdict"] == {0: "pass", 1: "fail", 3: "inconclusive"}[code]


def test_quiet_speaks_only_when_something_needs_attention(gvss):
    gvss.ingest(suite("1", [1] * 200) + suite("2", [1] * 200) + suite("3", [0] * 200))
    passed = gvss("drift-test", *PAIR, "--quiet", *FILES, code=0)
    assert passed.out == passed.err == "" and cases()["verdict"].is_passed
    assert "FAIL" in gvss("drift-test", "flux@1", "flux@3", "--quiet", code=1).out


def test_silence_is_a_finding(gvss):
    def served(provider, hours_ago):
        return {
            "provider": provider,
            "reward": 1,
            "time": (datetime.now(UTC) - timedelta(hours=hours_ago)).isoformat(),
        }

    gvss.ingest([served("A", 2), served("B", 30)])
    gvss("stale", "--max-silence", "24h", code=1)
    gvss("fit", code=0)
    gvss("stale", "--max-silence", "48h", code=0)
    assert "stopped arriving from B." in gvss("stale", "--max-silence", "24h", *FILES, code=1).out
    assert {s.labels["provider"]: s.value for s in gauges("silent")} == {"": 0, "A": 0, "B": 1}
    gvss("stale", "--max-silence", "24h", "--since", "25h", code=0)
    assert "the routing log" in gvss("stale", "--max-silence", "1h", code=1).out
    gvss.ingest([{"provider": "B", "reward": 1}])
    gvss("stale", "--max-silence", "24h", code=0)


def test_no_color_removes_every_escape(gvss, monkeypatch):
    gvss.ingest(easy_hard(100, 0))
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b" not in gvss("coverage", code=0).out


def test_reading_commands_write_nothing_to_the_store(gvss):
    gvss.ingest(dated(live("1", {"all": (1, 0.5)}, 50) + live("2", {"all": (1, 0.5)}, 50)))
    gvss("fit", code=0)

    def state():
        return {path: path.stat().st_mtime_ns for path in [Path(".gvss"), *Path(".gvss").rglob("*")]}

    before = state()
    for command in (
        ["status"],
        ["coverage"],
        ["ope"],
        ["drift-test"],
        ["stale"],
        ["models", "list"],
        ["verify"],
    ):
        assert gvss(*command).code in (0, 1, 3)
    assert state() == before


@pytest.mark.slow
def test_a_closed_pipe_ends_it_quietly(gvss, tmp_path):
    gvss.ingest(easy_hard(20, 0))
    Path("scratch").mkdir()
    arguments = [*GVSS, "sql", "FROM range(100000)", "--format", "csv"]
    environment = os.environ | {"TMPDIR": str(tmp_path / "scratch")}
    with subprocess.Popen(
        arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=environment
    ) as process:
        process.stdout.read(10)
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", -signal.SIGPIPE)
    assert not list(Path("scratch").iterdir())


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_a_long_query_and_leaves_no_scratch_files(gvss, tmp_path, number):
    gvss.ingest(easy_hard(20, 0))
    Path("scratch").mkdir()
    arguments = [*GVSS, "sql", "SELECT sum(hash(range)) FROM range(1000000000000)"]
    environment = os.environ | {"TMPDIR": str(tmp_path / "scratch")}
    with subprocess.Popen(
        arguments,
        stderr=subprocess.PIPE,
        env=environment,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not list(Path("scratch").glob("gvss-*")):
            time.sleep(0.05)
        time.sleep(0.5)
        process.send_signal(number)
        assert (process.stderr.read(), process.wait()) == (b"", -number)
    assert not list(Path("scratch").iterdir())


def test_two_files_from_one_command_share_no_series(gvss):
    gvss.ingest(easy_hard(200, 0.5))
    series = []
    for cell in ("easy", "hard"):
        gvss("ope", "--where", f"task_cell={cell}", "--prometheus", f"{cell}.prom")
        families = text_string_to_metric_families(Path(f"{cell}.prom").read_text())
        series += [(s.name, *sorted(s.labels.items())) for family in families for s in family.samples]
    assert len(set(series)) == len(series) > 10


def test_junit_tests_have_their_own_names_and_their_reasons_as_text():
    checks = [CheckOutcome("error", "low_coverage", Verdict.FAIL, f"In {cell}.") for cell in "ab"]
    (group,) = JUnitXml.fromstring(junit_text("audit", "Faults.", Exit.FINDING, checks, "").encode())
    found = [(case.name, case.result[0].text) for case in group][1:]
    assert found == [("low_coverage", "In a."), ("low_coverage (2)", "In b.")]


def test_a_label_holds_no_terminal_escape(gvss):
    cell = "\x1b]0;x\x07\r\x9b"
    gvss.ingest([r for version in "12" for name in (cell, "b") for r in suite(version, [1] * 30, name)])
    gvss("drift-test", "flux@1", "flux@2", "--prometheus", "gvss.prom")
    text = Path("gvss.prom").read_bytes().decode()
    assert r"\\x1b]0;x" in text and text.replace("\n", "").isprintable()
