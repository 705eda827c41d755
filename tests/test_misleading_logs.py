"""Logs in which the plain figure is wrong, each with its truth."""

from pathlib import Path

import numpy as np
import pytest

from tests.logs import by, causes, dated, holds, live


def calls(provider, n, reward, propensity=0.5, **fields):
    return [{"provider": provider, "propensity": propensity, "reward": reward} | fields] * n


def test_a_gain_over_a_router_that_is_gone_passes_no_gate(gvss):
    def period(version, reward, n, *days):
        return dated(calls("A", n, reward, provider_version=version), *days) + dated(
            calls("B", n, 0.7), *days
        )

    gvss.ingest(period("1", 0.3, 2000, 0, 12) + period("2", 0.9, 1000, 12, 6))
    gated = ("ope", "--policy", "always:B", "--require-gain", "0.02")
    assert causes(gvss.json(*gated, code=3)["policies"][0]) == ["changed"]
    gvss(*gated, "--since", "2026-03-13", code=1)
    gvss(*gated, "--until", "2026-03-13", code=0)


def test_a_cost_cap_holds_on_all_of_a_cells_requests(gvss):
    cheap = calls("A", 900, 0.9, 0.9, cost=0.02) + calls("B", 100, 0.5, 0.1, cost=0.03)
    dear = calls("A", 100, 0.9, 0.1, cost=0.14) + calls("B", 900, 0.5, 0.9, cost=0.03)
    gvss.ingest(cheap + dear)
    found = gvss.json("capability", "--max-cost", "0.05")
    assert by("provider", found["cells"])["A"]["cost"] == pytest.approx(0.08)
    assert found["choices"][0]["best"] == "B"
    gvss("ope", "--policy", "always:A", "--max-cost", "0.05", "--require-gain", "0", code=1)


def test_fallback_on_sparse_scores_whose_rate_differs_by_cell(gvss):
    rng, records = np.random.default_rng(0), []
    for job in range(6000):
        cell, scored, rescue = ("x", 0.9, 0.8) if job % 2 else ("y", 0.1, 0.2)
        for attempt, (provider, rate) in enumerate((("A", 0.3), ("B", rescue), ("C", 0.5)), 1):
            worked = rng.random() < rate
            reward = int(worked) if rng.random() < scored else None
            records.append(
                {
                    "provider": provider,
                    "lineage_id": job,
                    "attempt": attempt,
                    "task_cell": cell,
                    "reward": reward,
                }
            )
            if worked:
                break
    gvss.ingest(records)
    (pair,) = gvss.json("fallback", "--missing", "random")["pairs"]
    assert holds(pair["interval"], 0.5) and pair["conditional"] == pytest.approx(0.5, abs=0.04)


def test_the_survivors_of_a_stage_give_it_no_credit(gvss):
    records = []
    for job in range(300):
        first = {"provider": "A", "lineage_id": f"long-{job}", "stage": 1}
        second = first | {"provider": "B", "stage": 2, "reward": 0.8}
        records += [first | {"failure_status": "timeout"}] if job % 5 < 2 else [first, second]
        records.append({"provider": "B", "lineage_id": f"short-{job}", "stage": 1, "reward": 0.6})
    gvss.ingest(records)
    stages = [stage for stage in gvss.json("attribute")["stages"] if len(stage["path"]) == 2]
    assert [stage["contribution"] for stage in stages] == [None, None]


@pytest.mark.parametrize(
    ("later", "cause"),
    [
        (calls("A", 950, 0.9, 0.95, cost=0.1) + calls("B", 50, 0.5, 0.05, cost=0.01), "A breaks a limit"),
        (
            calls("A", 500, 0.9, task_cell="new") + calls("B", 500, 0.1, task_cell="new"),
            "a worse version in new",
        ),
    ],
)
def test_later_records_can_refute_a_policy_whose_scores_held(gvss, later, cause):
    gvss.ingest(calls("A", 200, 0.9, cost=0.02) + calls("B", 200, 0.5, cost=0.01))
    gvss("fit", "policy", "--max-cost", "0.05", code=0)
    gvss.ingest(later)
    assert cause in gvss.json("stale", code=1)["models"][0]["reason"]


def test_failures_do_not_outweigh_a_sparsely_scored_provider(gvss):
    sparse = calls("B", 15, None, failure_status="error") + calls("B", 15, 0.95) + calls("B", 120, None)
    gvss.ingest(calls("A", 900, 0.55) + sparse)
    assert "--missing random" in gvss("fit", "policy", code=3).err


def test_a_rare_choice_is_thin_before_it_carries_half_the_weight(gvss):
    usual = calls("B", 1500, 1, task_cell="x") + calls("A", 1500, 1, task_cell="x")
    gvss.ingest(usual + calls("B", 3, 1, 0.002, task_cell="y") + calls("A", 3000, 1, 0.998, task_cell="y"))
    assert by("code", gvss.json("audit")["findings"])["thin_overlap"]["severity"] == "warning"


def test_a_lone_provider_with_no_score_is_not_best(gvss):
    gvss.ingest(calls("A", 20, None, 1))
    assert gvss.json("capability", code=3)["choices"][0]["best"] is None


@pytest.mark.parametrize(
    "declared",
    ["[gate]\nlargest_cost = 0.1", "[utility]\nweights = {reward = 1}\nranges = {cost = [0, 0.05]}"],
)
def test_a_cost_beyond_its_declared_range_counts_in_full(gvss, declared):
    cells = {"all": (1, 0.8)}
    gvss.configure(declared)
    gvss.ingest(dated(live("1", cells, 1000)) + dated(live("2", cells, 1000, cost=0.5), 1))
    (found,) = gvss.json("drift-test", "flux", "--max-cost", 0.08, code=1)["comparisons"]
    assert found["limits"][0]["estimate"] == pytest.approx(0.5)


def test_failing_at_once_is_not_being_quick(gvss):
    cells = {"all": (1, 0.8)}
    broken = live("2", cells, 300, latency=0.1, reward=None, failure_status="error")
    gvss.ingest(dated(live("1", cells, 300, latency=5)) + dated(broken, 1))
    gvss("drift-test", "flux", "--metric", "latency", "--range", "30:0", code=1)


def test_an_outage_with_no_version_is_not_the_current_version(gvss):
    outage = [{"provider": "flux", "failure_status": "timeout"}] * 700
    gvss.ingest(dated(live("1", {"all": (1, 0.8)}, 1000)) + dated(outage, 1))
    gvss("fit", "policy", code=0)
    assert gvss.json("route")["provider_version"] == "1"


def test_two_files_with_the_same_ids_keep_their_own_outcomes(gvss):
    def scored(reward):
        requests = [{"id": f"r{i}", "prompt_id": f"p{i}", "provider": "flux"} for i in range(60)]
        return gvss.write(requests + [{"routing_id": f"r{i}", "reward": reward} for i in range(60)])

    result = gvss.json("drift-test", "--baseline", scored(0.9), "--candidate", scored(0.4), code=1)
    assert result["comparisons"][0]["overall"]["estimate"] == pytest.approx(-0.5)


def test_a_scan_that_cannot_see_is_no_green_check(gvss):
    gvss.ingest(dated(live("1", {"all": (1, 0.8)}, 300, reward=None), 0, 10))
    gvss("drift-test", "--scan", "--junit", "junit.xml", "--prometheus", "gvss.prom", code=3)
    assert "Too many rewards are unknown" in Path("junit.xml").read_text()
    assert "gvss_drift_alarm{" not in Path("gvss.prom").read_text()


def test_two_files_given_as_names_are_pointed_to_their_options(gvss):
    for name in ("old.csv", "new.csv"):
        Path(name).write_text("prompt_id,reward\np,1\n")
    assert "--baseline FILE" in " ".join(gvss("drift-test", "old.csv", "new.csv", code=4).err.split())
