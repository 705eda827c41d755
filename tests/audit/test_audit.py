"""`audit`: each finding where it is due, and none on a healthy log."""

import numpy as np
import pytest

from gvss_cli.audit.propensities import mismatch_findings
from gvss_cli.audit.run import task_mixes
from gvss_cli.core.names import Versioned
from gvss_cli.evidence.request_counts import Counts, Offers
from tests.logs import by, dated, easy_hard, holds
from tests.markets import EVEN, routed, without


def audited(gvss, *options, code=0):
    """Each code's worst finding."""
    return by("code", reversed(gvss.json("audit", *options, code=code)["findings"]))


def severities(gvss, *options, code=0):
    return {name: finding["severity"] for name, finding in audited(gvss, *options, code=code).items()}


def test_a_healthy_log_is_quiet_under_the_strict_setting(gvss):
    gvss.ingest(dated(routed(3000, listed=True)))
    assert audited(gvss, "--fail-on", "warning") == {}
    assert gvss("audit", "--fail-on", "warning", "--quiet", code=0).out == ""


def test_n2_selection_bias_reverses_the_ranking_and_the_correction_restores_it(gvss):
    gvss.ingest(easy_hard(6000, 0.3))
    result = gvss.json("audit")
    findings, board = by("code", result["findings"]), by("provider", result["leaderboard"])
    assert set(findings) == {"selection_bias", "ranking_reversal"}
    assert all(finding["fix"] and finding["evidence"] for finding in findings.values())
    assert findings["ranking_reversal"]["evidence"]["pairs"][0]["better"] == "B"
    assert (board["A"]["raw_rank"], board["A"]["corrected_rank"]) == (1, 2)
    assert holds(board["A"]["interval"], 0.5) and holds(board["B"]["interval"], 0.65)
    assert by("provider", result["mixes"])["A"]["distance"] == pytest.approx(0.35, abs=0.02)
    assert "Raw means put A above B" in gvss("audit", "--fail-on", "warning", code=1).out


def test_a_router_that_never_explores_gets_no_corrected_value(gvss):
    gvss.ingest(easy_hard(600, 0))
    result = gvss.json("audit", code=1)
    assert {finding["code"]: finding["severity"] for finding in result["findings"]} == {
        "deterministic_logging": "error",
        "selection_bias": "warning",
        "support_hole": "warning",
    }
    assert [standing["corrected"] for standing in result["leaderboard"]] == [None, None]


def test_missing_propensities_are_an_error_only_when_none_is_logged(gvss):
    gvss.ingest(without("propensity", routed(300)))
    assert severities(gvss, code=1) == {"missing_propensity": "error"}
    gvss.ingest(routed(300, seed=1))
    assert severities(gvss) == {"missing_propensity": "warning"}


@pytest.mark.parametrize("listed", [False, True])
def test_a_greedy_router_that_logs_one_in_n_is_caught(gvss, listed):
    claim = {"propensity": 0.5} | ({"probabilities": EVEN} if listed else {})
    gvss.ingest([record | claim for record in easy_hard(400, 0.1)])
    result = gvss.json("audit", code=1)
    assert result["findings"][0]["code"] == "propensity_mismatch"
    assert all(standing["corrected"] is None for standing in result["leaderboard"])


def test_propensities_that_are_too_large_are_a_warning(gvss):
    gvss.ingest([record | {"propensity": 0.9} for record in routed(1000)])
    finding = audited(gvss)["propensity_mismatch"]
    assert finding["severity"] == "warning"
    assert finding["evidence"]["mean_weights"]["A"] == pytest.approx(0.5 / 0.9, abs=0.06)


def test_a_filter_on_the_choice_is_no_propensity_fault(gvss):
    gvss.ingest(routed(400))
    run = gvss("audit", "--where", "provider=A", "--format", "json", code=0)
    assert run.json["findings"] == [] and "propensities_untested" in run.warnings


def test_a_few_heavy_rows_are_thin_overlap(gvss):
    rare = {"task_cell": "easy", "provider": "B", "propensity": 0.001, "reward": 1}
    gvss.ingest(
        [*routed(2000, {"A": 0.999, "B": 0.001}, ["easy"]), rare, *routed(600, cells=["hard"], seed=1)]
    )
    finding = audited(gvss)["thin_overlap"]
    assert (finding["severity"], finding["evidence"]["providers"][0]["provider"]) == ("warning", "B")


@pytest.mark.parametrize("listed", [False, True])
def test_n5_a_provider_that_stops_getting_a_cell_is_starved(gvss, listed):
    later = routed(400, {"A": 1}, ["hard"], listed=listed) + routed(400, cells=["easy"], listed=listed)
    np.random.default_rng(0).shuffle(later)
    gvss.ingest(dated(routed(400, listed=listed)) + dated(later, 1))
    pairs = audited(gvss)["starvation"]["evidence"]["pairs"]
    assert [(pair["task_cell"], pair["provider"]) for pair in pairs] == [("hard", "B")]


def test_an_upgrade_and_a_newcomer_are_no_faults(gvss):
    gvss.ingest(dated(routed(1000, {"A@1": 0.5, "B": 0.5})))
    gvss.ingest(dated(routed(1000, {"A@2": 0.4, "B": 0.4, "C": 0.2}, seed=1), 1))
    assert audited(gvss, "--fail-on", "warning") == {}


def test_a_declared_provider_with_no_traffic_is_a_cold_start(gvss):
    gvss.ingest(routed(200))
    gvss.configure('[current]\nnova = "1"')
    assert audited(gvss, "--fail-on", "warning", code=1)["cold_start"]["evidence"] == {
        "providers": ["nova@1"]
    }


@pytest.mark.parametrize("field", ["evaluator_version", "encoder_version"])
def test_providers_measured_by_different_instruments_are_mixed_versions(gvss, field):
    gvss.ingest(dated([record | {field: record["provider"].lower()} for record in routed(400)]))
    assert severities(gvss, code=1)["mixed_versions"] == "error"


def test_an_instrument_that_changed_for_everyone_is_only_noted(gvss):
    gvss.ingest(dated(routed(400, evaluator_version="1")) + dated(routed(400, evaluator_version="2"), 1))
    assert severities(gvss, "--fail-on", "warning") == {"mixed_versions": "info"}


def test_scoring_and_review_that_depend_on_the_provider_or_cell_are_selective(gvss):
    gvss.ingest(
        record
        | {"human_review": record["task_cell"] == "hard" and index % 2 == 0}
        | ({"reward": None} if record["provider"] == "B" and index % 3 else {})
        for index, record in enumerate(routed(1000))
    )
    found = [f["evidence"] for f in gvss.json("audit")["findings"] if f["code"] == "selective_feedback"]
    assert {(e["feedback"], e["by"]) for e in found} == {("evaluated", "provider"), ("reviewed", "cell")}


def test_a_models_own_labels_are_self_labels(gvss):
    step = {"action": "evaluate", "report": "pass", "failure_label": "ok"}
    gvss.ingest([step | {"id": str(index), "label_source": "model"} for index in range(5)])
    assert severities(gvss, code=1) == {"self_labels": "error"}
    gvss.ingest([step | {"label_source": "human"}])
    gvss.ingest(routed(100))
    assert severities(gvss) == {"self_labels": "warning"}


def test_one_record_is_too_little_to_find_fault_with(gvss):
    gvss.ingest(routed(1))
    assert audited(gvss, "--fail-on", "warning") == {}


def counts_of(chosen, chances, *, listed):
    """One cell and two providers. Each batch has its own chance of the first, and 100 requests."""
    n, chance = (
        np.column_stack([chosen, 100 - chosen]).ravel(),
        np.column_stack([chances, 1 - chances]).ravel(),
    )
    cell, action, age = 0 * n, np.arange(len(n)) % 2, np.arange(len(n))[::-1] // 2
    sums = {"n": n, "with_propensity": n, "inverse": n / chance, "unplaced": 0 * n, "certain": 0 * n}
    names = [Versioned("A"), Versioned("B")]
    offers = Offers(names, cell, action, age, cell, cell + 100, 100 * chance, n) if listed else None
    return Counts(["all"], names, cell, action, age, chance, sums, offers)


@pytest.mark.parametrize("listed", [False, True])
def test_an_adaptive_router_is_rarely_accused_over_many_looks(listed):
    """The tests of propensities have a fifth of the audit's alpha: here 0.05."""
    rng, alarms, caught = np.random.default_rng(0), 0, 0
    for _ in range(60):
        chances, chosen = [0.5], []
        for _ in range(20):
            chosen.append(rng.binomial(100, chances[-1]))
            chances.append(float(np.clip(chosen[-1] / 100 + rng.normal(0, 0.1), 0.1, 0.9)))
        chosen, chances = np.array(chosen), np.array(chances[:-1])
        looks = [counts_of(chosen[:end], chances[:end], listed=listed) for end in (2, 5, 10, 20)]
        alarms += any(mismatch_findings(c, 0.25, 0.1) for c in looks)
        found = mismatch_findings(counts_of(chosen, 0.7 * chances, listed=listed), 0.25, 0.1)
        caught += any(finding.severity == "error" for finding in found)
    assert alarms <= 3 and caught >= 54


def test_equal_task_mixes_are_rarely_called_different():
    rng, names, alarms = np.random.default_rng(0), [Versioned("A"), Versioned("B")], 0
    cell, action = np.divmod(np.arange(6), 2)
    for _ in range(100):
        totals = rng.multinomial(60, np.outer([0.6, 0.3, 0.1], [0.8, 0.2]).ravel(), 8).cumsum(axis=0)
        looks = (
            Counts(list("xyz"), names, cell, action, 0 * cell, cell, {"n": n}, None) for n in totals[1::3]
        )
        alarms += any(mix.differs for counts in looks for mix in task_mixes(counts, 0.05))
    assert alarms <= 5
