"""Every planted fault, through every way in, with and without a `user_id` and other evidence that passes."""

from functools import partial

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import gvss as library
from benchmarks.accuracy import faults
from benchmarks.accuracy.commands import moment
from benchmarks.accuracy.world import generator

PAIR = ("flux@1", "flux@2")


def slow(*cases):
    return [pytest.param(case, marks=pytest.mark.slow) for case in cases]


def by_version(table):
    return [table.filter(pc.equal(table["provider_version"], version)) for version in "12"]


def saved(table, name):
    pq.write_table(table, name)
    return name


def ways_in(gvss, table, options):
    """Each way's result, as JSON."""
    flags = [word for name, value in options.items() for word in (f"--{name.replace('_', '-')}", value)]
    old, new = by_version(table)
    gvss("ingest", saved(table, "log.parquet"), code=0)
    lines = {
        "store": PAIR,
        "one file": (*PAIR, "--file", "log.parquet"),
        "two files": ("--baseline", saved(old, "old.parquet"), "--candidate", saved(new, "new.parquet")),
    }
    found = {
        way: gvss("drift-test", *line, *flags, "--on-inconclusive", "fail", "--format", "json").json
        for way, line in lines.items()
    }
    return found | {"frames": library.compare(old, new, **options).to_dict()}


def split_at(gvss, table, day):
    gvss("ingest", saved(table.drop_columns("provider_version"), "one.parquet"), "--store", "one", code=0)
    return gvss("drift-test", "flux", "--split-at", moment(day), "--store", "one", "--format", "json").json


def passes(results):
    return [way for way, result in results.items() if result["verdict"] == "pass"]


def numbers(result):
    return [
        [found["design"], found["unit"], found["overall"]["n_candidate"], found["overall"]["estimate"]]
        + found["overall"]["interval"]
        for found in result["comparisons"]
    ]


@pytest.mark.parametrize("beside", ["alone", *slow("beside a suite")])
@pytest.mark.parametrize("users", ["no users", *slow("users")])
@pytest.mark.parametrize("fault", faults.LIVE_FAULTS.values(), ids=lambda fault: fault.log.__name__)
def test_no_fault_in_live_traffic_passes(gvss, fault, users, beside):
    rng = generator(fault.log.__name__, 0)
    suite = faults.suite(rng) | {"cost": np.full(600, 0.03), "latency": rng.uniform(4, 8, 600)}
    table = faults.as_table(fault.log(rng, users == "users"), *[suite] * (beside != "alone"))
    results = ways_in(gvss, table, fault.options)
    if fault.log is faults.weekend_cut_over and beside == "alone":
        results["split time"] = split_at(gvss, table, 26)
    assert passes(results) == []
    assert len({result["verdict"] for result in results.values()}) == 1


@pytest.mark.parametrize("beside", ["alone", *slow("beside a canary", "beside a canary with users")])
@pytest.mark.parametrize("fault", faults.SUITE_FAULTS.values(), ids=lambda fault: fault.log.__name__)
def test_no_fault_in_a_suite_passes(gvss, fault, beside):
    rng = generator(fault.log.__name__, 0)
    logs = [fault.log(rng, False), *[faults.canary(rng, "users" in beside)] * (beside != "alone")]
    assert passes(ways_in(gvss, faults.as_table(*logs), fault.options)) == []


@pytest.mark.parametrize("has_suite", [False, *slow(True)])
@pytest.mark.parametrize("users", [False, *slow(True)])
@pytest.mark.parametrize("log", [faults.canary, partial(faults.ramp, change=0), faults.cut_over])
def test_a_healthy_log_passes_with_the_same_numbers_however_it_came(gvss, log, users, has_suite):
    rng = generator("healthy", 0)
    table = faults.as_table(log(rng, users), *[faults.suite(rng, 50)] * has_suite)
    results = ways_in(gvss, table, {})
    if log is faults.cut_over and not has_suite:
        results["split time"] = split_at(gvss, table, 26)
    assert passes(results) == list(results)
    for result in results.values():
        assert numbers(result) == [pytest.approx(row) for row in numbers(results["store"])]


@pytest.mark.slow
def test_a_healthy_suite_passes_with_the_same_numbers_however_it_came(gvss):
    results = ways_in(gvss, faults.as_table(faults.suite(generator("healthy", 0), cells=4)), {})
    assert passes(results) == list(results)
    assert len({str(numbers(result)) for result in results.values()}) == 1


def votes(rng, rate, prompts=600, on_left=0.5, advantage=0.0, voter=None):
    """The left side wins `advantage` more often than it deserves."""
    is_left = rng.random(prompts) < on_left
    wins = rng.random(prompts) < rate + np.where(is_left, advantage, -advantage)
    return [
        {"prompt_id": str(prompt), "winner": "a" if left == won else "b"}
        | dict(zip(("model_a", "model_b"), PAIR[:: -1 if left else 1], strict=True))
        | ({"voter": voter} if voter else {})
        for prompt, (left, won) in enumerate(zip(is_left, wins, strict=True))
    ]


VOTES = {
    "always on the left": lambda rng: [votes(rng, 0.39, on_left=1, advantage=0.1)],
    "mostly on the left": lambda rng: [votes(rng, 0.36, on_left=0.9, advantage=0.15)],
    "a kind voter's file three times": lambda rng: [votes(rng, 0.15), *[votes(rng, 0.6)] * 3],
    "a kind voter casts most votes": lambda rng: [
        votes(rng, 0.6, voter="first"),
        votes(rng, 0.1, prompts=100, voter="second"),
    ],
    "healthy": lambda rng: [votes(rng, 0.5, advantage=0.05, voter=name) for name in ("first", "second")],
}


@pytest.mark.parametrize("proxy", [(), *slow(("--proxy", "reward"))])
@pytest.mark.parametrize("case", VOTES)
def test_only_healthy_votes_pass_whatever_stands_beside_them(gvss, case, proxy):
    rng = generator(case, 0)
    files = [word for cast in VOTES[case](rng) for word in ("--votes", gvss.write(cast))]
    line = ("drift-test", *files, "--margin", 0.1, "--format", "json")
    results = {} if proxy else {"alone": gvss(*line, *PAIR).json}
    table = faults.as_table(faults.suite(rng, 600))
    gvss("ingest", saved(table, "log.parquet"), code=0)
    old, new = (saved(run, f"{index}.parquet") for index, run in enumerate(by_version(table)))
    ways = {"store": PAIR, "one file": (*PAIR, "--file", "log.parquet")}
    ways["two files"] = ("--baseline", old, "--candidate", new)
    results |= {way: gvss(*line, *runs, *proxy).json for way, runs in ways.items()}
    assert passes(results) == (list(results) if case == "healthy" else [])
    for result in results.values():
        assert numbers(result) == [pytest.approx(row) for row in numbers(results["store"])]


@pytest.mark.parametrize("picked", [-1, 1])
@pytest.mark.slow
def test_ratings_of_hand_picked_prompts_give_no_verdict(gvss, picked):
    log = faults.suite(generator("picked", 0), 400, spread=0.2)
    old, new = log["reward"].reshape(2, -1)
    is_rated = np.tile(np.argsort(np.argsort(picked * (old - new))) < 80, 2)
    table = faults.as_table(log | {"human": np.where(is_rated, log["reward"], np.nan)})
    results = ways_in(gvss, table, {"metric": "human", "proxy": "reward"})
    assert {result["verdict"] for result in results.values()} == {"inconclusive"}
