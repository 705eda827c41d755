"""What the router adds to a request, against json.dumps of its record: python -m benchmarks.router."""

import json
import random
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from statistics import median

import gvss
from gvss_cli.core.patterns import Pattern

PROVIDERS = ["atlas@1.0", "brush@2.0", "canvas@1.1"]
PROMPT = "a watercolour of a quiet harbour at dawn, with fishing boats and gulls"
CALLS, ROUNDS = 2000, 15


def seconds_each(work: Callable[[], object]) -> float:
    start = time.process_time()
    for _ in range(CALLS):
        work()
    return (time.process_time() - start) / CALLS


def publish(folder: Path) -> Path:
    """A policy with the built-in traits as its cells, fitted on simulated records."""
    rng, policy, config = random.Random(0), folder / "policy.json", folder / "gvss.toml"
    config.write_text('cells = "traits"\n')
    with gvss.Router(folder / "first", providers=PROVIDERS, config=config) as router:
        for _ in range(600):
            router.record(router.choose(prompt=PROMPT), reward=rng.random())
    store = gvss.open(folder / "store", config=config)
    store.ingest(folder / "first")
    store.fit("policy", publish=policy)
    return policy


def measure(folder: Path, policy: Path, sticky: bool, **request: str) -> tuple[float, float]:
    """Medians of rounds that take turns, so that both meet the same load."""
    with gvss.Router(folder, policy, PROVIDERS, sticky=sticky) as router:

        def serve() -> None:
            choice = router.choose(user_id="u7", available=PROVIDERS, **request)
            router.record(choice, reward=0.8, cost=0.04, latency=3.1)

        serve()
        choice, outcome = map(json.loads, next(folder.glob("*.jsonl")).read_text().splitlines())
        del outcome["routing_id"]
        record = outcome | choice
        pairs = [(seconds_each(serve), seconds_each(lambda: json.dumps(record))) for _ in range(ROUNDS)]
        assert router.status().rows_written == 2 * (CALLS * ROUNDS + 1)
    own, floor = zip(*pairs, strict=True)
    return median(own), median(floor)


def growth(pattern: str, piece: str) -> tuple[float, float]:
    """The time to search a prompt of 100,000 characters, and how many times as long ten times the text takes."""
    compiled = Pattern(pattern)

    def seconds(length: int) -> float:
        prompt = piece * (length // len(piece))
        return min(timeit.repeat(lambda: compiled.is_in(prompt), timer=time.process_time, number=20)) / 20

    short = seconds(100_000)
    return short, seconds(1_000_000) / short


def main() -> None:
    print("| `choose` and `record` | CPU time | `json.dumps` | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        policy = publish(Path(scratch))
        cases = {
            "With a cell": (False, {"cell": "other"}),
            "With a cell, sticky": (True, {"cell": "other"}),
            "With a prompt that is tested for every trait": (False, {"prompt": PROMPT}),
        }
        for index, (name, (sticky, request)) in enumerate(cases.items()):
            own, floor = measure(Path(scratch, str(index)), policy, sticky, **request)
            print(f"| {name} | {own * 1e6:.0f} µs | {floor * 1e6:.1f} µs | {own / floor:.1f} |")
    print("\n| Pattern | 100,000 characters | Ten times as many, ratio | Target |\n|---|---|---|---|")
    for pattern, piece in ((r"(\w+\s?){1,5} logo", "a"), (".*cat.*dog.*", "cat "), ("«[^»]+»", "«")):
        short, ratio = growth(pattern, piece)
        print(f"| `{pattern}` | {short * 1e3:.2f} ms | {ratio:.1f} | 15 |")


if __name__ == "__main__":
    main()
