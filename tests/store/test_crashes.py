"""Races, kills and failed writes, in real processes; and damage to each of the store's files."""

import errno
import json
import os
import shutil
import signal
from datetime import timedelta
from itertools import count
from pathlib import Path

import pytest

from gvss_cli.core.sealing import sealed
from gvss_cli.store import log, purging, snapshot
from gvss_cli.store.models import register_model
from gvss_cli.store.records import open_records
from gvss_cli.store.verification import verify
from tests.store import processes
from tests.store.helpers import STORE, column, file_bytes, requests, rows
from tests.store.processes import CONTEXT, exit_code, start

MODEL = sealed({"schema": "gvss.capability/1", "id": "capability-1", "kind": "capability", "name": "flux"})


def test_racing_writers_a_compaction_and_readers_store_every_record_once(gvss):
    gvss.ingest(requests([-1]))
    shared = gvss.write([{"provider": "no-id"}] * 7)
    work = [
        [
            ("ingest", gvss.write(requests(range(first, first + 30))))
            for first in (writer * 10, writer * 10 + 80)
        ]
        for writer in range(8)
    ]
    barrier, done, added, seen = CONTEXT.Barrier(10), CONTEXT.Event(), CONTEXT.Queue(), CONTEXT.Queue()
    writers = [start(processes.run_all, barrier, [(*first, shared), second], added) for first, second in work]
    query = "SELECT count(id) AS n, count(DISTINCT id) AS ids FROM routing"
    others = [
        start(processes.repeat_until, barrier, done, command, seen)
        for command in (["compact"], ["sql", query])
    ]
    codes = [exit_code(writer) for writer in writers]
    done.set()
    assert codes == [0] * 8
    answers = seen.get(timeout=60) + seen.get(timeout=60)
    assert [exit_code(other) for other in others] == [0, 0]

    assert sum(result["added"] for _ in writers for result in added.get()) == 180 + 7
    assert sorted(filter(None, column("id"))) == sorted(f"r{number}" for number in range(-1, 180))
    assert column("_seq") == list(range(1 + 180 + 7))
    counts = [answer["rows"][0] for answer in answers if "rows" in answer]
    assert all(row["n"] == row["ids"] and row["n"] % 10 == 1 for row in counts)
    assert any(answer.get("files_replaced") for answer in answers)
    gvss("verify", code=0)


@pytest.mark.parametrize("command", ["ingest", "compact", "retract", "purge"])
def test_a_writer_killed_at_any_step_leaves_the_store_as_before_or_after(gvss, command):
    gvss.ingest(requests(range(4)))
    gvss.ingest(requests(range(2, 6)))
    if command == "purge":
        gvss("retract", 1, code=0)
    more = {
        "ingest": [gvss.write([*requests(range(4, 8)), {"routing_id": "r1", "reward": 1}])],
        "retract": [1],
    }
    arguments = [command, *more.get(command, [])]

    def state(store):
        records = open_records(Path(store))
        return records.rows("FROM _stored_routing ORDER BY _seq"), records.count("outcome")

    gvss(*arguments, "--store", shutil.copytree(STORE, "finished"), code=0)
    before, after, commits = state(STORE), state("finished"), set()
    for step in count():
        store = shutil.copytree(STORE, f"killed-{step}")
        if (code := exit_code(start(processes.die_at_step, step, store, arguments))) == 0:
            break
        assert code == -signal.SIGKILL
        assert state(store) in (before, after)
        commits.add(verify(Path(store)).commit)
        gvss(*arguments, "--store", store, code=0)
        assert state(store) == after
    assert len(commits) == 2, "kills must have come both before and after the commit"


@pytest.mark.parametrize("command", ["ingest", "compact"])
def test_a_failed_write_names_the_file_and_changes_nothing(gvss, command):
    gvss.ingest(requests(range(500)))
    gvss.ingest(requests(range(500, 1000)))
    before, results = file_bytes(), CONTEXT.Queue()
    arguments = [command, str(gvss.write(requests(range(2000))))][: 2 if command == "ingest" else 1]
    assert exit_code(start(processes.with_files_limited_to, 3000, arguments, results)) == 0
    code, error = results.get()
    assert code == 4
    assert ".parquet" in error
    assert file_bytes() == before
    gvss(*arguments, code=0)


@pytest.mark.parametrize(
    ("owner", "call", "number", "message"),
    [
        (shutil, "copyfile", errno.ENOSPC, ".parquet: No space left"),
        (os, "link", errno.ENOSPC, "00000002.json: No space left"),
        (os, "link", errno.EPERM, "no hard links"),
    ],
)
def test_a_store_that_cannot_be_written_is_left_as_it_was(gvss, monkeypatch, owner, call, number, message):
    def fail(*arguments):
        raise OSError(number, os.strerror(number))

    gvss.ingest(requests([0]))
    before = file_bytes()
    monkeypatch.setattr(owner, call, fail)
    assert message in gvss("ingest", gvss.write(requests([1])), code=4).err
    assert file_bytes() == before


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 3] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("damage", [flip_a_byte, Path.unlink, lambda path: os.truncate(path, 40)])
def test_a_damaged_file_is_named_and_nothing_is_answered_from_the_rest(gvss, damage):
    gvss.ingest(requests(range(3)))
    gvss.ingest(requests(range(3, 6)))
    files = [*STORE.glob("data/*"), *STORE.glob("log/*.json")]
    assert len(files) == 4
    for number, file in enumerate(files):
        store = Path(shutil.copytree(STORE, f"copy-{number}"))
        damage(store / file.relative_to(STORE))
        for command in (["status"], ["sql", "SELECT count(*) FROM routing"], ["verify"], ["compact"]):
            assert file.name in gvss(*command, "--store", store, code=4).err


def test_damage_that_leaves_the_size_and_time_is_found_by_verify_and_never_copied(gvss):
    gvss.ingest(requests(range(3)))
    gvss.ingest(requests([3]))
    file = next(STORE.glob("data/*"))
    status = file.stat()
    file.write_bytes(b"PAR1" + b"\xff" * (status.st_size - 8) + b"PAR1")
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    for command in (["verify"], ["compact"], ["sql", "FROM routing"]):
        assert file.name in gvss(*command, code=4).err


def test_a_copied_or_read_only_store_opens_wherever_it_is(gvss):
    gvss.ingest(requests(range(3)))
    store = Path(shutil.copytree(STORE, "it's [a]*/provider=x", copy_function=shutil.copyfile))
    before = file_bytes(store)
    assert gvss.json("sql", "SELECT DISTINCT provider FROM routing", "--store", store)["rows"] == [
        {"provider": "flux"}
    ]
    assert file_bytes(store) == before


def test_a_newer_format_is_refused_by_name(gvss):
    path = gvss.write(requests([0]))
    gvss("ingest", path, code=0)
    entry = log.entry_path(STORE, 1)
    entry.write_text(json.dumps(json.loads(entry.read_text()) | {"format_version": 2}))
    for command in (["status"], ["verify"], ["ingest", path]):
        assert "store format version 2" in gvss(*command, code=4).err


def test_a_checkpoint_is_the_replayed_log_and_can_be_deleted(gvss, monkeypatch):
    monkeypatch.setattr(snapshot, "CHECKPOINT_EVERY", 7)
    for ids in ([0, 1], [2], [3]):
        gvss.ingest(requests(ids, region="eu"))
    register_model(STORE, MODEL)
    for command in (["retract", 1], ["purge"], ["compact"]):
        gvss(*command, code=0)
    gvss.ingest(requests([4]))
    assert snapshot.read_snapshot(STORE) == snapshot.replay(STORE, 8)
    flip_a_byte(path := snapshot.checkpoint_path(STORE))
    assert "Delete it" in gvss("status", code=4).err
    path.unlink()
    assert column("id") == ["r2", "r3", "r4"]


def test_racing_fits_register_one_model_which_verify_checks(gvss):
    gvss.ingest(requests([0]))
    assert [exit_code(process) for process in [start(register_model, STORE, MODEL) for _ in range(4)]] == [
        0
    ] * 4
    (model,) = snapshot.read_snapshot(STORE).models
    assert register_model(STORE, MODEL) == (model, False)
    assert (model.commit, list(model.path.parent.iterdir())) == (2, [model.path])
    model.path.write_text(model.path.read_text().replace("flux", "sdxl"))
    assert model.path.name in gvss("verify", code=4).err


def test_a_writer_whose_file_is_purged_as_an_orphan_writes_it_again(gvss, monkeypatch):
    gvss.ingest(requests([0]))
    append = log.append

    def purge_first(*arguments):
        monkeypatch.setattr(log, "append", append)
        purging.purge(STORE, timedelta(0))
        return append(*arguments)

    monkeypatch.setattr(log, "append", purge_first)
    gvss.ingest(requests([1]))
    assert rows("SELECT count(*) FROM routing") == [(2,)]
    gvss("verify", code=0)
