"""A policy from `gvss savings`, once it is published: served, judged and refreshed."""

import json
from pathlib import Path

import numpy as np
import pytest

import gvss as api
from benchmarks.accuracy.savings import MODELS, PRICES, World
from benchmarks.savings import serve
from tests.savings.test_savings import rows

EASY, HARD = (
    "thing0 thing1 thing2 thing3 thing4 thing5 thing6",
    "thing0 thing1 thing2 sign thing4 thing5 thing6",
)


@pytest.fixture
def promised(gvss):
    gvss.ingest(rows(World().suite(np.random.default_rng(0), 500)))
    return gvss.json("savings", "--publish", "policy.json")


def traffic(gvss, n, world=None, policy="policy.json", seed=0, **options):
    with api.Router("logs", policy, MODELS, seed=seed, **options) as router:
        found = serve(router, world or World(), np.random.default_rng(seed), n)
    gvss("ingest", "logs", code=0)
    return found


@pytest.mark.slow
def test_the_bill_falls_by_what_was_promised(gvss, promised):
    saving, change = traffic(gvss, 4000)
    assert saving == pytest.approx(promised["saving"], abs=2 * promised["saving_give_or_take"])
    assert change >= -0.05
    assert "no fault" in gvss("audit", "--fail-on", "warning", code=0).out
    assert gvss.json("stale")["models"][0]["later_records"] == 4000
    # No prompt is logged, and the policy's own requests are still judged by their rows.
    own, logged = gvss.json("ope", "--policy", "policy.json", "--policy", "logged")["policies"]
    assert own["estimate"] == pytest.approx(logged["estimate"], abs=0.003)
    assert own["cost"] == pytest.approx(0.04 * (1 - saving), rel=0.02)

    # The young log proves less than the suite did, so the policy stays.
    before = Path("policy.json").read_text()
    night = gvss.json("savings", "--publish", "policy.json")
    assert (night["published"], night["policy"], night["against"]) == (False, promised["policy"], "atlas")
    assert (
        gvss.json("savings", "--publish", "copy.json")["published"]
        and Path("copy.json").read_text() == before
    )
    assert "--replace-savings" in gvss("fit", "policy", "--publish", "policy.json", code=2).err
    assert Path("policy.json").read_text() == before
    gvss("fit", "policy", "--publish", "policy.json", "--replace-savings", code=0)
    assert "savings" not in json.loads(Path("policy.json").read_text())


def test_route_and_the_router_agree(gvss, promised):
    with api.Router("logs", "policy.json") as router:
        for prompt, is_dear in ((EASY, False), (HARD, True), ("", True)):
            drawn = json.loads(gvss("route", "--prompt", prompt, code=0).out)
            assert drawn["probabilities"] == router.choose(prompt=prompt).probabilities
            assert (drawn["probabilities"]["atlas"] > 0.9) == is_dear and drawn["task_cell"] == "all"
        # A request keeps its own cell, also one that the suite lacked.
        choice = router.choose("logos", prompt=EASY)
        assert choice.cell == "logos" and choice.probabilities["atlas"] < 0.1


@pytest.mark.slow
def test_ope_routes_another_routers_prompts_as_the_router_would(gvss, promised):
    traffic(gvss, 3000, policy=None, log_prompts=True)
    (judged,) = gvss.json("ope", "--policy", "policy.json")["policies"]
    prompts = [
        json.loads(line).get("prompt")
        for file in Path("logs").glob("*.jsonl")
        for line in file.read_text().splitlines()
    ]
    with api.Router("again", "policy.json") as router:
        offers = [router.choose(prompt=prompt).probabilities for prompt in prompts if prompt]
    assert judged["cost"] == pytest.approx(
        np.mean([[offer[m] for m in MODELS] for offer in offers], axis=0) @ PRICES
    )
    change, _ = World().truth(np.random.default_rng(1), json.loads(Path("policy.json").read_text()))
    assert judged["estimate"] == pytest.approx(0.8 + change, abs=0.015)


@pytest.mark.slow
def test_ope_cannot_judge_it_without_prompts(gvss, promised):
    traffic(gvss, 300, policy=None)
    assert gvss.json("ope", "--policy", "policy.json", code=3)["policies"][0]["estimate"] is None


@pytest.mark.slow
def test_a_new_price_makes_it_stale(gvss, promised, monkeypatch):
    gvss("stale", code=0)
    gvss.configure("[models.canvas]\nprice = 0.03\n")
    assert "the price of canvas is now $0.03" in gvss.json("stale", code=1)["models"][0]["reason"]
    assert gvss.json("savings", "--publish", "policy.json")["saving"] < promised["saving"]
    gvss("stale", code=0)
    monkeypatch.setattr("benchmarks.savings.PRICES", np.array([0.04, 0.02, 0.03]))
    traffic(gvss, 600)
    assert "the price of brush is now $0.02" in gvss.json("stale", code=1)["models"][0]["reason"]


class Worse(World):
    def prompts(self, rng, n):
        texts, means = super().prompts(rng, n)
        return texts, means - [0, 0.25, 0.25]


@pytest.mark.slow
def test_a_broken_promise_invalidates_it_and_is_not_kept(gvss, promised):
    traffic(gvss, 6000, Worse())
    (model,) = gvss.json("stale", code=1)["models"]
    assert model["status"] == "invalidated" and "against atlas" in model["reason"]
    night = gvss.json("savings", "--publish", "policy.json")
    assert night["published"] and night["saving"] < 0.12


@pytest.mark.slow
def test_losses_do_not_add_up(gvss):
    world = World(words_tell=False)
    gvss.ingest(rows(world.log(np.random.default_rng(0), 6000) | {"time": None}))
    for night in range(3):
        found = gvss.json("savings", "--publish", "policy.json")
        policy = json.loads(Path("policy.json").read_text())
        assert policy["savings"]["reference"]["shares"]["all"]["atlas"] == pytest.approx(0.9333, abs=1e-4)
        assert world.truth(np.random.default_rng(1), policy)[0] >= -0.05 and found["saving"] > 0.05
        traffic(gvss, 2500, world, seed=night)
