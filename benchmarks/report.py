"""`report` against the commands that it summarises, run one after another: python -m benchmarks.report"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import Cost, compile_package, gvss, in_pairs
from benchmarks.logs import Traffic, ingest

COMMANDS = [
    "drift-test",
    "ope",
    "capability",
    "audit",
    "drift-test --scan",
    "coverage",
    "stale",
    "models list",
]
SHAPES = [(24, 8), (200, 34)]
REPEATS = 3


def measure(traffic: Traffic, folder: Path, repeats: int) -> str:
    """The models are fitted on the first half, so that `stale` has later records to test."""
    store, page, half = folder / "store", folder / "report.html", traffic.records // 2
    ingest(traffic.requests(0, half), store)
    gvss("fit", "--store", store)
    ingest(traffic.requests(half), store)

    def separately() -> Cost:
        walls, cpus, megabytes = zip(
            *(gvss(*line.split(), "--store", store) for line in COMMANDS), strict=True
        )
        return Cost(sum(walls), sum(cpus), max(megabytes))

    report, commands = in_pairs(lambda: gvss("report", "--store", store, "--out", page), separately, repeats)
    return (
        f"{traffic.records:,} records, {traffic.cells} cells, {traffic.providers} providers: "
        f"{report.wall:.1f} s against {commands.wall:.1f} s (ratio {report.wall / commands.wall:.2f}, "
        f"CPU {report.cpu / commands.cpu:.2f}); {report.megabytes:.0f} MB of memory; "
        f"a file of {page.stat().st_size / 1e6:.2f} MB"
    )


def main(repeats: int = REPEATS) -> None:
    compile_package()
    for cells, providers in SHAPES:
        with TemporaryDirectory(prefix="gvss-bench-") as folder:
            print(measure(Traffic(1_000_000, cells, providers), Path(folder), repeats), flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]))
