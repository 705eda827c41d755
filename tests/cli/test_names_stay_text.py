"""Names that mean something in SQL, markup or a spreadsheet are only names."""

import csv
import io
import shutil
from pathlib import Path

import pytest
from junitparser import JUnitXml
from markdown_it import MarkdownIt
from prometheus_client.parser import text_string_to_metric_families

from tests.cli.every_command import COMMANDS, arguments, build_store, full_log

NAMES = ("../<script>x()</script>", "[red]a|b", "=1+1", "o'brien\\\"", "two\nlines", "\x1b[2J*x*", "排版")
MARKDOWN = MarkdownIt("commonmark").enable("table")
FILES = ("--junit", "junit.xml", "--summary", "summary.md", "--prometheus", "gvss.prom")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("names")
    return folder, build_store(folder, full_log(NAMES), NAMES)


@pytest.fixture
def models(gvss, built):
    shutil.copytree(built[0], ".", dirs_exist_ok=True)
    return built[1]


def markdown_texts(text):
    """Each paragraph and table cell. Nothing in them may be markup, but for a bold verdict."""
    tokens = MARKDOWN.parse(text)
    inline = [token.children for token in tokens if token.type == "inline"]
    kinds = {token.type for token in tokens} | {child.type for children in inline for child in children}
    assert not kinds & {"html_block", "html_inline", "link_open", "em_open", "image"}
    return ["".join(child.content for child in children) for children in inline]


@pytest.mark.slow
@pytest.mark.parametrize("line", [line for line in COMMANDS if not line.startswith(("schema", "simulate"))])
def test_in_every_command(gvss, models, kept_results, line, monkeypatch):
    command, before = arguments(line, models), set(Path("..").iterdir())
    table = gvss(*command, code=COMMANDS[line][2])
    assert "\x1b" not in table.out + table.err and "two\nlines" not in table.out + table.err
    if not line.startswith("route"):
        markdown_texts(gvss(*command, "--format", "markdown").out)
    cells = [cell for row in csv.reader(io.StringIO(gvss(*command, "--format", "csv").out)) for cell in row]
    assert not any(cell.startswith("=") for cell in cells)
    assert all(path.name.isascii() and path.name.isprintable() for path in Path().rglob("*"))
    assert not [path for path in set(Path("..").iterdir()) - before if "script" in path.name]
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    assert "\x1b" not in gvss(*command, "--format", "csv").out


@pytest.mark.slow
def test_each_name_comes_back_whole(gvss, models, monkeypatch):
    monkeypatch.setenv("COLUMNS", "300")
    query = "SELECT DISTINCT provider FROM routing"
    assert {row["provider"] for row in gvss.json("sql", query)["rows"]} == set(NAMES)
    shown = [name.replace("\n", "\\n").replace("\x1b", "\\x1b") for name in NAMES]
    assert all(name in gvss("sql", query).out for name in shown)
    assert set(shown) <= set(markdown_texts(gvss("sql", query, "--format", "markdown").out))
    rows = csv.reader(io.StringIO(gvss("sql", query, "--format", "csv").out))
    assert {name.removeprefix("'") for (name,) in rows} == {"provider", *NAMES}
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    assert "\x1b" not in gvss("sql", query, "--format", "csv").out
    for name in NAMES:
        (policy,) = gvss.json("ope", "--policy", f"always:{name}", "--where", f"task_cell={name}")["policies"]
        assert policy["providers"] == [f"{name}@1"] and policy["n"] > 100


@pytest.mark.parametrize("command", ["drift-test", "ope", "stale", "audit"])
def test_in_the_files_for_ci(gvss, models, command):
    gvss(command, *FILES)
    cases = [case for suite in JUnitXml.fromfile("junit.xml") for case in suite]
    families = text_string_to_metric_families(Path("gvss.prom").read_text())
    labels = [label for family in families for sample in family.samples for label in sample.labels.values()]
    assert cases and markdown_texts(Path("summary.md").read_text())
    if command != "audit":
        assert all(any(name.replace("\x1b", "\\x1b") in label for label in labels) for name in NAMES)
        assert any(NAMES[0] in case.name for case in cases)
