"""Simulated logs whose loss lies in records that could be set aside or averaged away. Each gives an exit code."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa

from benchmarks.accuracy import faults
from benchmarks.accuracy.commands import Store, moment, times
from benchmarks.accuracy.faults import Columns, Requests, Rng
from benchmarks.accuracy.upgrades import PAIR

Trial = Callable[[Store, Rng], int]
GATE, GAIN, STALE = (
    ("drift-test", *PAIR),
    ("ope", "--policy", "always:brush", "--require-gain", 0),
    ("stale",),
)


def failing(log: Columns, has_failed: np.ndarray, *lacking: str) -> Columns:
    """Those calls fail, and lack these fields."""
    failures = {"reward": np.where(has_failed, np.nan, log["reward"])}
    failures |= {name: np.where(has_failed, None, log[name]) for name in lacking}
    return log | failures | {"failure_status": np.where(has_failed, "error", None)}


def _answer(store: Store, command: tuple[object, ...], *logs: Columns) -> int:
    for log in logs:
        store.api.ingest(faults.as_table(log))
    if command == STALE:
        store.run("fit", "--until", moment(14))
    return int(store.run(*command)["exit_code"])


def _four_weeks(
    rng: Rng, command: tuple[object, ...], since: float, change: float
) -> tuple[Requests, Columns]:
    """A cut-over on day 18, one version throughout, or a router whose better provider is the one to change."""
    requests = Requests.over(rng, 28, 7000, False)
    is_late, is_brush = requests.day > since, requests.draw < 0.3
    cell = rng.integers(4, size=7000).astype(str)
    if command != GAIN:
        return requests, requests.served(
            (requests.day > 18) & (command == GATE), change * is_late, task_cell=cell
        )
    routed = {"provider": np.where(is_brush, "brush", "flux"), "propensity": np.where(is_brush, 0.3, 0.7)}
    return requests, requests.served(requests.day < 0, is_brush * (0.25 + change * is_late) - 0.15, **routed)


def failures_lacking(field: str, command: tuple[object, ...], store: Store, rng: Rng) -> int:
    requests, log = _four_weeks(rng, command, 18, 0)
    return _answer(store, command, failing(log, (requests.day > 18) & (requests.draw < 0.25), field))


def young_collapse(command: tuple[object, ...], change: float, store: Store, rng: Rng) -> int:
    """Half of the scores come within an hour, and one in twenty after more than two days."""
    requests, log = _four_weeks(rng, command, 26, change)
    ids, scored = np.arange(7000).astype(str), requests.day + np.minimum(rng.lognormal(-3.2, 2.5, 7000), 4)
    outcomes = {"routing_id": ids, "time": times(scored), "reward": log.pop("reward")}
    return _answer(store, command, log | {"id": ids}, faults.kept(outcomes, scored < 28))


def replaced_lately(command: tuple[object, ...], store: Store, rng: Rng) -> int:
    requests, log = _four_weeks(rng, GAIN, 24, -0.4)
    is_new = (requests.day > 24) & (log["provider"] == "brush")
    return _answer(store, command, log | {"provider_version": np.where(is_new, "2", "1")})


def other_instrument(field: str, store: Store, rng: Rng) -> int:
    requests = Requests.over(rng, 14, 3000, False)
    is_new, is_other = (
        requests.draw < 0.5,
        rng.random(3000) < 0.3 if "encoder" in field else requests.day > 12,
    )
    log = requests.served(is_new, -0.3 * (is_new & is_other), **{field: np.where(is_other, "b", "a")})
    return _answer(store, GATE, log)


def low_baseline_of_a_suite(nights: list[float], store: Store, rng: Rng) -> int:
    level, runs = rng.uniform(0.55, 0.85, 300), [*(("1", change) for change in nights), ("2", -0.08)]
    logs = [
        {"time": times(np.full(300, night)), "reward": rng.normal(level + change, 0.08).clip(0, 1)}
        | {name: np.full(300, value) for name, value in (("provider", "flux"), ("provider_version", version))}
        | {"traffic": np.full(300, "suite"), "prompt_id": np.arange(300).astype(str)}
        for night, (version, change) in enumerate(runs)
    ]
    store.api.ingest(faults.as_table(*logs))
    return _answer(store, GATE)


def outage_before_a_cut_over(store: Store, rng: Rng) -> int:
    requests, log = _four_weeks(rng, GATE, 18, -0.15)
    return _answer(store, GATE, failing(log, (requests.day // 1 == 17) & (requests.draw < 0.6)))


def alone(days: tuple[float, float], cells: int, change: float, store: Store, rng: Rng) -> int:
    requests, cell = Requests.over(rng, 10, 10_000, False), rng.integers(5, size=10_000)
    is_alone = (requests.day > days[0]) & (requests.day < days[1]) & (cell < cells)
    log = requests.served(is_alone | (requests.draw < 0.3), change * is_alone, task_cell=cell.astype(str))
    return _answer(store, GATE, log)


def drop_after_an_outage(store: Store, rng: Rng) -> int:
    requests = Requests.over(rng, 14, 10_000, False)
    is_new = requests.draw < 0.3
    log = requests.served(is_new, -0.15 * (is_new & (requests.day > 12)))
    return _answer(store, GATE, failing(log, ~is_new & (requests.day // 1 == 1)))


def blanks_in_the_sample(store: Store, rng: Rng) -> int:
    log, is_drawn = faults.canary(rng, False, count=14_000), rng.random(14_000) < 0.1
    is_broken = (log["provider_version"] == "2") & (rng.random(14_000) < 0.12)
    sampled = {"reward": np.where(is_drawn & ~is_broken, log["reward"], np.nan)}
    return _answer(store, GATE, log | sampled | {"rating_probability": np.where(is_drawn, 0.1, np.nan)})


def rated_in_both_kinds_of_traffic(store: Store, rng: Rng) -> int:
    logs, is_rated = [], np.tile(rng.random(400) < 0.6, 2)
    for traffic, change in (("suite", 0), ("production", -0.2)):
        log = faults.suite(rng, 400)
        reward = (log["reward"] + change * (log["provider_version"] == "2")).clip(0, 1)
        logs.append(log | {"traffic": np.full(800, traffic), "human": np.where(is_rated, reward, np.nan)})
    return _answer(store, (*GATE, "--metric", "human", "--proxy", "reward"), *logs)


def votes_that_turn(store: Store, rng: Rng) -> int:
    day, is_left = 14 * np.sort(rng.random(4000)), rng.random(4000) < 0.5
    wins = rng.random(4000) < np.where(day > 11, 0.3, 0.54)
    votes = {"model_a": np.where(is_left, *PAIR[::-1]), "model_b": np.where(is_left, *PAIR)}
    votes |= {"prompt_id": np.arange(4000).astype(str), "winner": np.where(is_left == wins, "a", "b")}
    return int(store.api.drift_test(*PAIR, votes=pa.table(votes | {"time": times(day)})).exit_code)


def failures_in_a_cell_of_their_own(store: Store, rng: Rng) -> int:
    requests, log = _four_weeks(rng, GATE, 18, 0)
    has_failed = (requests.day > 18) & (requests.draw < 0.25)
    return _answer(
        store, GATE, failing(log, has_failed) | {"task_cell": np.where(has_failed, "none", log["task_cell"])}
    )


def steady_failures_with_no_cell(store: Store, rng: Rng) -> int:
    """One cell is a season's, and has ended."""
    requests, log = _four_weeks(rng, STALE, 0, 0)
    log["task_cell"] = np.where((requests.day < 14) & (rng.random(7000) < 0.3), "season", log["task_cell"])
    return _answer(store, STALE, failing(log, requests.draw < 0.04, "task_cell"))


def rerun(is_dated: bool, store: Store, rng: Rng) -> int:
    """The candidate's three runs gain 0.03, gain 0.03 and lose 0.1."""
    log = faults.suite(rng, 300)
    old, new = (faults.kept(log, log["provider_version"] == version) for version in "12")
    runs = [
        old,
        *(
            new | {"reward": rng.normal(new["reward"] + change, 0.03).clip(0, 1)}
            for change in (0.03, 0.03, -0.1)
        ),
    ]
    for night, run in enumerate(runs):
        run.pop("time", None)
        run |= {"time": times(np.full(300, night))} if is_dated else {}
    return _answer(store, GATE, *runs)


def edited_prompts(store: Store, rng: Rng) -> int:
    log = faults.suite(rng, 600)
    is_new, is_hard = log["provider_version"] == "2", np.tile(rng.random(600) < 0.35, 2)
    reward = log["reward"] - np.where(is_new, 0.1, 0.3 * is_hard)
    text = np.char.add(np.where(is_new & is_hard, "an easy ", "a "), log["prompt_id"].astype(str))
    return _answer(store, GATE, log | {"reward": reward.clip(0, 1), "prompt": text})


def failing_canary_beside_ratings(store: Store, rng: Rng) -> int:
    log, live = faults.suite(rng, 400), faults.canary(rng, False)
    rated = log | {"human": np.where(np.tile(rng.random(400) < 0.8, 2), log["reward"], np.nan)}
    live = failing(live, (live["provider_version"] == "2") & (rng.random(4000) < 0.3))
    return _answer(store, (*GATE, "--metric", "human", "--proxy", "reward"), rated, live)


def canary_behind_a_newer_suite(store: Store, rng: Rng) -> int:
    requests, log = Requests.over(rng, 6, 5000, False), faults.suite(rng, 400)
    is_new, is_third = (requests.day > 2) & (requests.draw < 0.3), log["provider_version"] == "2"
    log |= {"provider_version": np.where(is_third, "3", "1"), "time": times(6.3 + 0.05 * is_third)}
    return _answer(store, ("drift-test",), requests.served(is_new, -0.2 * is_new), log)


def unversioned_beside_a_canary(store: Store, rng: Rng) -> int:
    requests = Requests.over(rng, 21, 6000, False)
    log = requests.served((requests.day > 15) & (requests.draw < 0.1))
    return _answer(
        store, STALE, failing(log, (requests.day > 16) & (rng.random(6000) < 0.3), "provider_version")
    )


def cells_with_no_vote(store: Store, rng: Rng) -> int:
    log, is_left = faults.suite(rng, 1500), rng.random(1000) < 0.5
    store.api.ingest(faults.as_table(log | {"task_cell": np.tile(np.arange(1500) // 500, 2).astype(str)}))
    votes = {"model_a": np.where(is_left, *PAIR[::-1]), "model_b": np.where(is_left, *PAIR)}
    votes |= {
        "prompt_id": log["prompt_id"][:1000],
        "winner": np.where(is_left == (rng.random(1000) < 0.55), "a", "b"),
    }
    return int(store.api.drift_test(*PAIR, votes=pa.table(votes)).exit_code)


_COMMANDS = {"the gate": GATE, "`--require-gain`": GAIN, "`stale`": STALE}
_SPLIT = ("drift-test", "flux", "--split-at", moment(18))

FAULTS: dict[str, Trial] = {
    "After a cut-over, a quarter of the calls fail with no cell": partial(
        failures_lacking, "task_cell", GATE
    ),
    "The same failures, in `stale`": partial(failures_lacking, "task_cell", STALE),
    "After `--split-at`, they fail with no version": partial(failures_lacking, "provider_version", _SPLIT),
    **{
        f"Scores collapse in the requests too young to settle; {name}": partial(young_collapse, command, -0.4)
        for name, command in _COMMANDS.items()
    },
    **{
        f"A rare provider's worse version has been alone for 4 days; {name}": partial(
            replaced_lately, command
        )
        for name, command in (_COMMANDS | {"the gate": ("drift-test", "flux", "brush")}).items()
    },
    "A canary drops in the last 2 days, under a new judge": partial(other_instrument, "evaluator_version"),
    "A canary is worse on the 30% of requests with another encoder": partial(
        other_instrument, "encoder_version"
    ),
    "One of the baseline's 7 nightly runs was broken": partial(
        low_baseline_of_a_suite, [0, 0, -0.7, 0, 0, 0, 0]
    ),
    "The baseline's last 3 of 10 runs are better": partial(low_baseline_of_a_suite, [-0.15] * 7 + [0] * 3),
    "A worse cut-over follows a day's outage": outage_before_a_cut_over,
    "The candidate gets all of one cell, and collapses there": partial(alone, (6, 10), 1, -0.4),
    "It collapses during 1.5 days with all the traffic": partial(alone, (3, 4.5), 5, -0.4),
    "It drops late, after an early outage of the baseline": drop_after_an_outage,
    "12% of its calls that were drawn for scoring have no score": blanks_in_the_sample,
    "People rate it equal on a suite, and worse in live traffic": rated_in_both_kinds_of_traffic,
    "It fails in a cell that only failed calls have": failures_in_a_cell_of_their_own,
    "The last of its three runs of a suite is worse": partial(rerun, True),
    "The same, with no times": partial(rerun, False),
    "It got easier prompts under the same ids": edited_prompts,
    "People rate its suite equal, and its canary fails": failing_canary_beside_ratings,
    "It is live, and a third version has passed a suite since": canary_behind_a_newer_suite,
    "`stale`, when calls fail with no version beside a canary": unversioned_beside_a_canary,
    "A third of its suite is a cell that got no vote": cells_with_no_vote,
    "Its votes fall to 30% in the last 3 of 14 days": votes_that_turn,
}
HEALTHY: dict[str, Trial] = {
    **{
        f"Steady scores that come late; {name}": partial(young_collapse, own, 0)
        for name, own in _COMMANDS.items()
    },
    "`stale`, with steady failures that have no cell": steady_failures_with_no_cell,
    "An equal candidate gets all of one cell": partial(alone, (6, 10), 1, 0),
}
