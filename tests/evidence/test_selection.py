"""Which records answer a question, and how unknown rewards count."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from tests.logs import by, dated, holds, live, suite

ANY = {"all": (1, 0.8)}


def logged(gvss, *options, code=0):
    return gvss.json("ope", "--policy", "logged", *options, code=code)["policies"][0]


def sparsely_scored(version, n, failure_rate, seed=0, rated=False):
    """5% of the calls that worked are scored, with mean 0.8."""
    rng, records = np.random.default_rng(seed), []
    for record in live(version, ANY, n, seed):
        if rng.random() < failure_rate:
            records.append(record | {"reward": None, "failure_status": "timeout"})
        elif rng.random() < 0.05:
            records.append(record | ({"rating_probability": 0.05} if rated else {}))
        else:
            records.append(record | {"reward": None})
    return records


def test_unknown_rewards_are_the_worst_case_by_default(gvss):
    gvss.ingest(sparsely_scored("1", 10_000, 0.1))
    found = logged(gvss, code=3)
    assert found["estimate"] is None and "--missing random" in found["next_step"]
    assert found["interval"] == pytest.approx([0.036, 0.891], abs=0.015)


def test_missing_at_random_does_not_overweight_failures(gvss):
    gvss.ingest(sparsely_scored("1", 10_000, 0.1))
    result = gvss("ope", "--policy", "logged", "--missing", "random", "--format", "json", code=0)
    found = result.json["policies"][0]
    assert found["estimate"] == pytest.approx(0.72, abs=0.015) and holds(found["interval"], 0.72)
    assert (
        "missing_at_random" in result.warnings and found["n"] + result.json["excluded"]["unscored"] == 10_000
    )
    model = gvss.json("fit", "--missing", "random")["models"][0]
    assert gvss.json("models", "show", model["id"])["cells"][0]["estimate"] == pytest.approx(0.72, abs=0.015)


def test_a_logged_rating_probability_needs_no_assumption(gvss):
    gvss.ingest(sparsely_scored("1", 10_000, 0.1, rated=True))
    found = logged(gvss)
    assert found["estimate"] == pytest.approx(0.72, abs=0.015) and holds(found["interval"], 0.72)


def test_rating_probabilities_that_differ_are_weighed(gvss):
    good = [{"provider": "A", "reward": 0.9, "rating_probability": 0.1}] * 100 + [{"provider": "A"}] * 900
    gvss.ingest(good + [{"provider": "A", "reward": 0.1, "rating_probability": 1}] * 1000)
    assert logged(gvss)["estimate"] == pytest.approx(0.5)


def test_a_rating_probability_that_does_not_explain_the_gaps_is_not_trusted(gvss):
    gvss.ingest([{"provider": "A", "reward": 1, "rating_probability": 0.5}] * 100 + [{"provider": "A"}] * 900)
    assert (
        "rating_probability_unused" in gvss("ope", "--policy", "logged", "--format", "json", code=3).warnings
    )


@pytest.mark.slow
@pytest.mark.parametrize(("failure_rate", "code"), [(0.1, 0), (0.3, 1)])
def test_the_gate_on_sparse_scores(gvss, failure_rate, code):
    gvss.ingest(sparsely_scored("1", 40_000, 0.1) + sparsely_scored("2", 40_000, failure_rate, seed=1))
    assert "--missing random" in gvss("drift-test", "flux@1", "flux@2", code=3).out
    found = gvss.json("drift-test", "flux@1", "flux@2", "--missing", "random", code=code)["comparisons"][0]
    assert holds(found["overall"]["interval"], 0.8 * (0.1 - failure_rate))
    assert found["overall"]["estimate"] == pytest.approx(0.8 * (0.1 - failure_rate), abs=0.015)


def test_a_partly_scored_suite_keeps_failures_in_proportion(gvss):
    scores = [0.8 if index % 10 == 0 else None for index in range(2000)]
    new = [
        r | {"reward": None, "failure_status": "error"} if i >= 1600 else r
        for i, r in enumerate(suite("2", scores))
    ]
    gvss.ingest(suite("1", scores) + new)
    found = gvss.json("drift-test", "flux@1", "flux@2", "--missing", "random", code=1)["comparisons"][0]
    assert found["overall"]["estimate"] == pytest.approx(-0.16)
    value = gvss.json("ope", "--policy", "always:flux@2", "--missing", "random")["policies"][0]
    assert value["estimate"] == pytest.approx(0.64)


def test_settle_leaves_out_young_records_scored_or_not(gvss):
    young = (datetime.now(UTC) - timedelta(hours=1)).isoformat()
    recent = [
        {"provider": "flux", "provider_version": "1", "time": young, "reward": r} for r in [0, None] * 100
    ]
    gvss.ingest(dated(live("1", ANY, 500), -3000) + recent)
    logged(gvss, code=3)
    result = gvss.json("ope", "--policy", "logged", "--settle", "48h")
    assert result["excluded"] == {"unsettled": 200}
    assert result["policies"][0]["estimate"] == pytest.approx(0.8, abs=0.02)


def test_evaluators_are_not_pooled_and_failures_stay_in_proportion(gvss):
    def period(version, mean, day):
        records = live("1", {"all": (1, mean)}, 2000, day, evaluator="judge", evaluator_version=version)
        failure = {"provider": "flux", "provider_version": "1", "failure_status": "timeout"}
        return dated([failure if index % 10 == 5 else record for index, record in enumerate(records)], day)

    gvss.ingest(period("1", 0.9, 0) + period("2", 0.5, 1))
    result = gvss.json("ope", "--policy", "logged")
    assert result["parameters"]["evaluator"] == "judge@2" and result["excluded"] == {"other_evaluator": 2000}
    assert result["policies"][0]["estimate"] == pytest.approx(0.45, abs=0.01)
    assert logged(gvss, "--evaluator", "judge@1")["estimate"] == pytest.approx(0.81, abs=0.01)
    assert logged(gvss, "--pool-versions")["estimate"] == pytest.approx(0.63, abs=0.01)
    assert "Did you mean 'judge@" in gvss("ope", "--evaluator", "judg@1", code=2).err


def test_evaluators_that_split_the_traffic(gvss):
    strict, kind = (
        live("1", {"all": (1, mean)}, 1000, evaluator=name) for name, mean in (("strict", 0.4), ("kind", 0.9))
    )
    gvss.ingest(record for pair in zip(strict, kind, strict=True) for record in pair)
    assert logged(gvss, "--evaluator", "strict")["estimate"] == pytest.approx(0.4, abs=0.015)


@pytest.mark.slow
def test_a_later_review_of_chosen_requests_does_not_stand_for_the_rest(gvss):
    gvss.ingest(
        {"id": str(i), "provider": "A", "reward": float(i % 10 > 0), "evaluator": "auto"} for i in range(1000)
    )
    gvss.ingest({"routing_id": str(i), "reward": 0.1, "evaluator": "human"} for i in range(0, 1000, 10))
    assert logged(gvss, "--evaluator", "auto")["estimate"] == pytest.approx(0.9)
    assert logged(gvss)["estimate"] == pytest.approx(0.9)
    assert logged(gvss, "--evaluator", "human", code=3)["estimate"] is None


def test_encoders_are_not_pooled(gvss):
    old, new = (
        live("1", ANY, 300, encoder_version="e1"),
        live("1", {"all": (1, 0.3)}, 1200, encoder_version="e2"),
    )
    gvss.ingest(dated(old + new))
    result = gvss.json("ope", "--policy", "logged")
    assert result["parameters"]["encoder_version"] == "e2" and result["excluded"] == {"other_encoder": 300}


def test_later_attempts_and_stages_are_left_out(gvss):
    first = {"provider": "A", "reward": 0, "attempt": 1}
    gvss.ingest(
        [first] * 10 + [first | {"attempt": 2, "reward": 1}] * 4 + [first | {"stage": 2, "reward": 1}] * 3
    )
    result = gvss.json("ope", "--policy", "logged")
    assert (
        result["excluded"] == {"later_attempt": 4, "later_stage": 3}
        and result["policies"][0]["estimate"] == 0
    )


@pytest.mark.slow
def test_the_current_version_is_not_the_canary_and_follows_a_rollback(gvss):
    def current(*options):
        found = gvss("ope", "--policy", "always:flux", "--format", "json", *options).json
        return found["policies"][0]["providers"]

    canary = [r | {"provider_version": "2"} if i % 10 == 9 else r for i, r in enumerate(live("1", ANY, 2000))]
    gvss.ingest(dated(canary))
    assert current() == current("--where", "provider_version=2") == ["flux@1"]
    gvss.ingest(dated(live("2", ANY, 2000), 1))
    assert current() == ["flux@2"]
    gvss.ingest(dated(live("1", ANY, 600, 1), 2))
    assert current() == ["flux@1"] and current("--as-of", "2") == ["flux@2"]
    gvss.configure("[current]\nflux = 1.10")
    assert current() == ["flux@1.10"]


def test_the_utility_is_reported_in_its_own_units(gvss):
    gvss.ingest(suite("1", [0.9] * 500, cost=0.02) + suite("2", [0.95] * 500, cost=0.1))
    gvss("drift-test", "flux@1", "flux@2", code=0)
    gvss.configure("[utility]\nweights = { reward = 1, cost = -2 }\nranges = { cost = [0, 0.2] }")
    found = gvss.json("drift-test", "flux@1", "flux@2", code=1)["comparisons"][0]
    assert found["overall"]["estimate"] == pytest.approx(0.75 - 0.86)
    values = by("policy", gvss.json("ope", "--policy", "always:flux@1")["policies"])
    assert values["always:flux@1"]["estimate"] == pytest.approx(0.86)


def test_one_evaluators_acceptance_does_not_overrule_the_chosen_ones(gvss):
    gvss.ingest([{"id": str(i), "provider": "flux", "evaluator": "A", "accepted": True} for i in range(20)])
    gvss.ingest([{"routing_id": str(i), "evaluator": "B", "accepted": False} for i in range(20)])
    for evaluator, mean in (("A", 1), ("B", 0)):
        assert gvss.json("capability", "--evaluator", evaluator)["cells"][0]["estimate"] == mean
