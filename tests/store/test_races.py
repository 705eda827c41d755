"""Races and kills, in real processes: in a folder, on MinIO, and on MinIO behind a proxy that loses replies."""

import signal
from datetime import timedelta
from itertools import count

import pytest

from gvss_cli.core.locations import located
from gvss_cli.core.sealing import sealed
from gvss_cli.store import log, purging, snapshot
from gvss_cli.store.models import register_model
from gvss_cli.store.records import open_records
from gvss_cli.store.storage import storage_at
from gvss_cli.store.verification import verify
from tests.store import processes
from tests.store.helpers import column, requests
from tests.store.processes import CONTEXT, exit_code, start

MODEL = sealed({"schema": "gvss.capability/1", "id": "capability-1", "kind": "capability", "name": "flux"})


@pytest.mark.slow
def test_racing_writers_a_compaction_and_readers_store_every_record_once(gvss, place):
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
    ids = column("id", store=place.store)
    assert sorted(filter(None, ids)) == sorted(f"r{number}" for number in range(-1, 180))
    assert column("_seq", store=place.store) == list(range(1 + 180 + 7))
    counts = [answer["rows"][0] for answer in answers if "rows" in answer]
    assert all(row["n"] == row["ids"] and row["n"] % 10 == 1 for row in counts)
    assert any(answer.get("files_replaced") for answer in answers)
    gvss("verify", code=0)


def test_each_of_many_racing_commits_is_made_once_and_its_writer_knows(place):
    log.create(place.location)
    barrier, results = CONTEXT.Barrier(8), CONTEXT.Queue()
    writers = [start(processes.commit_often, barrier, place.location, 10, results) for _ in range(8)]
    assert [exit_code(writer) for writer in writers] == [0] * 8
    assert sorted(commit for _ in writers for commit in results.get()) == list(range(1, 81))
    assert verify(place.location).commit == 80


@pytest.mark.slow
@pytest.mark.parametrize("command", ["ingest", "compact", "retract", "purge", "repair"])
def test_a_writer_killed_at_any_step_leaves_the_store_as_before_or_after(gvss, place, command):
    gvss.ingest(requests(range(4)))
    gvss.ingest(requests(range(2, 6)))
    if command == "purge":
        gvss("retract", 1, code=0)
    if command == "repair":
        gvss.ingest(requests([6]))
        storage_at(place.location).delete([log.entry_name(2)])
    more = {
        "ingest": [gvss.write([*requests(range(4, 8)), {"routing_id": "r1", "reward": 1}])],
        "retract": [1],
    }
    arguments = [command, *more.get(command, [])]

    def state(store):
        if (checked := gvss("verify", "--store", store, "--format", "json")).code:
            assert command == "repair" and gvss("sql", "FROM routing", "--store", store).code == 4
            return "damaged", None
        records = open_records(located(store))
        stored = records.rows("FROM _stored_routing ORDER BY _seq"), records.count("outcome")
        return stored, checked.json["commit"]

    gvss(*arguments, "--store", finished := place.copy(place.store, f"{place.root}/finished"), code=0)
    before, after, seen = state(place.store), state(finished), []
    for step in count():
        store = place.copy(place.store, f"{place.root}/killed-{step}")
        if (code := exit_code(start(processes.die_at_step, step, store, arguments))) == 0:
            break
        assert code == -signal.SIGKILL
        seen.append(state(store))
        assert seen[-1] in (before, after)
        gvss(*arguments, "--store", store, code=0)
        assert state(store)[0] == after[0]
    assert before in seen and after in seen, "kills must have come both before and after the commit"


def test_racing_fits_register_one_model_which_verify_checks(gvss, place):
    gvss.ingest(requests([0]))
    fits = [start(register_model, place.location, MODEL) for _ in range(4)]
    assert [exit_code(process) for process in fits] == [0] * 4
    (model,), storage = snapshot.read_snapshot(place.location).models, storage_at(place.location)
    assert register_model(place.location, MODEL) == (model, False)
    assert (model.commit, storage.names("models")) == (2, [model.path.name])
    name = f"models/{model.path.name}"
    storage.put(name, storage.read(name).replace(b"flux", b"sdxl"))
    assert model.path.name in gvss("verify", code=4).err


def test_a_writer_whose_file_is_purged_as_an_orphan_writes_it_again(gvss, place, monkeypatch):
    gvss.ingest(requests([0]))
    append = log.append

    def purge_first(*arguments):
        monkeypatch.setattr(log, "append", append)
        assert purging.purge(place.location, timedelta(0)).files_deleted == 1
        return append(*arguments)

    monkeypatch.setattr(log, "append", purge_first)
    gvss.ingest(requests([1]))
    assert column("id", store=place.store) == ["r0", "r1"]
    gvss("verify", code=0)
