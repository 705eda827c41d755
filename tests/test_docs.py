"""The manual's commands run as shown, its links lead somewhere, and its reference is current."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from docs.write_commands import commands_of, reference
from gvss_cli.cli.app import build_app
from gvss_cli.core.results import Cause

ROOT = Path(__file__).parents[1]
PAGES = [
    page
    for folder in (".", "docs", "benchmarks", "sample_logs")
    for page in sorted(ROOT.glob(f"{folder}/*.md"))
]
SHELL_SYNTAX = re.compile(r"[|<>*$]|&&")


def steps(page):
    """Each `$` line of the page's console blocks, with the lines shown beneath it."""
    for block in re.findall(r"^```console\n(.*?)^```", page.read_text(), re.M | re.S):
        for step in re.split(r"^\$ ", block.replace("\\\n", ""), flags=re.M)[1:]:
            command, *shown = step.splitlines()
            yield command, [line for line in shown if line.strip()]


def output_of(gvss, command):
    """The exit code and all that is printed. A plain gvss command runs in this process, which is quicker."""
    if (
        command.startswith("gvss ")
        and not SHELL_SYNTAX.search(re.sub(r"\".*?\"|'.*?'", "", command))
        and "$" not in command
    ):
        result = gvss(*shlex.split(command, comments=True)[1:])
        return result.code, result.err + result.out
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    result = subprocess.run(["bash", "-c", command], capture_output=True, text=True, env=environment)
    return result.returncode, result.stderr + result.stdout


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if any(steps(page))], ids=lambda page: page.name)
def test_commands_run_as_shown(gvss, page, monkeypatch):
    for folder in ("sample_logs", "examples"):
        shutil.copytree(ROOT / folder, folder)
    for command, shown in steps(page):
        if command.startswith("cd "):
            monkeypatch.chdir(command[3:])
            continue
        code, output = output_of(gvss, command)
        stated = re.search(r"# exits (\d)$", command)
        assert code == (int(stated[1]) if stated else 0), f"{command}\nexits {code}\n{output}"
        words = " ".join(output.split())
        for line in shown:
            pattern = ".*?".join(re.escape(" ".join(part.split())) for part in line.split("..."))
            found = re.search(pattern, words)
            assert found, f"{command}\nlacks, or has earlier: {line}\n{output}"
            words = words[found.end() :]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], (
                path
            )


def test_the_command_reference_is_current():
    assert (ROOT / "docs/commands.md").read_text() == reference(), "Run 'make docs'."


def test_the_command_reference_gives_each_command_its_options_and_no_others():
    own, shared = reference().split("\n## Shared options\n")
    sections = dict(part.split("\n", 1) for part in own.split("\n## ")[1:])
    groups = dict(part.split("\n", 1) for part in shared.split("\n### ")[1:])
    for name, command in commands_of(typer.main.get_command(build_app())):
        text, _, also = sections[name].partition("\nShared: ")
        text += "".join(groups[title] for title in ["Common", *re.findall(r"\[(\w+)\]", also)])
        listed = re.findall(r"^  (--[\w-]+)", text, re.M) + re.findall(r"`(.*?)`", also)
        assert sorted(listed) == sorted(p.opts[0] for p in command.params if p.opts[0][0] == "-"), name
        words = " ".join((text + shared).split())
        assert [p.name for p in command.params if (p.help or "") not in words] == [], name


def test_the_index_has_every_page():
    linked = set(re.findall(r"\]\(([\w-]+\.md)", (ROOT / "docs/README.md").read_text()))
    assert linked | {"README.md"} == {page.name for page in ROOT.glob("docs/*.md")}


def test_each_doubt_and_each_warning_on_the_way_to_a_verdict_is_explained():
    doubts, warnings = (ROOT / "docs/verdicts.md").read_text().split("## Warnings")
    assert set(re.findall(r"^\| `(\w+)` \|", doubts.split("## Doubts")[1], re.M)) == {"cause", *Cause}
    places = ["gate/*.py", "ope/*.py", "policy/*.py", "changes/*.py", "models/*.py", "evidence/*.py"]
    places += [f"evidence/{name}/*.py" for name in ("gate", "ope", "selection")]
    places += [f"api/{name}.py" for name in ("drift_test", "fit", "gate_metrics", "people")]
    source = "".join(file.read_text() for place in places for file in (ROOT / "gvss_cli").glob(place))
    listed = set(re.findall(r"`(\w+)`", warnings.split("|", 1)[1]))
    assert listed == set(re.findall(r'\.warn\(\s*"(\w+)"', source))
