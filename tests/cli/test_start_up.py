"""What a command does without, so that it starts quickly."""

import json
import os
import subprocess
import sys

import pytest


@pytest.mark.slow
def test_the_gate_on_two_files_loads_no_package_that_it_does_not_use(tmp_path):
    (file := tmp_path / "run.csv").write_text(
        "prompt_id,reward\n" + "".join(f"p{n},0.5\n" for n in range(400))
    )
    (copy := tmp_path / "rerun.csv").write_text(file.read_text())
    line = [sys.executable, "-v", "-m", "gvss_cli", "drift-test", "--baseline", file, "--candidate", copy]
    line += ["--alpha", "0.1", "--format", "json"]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    loaded = {
        row.split("'")[1].split(".")[0] for row in done.stderr.splitlines() if row.startswith("import '")
    }
    assert "duckdb" in loaded and not loaded & {"pandas", "polars", "pydantic", "scipy"}


def test_the_quick_exit_keeps_the_output_and_leaves_no_scratch_folder(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    (file := tmp_path / "run.csv").write_text("prompt_id,reward\np1,high\n")
    line = [sys.executable, "-m", "gvss_cli", "drift-test", "--baseline", file, "--candidate", file]
    buffered = os.environ | {"TMPDIR": str(scratch), "PYTHONUNBUFFERED": ""}
    done = subprocess.run([*line, "--format", "json"], capture_output=True, env=buffered, check=False)
    assert (done.returncode, json.loads(done.stdout)["schema"]) == (4, "gvss.error/1")
    assert not any(scratch.iterdir())
