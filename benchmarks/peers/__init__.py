"""Other tools to compare with. They are optional, and live in an environment of their own."""

import json
import subprocess
import sys
from pathlib import Path

_HERE = Path(__file__).parent
_REQUIREMENTS = _HERE / "requirements.txt"
_ENVIRONMENT = _HERE.parents[1] / ".venv-peers"
_PYTHON = _ENVIRONMENT / "bin" / "python"
# Written last, so it marks a finished environment; it also keeps that out of git.
_READY = _ENVIRONMENT / ".gitignore"


def install() -> None:
    """Create the environment, unless it is up to date. If that fails, say so: the benchmarks run without it."""
    if _READY.exists() and _READY.stat().st_mtime > _REQUIREMENTS.stat().st_mtime:
        return
    try:
        subprocess.run([sys.executable, "-m", "venv", _ENVIRONMENT], check=True)
        _READY.unlink(missing_ok=True)
        requirements = ["--quiet", "--requirement", str(_REQUIREMENTS)]
        subprocess.run([_PYTHON, "-m", "pip", "install", *requirements], check=True, stdout=sys.stderr)
        _READY.write_text("*\n")
    except (OSError, subprocess.CalledProcessError) as error:
        print(f"The peers could not be installed, so they are left out: {error}", file=sys.stderr)


def vw_command(*arguments: str) -> list[str] | None:
    """The command line that runs vw.py, or None if the peers are not installed."""
    return [str(_PYTHON), str(_HERE / "vw.py"), *arguments] if _READY.exists() else None


def gbstats_lower_bounds(logs: list[tuple[list[float], list[float]]]) -> list[float] | None:
    """From each log's baseline and candidate rewards; None if the peers are not installed."""
    if not _READY.exists():
        return None
    line = [_PYTHON, _HERE / "growthbook.py"]
    return json.loads(
        subprocess.run(line, input=json.dumps(logs), stdout=subprocess.PIPE, text=True, check=True).stdout
    )
