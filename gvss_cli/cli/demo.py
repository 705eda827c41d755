import io
import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from gvss_cli.api.operation import Option
from gvss_cli.api.schema import DemoResult
from gvss_cli.api.schema import DemoStep as Step
from gvss_cli.api.workspace import Workspace
from gvss_cli.core.errors import Exit, GvssError, UsageError
from gvss_cli.render.page import Page, Table, Tone, numeric

_PAINTERS = "--model careful=python:gvss.painter:careful --model cheap=python:gvss.painter:cheap"
STEPS = (
    Step(
        "Two simulated models draw the same prompts, and a judge looks at the pixels. Is the cheap one as good?",
        f"gvss run python:gvss.painter:prompts {_PAINTERS} --judge python:gvss.painter:judge "
        "--price careful=0.02 --price cheap=0.005 --stop never --store suite",
        Exit.FINDING,
    ),
    Step("Not on the whole. But it will do for some prompts.", "gvss savings --volume 2000000 --store suite"),
    Step(
        "In a simulated router's log, atlas and brush serve four kinds of image. brush is truly better at all four.",
        "gvss simulate typography-regression --out logs",
    ),
    Step("Store the first week's routing log.", "gvss ingest logs/week-1.jsonl"),
    Step(
        "The raw leaderboard is wrong: it ranks atlas first, because the router gave brush the hard requests.",
        'gvss sql "SELECT provider, round(avg(reward), 3) AS mean FROM routing GROUP BY 1 ORDER BY 2 DESC"',
    ),
    Step(
        "Reweighting by the router's logged probabilities corrects it.",
        "gvss ope --policy always:atlas --policy always:brush",
    ),
    Step("Keep a model of what each provider can do.", "gvss fit"),
    Step("In the second week, brush 2.0 runs as a canary.", "gvss ingest logs/week-2.jsonl"),
    Step(
        "On average it is as good as 1.0. The gate looks in every cell, and stops it.",
        "gvss drift-test brush",
        Exit.FINDING,
    ),
    Step(
        "If it shipped anyway, the old model of brush would go stale. Here the canary even proves it wrong.",
        "gvss stale --current brush=2.0",
        Exit.FINDING,
    ),
)


def demo(
    _store: Workspace,
    *,
    keep: Annotated[
        Path | None, Option("Run in this new folder, and keep its logs and store.", "DIR")
    ] = None,
    aloud: bool,
) -> DemoResult:
    """Watch the main commands at work on simulated logs."""
    if keep and keep.exists() and any(keep.iterdir()):
        raise UsageError("folder_not_empty", f"{keep} is not empty. Give --keep a new folder.")
    with TemporaryDirectory(prefix="gvss-demo-") as scratch, _alone_in(keep or Path(scratch)):
        steps = [replace(step, output=_perform(step, aloud=aloud)) for step in STEPS]
    table = Table(
        ["Step", "Command", *numeric("Exit")], [[s.story, s.command, str(int(s.exit_code))] for s in STEPS]
    )
    page = Page(
        "run gave a verdict, savings found a cheaper mix, ope corrected a misleading log, the gate stopped a bad "
        "upgrade, and stale caught the old model.",
        Tone.GOOD,
        [] if aloud else [table],
        ["Repeat these commands in an empty folder, or bring your own prompts: gvss run --help"],
        steps,
    )
    return DemoResult.of(page, steps=steps)


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """Away from the user's own store and settings."""
    folder.mkdir(parents=True, exist_ok=True)
    hidden = {name: os.environ.pop(name) for name in ("GVSS_STORE", "GVSS_CONFIG") if name in os.environ}
    try:
        with chdir(folder):
            yield
    finally:
        os.environ.update(hidden)


def _perform(step: Step, *, aloud: bool) -> str:
    """Run the real command. Its output goes to the terminal as it comes, or else is returned."""
    from rich.console import Console

    from gvss_cli.cli.main import run

    captured = io.StringIO()
    console = Console(markup=False, highlight=False, quiet=not aloud)
    console.print(f"# {step.story}", style="bold")
    console.print(f"$ {step.command}", style="cyan", soft_wrap=True)
    with redirect_stdout(sys.stdout if aloud else captured):
        exit_code = run(shlex.split(step.command)[1:])
    if exit_code != step.exit_code:
        raise GvssError("demo_failed", f"The demo stopped: '{step.command}' exited with {exit_code}.")
    console.print(f"(exit code {exit_code})\n" if exit_code else "", style="dim")
    return captured.getvalue()
