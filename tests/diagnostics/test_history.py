"""Where earlier steps matter, repairs get rows by try. Reports give no certificate, and no row is latent."""

from functools import partial
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import pytest

from benchmarks.accuracy.commands import trials
from benchmarks.accuracy.hidden_difficulty import NEAR, Hidden, Retries, certify, infer, true_cost
from gvss_cli.diagnostics.baum_welch import batches_of
from gvss_cli.diagnostics.latent import follows_a_repair, hard_slopes, history_slopes
from gvss_cli.evidence.injections.episodes import UNKNOWN
from tests.diagnostics.logs import PROBE, evaluations, model_of, moves, reports
from tests.diagnostics.test_latent import loop_records, packed, random_episodes, random_laws, statuses

BROKEN = "--prior", "bad=1"


def loops(mended, episodes=800, name="episode_id", fixtures=True):
    """Each attempt mends exactly its share of the images that are still broken."""
    records, left = [], range(episodes)
    for step, share in enumerate(mended):
        count = round(share * len(left))
        for place, episode in enumerate(left):
            after, report = ("ok", "pass") if place < count else ("bad", "fail")
            ids = {name: episode} | ({"fixture_id": episode} if fixtures else {})
            records += moves("resample", "bad", {after: 1}, report=report, step=step, **ids)
        left = left[count:]
    return records + moves("resample", "ok", {"ok": 200}, report="pass")


def codes(result):
    return [warning["code"] for warning in result["warnings"]]


@pytest.mark.parametrize(
    ("name", "fixtures"), [("episode_id", True), ("fixture_id", True), ("episode_id", False)]
)
def test_retries_that_work_less_often_get_their_own_rows(gvss, name, fixtures):
    model = model_of(gvss, loops([0.5, 0.2, 0.2], name=name, fixtures=fixtures)[::-1])
    assert model["warnings"] == ["rows_by_try"]
    assert model["validation"]["history"] == {"dependences": [], "retries": {"resample": 720}}
    for options in ((), ("--robust",)):
        result = gvss.json("control", model["path"], *BROKEN, *options)
        assert result["expected_cost"] == pytest.approx(1 + 0.5 * (1 + 0.8 * (1 + 0.8 * 10)))
        assert result["expected_cost"] < result["worst_case_cost"] < 7
    assert gvss.json("control", model["path"], *BROKEN, "--horizon", 1)["expected_cost"] == pytest.approx(6)


def test_every_reader_of_the_artifact_goes_by_try(gvss):
    model = model_of(gvss, loops([0.5, 0.2, 0.2]))
    assert "Where each action leads, by try" in gvss("models", "show", model["id"], code=0).out
    assert "bad_after_2" in gvss("models", "export", model["id"], "--to", "pomdp", code=0).out
    twice = gvss.json("diagnose", model["path"], *BROKEN, "resample", "resample")
    low, high = twice["belief_bounds"]["bad"]
    assert twice["belief"]["bad"] == pytest.approx(0.4) and 0.25 < low < 0.4 < high


@pytest.mark.slow
def test_steady_retries_keep_the_certificate_though_two_people_labelled_each_step(gvss):
    records = loops([0.5, 0.5, 0.5])
    model = model_of(gvss, records + [record | {"label_source": "benchmark"} for record in records[:-200]])
    assert model["validation"]["history"] == {"dependences": [], "retries": {"resample": 600}}
    assert "retries_untested" not in codes(gvss.json("control", model["path"], *BROKEN))


def test_a_certificate_over_retries_that_were_never_seen_says_so(gvss):
    path = model_of(gvss, loops([0.5]))["path"]
    assert "retries_untested" in codes(gvss.json("control", path, *BROKEN))
    assert "retries_untested" not in codes(gvss.json("control", path, *BROKEN, "--horizon", 1))


@pytest.mark.slow
def test_an_evaluator_that_repeats_itself_refutes_only_a_policy_that_heeds_a_later_report(gvss):
    gvss.configure(PROBE + "[control]\naction_costs = { evaluate = 0.01, resample = 5 }")
    looks = [r | {"episode_id": n, "step": step} for n, r in enumerate(evaluations()) for step in (0, 1)]
    repairs = moves("resample", "bad", {"ok": 50}) + moves("resample", "ok", {"ok": 50})
    model = model_of(gvss, looks + repairs)
    assert model["warnings"] == ["reports_not_independent"]
    result = gvss.json("control", model["path"], "--horizon", 3, code=3)
    assert (result["worst_case_cost"], result["expected_cost"], result["paper_bound"]) == (None,) * 3
    assert "No cost is certified" in gvss("control", model["path"], "--horizon", 3, code=3).out
    assert "Reports depend on earlier steps" in gvss("models", "show", model["id"], code=0).out
    gvss("report", "--out", "page.html")
    assert "Reports depend on earlier steps" in Path("page.html").read_text()
    assert gvss.json("control", model["path"], "--horizon", 2)["first_action"] == "evaluate"


def test_a_few_steps_prove_nothing(gvss):
    looks = [r | {"episode_id": n, "step": s} for n, r in enumerate(reports("bad", 2, 2)) for s in (0, 1)]
    assert model_of(gvss, looks)["validation"]["history"]["dependences"] == []


def test_unlabelled_episodes_alone_show_repeated_reports(gvss):
    gvss.configure(PROBE)
    records, rng = loop_records(2500, labelled=6), np.random.default_rng(1)
    for before, record in pairwise(records[24:]):
        if record["step"] and record["action"] == "evaluate" and rng.random() < 0.3:
            record["report"] = before["report"]
    model = model_of(gvss, records, "--latent", "--restarts", 2)
    assert {"latent_refuted", "reports_not_independent"} <= set(model["warnings"])
    assert "latent_inferred" not in statuses(model)


def test_the_slopes_are_those_of_the_richer_likelihood_by_enumeration():
    rng, probes = np.random.default_rng(0), np.array([True, False])
    laws, episodes = random_laws(rng, 2), random_episodes(rng, 25, 2, labelled=0.3)

    def log_likelihood(episode, repeats, resists):
        total = 0
        for path in product(range(3), repeat=len(episode) + 1):
            chance, last, repaired = laws.initial[path[0]] if episode[0, 2] == UNKNOWN else 1, UNKNOWN, False
            for (action, report, before, after), k, j in zip(episode, path, path[1:], strict=False):
                idle = resists[k] * (repaired and action)
                chance *= (1 - idle) * laws.transitions[action, k, j] + idle * (k == j)
                chance *= (before in (UNKNOWN, k)) * (after in (UNKNOWN, j))
                if report != UNKNOWN:
                    echo = repeats * (k == j and last != UNKNOWN)
                    chance *= (1 - echo) * laws.observations[action, j, report] + echo * (report == last)
                last, repaired = report, repaired or bool(action)
            total += chance
        return np.log(total)

    base, *moved = (
        sum(log_likelihood(episode, step[0], step[1:]) for episode in episodes)
        for step in (np.zeros(4), *1e-7 * np.eye(4))
    )
    distinct = packed(episodes)
    repaired = follows_a_repair(distinct, probes)
    slopes = sum(b.weights @ history_slopes(b, laws, probes, repaired) for b in batches_of(distinct, 10))
    assert slopes == pytest.approx((np.array(moved) - base) / 1e-7, rel=1e-3)


def test_the_slope_in_the_share_of_hard_images_is_that_by_enumeration():
    rng = np.random.default_rng(0)
    laws, episodes = random_laws(rng, 2), random_episodes(rng, 25, 2, labelled=0.3)

    def likelihood(episode, moves):
        total = 0
        for path in product(range(3), repeat=len(episode) + 1):
            chance = laws.initial[path[0]] if episode[0, 2] == UNKNOWN else 1
            for (action, report, before, after), k, j in zip(episode, path, path[1:], strict=False):
                chance *= moves[action][k, j] * (before in (UNKNOWN, k)) * (after in (UNKNOWN, j))
                chance *= 1 if report == UNKNOWN else laws.observations[action, j, report]
            total += chance
        return total

    ratios = [likelihood(e, [np.eye(3)] * 2) / likelihood(e, laws.transitions) for e in episodes]
    slope = sum(batch.weights @ hard_slopes(batch, laws) for batch in batches_of(packed(episodes), 10))
    assert slope == pytest.approx(sum(ratios) - len(ratios))


def test_the_benchmarks_true_cost_agrees_with_a_sum_by_hand():
    retry = [{"next": {"pass": 2, "blur": 1}}, {"next": {"pass": 2, "blur": 2}}, {"next": {}}]
    assert true_cost(retry, mends=0.5, right=1, sticky=0) == pytest.approx(0.5 + 0.5 * (0.5 + 0.5 * 10))


@pytest.mark.slow
@pytest.mark.parametrize("case", [Retries(), Retries(spread=0.4)])
def test_simulated_loops_get_a_certificate_that_holds(case):
    assert trials(partial(certify, case), case, 4) == [(True, False)] * 4


@pytest.mark.slow
def test_simulated_episodes_get_latent_rows_unless_the_evaluator_is_sticky():
    healthy, sticky = (np.array(trials(partial(infer, c), c, 2)) for c in (Hidden(), Hidden((0.1, 0.95))))
    assert np.isfinite(healthy).any(axis=1).all() and np.nanmedian(healthy) < NEAR / 2
    assert np.isnan(sticky).all()


@pytest.mark.slow
def test_no_latent_row_is_far_off_where_some_images_are_hard():
    case = Hidden(hard=0.3)
    assert not (np.array(trials(partial(infer, case), case, 4)) > NEAR).any()
