"""The recipes in examples/, run as their hosts would. `make install-check` covers their install step."""

import os
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from junitparser import JUnitXml

import gvss as api
from tests.logs import holds

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples"
WORLDS = [("safe-upgrade", 0), ("typography-regression", 1)]


def shell(script, **variables):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path} | variables
    return subprocess.run(["sh", "-ec", script], env=environment, capture_output=True, text=True, check=False)


def serve(log, n, seed, brush=0.7, **options):
    """Simulated requests, of which atlas gets 0.5 right and brush this share."""
    rng = random.Random(f"rewards {seed}")
    with api.Router(log, providers=["atlas@1", "brush@1"], seed=seed, **options) as router:
        for _ in range(n):
            choice = router.choose("any")
            router.record(choice, reward=rng.random() < (brush if choice.provider == "brush" else 0.5))


def lay_out_results(world):
    Path("results").mkdir()
    for side in ("baseline", "candidate"):
        shutil.copy(ROOT / "sample_logs" / world / f"suite-{side}.jsonl", f"results/{side}.jsonl")


@pytest.mark.parametrize(("world", "code"), WORLDS)
def test_github_actions(gvss, world, code):
    lay_out_results(world)
    steps = yaml.safe_load((EXAMPLES / "github-actions.yml").read_text())["jobs"]["gate"]["steps"]
    (gate,) = [step["run"] for step in steps if step.get("name") == "Gate"]
    assert shell(gate, GITHUB_STEP_SUMMARY="summary.md").returncode == code
    assert ("**PASS", "**FAIL")[code] in Path("summary.md").read_text()
    assert list(Path(steps[-1]["with"]["path"]).glob("drift-test-*.json"))


@pytest.mark.parametrize(("world", "code"), WORLDS)
def test_gitlab(gvss, world, code):
    lay_out_results(world)
    job = yaml.safe_load((EXAMPLES / "gitlab-ci.yml").read_text())["upgrade-gate"]
    assert shell("\n".join(job["script"])).returncode == code
    assert bool(JUnitXml.fromfile(job["artifacts"]["reports"]["junit"]).failures) == bool(code)


@pytest.mark.slow
def test_the_router_logs_what_ope_needs_and_cron_is_quiet_until_it_breaks(gvss):
    serve("logs", 6000, seed=0)
    gvss("ingest", "logs", code=0)
    (value,) = gvss.json("ope", "--policy", "always:brush")["policies"]
    assert holds(value["interval"], 0.7) and value["largest_weight"] == pytest.approx(2)
    gvss("fit", code=0)

    cron = f"'{EXAMPLES}/cron.sh' logs metrics"
    healthy = shell(cron)
    assert (healthy.returncode, healthy.stdout, healthy.stderr) == (0, "", "")
    assert {path.name for path in Path("metrics").iterdir()} == {"gvss-stale.prom", "gvss-scan.prom"}

    serve("logs", 1500, seed=1, brush=0)
    with next(Path("logs").iterdir()).open("a") as log:
        log.write('{"provider": "brush", "reward": 7}\n')
    broken = shell(cron)
    assert broken.returncode == 1 and "invalidated" in broken.stdout and "quarantine" in broken.stdout.lower()


def test_the_production_guides_code_runs(gvss):
    guide = (ROOT / "docs/production.md").read_text()
    exec("\n".join(re.findall(r"^```python\n(.*?)^```", guide, re.M | re.S)), {})
    gvss("ingest", "logs", code=0)
    rows = gvss("sql", "SELECT propensity, reward FROM routing ORDER BY time", "--format", "csv").out.split()
    assert [list(map(float, row.split(","))) for row in rows[1:]] == [[0.5, 1], [1, 0.8]]
