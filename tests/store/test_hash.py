"""gvss's hash against its definition in docs/format.md, and under a DuckDB whose `hash` has changed."""

import hashlib
import json
import shutil
import struct
from datetime import datetime, timedelta
from functools import reduce
from pathlib import Path

import duckdb
import pytest

from gvss_cli.evidence.conditions import EVERY_RECORD
from gvss_cli.evidence.injections.counts import FOLDS, Injections, by_field, by_fold
from gvss_cli.evidence.model_records import held_back
from gvss_cli.store.database import Database
from gvss_cli.store.hashing import PROBE, PROBE_SUM
from gvss_cli.store.records import open_records
from gvss_cli.store.sql_text import literal
from tests import databases
from tests.logs import dated, easy_hard, live
from tests.store.helpers import STORE, column, rows

FROZEN = Path(__file__).parents[1] / "frozen"
# Release 0.1 fitted this to `log_with_ids()`, with --holdout 0.3.
OLD_POLICY = FROZEN / "policy-with-holdout.json"
M, WORD = 0xD6E8FEB86659FD93, 2**64


def stir(x):
    return (x ^ x >> 32) * M % WORD


def oracle(value):
    if value is None:
        return 0xBF58476D1CE4E5B9
    if isinstance(value, tuple):
        return reduce(lambda so_far, part: stir(so_far) ^ part, map(oracle, value))
    if isinstance(value, str):
        data = value.encode()
        word = 0xE17A1465 ^ len(data) * 0xC6A4A7935BD1E995 % WORD
        for start in range(0, len(data), 8):
            word = (word ^ int.from_bytes(data[start : start + 8], "little")) * M % WORD
    elif isinstance(value, float):
        (word,) = struct.unpack("<Q", struct.pack("<d", value + 0.0))
    elif isinstance(value, datetime):
        word = (value - datetime(1970, 1, 1)) // timedelta(microseconds=1) % WORD
    else:
        word = value % WORD
    word = stir(stir(word))
    return word ^ word >> 32


def change_duckdbs_hash(monkeypatch):
    connect = duckdb.connect

    def changed(**options):
        connection = connect(**options)
        spare = [f"v{index}" for index in range(40)]
        connection.execute(f"""
            CREATE MACRO hash(v, {", ".join(f"{name} := 0" for name in spare)})
            AS system.main.hash('changed', v, {", ".join(spare)})""")
        return connection

    monkeypatch.setattr(duckdb, "connect", changed)
    databases.start_afresh(monkeypatch.setattr)
    assert Database().rows("SELECT hash('request-0001')") != [(oracle("request-0001"),)]


@pytest.fixture(params=["as installed", "with another hash"])
def any_duckdb(request, monkeypatch):
    if request.param == "with another hash":
        change_duckdbs_hash(monkeypatch)


def log_with_ids():
    return dated(
        [
            {"id": f"request-{n}", "task_cell": f"cell-{n % 3}", "provider": "AB"[n % 2], "propensity": 0.5}
            | {"reward": n * n % 11 / 10}
            for n in range(600)
        ]
    )


def test_the_oracle_gives_the_numbers_of_release_0_1():
    hashes = [oracle(value) for value in ("request-0001", 7, (0.25, None))]
    assert hashes == [18263757446140315727, 8736873150706563146, 5544920953885391668]


@pytest.mark.parametrize(
    ("type_", "values"),
    [
        ("VARCHAR", ["a\0b", "排版 🎨", "é" * 2000, *("0123456789abcdefghijklmnopq"[:n] for n in range(27))]),
        ("VARCHAR", [""]),
        ("VARCHAR", []),
        ("BIGINT", [0, 1, -1, 2**32, 2**63 - 1, -(2**63)]),
        ("INTEGER", [0, 7, 2**31 - 1]),
        ("DOUBLE", [0.0, -0.0, 0.1, -1e300, 5e-324, float("inf"), float("nan")]),
        ("TIMESTAMP", [datetime(1900, 1, 1), datetime(2026, 3, 1, 12, 0, 0, 1), datetime(8999, 1, 1)]),
    ],
)
def test_each_type_hashes_as_defined(any_duckdb, type_, values):
    values = [None, *values]
    listed = ", ".join(f"({literal(value)}::{type_})" for value in values)
    found = Database().rows(
        f"SELECT gvss_hash(v), gvss_hash(row(v, 'x', NULL, v)) FROM (VALUES {listed}) t(v)"
    )
    assert found == [(oracle(value), oracle((value, "x", None, value))) for value in values]


def test_many_values_hash_as_defined_on_several_threads(any_duckdb):
    database = Database(threads=2)
    database.execute("CREATE TABLE t AS SELECT range AS n, 'r' || range % 999 AS id FROM range(300000)")
    expected = sum(oracle(f"r{n}") * len(range(n, 300000, 999)) for n in range(0, 999, 3))
    assert database.rows("SELECT sum(gvss_hash(id)) FROM t WHERE n % 3 = 0") == [(expected,)]


def test_the_probe_expects_what_the_definition_gives(any_duckdb):
    text, total = "request-0001 排版 abcdefghijklmnopqrstuvwxyz", 0
    for length in range(43):
        n, part = length - 20, text[:length]
        time = datetime(1970, 1, 1) + timedelta(days=n, microseconds=n)
        odd = None if n % 2 == 0 else 1 if n > 0 else -1
        total += oracle(part) + oracle(n) + oracle((time, part, n / 8, 0.0, n % 2**32, odd, None))
    assert Database().rows(PROBE.format(hash="gvss_hash")) == [(total,)] == [(PROBE_SUM,)]


def test_draws_come_from_the_id_or_the_place(gvss, any_duckdb):
    shutil.copytree(FROZEN / "store-1", ".gvss")
    gvss.ingest([{"id": "new", "provider": "atlas", "reward": 1}, {"provider": "atlas", "reward": 0}])
    found = rows("SELECT id, _seq, _draw FROM routing")
    assert {"x", "new", None} <= {name for name, _, _ in found}
    assert [draw for _, _, draw in found] == [oracle(name or seq + 1) for name, seq, _ in found]


def test_a_suite_is_held_back_by_the_md5_of_its_prompts(gvss, any_duckdb):
    prompts = [f"prompt-{n}" for n in range(100)]
    gvss.ingest([{"provider": "A", "traffic": "suite", "prompt_id": name, "reward": 1} for name in prompts])
    draws = [int.from_bytes(hashlib.md5(name.encode()).digest()[8:], "little") for name in prompts]
    assert column(held_back(open_records(STORE), 0.3, None, is_suite=True)) == [
        draw % 10**6 < 300_000 for draw in draws
    ]


def test_a_policy_of_release_0_1_keeps_its_held_back_rows_in_another_store(gvss, any_duckdb):
    log, old = log_with_ids()[::-1], json.loads(OLD_POLICY.read_text())
    gvss.ingest(log)
    expected = [(oracle(record["id"]) >> 1) % 10**6 < 300_000 for record in log]
    assert column(held_back(open_records(STORE), 0.3, None, is_suite=False)) == expected
    judged = gvss.json("ope", "--policy", OLD_POLICY)
    assert judged["policies"][0]["n"] == sum(expected) == len(log) - old["records"]
    gvss("fit", "policy", "--holdout", 0.3, "--out", "new", code=0)
    (new,) = Path("new").glob("policy-*.json")
    assert json.loads(new.read_text())["records_digest"] == old["records_digest"]


def injections(gvss, fields):
    seen = {"failure_label": "x", "action": "look", "label_source": "injection"}
    gvss.ingest([seen | {"report": f"f{n}", "fixture_id": f"f{n}"} | more for n, more in enumerate(fields)])
    return Injections(open_records(STORE), ["look"]).among(EVERY_RECORD)


def test_a_fixtures_fold_comes_from_its_name(gvss, any_duckdb):
    folds = by_fold(injections(gvss, [{}] * 40))
    found = [sorted(report for row in fold.values() for report in row) for fold in folds]
    expected = [sorted(f"f{n}" for n in range(40) if oracle(f"f{n}") % FOLDS == k) for k in range(FOLDS)]
    assert sorted(found) == sorted(expected)


def test_the_fields_that_may_split_a_state_do_not_hang_on_an_estimated_count(gvss):
    sizes = {"a": 1, "b": 2, "c": 20, "d": 20, "e": 20, "f": 21, "g": 21, "h": 21, "i": 100}
    fields = [{f"has_{name}": f"{name}{n % size}" for name, size in sizes.items()} for n in range(100)]
    assert set(by_field(injections(gvss, fields), [])) == {"has_b", "has_c", "has_d", "has_e"}


def answers(gvss, *commands):
    """From a fresh copy of the frozen store, to which the commands may add."""
    shutil.rmtree(".gvss", ignore_errors=True)
    shutil.copytree(FROZEN / "store-1", ".gvss")
    found = [gvss(*command.split(), "--format", "json") for command in commands]
    assert all(run.code in (0, 1, 3) and "error" not in run.json for run in found), found
    return [
        json.loads(run.out, parse_float=lambda text: round(float(text), 9), object_hook=timeless)
        for run in found
    ]


def timeless(item):
    return {key: value for key, value in item.items() if key not in ("created_at", "provenance_hash")}


@pytest.mark.slow
def test_answers_and_model_ids_are_the_same_under_another_hash(gvss, monkeypatch):
    requests = [record | {"user_id": f"u{n % 150}"} for n, record in enumerate(easy_hard(900, 0.5))]
    cells = {"a": (1, 0.4), "b": (1, 0.7)}
    versions = dated(live("1", cells, 500), days=5) + dated(live("2", cells, 500), days=5)
    fixtures = [
        {
            "failure_label": "xy"[n % 2],
            "action": "look",
            "report": "ab"[n * n % 7 % 2],
            "fixture_id": f"f{n % 40}",
        }
        | {"label_source": "injection", "batch": f"b{n % 3}"}
        for n in range(400)
    ]
    commands = [
        "ope --policy always:atlas",
        "fit capability",
        "fit diagnostic",
        "stale",
        f"ingest {gvss.write(requests)} {gvss.write(versions)} {gvss.write(fixtures)} --store other",
        "fit policy --holdout 0.4 --name held --where task_cell=easy --store other",
        "ope --policy held --where task_cell=easy --store other",
        "ope --policy always:B --unit user_id --where task_cell=hard --store other",
        "drift-test flux@1 flux@2 --store other",
        "fit diagnostic --store other",
    ]
    before = answers(gvss, *commands)
    shutil.rmtree("other")
    change_duckdbs_hash(monkeypatch)
    assert answers(gvss, *commands) == before
