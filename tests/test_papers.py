"""docs/papers.md has every result of the two papers, and the code and tests that it names exist."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
RESULTS = {"GVSS-07": {"T": 10, "C": 1, "N": 6}, "GVSS-10": {"T": 8, "C": 1, "N": 6}}
ROWS = [
    [cell.strip() for cell in line.split("|")[1:-1]]
    for line in (ROOT / "docs/papers.md").read_text().splitlines()
    if line.startswith("| GVSS-")
]


def is_defined(folder, entry):
    """`entry` is FILE::FUNCTION or FILE::CLASS.METHOD."""
    file, dotted = entry.split("::")
    node = ast.parse((folder / file).read_text())
    for name in dotted.split("."):
        node = next((child for child in node.body if getattr(child, "name", None) == name), None)
        if node is None:
            return False
    return isinstance(node, ast.FunctionDef)


def test_each_result_has_one_row():
    assert [row[0] for row in ROWS if "§" not in row[0]] == [
        f"{paper} {sort}{number + 1}"
        for paper, sorts in RESULTS.items()
        for sort, count in sorts.items()
        for number in range(count)
    ]


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row[0])
def test_the_code_and_the_tests_exist(row):
    code, tests = (re.findall(r"`(.*?)`", cell) for cell in row[3:])
    assert (code and tests) or row[3].startswith("Not built: ")
    assert [entry for entry in code if not is_defined(ROOT / "gvss_cli", entry)] == []
    assert [entry for entry in tests if "::test_" not in entry or not is_defined(ROOT, entry)] == []


def test_a_name_that_is_only_imported_or_missing_is_not_defined():
    assert not any(is_defined(ROOT, f"tests/test_papers.py::{name}") for name in ("Path", "missing"))
