"""Failed writes, and damage to each of the store's files."""

import errno
import json
import os
import shutil
import stat
from pathlib import Path

import duckdb
import pytest

from gvss_cli.core.sealing import sealed
from gvss_cli.store import log, snapshot
from gvss_cli.store.models import register_model
from gvss_cli.store.snapshot import CHECKPOINT
from tests.store import processes
from tests.store.helpers import STORE, column, file_bytes, requests, rows, saved
from tests.store.processes import CONTEXT, exit_code, start

MODEL = sealed({"schema": "gvss.capability/1", "id": "capability-1", "kind": "capability", "name": "flux"})


@pytest.mark.slow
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
    flip_a_byte(path := STORE / CHECKPOINT)
    assert "Delete it" in gvss("status", code=4).err
    path.unlink()
    assert column("id") == ["r2", "r3", "r4"]


def lose_the_reply(monkeypatch, number):
    """As NFS may: the link is made, and the call fails."""
    link = os.link

    def linked_yet_failed(*paths):
        link(*paths)
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(os, "link", linked_yet_failed)


@pytest.mark.parametrize("number", [errno.EEXIST, errno.EIO, errno.ETIMEDOUT, errno.EPERM])
def test_a_link_that_was_made_is_a_commit_whatever_its_reply(gvss, monkeypatch, number):
    lose_the_reply(monkeypatch, number)
    assert [gvss.ingest(requests([first, first + 1]))["added"] for first in (0, 1)] == [2, 1]
    assert gvss.json("compact")["files_replaced"] == 2
    assert gvss.json("retract", 1)["removed"] == 1
    assert register_model(STORE, MODEL)[1]
    assert (column("id"), gvss.json("verify")["commit"]) == (["r1", "r2"], 5)


@pytest.mark.parametrize("command", ["ingest", "compact"])
def test_a_commit_that_may_have_been_made_keeps_its_files(gvss, monkeypatch, command):
    def stale(*_):
        raise OSError(errno.ESTALE, os.strerror(errno.ESTALE))

    for number in range(2):
        gvss.ingest(requests([number]))
    arguments = [command, gvss.write(requests([2]))][: 2 if command == "ingest" else 1]
    with monkeypatch.context() as patch:
        lose_the_reply(patch, errno.EIO)
        patch.setattr(Path, "samefile", stale)
        assert "may or may not" in gvss(*arguments, code=4).err
    assert gvss.json("verify")["commit"] == 3


def test_a_folder_that_cannot_be_synced_takes_commits(gvss, monkeypatch):
    def files_only(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))

    monkeypatch.setattr(os, "fsync", files_only)
    assert gvss.ingest(requests([0]))["added"] == 1
    assert register_model(STORE, MODEL)[1]


@pytest.mark.parametrize("waste", ["retracted", "replaced", "orphaned"])
def test_purge_frees_a_full_disk(gvss, monkeypatch, waste):
    def write_if_it_fits(path, content):
        if sum(map(len, file_bytes().values())) + len(content) > capacity:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write(path, content)

    for number in range(2):
        gvss.ingest(requests([number]))
    if waste == "orphaned":
        saved(STORE / "data" / f"{log.random_name()}.parquet", b"PAR1" * 1000)
    else:
        gvss(*(["retract", 1] if waste == "retracted" else ["compact"]), code=0)
    expected, planned = column("id"), gvss.json("purge", "--grace", "0s", "--dry-run")
    capacity, write = sum(map(len, file_bytes().values())), Path.write_bytes
    monkeypatch.setattr(Path, "write_bytes", write_if_it_fits)
    done = gvss.json("purge", "--grace", "0s")
    assert (done["commit"], done["bytes_deleted"]) == (planned["commit"] + 1, planned["bytes_deleted"])
    assert (gvss.json("verify")["unused_files"], column("id")) == (0, expected)


@pytest.mark.slow
@pytest.mark.parametrize("command", [["compact"], ["retract", 1]])
def test_rewriting_wide_rows_needs_less_memory_than_they_fill(gvss, monkeypatch, command):
    """128 MB of prompts, in 64 MB."""
    query = "SELECT i::VARCHAR AS id, 'flux' AS provider, repeat(md5(i::VARCHAR), 64) AS prompt FROM range({}, {}) t(i)"
    for first, stop in ((0, 64_000), (63_999, 64_001)):
        duckdb.execute(f"COPY ({query.format(first, stop)}) TO 'wide.parquet' (ROW_GROUP_SIZE 4096)")
        gvss("ingest", "wide.parquet", code=0)
    monkeypatch.setenv("GVSS_MEMORY_LIMIT", "64MB")
    gvss(*command, code=0)
    monkeypatch.delenv("GVSS_MEMORY_LIMIT")
    kept = range(0 if command == ["compact"] else 63_999, 64_001)
    assert rows("SELECT id::INT, _seq FROM routing") == [(number, number) for number in kept]
