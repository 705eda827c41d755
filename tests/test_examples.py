"""The recipes in examples/, run as their hosts would. `make install-check` covers their install step."""

import os
import random
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from junitparser import JUnitXml

import gvss as api
from tests.logs import holds
from tests.running import studio

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples"
PROPOSALS = [("twin", 0), ("poor", 1)]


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


def lay_out_repository(proposed):
    Path("prompts.txt").write_text("\n".join(studio.prompts(40)))
    calls = {"current": "good", "proposed": proposed, "judge": "judge"}
    tables = (f"[models.{name}]\ncall = 'python:{studio.FILE}:{call}'\n" for name, call in calls.items())
    Path("gvss.toml").write_text("[gate]\nmargin = 0.25\n" + "".join(tables))


@pytest.mark.parametrize(("proposed", "code"), PROPOSALS)
@pytest.mark.slow
def test_github_actions(gvss, proposed, code):
    lay_out_repository(proposed)
    steps = yaml.safe_load((EXAMPLES / "github-actions.yml").read_text())["jobs"]["gate"]["steps"]
    scripts = {step.get("name"): step.get("run") for step in steps}
    gvss(*shlex.split(scripts["Gate"])[1:], code=code)
    posting = 'gh() { cat "$5" > "comment-$3"; }\n' + scripts["Post the summary"]
    assert shell(posting, GITHUB_STEP_SUMMARY="summary.md", PULL_REQUEST="7").returncode == 0
    assert ("**PASS", "**FAIL")[code] in Path("comment-7").read_text()
    assert all(Path(step["with"]["path"]).exists() for step in steps if "path" in step.get("with", {}))


@pytest.mark.parametrize(("proposed", "code"), PROPOSALS)
@pytest.mark.slow
def test_gitlab(gvss, proposed, code):
    lay_out_repository(proposed)
    job = yaml.safe_load((EXAMPLES / "gitlab-ci.yml").read_text())["upgrade-gate"]
    gvss(*shlex.split(job["script"][0])[1:], code=code)
    assert bool(JUnitXml.fromfile(job["artifacts"]["reports"]["junit"]).failures) == bool(code)
    assert all(Path(path).exists() for path in [*job["cache"]["paths"], "gate.md"])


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
