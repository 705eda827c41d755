"""`plan routing` and `plan suite`."""

from math import ceil, log

import numpy as np
import pytest
from scipy.stats import norm

from gvss_cli.core.question import Method
from gvss_cli.stats.bounds import lower_bound
from gvss_cli.stats.histogram import Histogram
from tests.logs import suite
from tests.markets import COSTS, pairs, routed, without

CLOSE = {"A": {"easy": 0.9, "hard": 0.5, "rare": 0.5}, "B": {"easy": 0.4, "hard": 0.5, "rare": 0.5}}


def test_samples_go_to_open_choices_by_traffic_and_to_holes(gvss):
    gvss.ingest(routed(1000, cells=["easy"] * 5 + ["hard"] * 3 + ["rare"] * 2, quality=CLOSE))
    result = gvss.json("plan", "routing", "--budget", 2000)
    found = pairs(result["allocations"])
    assert result["open_cells"] == ["hard", "rare"] and {cell for cell, _ in found} == {"hard", "rare"}
    assert sum(entry["samples"] for entry in found.values()) == 2000
    levels = [(entry["n"] + entry["samples"]) / entry["traffic_share"] ** (2 / 3) for entry in found.values()]
    assert max(levels) == pytest.approx(min(levels), rel=0.01)
    assert found["hard", "A"]["propensity"] + found["hard", "B"]["propensity"] == pytest.approx(1)
    assert result["cost"] == pytest.approx(sum(COSTS[name] * e["samples"] for (_, name), e in found.items()))
    newcomer = gvss.json("plan", "--budget", 30, "--provider", "A", "--provider", "nova")["allocations"]
    assert [entry["provider"] for entry in newcomer] == ["nova"] * 3


def test_following_the_plan_separates_an_open_choice(gvss):
    gvss.ingest(routed(300, {"A": 0.03, "B": 0.97}, ["easy"]))
    (entry,) = gvss.json("plan", "routing", "--budget", 100)["allocations"]
    chances, probe = (
        {entry["provider"]: entry["propensity"]},
        {"traffic": "calibration", "policy_version": "p"},
    )
    gvss.ingest(routed(entry["samples"], chances, ["easy"], seed=1, **probe))
    (choice,) = gvss.json("capability")["choices"]
    assert (choice["best"], choice["separated"], choice["randomized"]) == ("A", True, True)
    gvss("ope", "--policy", "always:B", "--traffic", "production", code=0)


def test_t3_the_certificate_counts_scored_random_samples_only(gvss):
    gvss.ingest(routed(400, policy_version="1"))
    gvss.ingest(without("reward", routed(100, seed=1, policy_version="2")))
    certificate = gvss.json("plan", "--budget", 100, "--epsilon", 0.1)["certificate"]
    needed = ceil(log(2 * 4 / 0.05) / (2 * 0.1**2))
    assert (certificate["samples_per_pair"], certificate["samples_missing"]) == (needed, 4 * needed - 400)
    errors = np.random.default_rng(0).binomial(needed, 0.5, (2000, 4)) / needed - 0.5
    assert (abs(errors).max(axis=1) > 0.1).mean() <= 0.05
    gvss.ingest(without("propensity", routed(2000, seed=2)))
    assert (
        gvss.json("plan", "--budget", 100, "--epsilon", 0.1)["certificate"]["samples_missing"] == 4 * needed
    )


def test_a_bare_plan_follows_its_options_and_then_the_store(gvss):
    gvss.ingest([{"action": "evaluate", "report": "pass", "failure_label": "ok", "label_source": "human"}])
    assert gvss.json("plan", "--budget", 5)["schema"] == "gvss.plan-diagnostic/1"
    gvss.ingest(routed(20))
    run = gvss("plan", "--budget", 5, "--format", "json", code=0)
    assert run.json["schema"] == "gvss.plan-routing/1" and "other_plan" in run.warnings
    assert gvss.json("plan", "--budget", 5, "--weights", "equal")["schema"] == "gvss.plan-diagnostic/1"
    assert "pilot" in gvss("plan", "suite", code=3).err
    for wrong in (
        "routing",
        "routing --budget 2.5",
        "routing --budget 5 --power 0.8",
        "diagnostic --budget 5 --metric clip",
        "suite --budget 5",
        "suite --spread 0.3 --power 1",
    ):
        gvss("plan", *wrong.split(), code=2)


def test_an_equal_version_passes_the_planned_suite_as_often_as_promised(gvss):
    prompts = gvss.json("plan", "suite", "--spread", 0.2**0.5, "--power", 0.8)["prompts"]
    assert prompts == pytest.approx(0.2 * (norm.isf(0.05) + norm.ppf(0.8)) ** 2 / 0.05**2, rel=0.15)
    suites = np.random.default_rng(1).multinomial(prompts, [0.1, 0.8, 0.1], 1000).astype(float)
    low = 2 * lower_bound(Histogram(suites, np.array([0, 0.5, 1])), 0.05, Method.ONE_LOOK) - 1
    assert (low > -0.05).mean() == pytest.approx(0.8, abs=0.05)


@pytest.mark.slow
def test_a_pilot_gives_the_spread_and_even_identical_scores_need_prompts(gvss):
    gvss.ingest(suite("1", [1, 0] * 50))
    alone = gvss.json("plan", "suite")
    assert not alone["paired"] and alone["spread"] == pytest.approx(0.5**0.5)
    gvss.ingest(suite("2", [1, 0] * 50))
    result = gvss.json("plan", "suite")
    # With no loss in n prompts, the chance of one is below 1 - 0.05^(1/n).
    assert result["spread"] == 0 and result["prompts"] == pytest.approx(log(0.05) / log(0.95), abs=2)
    assert gvss.json("plan", "suite", "--margin", 0, code=3)["prompts"] is None
