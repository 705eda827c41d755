"""The import check cannot see SQL in a string, or a query run through an object that was passed in. This can."""

import ast
import re
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "gvss_cli"
# simulate writes its files with DuckDB, and the command line's help and tour show users' own queries.
HOLDERS_OF_SQL = {"evidence", "ingest", "store", "simulate", "cli"}
SQL = re.compile(r"\b(SELECT|FROM|WHERE|GROUP BY|CASE WHEN|IS NULL|IS NOT|AND|OR|NOT|BETWEEN)\b")
USERS_QUERIES = ("gvss sql ", "One SELECT")
QUERYING = re.compile(r"rows_once|arrays|execute|connection|relation|sql|\w+_sql")


def sql_in(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            is_sql = SQL.search(node.value.replace("FROM:TO", "")) and not node.value.startswith(
                USERS_QUERIES
            )
        elif isinstance(node, ast.Attribute):
            is_on_records = ast.unparse(node.value).endswith("records")
            is_query = QUERYING.fullmatch(node.attr) and ast.unparse(node) != "sql.sql"
            is_sql = is_query or (is_on_records and node.attr in ("rows", "table"))
        else:
            is_sql = isinstance(node, ast.alias) and node.name.endswith("_sql")
        if is_sql:
            yield f"{file.relative_to(PACKAGE)}:{node.lineno}"


@pytest.mark.parametrize(
    "package", sorted({file.parent.name for file in PACKAGE.glob("*/__init__.py")} - HOLDERS_OF_SQL)
)
def test_no_feature_holds_sql(package):
    assert [place for file in (PACKAGE / package).rglob("*.py") for place in sql_in(file)] == []


def test_the_check_sees_sql():
    assert list(sql_in(PACKAGE / "evidence/contents.py"))
