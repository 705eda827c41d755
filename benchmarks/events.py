"""Rewards from simulated events, and what they cost: python -m benchmarks.events [--runs N] [--records N]"""

import argparse
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.accuracy.commands import Store, times, trials
from benchmarks.accuracy.figures import mean, rate, table
from benchmarks.harness import compile_package, gvss, in_pairs
from benchmarks.logs import Traffic, ingest

SETTINGS = '[events]\nrewards = { download = 1, regenerate = 0 }\nwithin = "6h"\n'
DAYS, WITHIN, MEAN_DELAY, REQUESTS, USERS = 10, 0.25, 0.1, 10_000, 500
WANTED = 0.4
# The share of requests whose download comes within the window.
TRUTH = WANTED * (1 - np.exp(-WITHIN / MEAN_DELAY))
# The first and last day that the export of events covers.
EXPORTS = {"whole": (0, DAYS), "three days late": (0, DAYS - 3), "of the last four days": (DAYS - 4, DAYS)}


def estimated(export: tuple[int, int], store: Store, rng: np.random.Generator) -> tuple[float, bool]:
    """The estimate's error, and whether its interval misses the truth. Traffic has a daily cycle and heavy users."""
    sent = np.sort(rng.integers(DAYS, size=REQUESTS) + rng.beta(2, 2, REQUESTS))
    activity = 1 / np.arange(10, USERS + 10)
    user = rng.choice(USERS, REQUESTS, p=activity / activity.sum())
    ids = np.char.add("r", np.arange(REQUESTS).astype(str))
    store.configure(f'unit = "user_id"\n{SETTINGS}')
    store.ingest({"id": ids, "time": times(sent), "provider": "A", "user_id": user})
    for event, chance in (("download", rng.beta(4, 4 / WANTED - 4, USERS)[user]), ("regenerate", 0.3)):
        came = sent + rng.exponential(MEAN_DELAY, REQUESTS)
        kept = (rng.random(REQUESTS) < chance) & (export[0] <= came) & (came < export[1])
        store.ingest({"routing_id": ids[kept], "time": times(came[kept]), "event": event})
    (cell,) = store.run("capability")["cells"]
    return cell["estimate"] - TRUTH, not cell["interval"][0] <= TRUTH <= cell["interval"][1]


def accuracy(runs: int) -> str:
    rows = []
    for name, export in EXPORTS.items():
        errors, misses = zip(*trials(partial(estimated, export), name, runs), strict=True)
        rows.append([name, mean(errors, ".3f"), rate(misses)])
    return table(f"Rewards from events, {runs} runs", ["Export", "Bias", "Intervals that miss"], rows)


def speed(folder: Path, records: int) -> str:
    """Against the same requests with each reward logged as an outcome."""
    traffic, config = Traffic(records), folder / "events.toml"
    config.write_text(SETTINGS)
    later = f"id AS routing_id, time + INTERVAL 1 MINUTE AS time FROM ({traffic.requests()})"
    outcomes = {
        "events": f"SELECT 'download' AS event, {later} WHERE reward > 0.55",
        "scores": f"SELECT (reward > 0.55)::INT AS reward, {later}",
    }
    for name, query in outcomes.items():
        ingest(traffic.requests(scored=False), folder / name)
        ingest(query, folder / name)
    rows = []
    for command in ("capability", "ope"):
        events, scores = in_pairs(
            partial(gvss, command, "--store", folder / "events", "--config", config),
            partial(gvss, command, "--store", folder / "scores"),
            3,
        )
        rows.append(
            [command, f"{events.cpu:.1f}", f"{events.cpu / scores.cpu:.2f}", f"{events.megabytes:,.0f}"]
        )
    return table(f"Events on {records:,} requests", ["Command", "CPU s", "Times logged scores", "MB"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--records", type=int, default=2_000_000)
    options = parser.parse_args()
    print(accuracy(options.runs), end="\n\n", flush=True)
    compile_package()
    with TemporaryDirectory(prefix="gvss-bench-") as scratch:
        print(speed(Path(scratch), options.records))
