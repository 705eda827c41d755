"""`retract --where`: one user's records go, and stay gone."""

import gzip
import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import gvss as api
from gvss_cli.store.snapshot import CHECKPOINT, _write_checkpoint, read_snapshot
from tests.logs import dated
from tests.store.helpers import STORE, appended, column, fates, file_bytes, requests, rows, saved

ADA = "ada.ö@example.com"
ERASE = ("retract", "--where", f"user_id={ADA}")


def log(numbers, *, with_ids=True):
    """Every third request is Ada's, and each has an outcome."""
    made = [
        {
            "id": f"request-{n}" if with_ids else None,
            "provider": "flux",
            "user_id": "bob" if n % 3 else ADA,
            "n": n,
        }
        for n in numbers
    ]
    return dated(made) + [{"routing_id": f"request-{n}", "reward": 1} for n in numbers if with_ids]


def traces(*folders):
    """The files that hold Ada's name, or the id of her first request."""
    found = []
    for path in (path for folder in folders for path in Path(folder).rglob("*") if path.is_file()):
        text = str(pq.read_table(path).to_pylist()) if path.suffix == ".parquet" else path.read_text()
        found += [path] if "ada." in text or "request-0" in text else []
    return found


@pytest.mark.slow
def test_the_requests_and_their_outcomes_go_from_every_file(gvss):
    first = gvss.write(log(range(30)))
    for bad in ({"user_id": ADA}, {"routing_id": "request-0"}, {"user_id": "bob"}):
        appended(first, json.dumps(bad | {"reward": 7}) + "\n")
    gvss("ingest", first, "--quarantine", code=0)
    gvss.ingest(log(range(30, 60)))
    gvss("compact", code=0)
    saved(STORE / "data" / f"{'0' * 24}.parquet", next(iter(traces(STORE))).read_bytes())
    before = file_bytes()
    planned = gvss.json(*ERASE, "--dry-run")
    assert file_bytes() == before
    done = gvss.json(*ERASE)
    assert planned["removed_by_kind"] == done["removed_by_kind"]
    assert done["removed_by_kind"] == {"routing": 20, "injection": 0, "outcome": 20, "quarantine": 2}
    assert [Path(file).name for file in done["also_in"]] == ["records-1.jsonl", "records-2.jsonl"]
    assert "ada" not in str(done)
    gvss("purge", code=0)
    assert traces(STORE) == []
    assert rows("SELECT count(*), sum(reward), min(_extra['user_id']) FROM routing") == [(40, 40, "bob")]
    assert len(column("text", "quarantine")) == 1
    gvss("verify", code=0)


@pytest.mark.parametrize("with_ids", [True, False])
@pytest.mark.parametrize(
    "way", ["as it was", "reordered", "gzipped", "after a retraction", "past a checkpoint"]
)
def test_ingesting_them_again_brings_none_back(gvss, way, with_ids):
    records = log(range(30), with_ids=with_ids)
    file = gvss.write(records)
    gvss("ingest", file, code=0)
    gvss(*ERASE, code=0)
    if way in ("after a retraction", "past a checkpoint"):
        assert gvss.json("retract", 1)["removed_by_kind"]["routing"] == 20
    if way == "past a checkpoint":
        _write_checkpoint(read_snapshot(STORE))
        assert (STORE / CHECKPOINT).exists()
    gvss("purge", code=0)
    if way == "reordered":
        file = gvss.write(records[::-1])
    elif way == "gzipped":
        file = saved("log.jsonl.gz", gzip.compress(file.read_bytes()))
    fates(gvss.json("ingest", file))
    assert traces(STORE) == [] and set(column("_extra['n']")) == {str(n) for n in range(30) if n % 3}


@pytest.mark.slow
def test_older_records_and_later_outcomes_stay_out_but_a_user_may_return(gvss):
    gvss.ingest(log(range(3)))
    gvss(*ERASE, code=0)
    unseen = gvss.ingest(log(range(3, 6))[:3])
    assert fates(unseen) == (2, 0, 0, 1) and unseen["skipped_reasons"] == {"erased": 1}
    assert fates(gvss.ingest([{"routing_id": f"request-{n}", "reward": 0} for n in (0, 3, 4)])) == (
        1,
        0,
        0,
        2,
    )
    assert gvss.json("ingest", gvss.write(log(range(3))), "--drop", "user_id", "--quarantine")["skipped"] >= 2
    assert gvss.ingest([{"provider": "flux", "user_id": ADA, "time": "2098-01-01"}])["added"] == 1


def test_the_outcomes_of_requests_that_were_retracted_go_too(gvss):
    gvss.ingest(log(range(6))[:6])
    gvss.ingest(log(range(6))[6:])
    gvss("retract", 1, code=0)
    assert gvss.json(*ERASE)["removed_by_kind"]["outcome"] == 2
    gvss("purge", code=0)
    assert traces(STORE) == []


def test_values_of_one_field_are_alternatives_and_fields_must_all_match(gvss):
    gvss.ingest(
        [
            {"provider": "flux", "user_id": user, "task_context": {"app": app}}
            for user in "abc"
            for app in "xy"
        ]
    )
    found = api.open().retract(where=["user_id=a", "user_id=b", "task_context.app=x"])
    assert found.removed == 2 and column("_extra['user_id'] || (task_context ->> 'app')") == [
        "ay",
        "by",
        "cx",
        "cy",
    ]


def test_a_repair_does_not_take_erased_rows_for_lost_ones(gvss):
    gvss.ingest(log(range(9)))
    gvss(*ERASE, code=0)
    gvss.ingest(requests(range(5)))
    (STORE / "data" / read_snapshot(STORE).files_of("routing")[-1].name).unlink()
    found = gvss.json("repair")
    assert (found["set_aside"], found["rows_lost"]) == ([3], 5) and len(column("id")) == 6


def test_a_model_that_names_the_user_is_listed(gvss):
    gvss.ingest(log(range(30)))
    gvss("fit", "--where", f"user_id={ADA}", code=0)
    assert gvss.json(*ERASE)["also_in"][-1].startswith(str(STORE / "models"))


@pytest.mark.parametrize("where", ["user_id=", "reward=1", "usr=bob"])
def test_what_names_no_records_is_refused(gvss, where):
    gvss.ingest(log(range(3)))
    gvss("retract", "--where", where, code=2)
    gvss("retract", 1, "--where", "user_id=bob", code=2)
    assert "nothing was changed" in gvss("retract", "--where", "user_id=eve", code=0).out
    assert "Would retract commit 1: 6 rows" in gvss("retract", 1, "--dry-run", code=0).out
    assert read_snapshot(STORE).commit == 1


@pytest.mark.slow
def test_no_copy_stays_in_a_bucket_or_in_its_cache(gvss, bucket, monkeypatch):
    gvss.ingest(log(range(30)))
    gvss.ingest(log(range(30, 60)))
    gvss("sql", "SELECT count(*) FROM routing", code=0)
    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("GVSS_CACHE", "elsewhere")
        for command in (["compact"], ["purge", "--grace", "0s"]):
            gvss(*command, code=0)
    assert gvss.json(*ERASE)["removed"] == 40
    gvss("purge", code=0)
    assert traces("cache", bucket.copy(bucket.store, "copy")) == []
    assert gvss.ingest(log(range(30))[::-1])["skipped_reasons"] == {"erased": 20}
