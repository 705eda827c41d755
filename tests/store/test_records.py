"""The views, with outcomes applied; fields and filters; `sql` and `status`."""

import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

from gvss_cli.core.errors import UsageError
from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Filters
from gvss_cli.store.records import open_records
from tests.store.helpers import STORE, column, file_bytes, requests, rows, saved

JUDGE, PEOPLE = {"evaluator": "judge", "evaluator_version": "1"}, {"evaluator": "people"}

# A request's own fields, its outcomes in ingest order, and the reward and evaluator that follow.
CASES = {
    "no outcome": ({"reward": 0.5}, [], 0.5, None),
    "one": ({}, [{"reward": 0.25} | JUDGE], 0.25, "judge"),
    "the last ingested": ({}, [{"reward": 0}, {"reward": 1}], 1, None),
    "the latest in time": (
        {},
        [{"reward": 0, "time": "2026-02-01"}, {"reward": 1, "time": "2026-01-01"}],
        0,
        None,
    ),
    "by ingest if one has no time": ({}, [{"reward": 0, "time": "2026-02-01"}, {"reward": 1}], 1, None),
    "raters": ({}, [{"reward": r, "rater": who} for r, who in ((0, "a"), (1, "a"), (0.5, "b"))], 0.75, None),
    "raters who accept": ({}, [{"accepted": who < "d", "rater": who} for who in "abcd"], 0.75, None),
    "the last evaluator": ({}, [{"reward": 0} | JUDGE, {"reward": 1} | PEOPLE], 1, "people"),
    "a click hides no score": ({}, [{"reward": 0.5} | JUDGE, {"accepted": True}], 0.5, "judge"),
    "a bill hides no score": ({}, [{"reward": 0.5} | JUDGE, {"cost": 1} | PEOPLE], 0.5, "judge"),
    "a bill names no evaluator": ({"reward": 0.5}, [{"cost": 1} | PEOPLE], 0.5, None),
    "the request's evaluator, late": (JUDGE, [{"reward": 1}], 1, "judge"),
    "another evaluator": ({"reward": 0.25} | JUDGE, [{"reward": 1} | PEOPLE], 1, "people"),
    "a late failure": ({"accepted": True}, [{"failure_status": "moderated"}], 0, None),
    "a failure taken back": ({"failure_status": "timeout"}, [{"failure_status": "ok"}], None, None),
    "late acceptance": ({"accepted": False}, [{"accepted": True}], 1, None),
}


@pytest.fixture
def scored(gvss):
    gvss.ingest([{"routing_id": name} | outcome for name, case in CASES.items() for outcome in case[1]])
    gvss.ingest([{"id": name, "provider": "a"} | case[0] for name, case in CASES.items()])
    return open_records(STORE)


def test_each_request_is_one_row_with_its_outcomes_applied(scored):
    expected = [(name, *case[2:]) for name, case in CASES.items()]
    assert scored.rows("SELECT id, reward, evaluator FROM routing ORDER BY _seq") == expected
    assert scored.count("outcome") == sum(len(case[1]) for case in CASES.values())


def test_a_named_evaluator_gives_its_own_scores_wherever_it_has_them(scored):
    relation = scored.routing_sql(Versioned("judge", "1"))
    changed = scored.rows(
        f"SELECT id, reward, evaluator FROM (FROM {relation} EXCEPT FROM routing) ORDER BY id"
    )
    assert changed == [("another evaluator", 0.25, "judge"), ("the last evaluator", 0, "judge")]
    assert scored.rows(f"FROM {scored.routing_sql(Versioned('judge', '2'))} EXCEPT FROM routing") == []


@pytest.mark.parametrize("evaluator", [None, Versioned("judge", "1")])
def test_copying_the_requests_that_have_outcomes_changes_none(gvss, scored, monkeypatch, evaluator):
    gvss.ingest([{"provider": "b", "accepted": index % 3 == 0} | JUDGE for index in range(130)])
    gvss.ingest([{"id": "last", "provider": "b"}, {"routing_id": "last", "quality_metrics": {"clip": 1}}])
    records = open_records(STORE)
    joined = records.routing_sql(evaluator)
    monkeypatch.setattr("gvss_cli.store.views._MANY_REQUESTS", 0)
    monkeypatch.setattr("gvss_cli.store.views._NARROW_BYTES", 10_000)
    copied = records.routing_sql(evaluator)
    assert copied != joined
    assert records.rows(f"FROM {copied} ORDER BY _seq") == records.rows(f"FROM {joined} ORDER BY _seq")


def test_metrics_merge_by_name_within_one_evaluator_version(gvss):
    request = {"provider": "a", "quality_metrics": {"clip": 0, "size": 9}} | JUDGE
    outcomes = [({"clip": 0}, "x"), ({"clip": 1}, "x"), ({"clip": 2, "text": 4}, "y")]
    gvss.ingest(
        [request | {"id": "r"}, request | {"id": "s"}]
        + [{"routing_id": "r", "quality_metrics": scores, "rater": who} | JUDGE for scores, who in outcomes]
        + [{"routing_id": "s", "quality_metrics": {"clip": 5}} | JUDGE | {"evaluator_version": "2"}]
    )
    assert column("quality_metrics") == [{"clip": 1.5, "size": 9, "text": 4}, {"clip": 5}]
    assert open_records(STORE).metric_names() == ["clip", "size", "text"]


def test_the_log_knows_which_columns_hold_values(gvss):
    gvss.ingest([{"id": "r", "provider": "a", "cost": None}])
    assert [open_records(STORE).has("routing", name) for name in ("id", "cost", "reward")] == [
        True,
        False,
        False,
    ]
    gvss.ingest([{"routing_id": "r", "cost": 1, "accepted": True}])
    assert all(open_records(STORE).has("routing", name) for name in ("cost", "reward"))


def test_filters_compare_by_type_and_are_never_null(gvss):
    first = {
        "provider_version": "1.10",
        "attempt": 1,
        "accepted": True,
        "time": "2026-03-01",
        "User Tier": "pro",
    }
    first |= {"task_context": {"size": {"w": 512}}, "quality_metrics": {"clip": 0.5}, "meta": {"team": "ads"}}
    gvss.ingest(
        [{"provider": "a"} | first, {"provider": "b", "provider_version": "1.1", "failure_status": "x"}]
    )
    records = open_records(STORE)

    def chosen(*where, **times):
        condition = records.filter_sql("routing", Filters(where=tuple(w.split("=") for w in where), **times))
        return [value for (value,) in records.rows(f"SELECT {condition} FROM routing ORDER BY _seq")]

    for where in (
        *("provider_version=1.10", "attempt=1.0", "final_acceptance=yes", "reward=1", "user_tier=pro"),
        *("task_context.size.w=512", "quality_metrics.clip=0.50", "meta.team=ads", "failure_status=ok"),
    ):
        assert chosen(where) == [True, False], where
    assert chosen("attempt=") == [False, True]
    assert chosen("provider=a", "provider_selected=b") == [True, True]
    assert chosen(since=datetime(2026, 3, 1, tzinfo=UTC)) == [True, False]
    assert chosen(until=datetime(2026, 3, 1, tzinfo=UTC)) == [False, False]
    for where, message in (("provder=a", "Did you mean 'provider'"), ("attempt=one", "is a number")):
        with pytest.raises(UsageError, match=message):
            chosen(where)


def test_the_draw_comes_from_the_id_or_the_place_and_never_from_the_content(gvss):
    gvss.ingest([*requests([0, 1]), {"provider": "a"}])
    gvss.ingest([*requests([1, 0], reward=1), *[{"provider": "b"}] * 4000], "--store", "other")
    one, other = column("_draw"), column("_draw", store="other")
    assert one == [other[1], other[0], other[2]]
    assert sum(draw % 2 for draw in other) == pytest.approx(2000, abs=130)


def test_reading_imports_no_more_than_it_needs(gvss):
    gvss.ingest(requests([0]))
    script = """if True:
        import sys, pathlib
        from gvss_cli.cli.main import run
        assert run(["status"]) == 0 and "duckdb" not in sys.modules
        from gvss_cli.store.records import open_records
        open_records(pathlib.Path(".gvss")).arrays("SELECT reward FROM routing")
        assert "pyarrow" not in sys.modules"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_sql_shows_extra_fields_as_columns_and_gives_strict_json(gvss):
    gvss.ingest([{"provider": "a", "Region": "eu", "time": "2026-03-01"}, {"provider": "b", "region": "us"}])
    first, second = gvss.json("sql", "FROM routing;")["rows"]
    assert (first["Region"], second["Region"], first["time"]) == ("eu", "us", "2026-03-01T00:00:00Z")
    assert [name for name in first if name.startswith("_")] == ["_commit"]
    query = (
        "SELECT 1.5 AS a, 'nan'::DOUBLE AS a, [1] AS b, sum(2) AS c, '2026-03-01 02:00+02'::TIMESTAMPTZ AS d"
    )
    assert gvss.json("sql", query)["rows"] == [
        {"a": 1.5, "a_2": "nan", "b": [1], "c": 2, "d": "2026-03-01T00:00:00Z"}
    ]
    assert "The first 200 rows" in gvss("sql", "FROM range(100000)", code=0).out


@pytest.mark.slow
def test_sql_only_reads_the_tables(gvss):
    gvss.ingest(requests([0]))
    before, stored = file_bytes(), next(STORE.glob("data/*")).absolute()
    saved("other.csv", "a\n1\n")
    for query in (
        *(f"COPY routing TO '{stored}'", "COPY routing TO 'out.csv'", "FROM 'other.csv'", "FROM glob('*')"),
        *("DELETE FROM routing", "SELECT 1; SELECT 2", "SET enable_external_access = true", "ATTACH 'x.db'"),
        *("", "SELEC 1", "SELECT nothing FROM routing", "SELECT provider::INTEGER FROM routing"),
    ):
        gvss("sql", query, code=2)
    assert file_bytes() == before
    assert not Path("out.csv").exists()


def test_status_counts_what_is_stored_and_what_matches_nothing(gvss):
    gvss.ingest([*requests([0, 1], time="2026-03-01"), *requests([2], provider="sdxl", time="2026-03-02")])
    gvss.ingest([{"routing_id": "r0", "reward": 1}, {"routing_id": "lost", "reward": 1}])
    status = gvss.json("status")
    assert (status["records"], status["unmatched_outcomes"]) == (
        {"routing": 3, "injection": 0, "outcome": 2},
        1,
    )
    assert status["tables"][0]["last_time"] == "2026-03-02T00:00:00Z"
    assert [(entry["commit"], entry["rows"]) for entry in status["commits"]] == [(1, 3), (2, 2)]
    assert gvss.json("status", "--where", "provider=sdxl")["records"]["routing"] == 1
    assert gvss.json("status", "--as-of", 1)["records"]["outcome"] == 0
    assert "No request matches 1 outcome" in gvss("status", code=0).out
    assert rows("SELECT count(*) FROM routing") == [(3,)]


def test_records_without_a_cell_join_the_cell_all_in_a_store_of_named_cells(gvss):
    gvss.ingest([{"provider": "flux", "task_cell": "easy", "reward": 1}])
    gvss.ingest([{"provider": "flux", "reward": 0}])
    rows = gvss.json("sql", "SELECT task_cell FROM routing ORDER BY 1")["rows"]
    assert [row["task_cell"] for row in rows] == ["all", "easy"]
