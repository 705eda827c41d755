"""Every benchmark, one after another: python -m benchmarks. Each can be run by itself too."""

import subprocess
import sys

# The accuracy benchmark comes first, since it installs the peers that the speed benchmark uses too.
RUNS = (
    "accuracy --install-peers",
    "routing_loop",
    "nightly",
    "diagnostic",
    "speed",
    "speed --only huge",
    "ingest",
    "report",
    "diagnostic_speed",
    "explore_speed",
    "router",
    "bucket",
)

for line in RUNS:
    name, *arguments = line.split()
    print(f"## {name}\n", flush=True)
    # A process of its own keeps one benchmark's memory out of the next one's figures.
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *arguments], check=True)
