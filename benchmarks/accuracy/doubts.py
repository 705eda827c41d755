"""Logs that hold a reason for doubt, which must give no wrong verdict; and healthy logs with users, which must pass."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from benchmarks.accuracy import faults, overlooked, unsteady_logs
from benchmarks.accuracy.commands import Store, moment, times, trials
from benchmarks.accuracy.faults import Fault, Requests, Rng
from benchmarks.accuracy.figures import Figure, outcome, rate, table
from benchmarks.accuracy.overlooked import failing
from benchmarks.accuracy.unsteady_logs import Target
from benchmarks.accuracy.upgrades import PAIR, ingest_suite
from benchmarks.accuracy.world import ALPHA, MARGIN

Trial = Callable[[Store, Rng], str]
_REQUESTS_A_USER = 3


def _verdict(store: Store, **options: Any) -> str:
    return str(store.api.drift_test(*PAIR, **options).verdict)


def planted(fault: Fault, users: bool, store: Store, rng: Rng) -> str:
    """Live traffic with users stands beside a suite that passes."""
    suite = faults.suite(rng) | {"cost": np.full(600, 0.03), "latency": rng.uniform(4, 8, 600)}
    store.api.ingest(faults.as_table(fault.log(rng, users), *([suite] if users else [])))
    return _verdict(store, **fault.options)


def wandering_days(old: int, new: int, correlation: float, trend: float, store: Store, rng: Rng) -> str:
    requests, effects = Requests.over(rng, old + new, 6000, False), rng.normal(0, 0.025, old + new)
    for day in range(1, old + new):
        effects[day] = correlation * effects[day - 1] + np.sqrt(1 - correlation**2) * effects[day]
    is_new = requests.day >= old
    change = effects[requests.day.astype(int)] + trend * requests.day - MARGIN * is_new
    store.ingest(requests.served(is_new, change))
    return _verdict(store)


def late_outcomes(store: Store, rng: Rng) -> str:
    """A request is logged as not accepted. Six in ten are accepted later, after 12 hours on average."""
    day = 16 * np.sort(rng.random(6000))
    ids, accepted = np.arange(6000).astype(str), day + rng.exponential(0.5, 6000)
    version, is_known = np.where(day > 14, "2", "1"), (rng.random(6000) < 0.6) & (accepted < 16)
    store.ingest(
        {"id": ids, "time": times(day), "provider": "flux", "provider_version": version, "accepted": False}
    )
    store.ingest({"routing_id": ids[is_known], "time": times(accepted[is_known]), "accepted": True})
    return _verdict(store)


def unequal_repeats(store: Store, rng: Rng) -> str:
    cell = np.repeat(np.arange(6), 20)
    chance = np.where(cell < 2, 0.12, 0.7)
    ingest_suite(store, rng.binomial(10, chance) / 10, 1.0 * rng.binomial(1, chance), cell)
    return _verdict(store)


def picked_ratings(store: Store, rng: Rng) -> str:
    log = faults.suite(rng, 400, spread=0.2)
    old, new = log["reward"].reshape(2, -1)
    is_rated = np.tile(np.argsort(np.argsort(new - old)) < 80, 2)
    store.api.ingest(faults.as_table(log | {"human": np.where(is_rated, log["reward"], np.nan)}))
    return _verdict(store, metric="human", proxy="reward")


def voted(win_rate: float, on_left: float, taste: float, store: Store, rng: Rng) -> str:
    """The left side gains 0.08. With tastes, each of 30 voters is a unit."""
    is_left, voter = rng.random(600) < on_left, rng.integers(30, size=600)
    wins = rng.random(600) < win_rate + np.where(is_left, 0.08, -0.08) + rng.normal(0, taste, 30)[voter]
    votes = {
        "prompt_id": np.arange(600).astype(str),
        "model_a": np.where(is_left, PAIR[1], PAIR[0]),
        "model_b": np.where(is_left, PAIR[0], PAIR[1]),
        "winner": np.where(is_left == wins, "a", "b"),
        "voter": voter.astype(str),
    }
    return _verdict(store, votes=pa.table(votes), margin=0.1, unit="voter" if taste else None)


def slow_decline(slope: float, store: Store, rng: Rng) -> str:
    """A fail is an alarm from both `stale` and the scan, and a pass is one from neither."""
    night = np.repeat(np.arange(30), 300)
    reward = rng.normal(np.tile(rng.normal(0.72, 0.1, 300), 30) - slope * night, 0.12).clip(0, 1)
    suite = {"traffic": "suite", "provider": "flux", "prompt_id": np.tile(np.arange(300), 30).astype(str)}
    store.ingest(suite | {"time": times(night + 0.1), "reward": reward})
    store.run("fit", "--until", moment(7))
    codes = store.run("stale")["exit_code"], store.run("drift-test", "--scan")["exit_code"]
    return {(0, 0): "pass", (1, 1): "fail"}.get(codes, "inconclusive")


def hidden_lately(fault: str, store: Store, rng: Rng) -> str:
    """A 40% canary for two weeks, after one of the baseline. The fault hits the candidate on its last day."""
    requests = Requests.over(rng, 21, 15_000, False)
    is_new, lot = (requests.day > 7) & (requests.draw < 0.4), rng.random(15_000)
    is_hit = is_new & (requests.day > 20)
    log = requests.served(is_new, -0.15 * is_hit * (fault == "blanks"))
    if fault == "blanks":
        log["reward"] = np.where((requests.day > 20) & (lot < 0.15), np.nan, log["reward"])
    elif fault == "lost":
        log["propensity"] = np.where(requests.day > 7, np.where(is_new, 0.4, 0.6), 1)
        log = faults.kept(log, ~is_hit | (lot > 0.7))
    else:
        log = failing(log, is_hit & (lot < 0.4), "provider_version")
    store.api.ingest(faults.as_table(log))
    return _verdict(store)


def failures_after_an_upgrade(store: Store, rng: Rng) -> str:
    requests = Requests.over(rng, 21, 6000, False)
    log, has_failed = requests.served(requests.day > 4), (requests.day > 17) & (requests.draw < 0.4)
    store.api.ingest(faults.as_table(failing(log, has_failed, "provider_version")))
    store.run("fit", "--until", moment(14))
    return "fail" if store.run("stale")["exit_code"] else "pass"


def no_live_baseline(store: Store, rng: Rng) -> str:
    log = faults.canary(rng, False, -0.3, 500, share=1)
    store.api.ingest(faults.as_table(log, faults.suite(rng)))
    return _verdict(store)


def two_canaries(store: Store, rng: Rng) -> str:
    requests = Requests.over(rng, 6, 6000, False)
    is_bad, is_good = (requests.day > 2) & (requests.draw < 0.3), (requests.day > 3) & (requests.draw > 0.7)
    store.ingest(
        requests.served(is_bad, -0.3 * is_bad, provider_version=(1 + is_bad + 2 * is_good).astype(str))
    )
    return str(store.api.drift_test().verdict)


def dear_heavy_users(store: Store, rng: Rng) -> str:
    user = rng.permutation(np.repeat(np.arange(2000), np.where(np.arange(2000) < 100, 60, 2)))
    requests = Requests(rng, 7 * np.sort(rng.random(len(user))), user, rng.random(2000)[user], 0.0 * user)
    store.ingest(requests.served(requests.draw < 0.5, cost=np.where(user < 100, 0.12, 0.02)))
    return _verdict(store, max_cost=0.05)


def young_outage(store: Store, rng: Rng) -> str:
    """Outcomes come 12 hours late, and the better provider fails every call for the last day."""
    day, is_better = 10 * np.sort(rng.random(6000)), rng.random(6000) < 0.5
    ids, scored, has_failed = (
        np.arange(6000).astype(str),
        day + rng.exponential(0.5, 6000),
        is_better & (day > 9),
    )
    log = {"id": ids, "time": times(day), "provider": np.where(is_better, "b", "a"), "propensity": 0.5}
    store.ingest(log | {"failure_status": np.where(has_failed, "error", None)})
    known, reward = (scored < 10) & ~has_failed, rng.uniform(0.3, 0.7, 6000) + 0.25 * is_better
    store.ingest({"routing_id": ids[known], "time": times(scored[known]), "reward": reward[known]})
    return str(store.run("ope", "--policy", "always:b", "--require-gain", 0)["verdict"])


def by_exit_code(trial: overlooked.Trial, store: Store, rng: Rng) -> str:
    return {0: "pass", 1: "fail", 3: "inconclusive"}[trial(store, rng)]


class _StoreWithUsers(Store):
    """Each request that it ingests gets a user, who keeps one version."""

    def ingest(self, columns: Mapping[str, Any], **options: Any) -> None:
        version, rng = columns["provider_version"], np.random.default_rng(len(columns["reward"]))
        users = np.where(version == "1", (version == "1").sum(), (version == "2").sum()) // _REQUESTS_A_USER
        user = np.char.add(version, rng.integers(users).astype(str))
        super().ingest({**columns, "user_id": user, "sticky": True}, **options)


def with_users(case: str, store: Store, rng: Rng) -> str:
    *_, has_passed = unsteady_logs.CASES[case][0](_StoreWithUsers(store.folder), rng)
    return "pass" if has_passed else "inconclusive"


_WRONG_PASS, _WRONG_FAIL, _PASS = Target("pass", ALPHA), Target("fail", ALPHA), Target("pass", least=0.9)
_WANDERING = "A cut-over among days that differ by 0.025; worse by the margin"

CASES: dict[str, tuple[Trial, Target]] = {
    **{
        f"{name}{suffix}": (partial(planted, fault, users), _WRONG_PASS)
        for name, fault in faults.LIVE_FAULTS.items()
        for users, suffix in ((False, ""), (True, "; with users and a suite"))
    },
    **{name: (partial(planted, fault, False), _WRONG_PASS) for name, fault in faults.SUITE_FAULTS.items()},
    f"{_WANDERING}; one day each": (partial(wandering_days, 1, 1, 0, 0), _WRONG_PASS),
    f"{_WANDERING}; neighbours correlate by 0.5": (partial(wandering_days, 14, 3, 0.5, 0), _WRONG_PASS),
    f"{_WANDERING}; scores rise by 0.003 a day": (partial(wandering_days, 21, 7, 0, 0.003), _WRONG_PASS),
    "A canary drops by 0.15 on its last day, when 15% of all scores are blank": (
        partial(hidden_lately, "blanks"),
        _WRONG_PASS,
    ),
    "On its last day, 70% of a canary's calls are never logged": (
        partial(hidden_lately, "lost"),
        _WRONG_PASS,
    ),
    "On its last day, 40% of them fail with no version": (partial(hidden_lately, "failed"), _WRONG_PASS),
    "`stale`, when 40% of calls fail with no version, long after an upgrade": (
        failures_after_an_upgrade,
        _WRONG_PASS,
    ),
    "An equal suite, and a candidate that is alone in live traffic": (no_live_baseline, _WRONG_PASS),
    "The older of two canaries is 0.3 worse, and no version is named": (two_canaries, _WRONG_PASS),
    "Heavy users' calls cost twice the limit": (dear_heavy_users, _WRONG_PASS),
    "`--require-gain`, when a provider fails all calls that are too young to settle": (
        young_outage,
        _WRONG_PASS,
    ),
    **{name: (partial(by_exit_code, trial), _WRONG_PASS) for name, trial in overlooked.FAULTS.items()},
    **{name: (partial(by_exit_code, trial), _PASS) for name, trial in overlooked.HEALTHY.items()},
    "Equal versions, whose acceptances come 12 hours late": (late_outcomes, _WRONG_FAIL),
    "Equal versions, with ten images a prompt against one": (unequal_repeats, _WRONG_FAIL),
    "Equal versions; people rated the prompts that the judge liked least": (picked_ratings, _WRONG_FAIL),
    "Votes at the margin, always on the favoured side": (partial(voted, 0.4, 1, 0), _WRONG_PASS),
    "Votes at the margin, mostly on the favoured side": (partial(voted, 0.4, 0.8, 0), _WRONG_PASS),
    "Even votes, always on the other side": (partial(voted, 0.5, 0, 0), _WRONG_FAIL),
    "Even votes, on either side": (partial(voted, 0.5, 0.5, 0), _PASS),
    "Votes at the margin by 30 voters who differ, under `--unit voter`": (
        partial(voted, 0.4, 0.5, 0.08),
        _WRONG_PASS,
    ),
    "`stale` and `--scan`, after 30 nights that each lose 0.004": (
        partial(slow_decline, 0.004),
        Target("fail", least=0.9),
    ),
    "`stale` and `--scan`, after 30 steady nights": (
        partial(slow_decline, 0),
        Target("pass", least=1 - ALPHA),
    ),
    **{
        f"{case}, with users": (partial(with_users, case), _PASS)
        for case in unsteady_logs.CASES
        if case.endswith("; equal")
        and case.startswith(("A 5%", "A ramp", "2,000 records", "A cut-over after"))
    },
}


def simulate(case: str, runs: int) -> Figure:
    trial, target = CASES[case]
    return rate([verdict == target.event for verdict in trials(trial, case, runs)])


def tables(runs: int) -> Iterator[str]:
    figures = ((case, target, simulate(case, runs)) for case, (_, target) in CASES.items())
    rows = (
        [case, target.event, figure, target, outcome(target.is_met(figure))]
        for case, target, figure in figures
    )
    yield table("Logs with a reason for doubt", ["Log", "Verdict", "Runs", "Target", ""], rows)
