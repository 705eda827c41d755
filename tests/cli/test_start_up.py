"""What a command does without, so that it starts quickly."""

import subprocess
import sys


def test_the_gate_on_two_files_loads_no_package_that_it_does_not_use(tmp_path):
    (file := tmp_path / "run.csv").write_text(
        "prompt_id,reward\n" + "".join(f"p{n},0.5\n" for n in range(400))
    )
    line = [sys.executable, "-v", "-m", "gvss_cli", "drift-test", "--baseline", file, "--candidate", file]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    loaded = {
        row.split("'")[1].split(".")[0] for row in done.stderr.splitlines() if row.startswith("import '")
    }
    assert "duckdb" in loaded and not loaded & {"pandas", "polars", "scipy"}
