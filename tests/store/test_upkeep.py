"""retract, compact, purge and --as-of."""

import os
import random

import pytest

from gvss_cli.store.log import random_name
from gvss_cli.store.snapshot import read_snapshot
from tests.store.helpers import STORE, appended, column, fates, file_bytes, requests, rows, saved

LINE = '{"provider": "a"}\n'


def test_retracting_removes_the_rows_and_lets_the_file_come_again(gvss):
    gvss.ingest(requests([0]))
    path = gvss.write([{"provider": "sdxl", "cost": 1}, {"provider": "sdxl", "reward": 7}])
    gvss("ingest", path, "--quarantine", code=0)
    assert gvss.json("retract", 2)["removed_by_kind"] == {
        "routing": 1,
        "injection": 0,
        "outcome": 0,
        "quarantine": 1,
    }
    status = gvss.json("status")
    assert (status["records"]["routing"], status["quarantined"], len(status["providers"])) == (1, 0, 1)
    assert "cost" not in status["tables"][0]["fields"]
    assert read_snapshot(STORE).retracted == {2}
    assert gvss.json("retract", 2)["commit"] == 3
    assert fates(gvss.json("ingest", path, "--quarantine")) == (1, 0, 1, 0)


def test_retracting_keeps_what_a_later_commit_also_brought(gvss):
    gvss.ingest(requests(range(5)))
    gvss.ingest(requests([1, 3, 5]))
    result = gvss.json("retract", 1)
    assert (result["removed"], result["kept"], result["kept_by"]) == (3, 2, [2])
    assert column("id") == ["r1", "r3", "r5"]
    assert gvss.json("retract", 2)["removed"] == 3


def test_a_grown_log_holds_all_of_its_rows_until_its_last_commit_goes(gvss):
    gvss("ingest", saved("a.jsonl", LINE * 2), code=0)
    for _ in range(2):
        appended("a.jsonl", LINE)
        gvss("ingest", "a.jsonl", code=0)
    assert gvss.json("retract", 1)["kept_by"] == [2, 3]
    assert gvss.json("retract", 3)["removed"] == 1
    assert fates(gvss.json("ingest", "a.jsonl")) == (1, 3, 0, 0)
    assert gvss.json("retract", "1-6")["removed"] == 4


def test_outcomes_outlive_a_retracted_request_and_rejoin_it(gvss):
    gvss.ingest([{"id": "r", "provider": "wrong"}])
    gvss.ingest([{"routing_id": "r", "reward": 1}])
    gvss("retract", 1, code=0)
    assert gvss.json("status")["unmatched_outcomes"] == 1
    gvss.ingest([{"id": "r", "provider": "right"}])
    assert rows("SELECT provider, reward FROM routing") == [("right", 1)]


@pytest.mark.parametrize("commit", ["0", "9", "2", "x", "2-1"])
def test_only_an_ingest_can_be_retracted(gvss, commit):
    gvss.ingest(requests([0]))
    gvss("retract", 1, code=0)
    gvss("retract", commit, code=2)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_the_store_holds_what_its_standing_ingests_brought_at_every_commit(gvss, seed):
    """Against a model: a set of ids for each ingest."""
    rng, brought, history = random.Random(seed), {}, {}
    for step in range(14):
        action = rng.choice(["ingest", "ingest", "retract", "compact"]) if brought else "ingest"
        if action == "ingest":
            # Each file also repeats its own first id, and an earlier file's.
            files = [[100 + step, *rng.sample(range(20), 4), 100 + step] for _ in range(2)]
            commit = gvss.json("ingest", *(gvss.write(requests(ids)) for ids in files))["commit"]
            brought[commit] = {f"r{number}" for ids in files for number in ids}
        elif action == "retract":
            del brought[retracted := rng.choice(list(brought))]
            commit = gvss.json("retract", retracted)["commit"]
        else:
            commit = gvss.json("compact")["commit"]
        history[commit] = rows("SELECT id, _commit, _seq, _draw FROM routing ORDER BY _seq")
        assert sorted(row[0] for row in history[commit]) == sorted(set().union(*brought.values()))
    for commit, expected in history.items():
        assert rows("SELECT id, _commit, _seq, _draw FROM routing ORDER BY _seq", as_of=commit) == expected
        assert read_snapshot(STORE, commit).contents["routing"].rows == len(expected)


def test_as_of_survives_compaction_and_purge(gvss):
    for number in range(3):
        gvss.ingest(requests([number]))
    assert gvss.json("compact")["files"] == 1
    assert gvss.json("purge")["files_waiting"] == 3
    assert gvss.json("purge", "--grace", "0s")["files_deleted"] == 3
    assert gvss.json("sql", "SELECT id FROM routing", "--as-of", 2)["rows"] == [{"id": "r0"}, {"id": "r1"}]
    assert gvss.json("compact")["commit"] == 5
    assert "the last is 5" in gvss("status", "--as-of", 6, code=2).err


def test_purge_deletes_every_copy_of_retracted_rows_at_once(gvss):
    gvss.ingest(requests([0]))
    gvss.ingest(requests([1], task_cell="zqsecret"))
    gvss("compact", code=0)
    gvss("retract", 2, code=0)
    before = file_bytes()
    assert gvss.json("purge", "--dry-run")["files_deleted"] == 4
    assert file_bytes() == before
    assert any(b"zqsecret" in content for content in before.values())
    gvss("purge", code=0)
    assert not any(b"zqsecret" in content for content in file_bytes().values())
    assert "purged" in gvss("status", "--as-of", 3, code=4).err
    assert column("id") == column("id", as_of=1) == ["r0"]
    gvss("verify", code=0)


def test_an_orphan_is_never_read_and_is_purged_once_it_is_old(gvss):
    gvss.ingest(requests([0]))
    orphan = saved(STORE / "data" / f"{random_name()}.parquet", b"PAR1")
    os.utime(saved(STORE / "data" / "not-ours.parquet", b"PAR1"), (0, 0))
    assert gvss.json("verify")["unused_files"] == 1
    assert gvss.json("purge")["files_deleted"] == 0
    os.utime(orphan, (0, 0))
    assert gvss.json("purge")["files_deleted"] == 1
    assert not orphan.exists()
    assert column("id") == ["r0"]


@pytest.mark.parametrize("command", ["status", "sql 1", "retract 1", "compact", "verify", "purge"])
def test_only_ingest_creates_a_store(gvss, command):
    assert "There is no store" in gvss(*command.split(), code=4).err
    assert not STORE.exists()
