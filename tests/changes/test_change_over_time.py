"""The one test for change over time, through each command that it serves."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from benchmarks.accuracy import monitors
from benchmarks.accuracy.commands import empty_store, moment, times, trials
from tests.logs import causes


@pytest.fixture
def store():
    with empty_store() as opened:
        yield opened


def log(means, first=0, daily=300, seed=0, **fields):
    """`means` has one for each day."""
    rng, means = np.random.default_rng([seed, first]), np.repeat(means, daily)
    when = first + np.arange(len(means)) / daily
    return {"time": times(when), "provider": "brush", "reward": rng.beta(8 * means, 8 * (1 - means))} | fields


def codes(result):
    return {warning["code"] for warning in result["warnings"]}


@pytest.mark.slow
@pytest.mark.parametrize("name", monitors.WORLDS)
def test_a_healthy_year_raises_no_alarm(name):
    assert not np.any(trials(partial(monitors.healthy_year, monitors.WORLDS[name]), name, 1))


@pytest.mark.slow
def test_a_drop_is_found_within_days():
    world = replace(monitors.WORLDS["Rewards: both"], drop=0.1)
    assert np.median(trials(partial(monitors.days_to_alarm, world), "drop Rewards: both", 3)) <= 4
    assert all(trials(monitors.late_drop, "late drop", 3))


@pytest.mark.slow
def test_a_steady_year_with_a_shift_in_traffic_raises_no_alarm():
    assert not np.any(trials(monitors.steady_year, "steady year", 1))


@pytest.mark.parametrize("is_diagnostic", [False, True])
def test_one_run_at_the_end_gives_the_first_alarm_of_daily_runs(store, is_diagnostic):
    world = monitors.Days(0.025, -0.06, is_diagnostic=is_diagnostic, drop=0.2 if is_diagnostic else 0.09)
    columns, first = world.log(np.random.default_rng(1), 75)
    store.ingest(columns)
    alarm = store.run("drift-test", "--scan")["scans"][0]["changes"][0]["first_alarm"]
    day = next(day for day in range(first + 60, first + 75) if moment(day)[:10] == alarm[:10])
    assert not store.run("drift-test", "--scan", "--until", moment(day))["alarm"]
    assert (
        store.run("drift-test", "--scan", "--until", moment(day + 1))["scans"][0]["changes"][0]["first_alarm"]
        == alarm
    )


def test_an_unfinished_day_shows_a_collapse_and_not_its_hours(store):
    cycle = 0.7 + 0.07 * np.sin(np.linspace(0, 2 * np.pi, 24, endpoint=False))
    means = np.repeat([*np.tile(cycle, 30), *[0.3] * 3], 100)
    store.ingest(log(means, daily=1) | {"time": times(np.arange(len(means)) / 2400)})
    for hour in (3, 9, 12):
        assert not store.run("drift-test", "--scan", "--until", moment(29 + hour / 24))["alarm"]
    assert store.run("drift-test", "--scan")["alarm"]


def test_the_alarm_names_the_canary_the_cell_the_direction_and_the_size(gvss):
    def served(version, cell, means):
        return [
            {"time": moment(day + index / 100), "provider": "brush", "provider_version": version}
            | {"task_cell": cell, "reward": mean}
            for day, mean in enumerate(means)
            for index in range(100)
            if version == "1" or index % 2
        ]

    gvss.ingest(served("1", "text", [0.8] * 8) + served("2", "text", [0.8] * 6 + [0.4] * 2))
    said = " ".join(gvss("drift-test", "--scan", "--quiet", code=1).out.split())
    assert "brush@2 fell by 0.400 in the cell text around 2026-01-11" in said
    scans = gvss.json("drift-test", "brush", "--scan", code=1)["scans"]
    assert {scan["provider"]: scan["alarm"] for scan in scans} == {"brush@1": False, "brush@2": True}
    assert (
        "--method has no effect" in gvss("drift-test", "brush@1", "--scan", "--method", "normal", code=0).err
    )


def test_a_version_that_was_replaced_is_not_scanned(store):
    store.ingest(log([0.8] * 4 + [0.3] * 2, provider_version="1"))
    store.ingest(log([0.8] * 4, first=6, provider_version="2"))
    assert [scan["provider"] for scan in store.run("drift-test", "--scan")["scans"]] == ["brush@2"]


def test_the_margin_follows_a_low_mean(store):
    clicks = np.random.default_rng(0).random(14 * 2000) < np.repeat([0.02] * 12 + [0] * 2, 2000)
    store.ingest(log([0.5] * 14, daily=2000) | {"reward": clicks.astype(float)})
    assert store.run("drift-test", "--scan")["alarm"]
    assert store.run("drift-test", "--scan", "--margin", "50%")["alarm"]
    assert not store.run("drift-test", "--scan", "--margin", 0.05)["alarm"]
    store.run("fit", "--until", moment(10))
    assert store.run("stale")["models"][0]["status"] == "invalidated"


@pytest.mark.parametrize("kind", ["capability", "policy"])
@pytest.mark.slow
def test_a_fit_during_an_outage_is_mended_by_the_next(store, kind):
    def fitted():
        return store.run("fit", kind)["models"][0]["records"]

    store.ingest(log([0.75] * 20))
    before = store.run("fit", kind)["models"][0]["id"]
    store.ingest(log([0.2] * 2, first=20))
    assert store.run("stale")["exit_code"] == 1 and fitted() == 600
    store.ingest(log([0.75] * 3, first=22))
    assert store.run("stale")["exit_code"] == 1 and store.run("stale", before)["exit_code"] == 0
    # A policy starts afresh, so that the outage stops counting against the provider.
    assert fitted() == (3 if kind == "policy" else 25) * 300 and store.run("stale")["exit_code"] == 0
    assert [c["lasted"] for c in store.run("drift-test", "--scan")["scans"][0]["changes"]] == [False, False]


def injections(caught, first=0):
    reports = [np.arange(200) < 200 * share for share in caught]
    return {
        "time": times(first + np.arange(200 * len(caught)) / 200),
        "action": "evaluate",
        "failure_label": "broken",
        "label_source": "injection",
        "report": np.where(np.concatenate(reports), "fail", "pass"),
    }


@pytest.mark.slow
def test_a_diagnostic_fit_during_an_outage_is_mended_by_the_next(store):
    store.ingest(injections([0.8] * 20 + [0.1] * 2))
    assert store.run("fit")["models"][0]["records"] == 400
    store.ingest(injections([0.8] * 3, first=22))
    refit = store.run("fit")
    assert refit["models"][0]["records"] == 25 * 200 and "passing_change" in codes(refit)


@pytest.mark.slow
def test_a_bad_day_like_those_before_it_leaves_a_diagnostic_model_valid(store):
    store.ingest(injections([0.75, 0.85, 0.65, 0.9, 0.6] * 4))
    store.run("fit")
    store.ingest(injections([0.5], first=20))
    assert store.run("stale")["models"][0]["status"] == "valid"
    assert store.run("fit")["models"][0]["records"] == 21 * 200


@pytest.mark.parametrize("kind", ["capability", "policy"])
def test_a_model_remembers_its_unit(store, kind):
    rng = np.random.default_rng(0)
    store.ingest({"provider": "brush", "reward": rng.beta(6, 2, 1000), "team": np.arange(1000) % 100})
    store.run("fit", kind, "--unit", "team")
    store.ingest({"provider": "brush", "reward": rng.beta(2, 6, 1000), "team": 1})
    assert store.run("stale")["models"][0]["status"] == "valid"
    assert store.run("stale", "--unit", "request")["models"][0]["status"] == "invalidated"


def routed(rng, days, share_of_b, means, hard=0.5, n=12_000):
    """`means` are by provider and cell. A pair for `share_of_b` or `hard` switches 70% of the way through."""
    progress = np.arange(n) / n
    chance, hard = (np.broadcast_to(each, 2)[(progress >= 0.7).astype(int)] for each in (share_of_b, hard))
    is_b, is_hard = rng.random(n) < chance, rng.random(n) < hard
    day = (progress * days).astype(int)
    mean = np.array(means)[is_b.astype(int), is_hard.astype(int)]
    mean += rng.normal(0, 0.025, days)[day] - 0.06 * (day % 7 > 4)
    return {
        "time": times(progress * days),
        "provider": np.where(is_b, "B", "A"),
        "task_cell": np.where(is_hard, "hard", "easy"),
        "propensity": np.where(is_b, chance, 1 - chance),
        "reward": rng.beta(8 * mean, 8 * (1 - mean)),
    }


GATE = ("ope", "--policy", "always:B", "--require-gain", 0.03)


@pytest.mark.parametrize("seed", range(3))
def test_a_gain_on_a_healthy_log_passes(store, seed):
    store.ingest(routed(np.random.default_rng(seed), 40, 0.5, [[0.6, 0.5], [0.8, 0.7]]))
    assert store.run(*GATE)["verdict"] == "pass"


@pytest.mark.parametrize(
    ("days", "share_of_b", "means", "hard"),
    [
        (40, (0.3, 0.95), [[0.6, 0.5], [0.8, 0.7]], 0.5),
        (1, (0.3, 0.95), [[0.6, 0.5], [0.8, 0.7]], 0.5),
        (40, 0.5, [[0.7, 0.4], [0.7, 0.8]], (0.7, 0.05)),
    ],
    ids=["the router learned", "within a day", "the traffic moved"],
)
def test_a_gain_that_is_gone_does_not_pass(store, days, share_of_b, means, hard):
    store.ingest(routed(np.random.default_rng(0), days, share_of_b, means, hard))
    result = store.run(*GATE)
    assert result["policies"][0]["gain"]["interval"][0] > 0.03
    assert result["verdict"] == "inconclusive" and "changed" in causes(result["policies"][0])


def priced(seed, days, changed_days, before, after, column="cost"):
    """A gain for B, whose calls vary about a mean cost or latency that changes for the last days."""
    rng = np.random.default_rng(seed)
    records = routed(rng, days, 0.5, [[0.6, 0.5], [0.8, 0.7]])
    is_late = np.arange(12_000) >= 12_000 * (1 - changed_days / days)
    mean = np.where(is_late & (records["provider"] == "B"), after, before)
    return records | {column: mean * rng.choice([0.5, 1, 1.5], 12_000)}


@pytest.mark.parametrize(("days", "changed_days"), [(40, 8), (40, 1), (6, 1)])
@pytest.mark.slow
def test_old_prices_do_not_hide_a_rise_above_the_cap(store, days, changed_days):
    store.ingest(priced(0, days, changed_days, 0.04, 0.12))
    result = store.run(*GATE, "--max-cost", 0.08)
    assert result["verdict"] == "fail" and "limit_since_change" in codes(result)
    assert {breach["task_cell"] for breach in result["policies"][0]["breaches"]} == {"easy", "hard"}
    cells = store.run("capability", "--max-cost", 0.08)["cells"]
    assert {cell["provider"] for cell in cells if cell["breach"]} == {"B"}


def test_a_price_cut_is_named_with_the_option_that_judges_it_alone(store):
    store.ingest(priced(0, 40, 10, 0.12, 0.04))
    result = store.run(*GATE, "--max-cost", 0.08)
    (advice,) = (w["message"] for w in result["warnings"] if w["code"] == "limit_since_change")
    assert result["verdict"] == "fail" and f"--since {moment(30)[:10]}" in advice
    assert store.run(*GATE, "--max-cost", 0.08, "--since", moment(30))["verdict"] == "pass"


@pytest.mark.parametrize("scope", [{"traffic": "suite"}, {"user_id": np.arange(12_000) % 900}])
@pytest.mark.slow
def test_a_rise_is_found_in_a_suite_and_among_users_and_keeps_a_version_out_of_a_policy(store, scope):
    records = priced(0, 40, 4, 0.04, 0.12) | scope | {"prompt_id": np.arange(12_000) % 300}
    # A has no cost to test.
    store.ingest(records | {"cost": np.where(records["provider"] == "B", records["cost"], None)})
    unit = ["--unit", "user_id"] * ("user_id" in scope)
    cells = store.run("capability", "--max-cost", 0.08, *unit)["cells"]
    assert {cell["provider"] for cell in cells if cell["breach"]} == {"B"}
    store.run("fit", "policy", "--max-cost", 0.08, *unit)
    assert store.api.route(cell="easy").probabilities["A"] == 1


@pytest.mark.slow
def test_a_version_that_became_slow_breaks_the_latency_limit(store):
    store.ingest(priced(0, 40, 2, 5.0, 16.0, "latency"))
    store.configure(
        '[utility]\nversion = "1"\nweights = { reward = 1 }\nmax_latency = { seconds = 20, share = 0.95 }'
    )
    assert store.run(*GATE)["verdict"] == "fail"
    assert store.run(*GATE, "--until", moment(38))["verdict"] == "pass"


@pytest.mark.slow
@pytest.mark.parametrize("is_unsteady", [False, True])
@pytest.mark.rates
def test_prices_that_stay_under_the_cap_are_judged_on_the_whole_log(is_unsteady):
    def is_whole(store, rng):
        records = priced(rng.integers(2**32), 40, 0, 0.077, 0.077)
        if is_unsteady:
            days, user = np.arange(12_000) / 300, rng.zipf(1.5, 12_000) % 500
            cycles = 0.2 * np.sin(2 * np.pi * days) + rng.normal(0, 0.05, 40)[days.astype(int)]
            records["cost"] *= 0.8 + cycles + rng.normal(0, 0.05, 500)[user]
            records["task_cell"][rng.random(12_000) < 0.003] = "rare"
        store.ingest(records)
        return "limit_since_change" not in codes(store.run(*GATE, "--max-cost", 0.08))

    assert np.mean(trials(is_whole, ("prices", is_unsteady), 20)) >= 0.95
