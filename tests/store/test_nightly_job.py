"""examples/nightly-bucket.yml, with a new folder and an empty cache for each night."""

from pathlib import Path

import pytest
import yaml

import gvss as api
from gvss_cli.core.locations import located
from gvss_cli.store.snapshot import read_snapshot
from gvss_cli.store.storage import storage_at
from tests.router.worlds import DAY, Clock
from tests.test_examples import EXAMPLES, serve, shell


@pytest.mark.slow
def test_a_runner_that_keeps_nothing_alarms_once_and_publishes(gvss, bucket, monkeypatch, tmp_path):
    steps = yaml.safe_load((EXAMPLES / "nightly-bucket.yml").read_text())["jobs"]["check"]["steps"]
    scripts = [step["run"] for step in steps if step.get("run", "").startswith("gvss ")]
    objects, clock = storage_at(located(bucket.root)), Clock()

    def night(name, days, brush):
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        for _ in range(days):
            clock.now += DAY
            serve(tmp_path / "logs", 1000, seed=int(clock.now), brush=brush, clock=clock)
        for log in (tmp_path / "logs").iterdir():
            objects.put(f"logs/{log.name}", log.read_bytes())
        variables = {"BUCKET": bucket.root, "GVSS_CACHE": "cache", "GITHUB_STEP_SUMMARY": "summary.md"}
        codes = [shell(script, **variables).returncode for script in scripts]
        assert {path.name for path in Path().iterdir()} == {"cache", "summary.md"}
        chances = api.Router(tmp_path / "unused", f"{bucket.root}/policy.json").choose("any").probabilities
        return codes, max(chances, key=chances.get)

    assert night("first", 6, brush=0.7) == ([0, 0, 0, 0], "brush@1")
    assert night("second", 3, brush=0.1) == ([0, 0, 1, 0], "atlas@1")
    assert night("third", 1, brush=0.1) == ([0, 0, 0, 0], "atlas@1")
    assert sorted(file.kind for file in read_snapshot(bucket.location).files.values()) == [
        "outcome",
        "routing",
    ]
    assert gvss.json("status")["records"]["routing"] == 10_000
