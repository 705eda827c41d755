import json
import shlex
from pathlib import Path

import pytest

from tests.logs import by, holds

SAMPLES = Path(__file__).parents[2] / "sample_logs"


def truth(world):
    return json.loads(Path(world, "truth.json").read_text())


def ingested(gvss, world, *logs):
    gvss("simulate", world, code=0)
    gvss("ingest", *(f"{world}/{log}.jsonl" for log in logs), code=0)
    return truth(world)


@pytest.mark.parametrize("world", sorted(path.name for path in SAMPLES.iterdir() if path.is_dir()))
def test_the_sample_logs_are_what_simulate_writes(gvss, world):
    gvss("simulate", world, code=0)
    assert {p.name: p.read_bytes() for p in Path(world).iterdir()} == {
        p.name: p.read_bytes() for p in (SAMPLES / world).iterdir()
    }
    assert truth(world)["simulated"]


@pytest.mark.slow
def test_the_seed_matters_and_the_file_type_does_not(gvss):
    values = []
    for index, options in enumerate(
        (["--to", "jsonl"], ["--to", "csv"], ["--to", "parquet"], ["--seed", "1"])
    ):
        (log,) = gvss.json("simulate", "easy-hard", "--records", "300", "--out", index, *options)["files"]
        gvss("ingest", log["path"], "--store", f"store-{index}", code=0)
        values.append(gvss.json("ope", "--store", f"store-{index}")["policies"])
    assert values[0] == values[1] == values[2] != values[3]
    assert "Did you mean 'easy-hard'" in gvss("simulate", "easyhard", code=2).err


def test_easy_hard_has_the_papers_values(gvss):
    values = ingested(gvss, "easy-hard", "routing")["policy_values"]
    assert (values["always:A"], values["always:B"]) == (0.5, 0.65)
    found = by("policy", gvss.json("ope")["policies"])
    assert all(holds(found[name]["interval"], value) for name, value in values.items())


def test_the_support_hole_is_where_the_truth_says(gvss):
    known = ingested(gvss, "support-hole", "routing")
    (found,) = gvss.json("ope", "--policy", "always:atlas", code=3)["policies"]
    assert [gap["task_cell"] for gap in found["unsupported"]] == known["unsupported"]["atlas@1.0"]
    assert holds(found["interval"], known["policy_values"]["always:atlas@1.0"])


@pytest.mark.parametrize(("world", "code"), [("typography-regression", 1), ("safe-upgrade", 0)])
def test_upgrades_in_the_suite_and_live(gvss, world, code):
    known = ingested(gvss, world, "week-1", "week-2", "suite-baseline", "suite-candidate")["upgrade"]
    comparisons = gvss.json("drift-test", "brush", code=code)["comparisons"]
    assert [comparison["verdict"] for comparison in comparisons] == [("pass", "fail")[code]] * 2
    assert all(
        holds(cell["interval"], known["cells"][cell["task_cell"]]) for c in comparisons for cell in c["cells"]
    )


@pytest.mark.slow
def test_the_demo_shows_commands_that_a_reader_can_repeat(gvss, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setenv("GVSS_STORE", str(Path("mine").absolute()))
        shown = gvss("demo", code=0).out
    assert not list(Path().iterdir())
    commands = [line[2:] for line in shown.splitlines() if line.startswith("$ ")]
    outputs = [gvss(*shlex.split(command)[1:]).out for command in commands]
    # Two runs differ in their latencies.
    assert commands[0].startswith("gvss run") and outputs.pop(0).splitlines()[-2] in shown
    assert len(commands) == 10 and all(output in shown for output in outputs)
    assert "a month" in outputs.pop(0)
    assert (
        outputs[2].index("atlas") < outputs[2].index("brush") and "always:brush@1.0 would earn" in outputs[3]
    )
    assert "FAIL: brush@2.0 is worse than brush@1.0 in typography" in shown and "invalidated" in outputs[-1]


@pytest.mark.parametrize(("scenario", "name"), [("injections", "gvss.toml"), ("easy-hard", "routing.jsonl")])
def test_a_simulation_replaces_only_a_simulation(gvss, scenario, name):
    Path(name).write_text("# mine\n")
    assert name in gvss("simulate", scenario, "--out", ".", "--records", 50, code=2).err
    assert Path(name).read_text() == "# mine\n"
    for seed in (0, 1):
        gvss("simulate", scenario, "--out", "logs", "--records", 50, "--seed", seed, code=0)
