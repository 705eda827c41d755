"""`gvss run`: its rate against a slow server, its memory, and what kills cost. python -m benchmarks.run"""

import os
import random
import subprocess
import sys
import time
from contextlib import chdir, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import gvss
from benchmarks import harness
from benchmarks.accuracy.figures import outcome, table
from tests.running import studio
from tests.running.vendors import KEYS, Vendors

ROOT = Path(__file__).parents[1]
LITELLM_PYTHON = Path(os.environ.get("LITELLM_PYTHON", ROOT / ".venv-tools/litellm-newest/bin/python"))
_AT_ONCE, _KILLED_AT_ONCE = 16, 4
_NOISE = """
import os
from PIL import Image
def old(prompt, seed): return Image.frombytes("L", (256, 256), os.urandom(256 * 256))
new = old
def judge(image_bytes, prompt): return 0.5
"""


class Killed(NamedTuple):
    records: int
    distinct: int
    repeated_calls: int
    concurrency: int


def killed(folder: Path, kills: int, prompts: int) -> Killed:
    """Each kill comes at a random moment after the run's first call. The store must verify after every one."""
    rng, calls = random.Random(0), folder / "calls.log"
    environment = os.environ | {"STUDIO_LOG": str(calls), "STUDIO_SECONDS": "0.02", "PYTHONHASHSEED": "0"}
    with chdir(folder):
        line = [*studio.line("good", "twin", count=prompts), "--concurrency", str(_KILLED_AT_ONCE)]
        command = [sys.executable, "-m", "gvss_cli", *line]
        calls.touch()
        for _ in range(kills):
            size = calls.stat().st_size
            with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
                while process.poll() is None and calls.stat().st_size == size:
                    time.sleep(0.01)
                with suppress(subprocess.TimeoutExpired):
                    process.wait(rng.uniform(0, 0.6))
                process.kill()
            gvss.open().verify()
        subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=False)
        gvss.open().verify()
        query = (
            "SELECT count(reward) AS records, count(DISTINCT (provider, prompt_id)) AS distinct FROM routing"
        )
        (found,) = gvss.open().sql(query).to_rows()
    return Killed(*found.values(), len(calls.read_text().splitlines()) - 4 * prompts, _KILLED_AT_ONCE)


def share_of_ideal_rate(prompts: int = 200) -> float:
    """From the server's first request to its last reply, with two models and a judge that each take a second."""
    with TemporaryDirectory() as folder, chdir(folder), Vendors() as server:
        server.delay = 1
        Path("prompts.txt").write_text("\n".join(studio.prompts(prompts)))
        calls = {"old": "openai/a", "new": "openai/b", "eyes": "openai/gpt-4o"}
        tables = (
            f'[models.{name}]\ncall = "{call}"\napi_base = "{server.url}"\n' for name, call in calls.items()
        )
        Path("gvss.toml").write_text("".join(tables))
        names = ["--model", "old", "--model", "new", "--judge", "eyes"]
        options = ["--price", "old=0.001", "--price", "new=0.001", "--concurrency", str(_AT_ONCE)]
        environment = os.environ | KEYS | {"PYTHONPATH": str(ROOT)}
        command = [LITELLM_PYTHON, "-m", "gvss_cli", "run", "prompts.txt", *names, *options]
        subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)
        times = [time for *_, time in server.requests]
    return len(times) / _AT_ONCE / (max(times) + 1 - min(times))


def megabytes(images: int) -> float:
    with TemporaryDirectory() as folder, chdir(folder):
        Path("noise.py").write_text(_NOISE)
        Path("prompts.txt").write_text("\n".join(studio.prompts(images // 2)))
        models = ["--model", "python:noise.py:old", "--model", "python:noise.py:new"]
        return harness.gvss("run", "prompts.txt", *models, "--judge", "python:noise.py:judge").megabytes


def main() -> None:
    harness.compile_package()
    small, large = megabytes(500), megabytes(5000)
    rows = [
        ("Memory for 5,000 and 500 images", f"{large:.0f} and {small:.0f} MB", outcome(large <= 1.2 * small))
    ]
    if LITELLM_PYTHON.exists():
        share = share_of_ideal_rate()
        rows.append((f"Share of the ideal rate, {_AT_ONCE} at a time", f"{share:.1%}", outcome(share >= 0.9)))
    else:
        rows.append(("Share of the ideal rate", "not run: 'make test-litellm' installs LiteLLM", ""))
    with TemporaryDirectory() as folder:
        found = killed(Path(folder), kills=20, prompts=500)
    is_met = found.records == found.distinct == 1000 and found.repeated_calls <= 20 * found.concurrency
    doubled = found.records - found.distinct
    rows.append(
        (
            "After 20 kills, 4 calls at a time",
            f"{doubled} doubled, {found.repeated_calls} paid again",
            outcome(is_met),
        )
    )
    print(table("`gvss run`", ["Case", "Measured", "Target"], rows))


if __name__ == "__main__":
    main()
