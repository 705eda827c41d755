"""A simulated service, and ways to read what its router logged."""

import json
import os
import random
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import gvss
from tests.markets import routed

PROVIDERS = ["A@1", "B@1", "C@1"]
EXAMPLES = Path(__file__).parents[2] / "examples"
DAY = 86_400


class Clock:
    def __init__(self):
        self.now = datetime(2026, 3, 2, tzinfo=UTC).timestamp()

    def __call__(self):
        return self.now


def repeatable_ids(monkeypatch, seed=0):
    """Ids decide which records a fit holds back."""
    rng = random.Random(seed)
    monkeypatch.setattr("gvss_cli.router.router.urandom", rng.randbytes)


def logged(folder="logs"):
    files = sorted(Path(folder).glob("*.jsonl"))
    return [json.loads(line) for file in files for line in file.read_bytes().splitlines()]


def choices_in(folder="logs"):
    return [row for row in logged(folder) if "provider" in row]


def stored(query="SELECT * FROM routing ORDER BY time", folder="logs"):
    store = gvss.open(".gvss")
    store.ingest(folder)
    return store.sql(query).to_rows()


def publish(path="policy.json", store="fitted", n=900, seed=0, **options):
    """A is the best in easy cells, and C in hard ones."""
    fitted = gvss.open(store)
    fitted.ingest(routed(n, dict.fromkeys(PROVIDERS, 1 / 3), seed=seed))
    assert fitted.fit("policy", publish=path, **options).published
    return json.loads(Path(path).read_text())


def refit():
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.run(
        [EXAMPLES / "refit.sh"], env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
