"""GVSS-10's benchmarks (sections 98 to 104) on simulated worlds: python -m benchmarks.routing_loop

Records are reduced in numpy here, and not in SQL. From there on, the code is that of the commands.
"""

import argparse
from dataclasses import dataclass

import numpy as np

from benchmarks.accuracy.figures import mean, median, rate, table
from gvss_cli.attribution.credit import Credit
from gvss_cli.capability.mapping import choose
from gvss_cli.capability.results import CapabilityMap, MappedCell
from gvss_cli.changes.rewards import changes_in
from gvss_cli.core.margin import Margin
from gvss_cli.core.question import Method
from gvss_cli.evidence.coverage import Support
from gvss_cli.evidence.daily import DailyScores
from gvss_cli.evidence.jobs import PathScores
from gvss_cli.evidence.selection.reward import Reward
from gvss_cli.evidence.tally import Tally
from gvss_cli.models.policy_table import Strategy
from gvss_cli.planning.calibration import plan_calibration
from gvss_cli.policy.beliefs import Beliefs, preferences, with_floors
from gvss_cli.policy.fit import EXPLORATION, MIN_SAMPLES
from gvss_cli.simulate.pipelines import CONTRIBUTIONS, PATHS
from gvss_cli.simulate.routing_worlds import EASY_HARD, LESSONS, Lesson, Market, oracle_regret
from gvss_cli.simulate.world import draw, rewards
from gvss_cli.stats.bounds import mean_interval
from gvss_cli.stats.days import Calendar
from gvss_cli.stats.histogram import SCORE_EDGES, Histogram, Sample, ratio

ALPHA = MARGIN = 0.05
ROUNDS, REQUESTS = 30, 100


@dataclass(frozen=True)
class Router:
    strategy: Strategy
    explores: bool

    def chances(self, mass, drifted=()):
        """`mass` is a histogram of scores for each cell and provider."""
        n = mass.sum(axis=-1)
        mean, square = (ratio(mass @ SCORE_EDGES**power, n) for power in (1, 2))
        floor, no_prior = self.explores * EXPLORATION / n.shape[1], np.full(n.shape[1], np.nan)
        return np.array(
            [
                with_floors(
                    preferences(self.strategy, Beliefs(n[cell], mean[cell], square[cell], no_prior)),
                    floor,
                    (n[cell].round() < self.explores * MIN_SAMPLES) | (cell in drifted),
                )
                for cell in range(len(n))
            ]
        )


ROUTERS = {
    "greedy": Router(Strategy.GREEDY, explores=False),
    "ucb": Router(Strategy.UCB, explores=True),
    "thompson": Router(Strategy.THOMPSON, explores=True),
    "thompson, no floor or least samples": Router(Strategy.THOMPSON, explores=False),
}


def delay(requests):
    """A run in which it never happened is infinite."""
    return median(requests) if np.isfinite(requests).mean() > 0.9 else "-"


def histograms(market, cell, action, scores):
    shape = market.means.shape
    mass = Histogram.of(scores, sample=cell * shape[1] + action, samples=market.means.size).mass
    return mass.reshape(*shape, -1)


def served(rng, market: Market, chances, requests=REQUESTS):
    cell = rng.choice(len(market.cells), requests, p=list(market.mix.values()))
    action = draw(rng, chances[cell])
    return histograms(market, cell, action, rewards(rng, market.means[cell, action]))


def opening(lesson: Lesson):
    log, market = lesson.opening(), lesson.before
    cell = np.array([market.cells.index(name) for name in log["task_cell"]])
    action = np.array([market.actions.index(name) for name in log["provider"]])
    return histograms(market, cell, action, log["reward"])


def learn(rng, market, router, mass, rounds):
    """Refits after each round. Gives the evidence, and the table that served each round."""
    tables = []
    for _ in range(rounds):
        tables.append(router.chances(mass))
        mass = mass + served(rng, market, tables[-1])
    return mass, tables


def total_regret(market, tables):
    return REQUESTS * sum(oracle_regret(market, chances) for chances in tables)


def settled_after(events):
    """The requests served before the round from which it holds for good."""
    return REQUESTS * len(np.trim_zeros(np.logical_not(events), "b")) if events[-1] else np.inf


def tallied(keys, mass):
    n, total = mass.sum(axis=-1), mass @ SCORE_EDGES
    sums = {"units": n, "weight": n, "worst": total, "best": total, "failed": 0 * n}
    return Tally(keys, Sample.known(Histogram(mass, SCORE_EDGES)), np.ones(len(n)), sums)


def selection_bias(runs):
    rng, logger = np.random.default_rng(99), EASY_HARD.router({"easy": "A", "hard": "B"}, 0.1)
    regrets = {"The raw leader everywhere": [], "greedy": []}
    for _ in range(runs):
        mass = served(rng, EASY_HARD, logger, 2000)
        pooled = np.repeat(mass.sum(axis=0, keepdims=True), len(mass), axis=0)
        for found, evidence in zip(regrets.values(), (pooled, mass), strict=True):
            found.append(oracle_regret(EASY_HARD, ROUTERS["greedy"].chances(evidence)))
    rows = [(name, mean(found, ".4f"), rate(np.less(found, 1e-9))) for name, found in regrets.items()]
    return table("Selection bias", ["Router", "Regret a request", "Right in both cells"], rows)


def bad_start(runs):
    lesson, rows = LESSONS["bad-start"], []
    market = lesson.before
    for name, router in ROUTERS.items():
        rng = np.random.default_rng(101)
        found = [learn(rng, market, router, opening(lesson), ROUNDS)[1] for _ in range(runs)]
        delays = [settled_after([(t[:, 1] > 0.5).all() for t in tables]) for tables in found]
        rows.append(
            (
                name,
                mean([total_regret(market, tables) for tables in found], ".1f"),
                mean([oracle_regret(market, tables[-1]) for tables in found], ".4f"),
                rate(np.isfinite(delays)),
                delay(delays),
            )
        )
    header = ["Router", "Total regret", "Regret a request at the end", "Finds the best", "After requests"]
    return table("A bad start", header, rows)


def cold_start(runs):
    lesson, rows = LESSONS["cold-start"], []
    market, shares = lesson.after, np.array(list(lesson.after.mix.values()))
    newcomers_gap = market.means.max(axis=1) - market.means[:, -1]
    for name, router in ROUTERS.items():
        rng, found = np.random.default_rng(102), []
        for _ in range(runs):
            mass = learn(rng, lesson.before, router, opening(lesson), ROUNDS // 2)[0]
            found.append(learn(rng, market, router, np.pad(mass, [(0, 0), (0, 1), (0, 0)]), ROUNDS // 2)[1])
        delays = [settled_after([t[-1, -1] > 0.5 for t in tables]) for tables in found]
        rows.append(
            (
                name,
                mean([total_regret(market, tables) for tables in found], ".1f"),
                mean(
                    [REQUESTS * np.sum(tables, axis=0)[:, -1] @ (shares * newcomers_gap) for tables in found],
                    ".1f",
                ),
                rate(np.isfinite(delays)),
                delay(delays),
                f"{np.min(found):.3f}",
            )
        )
    header = [
        "Router",
        "Total regret",
        "Of it, on the newcomer",
        "Finds it",
        "After requests",
        "Least propensity",
    ]
    return table("A newcomer", header, rows)


def moved(before, later, alpha):
    """By run, cell and provider: what `stale` finds in undated records."""
    found = np.zeros(before.shape[:-1], dtype=bool)
    runs, _, providers = found.shape
    calendar = Calendar(np.full(2, np.nan), fit_end=1)
    for run, provider in np.ndindex(runs, providers):
        scores = Histogram(np.stack([before[run, :, provider], later[run, :, provider]]), SCORE_EDGES)
        both = DailyScores([], Sample.known(scores), scores.n, calendar, [False, True])
        for change in changes_in(both, alpha / providers, Margin(), 1.0):
            found[run, change.series if change.overall is None else slice(None), provider] = True
    return found


def drift(runs):
    """`stale` looks after each round. At its first alarm the policy is refitted as `fit policy` would."""
    lesson, router, rng = LESSONS["cell-drift"], ROUTERS["thompson"], np.random.default_rng(103)
    fitted = np.array(
        [learn(rng, lesson.before, router, opening(lesson), ROUNDS // 2)[0] for _ in range(runs)]
    )
    tables, rows = list(map(router.chances, fitted)), []
    for drop in (0.4, 0.1, 0.0):
        market = Market(lesson.before.mix, {**lesson.before.quality, "brush": (0.80, 0.75, 0.70 - drop)})
        later, delays, regrets = 0 * fitted, np.full(runs, np.inf), np.zeros(runs)
        for step in range(1, ROUNDS + 1):
            if not (waiting := np.flatnonzero(np.isinf(delays))).size:
                break
            later[waiting] += [served(rng, market, tables[run]) for run in waiting]
            for run, pairs in zip(waiting, moved(fitted[waiting], later[waiting], ALPHA / 2), strict=True):
                if pairs.any():
                    delays[run] = step * REQUESTS
                    kept = later[run] + fitted[run] * ~pairs[..., None]
                    regrets[run] = oracle_regret(market, router.chances(kept, np.nonzero(pairs)[0]))
        old = mean([oracle_regret(market, chances) for chances in tables], ".4f")
        new = mean(regrets[np.isfinite(delays)], ".4f") if drop else "-"
        rows.append((f"{drop:g}", rate(np.isfinite(delays)), delay(delays), old, new))
    header = ["Drop in one cell", "Alarms", "After requests", "Regret if kept", "Regret once refitted"]
    return table("Drift", header, rows)


def capability(successes, n, shares):
    low, high = mean_interval(Histogram.binary(successes, n), ALPHA / n.size, Method.ANYTIME)
    cells = [
        [
            MappedCell(str(c), str(a), None, n[c, a], Support.RANDOMIZED, *found, None, False, scored=n[c, a])
            for a in range(n.shape[1])
            for found in [(successes[c, a] / n[c, a], (low[c, a], high[c, a]))]
        ]
        for c in range(len(n))
    ]
    choices = [choose(str(c), shares[c], own) for c, own in enumerate(cells)]
    bound = sum(choice.share * choice.regret_bound for choice in choices)
    return CapabilityMap([cell for own in cells for cell in own], choices, [], [], bound, {})


def calibration(runs, batches=4, batch=2400):
    shares = 1 / np.arange(1, 13) / (1 / np.arange(1, 13)).sum()
    rng, found = np.random.default_rng(98), {"Uniform": [], "plan routing": []}
    for _ in range(runs):
        truth = rng.uniform(0.4, 0.9, (len(shares), 4))
        pilot = rng.binomial(20, truth)
        for name, results in found.items():
            successes, n = pilot, np.full(truth.shape, 20)
            for _ in range(batches):
                more = np.full(n.shape, batch // n.size if name == "Uniform" else 0)
                if name != "Uniform":
                    plan = plan_calibration(capability(successes, n, shares), batch, MARGIN, ALPHA, 1)
                    for entry in plan.allocations:
                        more[int(entry.task_cell), int(entry.provider)] = entry.samples
                successes, n = successes + rng.binomial(more, truth), n + more
            mapped = capability(successes, n, shares)
            chosen = truth[np.arange(len(truth)), [int(choice.best) for choice in mapped.choices]]
            separated = shares @ [choice.separated for choice in mapped.choices]
            results.append((shares @ (truth.max(axis=1) - chosen), mapped.regret_bound, separated))
    rows = [
        (name, mean(regret, ".4f"), mean(bound, ".4f"), mean(separated, ".1%"), rate(regret > bound))
        for name, results in found.items()
        for regret, bound, separated in [np.transpose(results)]
    ]
    header = ["Samples", "True regret", "Regret bound", "Traffic with a proven best", "Bound broken"]
    return table("Calibration", header, rows)


def attribution_errors(runs, jobs=200):
    """By run: whether an interval missed, whether a stage was credited in error, and the largest error."""
    rng, found = np.random.default_rng(104), []
    path, means = np.repeat(np.arange(len(PATHS)), jobs), np.repeat(list(PATHS.values()), jobs)
    keys, no_changes = (
        [(index, "all") for index in range(len(PATHS))],
        tallied([], np.zeros((0, len(SCORE_EDGES)))),
    )
    for _ in range(runs):
        finals = tallied(keys, Histogram.of(rewards(rng, means), sample=path, samples=len(PATHS)).mass)
        credit = Credit(PathScores(list(PATHS), finals, no_changes), Reward(), ALPHA, Method.ANYTIME)
        stages = [
            (stage, CONTRIBUTIONS[" > ".join(value.path)][stage.provider])
            for value in credit.path_values()
            if len(value.path) > 1
            for stage in credit.stages(value)
        ]
        known = [(stage, truth) for stage, truth in stages if truth is not None]
        found.append(
            (
                any(not stage.interval[0] <= truth <= stage.interval[1] for stage, truth in known),
                any(stage.contribution is not None for stage, truth in stages if truth is None),
                max(abs(stage.contribution - truth) for stage, truth in known),
            )
        )
    return np.transpose(found)


def attribution(runs):
    missed, invented, error = attribution_errors(runs)
    header = ["An interval misses", "An unidentified stage is credited", "Largest error"]
    return table("Attribution", header, [(rate(missed), rate(invented), mean(error, ".4f"))])


def main():
    parts = {f.__name__: f for f in (selection_bias, bad_start, cold_start, drift, calibration, attribution)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=parts, help="repeatable")
    parser.add_argument("--runs", type=int, default=100)
    options = parser.parse_args()
    for name in options.only or parts:
        print(parts[name](options.runs), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
