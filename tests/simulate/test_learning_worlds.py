"""GVSS-10's six benchmarks (sections 99 to 104), and the closed loop, against each world's exact truth."""

import json
import random
from pathlib import Path

import numpy as np
import pytest

from gvss_cli.models.policy_table import PolicyTable
from gvss_cli.simulate.routing_worlds import EASY_HARD, LESSONS, oracle_regret
from gvss_cli.simulate.world import rewards
from tests.logs import by, dated, holds
from tests.markets import pairs


def router_of(market, chances):
    """Probabilities by cell and provider, as cells by actions."""
    return np.array([[chances[cell].get(action, 0.0) for action in market.actions] for cell in market.cells])


def simulated(gvss, scenario, ingested=None):
    files = [entry["path"] for entry in gvss.json("simulate", scenario)["files"]]
    gvss("ingest", *files[:ingested], code=0)
    return json.loads(Path(scenario, "truth.json").read_text())


def fit(gvss, *options):
    return json.loads(Path(gvss.json("fit", "policy", *options)["models"][0]["path"]).read_text())


def regret(market, policy):
    return oracle_regret(market, router_of(market, policy["probabilities"]))


def test_99_a_learner_does_not_rank_by_raw_means(gvss):
    truth = simulated(gvss, "easy-hard")
    assert truth["oracle_regret"] == pytest.approx(0.5 * 0.95 * 0.1 + 0.5 * 0.05 * 0.2)
    assert regret(EASY_HARD, fit(gvss, "--strategy", "greedy")) == 0


def test_100_a_provider_never_routed_to_a_cell_is_unsupported_there(gvss):
    truth = simulated(gvss, "support-hole")
    result = gvss.json("capability")
    hole = pairs(result["cells"])["typography", "atlas"]
    assert (hole["support"], hole["estimate"], hole["interval"]) == ("unsupported", None, [0, 1])
    choices = by("task_cell", result["choices"])
    assert {cell: choice["best"] for cell, choice in choices.items()} == truth["best"]
    assert not choices["typography"]["separated"]


def test_101_a_greedy_router_keeps_the_regret_of_its_bad_start(gvss):
    truth = simulated(gvss, "bad-start")
    assert truth["oracle_regret"] == pytest.approx(0.5 * 0.1 + 0.3 * 0.1 + 0.2 * 0.2)
    assert "starvation" in by("code", gvss.json("audit")["findings"])
    market = LESSONS["bad-start"].before
    assert regret(market, fit(gvss, "--strategy", "greedy")) == pytest.approx(truth["oracle_regret"])
    assert regret(market, fit(gvss)) <= 0.75 * truth["oracle_regret"]
    assert gvss.json("capability")["regret_bound"] >= truth["oracle_regret"]


def test_102_a_newcomer_is_found_where_it_is_best(gvss):
    truth = simulated(gvss, "cold-start")
    result = gvss.json("capability")
    assert {choice["task_cell"]: choice["best"] for choice in result["choices"]} == truth["best"]
    assert all(
        holds(c["interval"], truth["capability"][c["provider"]][c["task_cell"]]) for c in result["cells"]
    )
    assert regret(LESSONS["cold-start"].after, fit(gvss)) < 0.015 < truth["oracle_regret"]


@pytest.mark.slow
def test_103_a_change_in_one_cell_is_found_with_its_true_regret(gvss):
    simulated(gvss, "cell-drift", ingested=1)
    old, market = fit(gvss), LESSONS["cell-drift"].after
    gvss("ingest", "cell-drift/week-2.jsonl", code=0)
    (cell,) = gvss.json("stale", code=1)["models"][0]["evidence"]["stale_cells"]
    assert cell["task_cell"] == "typography"
    assert cell["regret"] == pytest.approx(0.95 * 0.2, abs=0.03) and cell["regret_bound"] >= 0.95 * 0.2
    assert regret(market, fit(gvss)) < regret(market, old) / 2


def test_103_a_change_within_one_ingest_is_found_by_its_day(gvss):
    simulated(gvss, "cell-drift")
    (change,) = fit(gvss)["parameters"]["changes"]
    assert (change["task_cell"], change["provider"]) == ("typography", "brush")
    assert change["after"]["time"].startswith("2026-01-12")


def test_104_attribution_recovers_only_what_the_data_identify(gvss):
    truth = simulated(gvss, "multi-stage")
    result = gvss.json("attribute")
    assert all(holds(path["interval"], truth["paths"][" > ".join(path["path"])]) for path in result["paths"])
    stages = [stage for stage in result["stages"] if len(stage["path"]) > 1]
    assert len(stages) == 6
    for stage in stages:
        known = truth["contributions"][" > ".join(stage["path"])]
        if known[stage["provider"]] is None:
            assert (stage["contribution"], stage["basis"]) == (None, "unknown")
        else:
            assert stage["basis"] == known["basis"] and holds(stage["interval"], known[stage["provider"]])


def test_the_best_provider_is_not_the_best_fallback(gvss):
    truth = simulated(gvss, "shared-failures")
    result = gvss.json("fallback")
    assert all(
        holds(p["interval"], truth["conditional"][p["primary"]][p["fallback"]]) for p in result["pairs"]
    )
    assert max(truth["marginal"], key=truth["marginal"].get) == "brush"
    after_atlas = [pair for pair in result["pairs"] if pair["primary"] == "atlas"]
    assert max(after_atlas, key=lambda pair: pair["conditional"])["fallback"] == "canvas"


def closed_loop(gvss, strategy, rounds, requests=300):
    """Brush starts with bad luck, and nova joins halfway. Gives the last policy and each round's true value."""
    rng, draws, values = np.random.default_rng(0), random.Random(0), []
    opening = LESSONS["bad-start"].opening()
    gvss.ingest(
        {name: str(value) for name, value in zip(opening, row, strict=True)}
        for row in zip(*opening.values(), strict=True)
    )
    for day in range(rounds):
        market = LESSONS["cold-start"].before if day < rounds // 2 else LESSONS["cold-start"].after
        offered = [word for name in market.actions for word in ("--provider", name)]
        policy = fit(gvss, "--strategy", strategy, *offered)
        cells = rng.choice(market.cells, requests, p=list(market.mix.values())).tolist()
        records = [PolicyTable(policy).draw(cell, draws, f"{day}-{i}") for i, cell in enumerate(cells)]
        means = np.array([market.quality[r["provider"]][market.cells.index(r["task_cell"])] for r in records])
        scored = [r | {"reward": reward} for r, reward in zip(records, rewards(rng, means), strict=True)]
        gvss.ingest(dated(scored, day))
        values.append(market.value(router_of(market, policy["probabilities"])))
    return policy, values


@pytest.mark.slow
def test_n5_in_a_closed_loop_greedy_stays_locked(gvss):
    policy, _ = closed_loop(gvss, "greedy", rounds=4)
    assert all(chances == {"atlas": 1} for chances in policy["probabilities"].values())


@pytest.mark.slow
def test_in_a_closed_loop_thompson_finds_both_and_its_log_can_be_trusted(gvss):
    policy, values = closed_loop(gvss, "thompson", rounds=10)
    favourites = {cell: max(own, key=own.get) for cell, own in policy["probabilities"].items()}
    assert favourites == {"portrait": "brush", "product": "brush", "typography": "nova"}
    assert regret(LESSONS["cold-start"].after, policy) < 0.015
    assert not {f["code"] for f in gvss.json("audit", "--fail-on", "warning")["findings"]} & {
        "propensity_mismatch",
        "missing_propensity",
        "deterministic_logging",
    }
    found = by("policy", gvss.json("ope", "--since", "2026-03-01")["policies"])
    truth = {"logged": np.mean(values), "always:atlas": 0.645, "always:brush": 0.765, "always:nova": 0.716}
    for name, value in truth.items():
        assert holds(found[name]["interval"], value)
        assert found[name]["estimate"] == pytest.approx(value, abs=0.03)
    gvss("stale", code=0)
