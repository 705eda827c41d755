from math import log

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.stats import binomtest, ttest_1samp

from benchmarks.accuracy import ranks
from gvss_cli.stats.bradley_terry import Battles, Strengths
from tests.logs import by

POINTS = 400 / log(10)


def votes(winner, loser, wins, losses, **fields):
    """Each model is on the left in every second vote."""
    return [
        {"model_a": pair[0], "model_b": pair[1], "winner": winner if index < wins else loser} | fields
        for index in range(wins + losses)
        for pair in [(winner, loser) if index % 2 else (loser, winner)]
    ]


def rank(gvss, *files, options=(), code=0):
    result = gvss.json("rank", *(f"--votes={gvss.write(file)}" for file in files), *options, code=code)
    return by("name", result["ranking"])


def test_strengths_are_those_of_the_largest_likelihood():
    rng, each = np.random.default_rng(0), np.arange(3000)
    left = rng.integers(0, 4, 3000)
    right = (left + rng.integers(1, 4, 3000)) % 4
    share = np.round(2 * np.clip(rng.normal(0.5 + 0.1 * (left - right), 0.4), 0, 1)) / 2

    def loss(strength):
        gap = strength[left] - strength[right]
        return share @ np.logaddexp(0, -gap) + (1 - share) @ np.logaddexp(0, gap)

    best = minimize(loss, np.zeros(4)).x
    assert Strengths(Battles(left, right, share, each, each), 4).estimate == pytest.approx(
        best - best.mean(), abs=1e-3
    )


def test_two_models_get_about_wilsons_interval(gvss):
    models = rank(gvss, votes("x1", "y1", 240, 160))
    assert models["x1"]["estimate"] - models["y1"]["estimate"] == pytest.approx(POINTS * log(1.5), abs=0.1)
    rates = binomtest(240, 400).proportion_ci(0.975, "wilson")
    assert models["x1"]["interval"] == pytest.approx(
        [1000 + POINTS / 2 * log(p / (1 - p)) for p in rates], abs=1
    )


@pytest.mark.parametrize(("wins", "ranks"), [(1, [1, 2]), (4, [1, 2]), (12, [1, 1]), (1000, [1, 1])])
def test_a_clean_sweep_is_proven_once_it_is_long_enough(gvss, wins, ranks):
    assert rank(gvss, votes("x1", "y1", wins, 0))["x1"]["ranks"] == ranks


@pytest.mark.slow
def test_many_votes_on_a_few_prompts_or_by_one_voter_count_as_few(gvss):
    def on_prompts(key):
        return [v for n in range(5) for v in votes("x1", "y1", *(90, 10)[:: 1 if n < 4 else -1], **{key: n})]

    assert rank(gvss, on_prompts("batch"))["x1"]["ranks"] == [1, 1]
    assert rank(gvss, on_prompts("prompt_id"))["x1"]["ranks"] == [1, 2]
    assert rank(gvss, votes("x1", "y1", 90, 10, prompt_id="only"))["x1"]["interval"] is None
    crowd = [vote for n in range(20) for vote in votes("x1", "y1", 4, 6, voter=f"v{n}")]
    assert next(iter(rank(gvss, crowd + votes("x1", "y1", 500, 0, voter="fan")))) == "y1"


def test_a_few_voters_who_disagree_speak_only_for_themselves(gvss):
    panel = [
        v
        for name, wins in (("ann", 180), ("bo", 150), ("cy", 90))
        for v in votes("x1", "y1", wins, 200 - wins, voter=name)
    ]
    assert rank(gvss, panel)["x1"]["ranks"] == [1, 2]
    assert rank(gvss, panel, options=["--drop", "voter"])["x1"]["ranks"] == [1, 1]
    assert "x1 is proven best for this voter" in gvss("rank", "--votes", gvss.write(panel[:200])).out


@pytest.mark.parametrize("wins", [(120, 130), (120, 124, 140), (128, 130, 134), (150, 153)])
def test_a_few_voters_prove_what_students_test_on_their_rates_does(gvss, wins):
    panel = [vote for won in wins for vote in votes("x1", "y1", won, 200 - won, voter=f"v{won}")]
    assert (rank(gvss, panel)["x1"]["ranks"] == [1, 1]) == (ttest_1samp(wins, 100).pvalue < 0.05)


@pytest.mark.slow
def test_two_voters_seldom_order_equal_models():
    world = ranks.WORLDS["Votes, two equal models, 2 voters with tastes"]
    assert ranks.simulate(world, 60)[0].mean() <= 0.05


def test_a_model_that_is_always_on_the_left_must_win_by_more(gvss):
    fixed = [vote | {"model_a": "x1", "model_b": "y1"} for vote in votes("x1", "y1", 570, 430)]
    assert rank(gvss, fixed)["x1"]["ranks"] == [1, 2]
    assert rank(gvss, votes("x1", "y1", 570, 430))["x1"]["ranks"] == [1, 1]


def test_models_that_no_chain_connects_are_not_ranked_against_each_other(gvss):
    files = votes("x1", "x2", 80, 20), votes("y1", "y2", 80, 20)
    apart = rank(gvss, *files, code=3)
    assert [(m["connected"], *m["ranks"]) for m in apart.values()] == [
        (1, 1, 3),
        (1, 2, 4),
        (2, 1, 3),
        (2, 2, 4),
    ]
    assert rank(gvss, *files, votes("x2", "y1", 80, 20))["x1"]["ranks"] == [1, 1]


def test_votes_are_filtered_and_grouped(gvss):
    both = gvss.write(votes("x1", "y1", 80, 20, style="photo") + votes("y1", "x1", 70, 10, style="logo"))
    picks = gvss.json("rank", "--votes", both, "--by", "style")["picks"]
    assert [(pick["group"], pick["best"], pick["proven"]) for pick in picks] == [
        ("photo", "x1", True),
        ("logo", "y1", True),
    ]
    result = gvss.json("rank", "--votes", both, "--where", "style=logo")
    assert (result["best"], result["excluded"]) == ("y1", {"where": 100})


def test_genai_arena(gvss, real):
    published = {
        "PlayGroundV2": 1151,
        "PixArtAlpha": 1078,
        "SDXL": 1027,
        "SDXLTurbo": 972,
        "OpenJourney": 921,
        "LCM": 850,
    }
    ranking = gvss.json("rank", "--votes", real / "genai-arena-votes.csv")["ranking"]
    assert {model["name"]: model["estimate"] for model in ranking} == pytest.approx(published, abs=1)
