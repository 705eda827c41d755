"""Reading commands against a bare DuckDB scan: python -m benchmarks.speed [--only NAME] [--repeats N]"""

import argparse
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import peers
from benchmarks.accuracy.figures import outcome, table
from benchmarks.harness import Cost, compile_package, duckdb, gvss, in_pairs, timed
from benchmarks.logs import Traffic, floor_scan, ingest, routing_files

MILLION = 1_000_000
ONE_POLICY = "ope --policy always:p1"
# The most that each may take at 10 million records, as a multiple of the floor.
TARGETS = {ONE_POLICY: 3, "ope": 3} | dict.fromkeys(
    ("coverage", "capability", "audit", "drift-test", "drift-test --scan", "fit"), 5
)
TARGETS["stale"] = 6
CANARY_TARGET, JOINED_TARGET, SMALL_TARGET = 4, 8, 3
SCALED = ("ope", "coverage", "capability", "audit", "drift-test")


def run(line: str, store: Path) -> Cost:
    """On a linked copy, so that each `fit` finds the store as the first did."""
    copy = shutil.copytree(store, store.with_name("copy"), copy_function=os.link)
    try:
        return gvss(*line.split(), "--store", copy)
    finally:
        shutil.rmtree(copy)


def against_floor(line: str, store: Path, repeats: int) -> tuple[Cost, Cost]:
    return in_pairs(lambda: run(line, store), lambda: floor_scan(store), repeats)


def live_store(traffic: Traffic, store: Path) -> Path:
    """Models are fitted on the first half, so that `stale` and `fit` have later records to test."""
    ingest(traffic.requests(0, traffic.records // 2), store)
    gvss("fit", "--store", store)
    ingest(traffic.requests(traffic.records // 2), store)
    return store


def small(folder: Path, repeats: int) -> Iterator[str]:
    """A CI job's gate, which is nearly all start-up."""
    old, new = folder / "old.csv", folder / "new.csv"
    for version, file in enumerate((old, new), 1):
        duckdb(f"COPY (FROM ({Traffic(800).suite(400)}) WHERE provider_version = '{version}') TO '{file}'")
    ours, floor = in_pairs(
        lambda: gvss("drift-test", "--baseline", old, "--candidate", new),
        lambda: timed(sys.executable, "-c", "import duckdb, numpy"),
        repeats,
    )
    ratio = ours.wall / floor.wall
    yield (
        f"A gate on two files of 400 prompts takes {ours.wall:.2f} s, {ratio:.1f} times a process that only "
        f"imports duckdb and numpy (target {SMALL_TARGET}: {outcome(ratio <= SMALL_TARGET)})."
    )


def commands(folder: Path, repeats: int) -> Iterator[str]:
    live, canary = (
        [live_store(Traffic(size * MILLION, canary=share), folder / f"{share}-{size}") for size in (1, 10)]
        for share in (0, 0.1)
    )
    cases = [(f"`{line}`", line, target, live) for line, target in TARGETS.items()]
    cases.append(("`drift-test`, a concurrent canary", "drift-test p0@1 p0@2", CANARY_TARGET, canary))
    times, memory, large = [], [], live[1]
    for case, line, target, stores in cases:
        (few, few_floor), (many, floor) = (against_floor(line, store, repeats) for store in stores)
        few_ratio, ratio = few.wall / few_floor.wall, many.wall / floor.wall
        times.append(
            [
                case,
                f"{few_ratio:.1f} ({outcome(few_ratio <= 8)})",
                f"{ratio:.1f}",
                f"{target} ({outcome(ratio <= target)})",
                f"{many.wall:.2f} s / {floor.wall:.2f} s",
                f"{many.wall / few.wall:.1f}",
            ]
        )
        is_flat = few.megabytes < 400 and many.megabytes < min(600, 2 * few.megabytes)
        memory.append([case, f"{few.megabytes:.0f}", f"{many.megabytes:.0f}", outcome(is_flat)])
    header = ["Command", "At 1M (target 8)", "At 10M", "Target", "Times at 10M", "10M / 1M (target 12)"]
    yield table("Time, as a multiple of the floor", header, times)
    yield table("Peak memory in MB", ["Command", "At 1M", "At 10M", "Under 400, 600 and twice"], memory)
    if peer := peers.vw_command("log", *routing_files(large), "--always", "p1"):
        ours, theirs = in_pairs(lambda: run(ONE_POLICY, large), lambda: timed(*peer), 1)
        ratio = theirs.wall / ours.wall
        yield f"`{ONE_POLICY}` is {ratio:.0f} times as fast as vw-estimators (target 8: {outcome(ratio >= 8)})."


def joins(folder: Path, repeats: int) -> Iterator[str]:
    traffic, suite, scored = Traffic(10 * MILLION), folder / "suite", folder / "outcomes"
    ingest(traffic.suite(MILLION), suite)
    ingest(traffic.requests(scored=False), scored)
    ingest(traffic.outcomes(), scored)
    cases = [("A million prompts paired", "drift-test p0@1 p0@2", suite)]
    cases += [("A million outcomes joined", f"{line} --missing random", scored) for line in SCALED]
    rows = []
    for case, line, store in cases:
        ours, floor = against_floor(line, store, repeats)
        ratio = ours.wall / floor.wall
        rows.append(
            [case, f"`{line}`", f"{ratio:.1f} ({outcome(ratio <= JOINED_TARGET)})", f"{ours.megabytes:.0f}"]
        )
    yield table(
        "Joins at 10 million records", ["Case", "Command", f"Floors (target {JOINED_TARGET})", "MB"], rows
    )


def jobs(folder: Path, repeats: int) -> Iterator[str]:
    rows = []
    for line, step in (("fallback", "attempt"), ("attribute", "stage")):
        ingest(Traffic(MILLION).jobs(step), folder / step)
        ours, floor = against_floor(line, folder / step, repeats)
        rows.append([f"`{line}`", f"{ours.wall / floor.wall:.1f}", f"{ours.megabytes:.0f}"])
    yield table("Half a million jobs of two records each", ["Command", "Floors", "MB"], rows)


def scaling(folder: Path, repeats: int) -> Iterator[str]:
    lines = [*SCALED, f"report --out {folder / 'report.html'}"]

    def store(name: str, traffic: Traffic, commits: int = 1) -> Path:
        size = traffic.records // commits
        for start in range(0, traffic.records, size):
            ingest(traffic.requests(start, start + size), folder / name)
        return folder / name

    def ratios(smaller: Path, larger: Path) -> list[str]:
        pairs = (
            in_pairs(lambda c=line: run(c, larger), lambda c=line: run(c, smaller), repeats) for line in lines
        )
        return [f"{big.wall / small.wall:.1f}" for big, small in pairs]

    usual = store("usual", Traffic(MILLION))
    rows = [
        ["24 to 240 cells", *ratios(usual, store("cells", Traffic(MILLION, cells=240)))],
        ["8 to 80 providers", *ratios(usual, store("providers", Traffic(MILLION, providers=80)))],
        [
            "10 to 100 commits",
            *ratios(store("10", Traffic(MILLION), 10), store("100", Traffic(MILLION), 100)),
        ],
    ]
    yield table(
        "Growth in time at 1 million records (target 12)",
        ["Change", *(f"`{c}`" for c in [*SCALED, "report"])],
        rows,
    )


def huge(folder: Path, _repeats: int) -> Iterator[str]:
    store = folder / "huge"
    costs = {"ingest": ingest(Traffic(100 * MILLION).requests(), store)}
    costs |= {line: run(line, store) for line in ("ope", "drift-test")}
    rows = [
        [f"`{line}`", f"{cost.wall:.0f}", f"{cost.megabytes:,.0f} ({outcome(cost.megabytes < 2000)})"]
        for line, cost in costs.items()
    ]
    yield table("100 million records", ["Command", "Seconds", "MB (target 2,000)"], rows)


PARTS = {part.__name__: part for part in (small, commands, joins, jobs, scaling, huge)}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", action="append", choices=PARTS, help="huge, which needs 10 GB of disk, only so"
    )
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args(arguments)
    compile_package()
    for name in options.only or [name for name in PARTS if name != "huge"]:
        with TemporaryDirectory(prefix="gvss-bench-") as folder:
            for text in PARTS[name](Path(folder), options.repeats):
                print(text, end="\n\n", flush=True)


if __name__ == "__main__":
    main()
