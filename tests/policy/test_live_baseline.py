"""A policy is judged as it would be served, against the one that is live."""

import json
from pathlib import Path

import numpy as np
import pytest

import gvss as api
from benchmarks import nightly
from benchmarks.accuracy.commands import times, trials
from gvss_cli.policy.beliefs import across_cells
from tests.logs import dated, holds

MEANS = {"a": 0.8, "b": 0.6, "c": 0.4}
EVEN, LIVE = {"a": 0.5, "b": 0.5}, {"a": 0.9, "b": 0.1}


def served(chances, version, first_day, n=2000, means=MEANS, **fields):
    """Exactly as many requests go to each provider as it is due, in a random order, and each earns its mean."""
    names = [name for name, chance in chances.items() for _ in range(round(n * chance))]
    logged = {"probabilities": chances, "policy_version": version} | fields
    order = np.random.default_rng(first_day).permutation(names).tolist()
    return dated(
        [logged | {"provider": p, "propensity": chances[p], "reward": means[p]} for p in order], first_day
    )


def gain(gvss, shares, code, required=0):
    Path("new.json").write_text(json.dumps({"*": shares}))
    return gvss.json("ope", "--policy", "new.json", "--require-gain", required, code=code)["policies"][0]


@pytest.mark.slow
def test_the_gain_is_over_the_live_policy_on_all_of_the_log(gvss):
    gvss.ingest(served(EVEN, "old", 0, 8000) + served(LIVE, "live", 1, 200))
    worse = gain(gvss, {"a": 0.7, "b": 0.3}, code=1)
    assert (worse["baseline"], worse["n"]) == ("live", 8200)
    assert worse["gain"]["estimate"] == pytest.approx(-0.2 * 0.2) and holds(worse["gain"]["interval"], -0.04)
    assert gain(gvss, {"a": 1}, code=0)["gain"]["estimate"] == pytest.approx(0.1 * 0.2)
    assert gain(gvss, LIVE, code=0)["gain"] == {"estimate": 0, "interval": [0, 0]}


def test_with_no_table_in_the_log_only_the_live_policy_s_requests_count(gvss):
    gvss.ingest(served(EVEN, "old", 0, 8000) + served(LIVE, "live", 1), "--drop", "probabilities")
    found = gvss("ope", "--policy", "uniform", "--require-gain", 0, "--format", "json").json
    assert found["verdict"] != "pass" and found["policies"][0]["n"] == 2000
    assert found["policies"][0]["gain"]["estimate"] == pytest.approx(-0.08)


def test_a_share_for_a_provider_that_is_down_goes_to_the_others(gvss):
    every, without_a = {"a": 0.5, "b": 0.25, "c": 0.25}, {"b": 0.5, "c": 0.5}
    gvss.ingest(served(every, "live", 0) + served(without_a, "live", 1) + served(every, "live", 2, 4000))
    found = gain(gvss, {"a": 0.8, "b": 0.15, "c": 0.05}, code=0)
    assert found["estimate"] == pytest.approx(0.75 * 0.75 + 0.25 * 0.55)
    assert found["gain"]["estimate"] == pytest.approx(0.75 * 0.1 + 0.25 * 0.05)


def test_a_provider_that_was_never_offered_could_be_anything(gvss):
    gvss.ingest(served(LIVE, "live", 0))
    low, high = gain(gvss, {"a": 0.45, "b": 0.05, "c": 0.5}, code=3)["gain"]["interval"]
    assert low <= -0.5 * 0.78 and high >= 0.5 * 0.22


def missed(store, rng):
    """Busy users who stick to a provider, a daily cycle, a small cell, and three policies in turn."""
    n, user = 3000, rng.choice(600, 3000, p=(busy := rng.lognormal(0, 1, 600)) / busy.sum())
    day, cell = np.sort(3 * rng.random(n)), np.where(rng.random(n) < 0.03, "small", "big")
    chance = np.array([0.5, 0.2, 0.9])[day.astype(int)]
    is_a = rng.random(600)[user] < chance
    mean = 0.5 + 0.2 * is_a + 0.1 * np.sin(2 * np.pi * day) + rng.uniform(-0.15, 0.15, 600)[user]
    log = {"time": times(day), "task_cell": cell, "user_id": user.astype(str), "sticky": True}
    log |= {"provider": np.where(is_a, "a", "b"), "propensity": np.where(is_a, chance, 1 - chance)}
    log |= {"probabilities": [json.dumps({"a": p, "b": 1 - p}) for p in chance.tolist()]}
    store.ingest(
        log | {"policy_version": day.astype(int).astype(str), "reward": 1.0 * (rng.random(n) < mean)}
    )
    (policy := store.folder / "new.json").write_text('{"*": {"a": 0.4, "b": 0.6}}')
    (found,) = store.run("ope", "--policy", policy, "--require-gain", -1)["policies"]
    low, high = found["gain"]["interval"]
    return not low <= -0.5 * 0.2 <= high, high - low


@pytest.mark.slow
@pytest.mark.rates
def test_the_interval_holds_the_true_gain():
    misses, widths = zip(*trials(missed, "live baseline", 20), strict=True)
    assert sum(misses) <= 1 and max(widths) < 0.5


@pytest.mark.slow
def test_an_unproven_change_is_published_in_part(gvss):
    gvss.ingest(served({"a": 0.05, "b": 0.95}, "live", 0, 400))
    found = gvss.json("fit", "policy", "--publish", "policy.json", "--require-gain", -0.05)
    published, step = json.loads(Path("policy.json").read_text()), found["step"]
    whole = gvss.json("models", "show", published["parent_model_id"])["model"]["probabilities"]["all"]
    assert 0.05 <= step < 1 and -0.05 <= found["held_back"]["gain"]["interval"][0] < -0.045
    assert published["probabilities"]["all"]["a"] == pytest.approx(
        step * whole["a"] + (1 - step) * 0.05, abs=1e-5
    )
    assert gvss.json("fit", "policy", "--publish", "policy.json", "--require-gain", 0.01, code=3)["step"] == 1
    gvss("fit", "policy", "--strategy", "ucb", code=0)
    assert [model["id"] for model in gvss("stale", "--format", "json").json["models"]] == [published["id"]]


@pytest.mark.slow
def test_no_retry_goes_to_a_provider_that_a_limit_rules_out(gvss):
    gvss.ingest(
        [record | {"cost": 1 + (record["provider"] == "a")} for record in served(EVEN, "live", 0, 200)]
    )
    assert (
        gvss.json("fit", "policy", "--max-cost", 1.5, "--publish", "policy.json", "--require-gain", 0)["cost"]
        == 1
    )
    with api.Router("logs", "policy.json", ["a", "b"]) as router:
        for cell in ("all", "new"):
            with pytest.raises(api.NoProviderError):
                router.choose(retry_of=router.choose(cell))


@pytest.mark.parametrize(
    ("answers", "failed"), [("every call", 150), ("only scored calls", 0), ("only b", 0)]
)
def test_a_choice_with_no_answer_has_failed_if_others_got_theirs(gvss, answers, failed):
    """Every fourth call to a hangs, and a third of the others are rated. The last hour has only b."""
    requests = dated([{"id": i, "provider": "ab"[i % 2 or i >= 1200]} for i in range(1260)])
    outcomes = []
    for request in (request for request in requests if request["id"] % 8 or request["provider"] == "b"):
        is_rated = request["id"] % 3 == 0
        is_timed = {"every call": True, "only scored calls": is_rated, "only b": request["provider"] == "b"}[
            answers
        ]
        said = ({"latency": 2} if is_timed else {}) | ({"reward": 1} if is_rated else {})
        outcomes += [said | {"routing_id": request["id"], "time": request["time"]}] if said else []
    gvss.ingest(requests + outcomes)
    found = gvss("capability", "--missing", "random", "--format", "json")
    (a,) = (cell for cell in found.json["cells"] if cell["provider"] == "a")
    assert a["failure_rate"] == pytest.approx(failed / 600) and (
        "unanswered_calls" in found.warnings
    ) == bool(failed)


def test_a_new_cell_expects_each_version_s_usual_lead():
    mean, n = np.array([[0.8, 0.5], [0.6, 0.3], [0.7, 0.4]]), np.full((3, 2), 1e6)
    expected, firmness = across_cells(n, mean, mean)
    assert expected[-1] == pytest.approx([0.7, 0.4]) and expected[0] @ [1, -1] == pytest.approx(0.3)
    # The variance is the cell's own part, and that of a mean of the other cells' parts.
    assert 1 / firmness[-1] == pytest.approx(0.01 * (1 + 1 / 3), rel=0.01)
    assert 1 / firmness[0] == pytest.approx(0.01 * (1 + 1 / 2), rel=0.01)
    assert (
        not across_cells(n[:1], mean[:1], mean[:1])[1][0].any()
        and not across_cells(0 * n, 0 * mean, 0 * mean)[1].any()
    )


@pytest.mark.slow
@pytest.mark.parametrize("trial", nightly.EVENTS.values())
@pytest.mark.rates
def test_the_nightly_loop_mends_itself(trial):
    assert trial(0)
