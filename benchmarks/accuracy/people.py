"""Whether a small sample of people's ratings stops the upgrades that automatic evaluators wrongly pass.

The data is TIFA's: 160 prompts on five image models, rated by two people and scored by five evaluators.
"""

import csv
import tempfile
from collections.abc import Iterable, Iterator
from itertools import product
from pathlib import Path

import numpy as np

import gvss
from benchmarks.accuracy.figures import outcome, table
from gvss_cli.gate.results import Comparison

REAL = Path(__file__).parents[3] / "shared" / "real"
JUDGES = ("mplug", "blip2", "ofa", "git", "vilt")
# The pairs that fail when people's ratings of all 160 prompts are used.
BAD_UPGRADES = list(
    product(
        ("stable-diffusion@1.5", "stable-diffusion@2.1"),
        ("stable-diffusion@1.1", "mini-dalle", "vq-diffusion"),
    )
)
RATED, SEEDS = 60, 20


def bad_upgrades(
    folder: Path, seeds: Iterable[int], method: str | None = None, *, with_judges: bool = True
) -> Iterator[Comparison]:
    """For each seed, each bad upgrade beside each judge, with people's ratings of a random few prompts."""
    with (folder / "tifa-judged.csv").open(encoding="utf-8", newline="") as file:
        records = list(csv.DictReader(file))
    prompts = sorted({record["prompt_id"] for record in records})
    ways = [{"proxy": judge} for judge in JUDGES] if with_judges else [{"missing": "random"}]
    for seed in seeds:
        rated = set(np.random.default_rng(seed).choice(prompts, RATED, replace=False))
        unrated = {"quality_metrics.human": None}
        with tempfile.TemporaryDirectory() as scratch:
            store = gvss.open(Path(scratch, "store"))
            store.ingest([record if record["prompt_id"] in rated else record | unrated for record in records])
            with store.pinned() as held:
                for pair, way in product(BAD_UPGRADES, ways):
                    yield held.drift_test(*pair, metric="human", method=method, **way).reward_comparisons[0]


def tables(runs: int) -> Iterator[str]:
    if not REAL.is_dir():
        yield f"The public data sets are not in {REAL}."
        return
    seeds, rows = range(min(runs, SEEDS)), []
    ways = {"`--proxy`": (None, True), "`--proxy --method normal`": ("normal", True)}
    for name, (method, with_judges) in (ways | {"`--method normal`, no judge": ("normal", False)}).items():
        found = list(bad_upgrades(REAL, seeds, method, with_judges=with_judges))
        passed, failed = (np.mean([one.verdict == verdict for one in found]) for verdict in ("pass", "fail"))
        width = np.sqrt(np.mean([np.ptp(one.overall.interval) ** 2 for one in found]))
        rows.append(
            [name, len(found), f"{passed:.1%}", f"{failed:.1%}", f"{width:.3f}", outcome(passed <= 0.05)]
        )
        if method is None:
            by_default = found
    yield table(
        f"Bad upgrades, with people's ratings of {RATED} random prompts",
        ["Gate", "Runs", "Passed", "Failed", "Interval's width", "At most 5% pass"],
        rows,
    )
    proxies = [one.proxy for one in by_default if one.proxy]
    older = [
        one.proxy for one in by_default if (one.baseline, one.candidate) == BAD_UPGRADES[0] and one.proxy
    ]
    low, high = np.quantile([proxy.correlation for proxy in proxies], [0.25, 0.75])
    yield table(
        "What the same runs say of the judge",
        [
            "Passes by itself",
            "Passes 1.5 to 1.1 by itself",
            "Correlation, quartiles",
            "Sample called not random",
        ],
        [
            [
                *(f"{np.mean([proxy.verdict == 'pass' for proxy in some]):.1%}" for some in (proxies, older)),
                f"{low:.2f} to {high:.2f}",
                f"{np.mean([not proxy.looks_random for proxy in proxies]):.1%}",
            ]
        ],
    )
