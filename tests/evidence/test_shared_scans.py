"""Large stores are read in fewer and cheaper scans. On a small one, those must give what the plain scans give."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from gvss_cli.store.database import Database
from gvss_cli.store.snapshot import read_snapshot
from gvss_cli.store.views import has_sparse_outcomes
from tests.logs import dated, easy_hard

COMMANDS = ["ope", "coverage", "capability", "audit", "drift-test A@1 A@2"]


def late_scores(*, unscored_cell=False):
    """An upgrade, failures, undated requests, and outcomes for a fifth of the requests, some of them twice."""
    rng, requests, outcomes = np.random.default_rng(0), [], []
    for index, record in enumerate(dated(easy_hard(1500, 0.5), days=6)):
        reward, luck = (record.pop("reward") + rng.random()) / 2, rng.random()
        version = "2" if record["provider"] == "A" and index > 700 else "1"
        requests.append(record | {"id": f"r{index}", "provider_version": version, "cost": index % 3})
        if index % 97 == 0:
            del requests[-1]["time"]
        if luck < 0.03:
            requests[-1]["failure_status"] = "timeout"
        elif luck < 0.06:
            requests[-1]["reward"] = reward
        elif unscored_cell and luck > 0.9:
            requests[-1]["task_cell"] = "rare"
        if luck < 0.2 and index % 5:
            outcomes.append({"routing_id": f"r{index}", "reward": reward, "latency": index % 7})
        if 0.19 < luck < 0.21:
            outcomes.append({"routing_id": f"r{index}", "failure_status": "moderated"})
    return requests, outcomes


def rounded(value):
    if isinstance(value, dict):
        return {key: rounded(item) for key, item in value.items()}
    if isinstance(value, list):
        return [rounded(item) for item in value]
    return round(value, 8) if isinstance(value, float) else value


def as_if_large(patch):
    patch.setattr("gvss_cli.store.views._MANY_REQUESTS", 0)
    patch.setattr("gvss_cli.evidence.like_requests._SAMPLED", 10)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "unscored_cell"),
    [("--missing random", False), ("--missing random", True), ("--since 2026-03-02", False)],
)
def test_shortcuts_change_no_result(gvss, monkeypatch, options, unscored_cell):
    for records in late_scores(unscored_cell=unscored_cell):
        gvss.ingest(records)

    def answers():
        runs = [gvss(*line.split(), *options.split(), "--format", "json") for line in COMMANDS]
        assert all("error" not in run.json for run in runs)
        return [rounded(run.json) for run in runs]

    with monkeypatch.context() as patch:
        patch.setattr("gvss_cli.evidence.selection.scores.ScoreWeights.totals", lambda *_: None)
        plain = answers()
    as_if_large(monkeypatch)
    assert has_sparse_outcomes(read_snapshot(Path(".gvss")))
    assert answers() == plain


@pytest.mark.parametrize("command", ["fit capability", "fit policy", "fit policy --holdout 0.3"])
def test_a_fit_has_the_same_id_without_the_surveys_digest(gvss, monkeypatch, command):
    log = dated(easy_hard(600, 0.5), days=6)
    gvss.ingest(log[:400])
    gvss.ingest([*log[400:], {"provider": "A", "task_cell": "easy", "failure_status": "timeout"}])

    def fitted(store):
        shutil.copytree(".gvss", store)
        gvss(*command.split(), "--store", store, "--out", f"{store}-out", code=0)
        artifacts = (json.loads(path.read_text()) for path in sorted(Path(f"{store}-out").glob("*.json")))
        return [(a["id"], a["records"], a["records_digest"], a["validity_interval"]) for a in artifacts]

    shared = fitted("shared")
    monkeypatch.setattr("gvss_cli.evidence.selection.scores.ScoreWeights.totals", lambda *_: None)
    assert shared and fitted("plain") == shared


def scans_of(gvss, monkeypatch, command):
    queries = []
    for name in ("rows", "arrays", "execute"):
        run = getattr(Database, name)
        monkeypatch.setattr(Database, name, lambda self, sql, run=run: queries.append(sql) or run(self, sql))
    gvss(command)
    return sum("FROM routing" in query and not query.endswith("LIMIT 1") for query in queries)


@pytest.mark.parametrize(
    ("command", "scans"), [("coverage", 1), ("ope", 2), ("audit", 2), ("capability", 2), ("fit", 2)]
)
def test_a_command_shares_its_scans(gvss, monkeypatch, command, scans):
    gvss.ingest(dated(easy_hard(600, 0.5), days=6))
    as_if_large(monkeypatch)
    assert scans_of(gvss, monkeypatch, command) == scans


@pytest.mark.parametrize(("version", "scans"), [("1", 2), ("2", 6)])
def test_stale_shares_its_scans_among_models(gvss, monkeypatch, version, scans):
    def log(first_day, version_of_a):
        records = dated(easy_hard(1400, 0.5, seed=first_day), first_day, days=6)
        return [r | {"provider_version": version_of_a if r["provider"] == "A" else "1"} for r in records]

    gvss.ingest(log(0, "1"))
    gvss("fit", code=0)
    gvss.ingest(log(6, version))
    assert scans_of(gvss, monkeypatch, "stale") == scans
