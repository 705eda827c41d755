import numpy as np
import pytest
from scipy import stats

import gvss as library
from benchmarks.accuracy.people import bad_upgrades
from tests.review.suites import NEW, OLD
from tests.review.test_votes import codes, votes_for


def suite(seed, *, loss=0.0, prompts=400, rated=80, cells=1, noise=0.05):
    """The judge follows people from prompt to prompt, but is blind to the candidate's `loss`."""
    rng, runs = np.random.default_rng(seed), []
    sample = set(rng.choice(prompts, rated, replace=False))
    for version, lost in (("7.1", 0), ("7.2", loss)):
        quality = rng.uniform(0.3, 0.9, prompts)
        human = quality - lost + rng.uniform(-noise, noise, prompts)
        runs.append(
            [
                {"provider": "zephyr", "provider_version": version, "traffic": "suite", "prompt_id": f"p{n}"}
                | {
                    "task_cell": f"c{n % cells}",
                    "judge": quality[n],
                    "human": human[n] if n in sample else None,
                }
                for n in range(prompts)
            ]
        )
    return runs


def gate(old, new, **options):
    return library.compare(old, new, **{"metric": "human", "proxy": "judge"} | options)


def changes(old, new, name):
    return np.array(
        [b[name] - a[name] for a, b in zip(old, new, strict=True) if None not in (a[name], b[name])]
    )


@pytest.mark.slow
def test_the_verdict_is_that_of_peoples_sample_and_the_judges_stands_beside_it(gvss):
    old, new = suite(8, loss=0.15, cells=40)
    result = gate(old, new)
    (found,) = result.comparisons
    rated = [[record for record in run if record["human"] is not None] for run in (old, new)]
    assert found.overall.interval == pytest.approx(
        library.compare(*rated, metric="human").comparisons[0].overall.interval
    )
    alone = library.compare(old, new, metric="judge").comparisons[0]
    assert (found.verdict, found.proxy.verdict, alone.verdict, codes(result)) == ("fail", "pass", "pass", [])
    assert found.proxy.interval == pytest.approx(alone.overall.interval)
    expected = stats.pearsonr(changes(*rated, "human"), changes(*rated, "judge")).statistic
    assert (found.proxy.correlation, found.proxy.n_rated, found.proxy.n_judged) == pytest.approx(
        (expected, 80, 400)
    )
    assert "By itself, judge would have passed it" in " ".join(repr(result).split())


def test_under_the_normal_method_the_judge_narrows_the_interval_about_a_regression_estimate(gvss):
    old, new = suite(1, loss=0.03, prompts=2000)
    gvss.ingest(old + new)
    line = ["drift-test", OLD, NEW, "--metric", "human", "--proxy", "judge", "--method", "normal"]
    result = gvss("drift-test", *line[1:], "--margin", 0.06, "--format", "json", code=0)
    (found,) = result.json["comparisons"]
    rated = [[record for record in run if record["human"] is not None] for run in (old, new)]
    every, people = changes(old, new, "judge"), changes(*rated, "human")
    fit = stats.linregress(changes(*rated, "judge") - every.mean(), people)
    assert found["overall"]["estimate"] == pytest.approx(fit.intercept)
    low, high = found["overall"]["interval"]
    assert low < -0.03 < high < low + np.ptp(stats.ttest_1samp(people, 0).confidence_interval()) / 2
    assert (found["proxy"]["narrowed"], result.warnings) == (True, [])


@pytest.mark.slow
@pytest.mark.parametrize(("margin", "loss"), [(0.05, 0.05), ("10%", 0.06)])
@pytest.mark.rates
def test_a_loss_of_the_margin_seldom_passes_however_the_judge_narrows(gvss, margin, loss):
    runs = [suite(seed, loss=loss, prompts=300, rated=40, cells=3, noise=0.1) for seed in range(40)]
    found = [gate(*run, method="normal", margin=margin).comparisons[0] for run in runs]
    assert all(one.proxy.narrowed for one in found)
    assert sum(one.verdict == "pass" for one in found) <= 3
    assert sum(one.overall.interval[0] < -loss < one.overall.interval[1] for one in found) >= 35


@pytest.mark.parametrize("oddity", ["the change in judge", "how far judge moved", "their cells"])
def test_a_sample_that_was_picked_gives_no_verdict(gvss, oddity):
    old, new = suite(2, rated=400, cells=4)
    moved = changes(old, new, "judge")
    key = {
        "the change in judge": moved,
        "how far judge moved": -abs(moved),
        "their cells": np.arange(400) % 4,
    }
    for place in np.argsort(key[oddity], kind="stable")[60:]:
        old[place]["human"] = new[place]["human"] = None
    result = gate(old, new)
    assert result.comparisons[0].finding.cause == "not_random" and oddity in result.comparisons[0].reason
    assert not result.comparisons[0].proxy.looks_random


@pytest.mark.parametrize("baseline_is_rated", [True, False])
@pytest.mark.slow
def test_failed_calls_count_by_their_share_of_the_suite_whether_or_not_people_saw_them(
    gvss, baseline_is_rated
):
    old, new = suite(3, rated=200)
    for before, after in list(zip(old, new, strict=True))[:100]:
        after |= {"failure_status": "timeout", "human": None, "judge": None}
        before["human"] = before["human"] if baseline_is_rated else None
    (found,) = gate(old, new).comparisons
    low, high = found.overall.interval
    assert low < -0.25 * 0.6 < high and found.verdict == ("fail" if baseline_is_rated else "inconclusive")


@pytest.mark.slow
def test_ratings_that_come_later_from_another_evaluator_and_on_another_scale(gvss):
    old, new = suite(4, loss=0.15)
    ratings = []
    for index, record in enumerate(old + new):
        if (human := record.pop("human")) is not None:
            ratings.append(
                {"routing_id": f"r{index}", "evaluator": "panel", "quality_metrics": {"human": 1 + 4 * human}}
            )
        record |= {
            "id": f"r{index}",
            "evaluator": "robot",
            "quality_metrics": {"judge": 100 * record.pop("judge")},
        }
    gvss.ingest(old + new + ratings)
    line = ["drift-test", OLD, NEW, "--metric", "human", "--range", "1:5", "--proxy", "judge"]
    assert "--range judge=LOW:HIGH" in " ".join(gvss(*line, code=2).err.split())
    proxy = gvss.json(*line, "--range", "judge=0:100", code=1)["comparisons"][0]["proxy"]
    assert (proxy["verdict"], proxy["n_rated"], proxy["n_judged"]) == ("pass", 80, 400)


@pytest.mark.slow
def test_ratings_of_one_version_alone_decide_nothing(gvss):
    old, new = suite(5)
    result = gate(old, [record | {"human": None} for record in new], method="normal")
    (found,) = result.comparisons
    assert (found.verdict, found.proxy.n_rated, found.proxy.correlation) == ("inconclusive", 0, None)
    assert found.finding.cause == "unknown_scores" and "rate both versions" in found.next_step


@pytest.mark.slow
def test_slices_are_of_the_rated_prompts(gvss):
    old, new = (
        [record | {"style": f"s{min(n // 20, 10)}"} for n, record in enumerate(run)]
        for run in suite(6, rated=400)
    )
    for n, (before, after) in enumerate(zip(old, new, strict=True)):
        after["human"] = 0 if n // 20 == 1 else after["human"]
        if n < 20 or n % 4 == 0:
            before["human"] = after["human"] = None
    (found,) = gate(old, new, by="style", method="normal").comparisons
    assert (found.slices[0].name, found.slices[0].status, found.slices[0].n_candidate) == (
        "style=s1",
        "worse",
        15,
    )


@pytest.mark.slow
def test_the_judge_works_beside_votes_too(gvss):
    old, new = suite(7, prompts=1500)
    moved = changes(old, new, "judge")
    shares = (moved[:300] > 0.06).astype(int)
    plain, helped = (
        library.compare(old, new, votes=votes_for(shares), method="normal", proxy=proxy).comparisons[0]
        for proxy in (None, "judge")
    )
    fit = stats.linregress(moved[:300] - moved.mean(), shares)
    assert (helped.win_rate, helped.proxy.correlation) == pytest.approx((fit.intercept, fit.rvalue))
    assert helped.overall.candidate_mean == pytest.approx(helped.win_rate)
    assert np.ptp(helped.votes.interval) < 0.75 * np.ptp(plain.votes.interval)
    assert (helped.verdict, helped.proxy.verdict, helped.proxy.n_rated) == ("fail", "pass", 300)


@pytest.mark.slow
@pytest.mark.rates
def test_on_real_ratings_a_sample_stops_what_the_evaluators_let_through(gvss, real):
    found = list(bad_upgrades(real, seeds=range(1)))
    assert (len(found), sum(one.proxy.verdict == "pass" for one in found)) == (30, 12)
    assert sum(one.verdict == "pass" for one in found) <= 1
    older = [one for one in found if one.baseline.endswith("1.5") and one.candidate.endswith("1.1")]
    assert [one.proxy.verdict for one in older] == ["pass"] * 5
