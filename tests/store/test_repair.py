"""`gvss repair`, and the chain of hashes that shows two copies of a store mixed."""

import json
import random
import shutil
from collections import Counter
from pathlib import Path

import pytest

from gvss_cli.store import log, snapshot
from gvss_cli.store.snapshot import CHECKPOINT, read_snapshot
from tests.store.helpers import STORE, appended, column, file_bytes, requests, rows, saved

FROZEN = Path(__file__).parents[1] / "frozen" / "store-1"


def data_file(commit):
    return STORE / "data" / log.read_entry(STORE, commit)["added"][0]["name"]


def again(result):
    return [Path(lost["file"]).name for lost in result["ingest_again"]]


def lines(numbers, *, with_ids):
    return "".join(
        json.dumps({"provider": "a", "cost": number} | ({"id": str(number)} if with_ids else {})) + "\n"
        for number in numbers
    )


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[::-1])])
def test_a_commit_whose_file_is_lost_is_set_aside_and_can_come_again(gvss, damage):
    for number, name in enumerate("abc"):
        gvss("ingest", saved(f"{name}.jsonl", lines([number] * 2, with_ids=False)), code=0)
    damage(data_file(2))
    assert "gvss repair" in gvss("status", code=4).err
    before = file_bytes()
    shown = gvss("repair", "--dry-run", code=0).out
    assert "Would set aside commit 2, with 2 lost rows." in shown and file_bytes() == before
    result = gvss.json("repair")
    assert (result["set_aside"], result["rows_lost"], again(result)) == ([2], 2, ["b.jsonl"])
    assert column("cost") == [0, 0, 2, 2] and column("cost", as_of=1) == [0, 0]
    assert "Use --as-of 4" in gvss("status", "--as-of", 3, code=4).err
    assert gvss.json("status")["commits"][-1]["operation"] == "repair"
    assert gvss.json("ingest", "a.jsonl", "b.jsonl", "c.jsonl")["added"] == 2
    gvss("purge", "--grace", "0s", code=0)
    assert gvss.json("verify")["unused_files"] == 0


def test_an_intact_store_is_left_alone(gvss):
    gvss.ingest(requests([0]))
    before = file_bytes()
    assert "intact" in gvss("repair", code=0).out and file_bytes() == before


@pytest.mark.parametrize(("with_ids", "set_aside", "left"), [(True, [2], [0, 2]), (False, [2, 3], [0])])
def test_a_grown_log_keeps_its_later_rows_if_they_have_ids(gvss, with_ids, set_aside, left):
    for number in range(3):
        appended("a.jsonl", lines([number], with_ids=with_ids))
        gvss("ingest", "a.jsonl", code=0)
    data_file(2).unlink()
    result = gvss.json("repair")
    assert (result["set_aside"], again(result), column("cost")) == (set_aside, ["a.jsonl"], left)
    assert result["rows_withdrawn"] == 2 - len(left)
    gvss("ingest", "a.jsonl", code=0)
    assert sorted(column("cost")) == [0, 1, 2]
    assert gvss.json("retract", "1-5")["removed"] == 3


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1, 3, 9])
def test_whatever_file_is_lost_the_files_named_bring_back_every_row_once(gvss, monkeypatch, seed):
    """Logs grow and overlap, with and without ids, between compactions and purges."""
    monkeypatch.setattr(snapshot, "CHECKPOINT_EVERY", 4)
    rng, held = random.Random(seed), {name: [] for name in ("ids-1", "ids-2", "bare-1", "bare-2")}
    for step in range(8):
        if step % 3 == 2:
            gvss(*rng.choice([["compact"], ["compact"], ["purge", "--grace", "0s"]]), code=0)
            continue
        name = rng.choice(list(held))
        numbers = [100 + step, *rng.sample(range(5), 2)] if "ids" in name else [200 + step] * 2
        held[name] += numbers
        appended(f"{name}.jsonl", lines(numbers, with_ids="ids" in name))
        gvss("ingest", f"{name}.jsonl", code=0)
    expected = Counter([*{*held["ids-1"], *held["ids-2"]}, *held["bare-1"], *held["bare-2"]])
    for is_entry in (seed % 2, seed % 3 == 0):
        files = [STORE / "data" / name for name in read_snapshot(STORE).files]
        ordinary = [path for path in sorted(STORE.glob("log/*.json")) if '"lost"' not in path.read_text()]
        rng.choice(ordinary if is_entry else files).unlink()
        result = gvss.json("repair")
        gvss("verify", code=0)
        left = column("cost")
        assert not Counter(left) - expected and gvss.json("status")["records"]["routing"] == len(left)
        names = (
            [f"{name}.jsonl" for name in held if held[name]] if result["unknown_commits"] else again(result)
        )
        gvss("ingest", *names, code=0)
        assert Counter(column("cost")) == expected
        assert len(set(column("_seq"))) == expected.total()
        assert read_snapshot(STORE) == snapshot.replay(STORE, None)
    assert gvss.json("retract", f"1-{read_snapshot(STORE).commit}")["removed"] == expected.total()


def test_a_lost_entry_costs_only_its_own_commit(gvss):
    for number in range(3):
        gvss.ingest(requests([number]))
    original = log.entry_path(STORE, 2).read_bytes()
    log.entry_path(STORE, 2).unlink()
    shown = gvss("repair", code=0).out
    assert "What commit 2 did is not known" in shown and column("id") == ["r0", "r2"]
    log.entry_path(STORE, 2).write_bytes(original)
    assert "put back" in gvss("status", code=4).err


@pytest.mark.parametrize("every", [100, 3])
def test_one_copy_restored_over_another_is_caught_and_repaired(gvss, monkeypatch, every):
    monkeypatch.setattr(snapshot, "CHECKPOINT_EVERY", every)
    gvss.ingest(requests([0]))
    shutil.copytree(STORE, "other")
    gvss.ingest(requests([10]), "--store", "other")
    for number in (1, 2, 3):
        gvss("ingest", gvss.write(requests([number]), f"{number}.jsonl"), code=0)
    shutil.copytree("other", STORE, dirs_exist_ok=True)
    assert "00000003.json does not follow commit 2" in gvss("verify", code=4).err
    result = gvss.json("repair")
    assert (result["set_aside"], again(result)) == ([3, 4], ["2.jsonl", "3.jsonl"])
    assert column("id") == ["r0", "r10"] and len(list(STORE.glob("set-aside/*"))) == 2
    gvss("verify", code=0)


def test_the_checkpoint_of_another_copy_is_never_believed(gvss, monkeypatch):
    gvss.ingest(requests([0]))
    shutil.copytree(STORE, "other")
    gvss.ingest(requests([10]), "--store", "other")
    monkeypatch.setattr(snapshot, "CHECKPOINT_EVERY", 2)
    gvss.ingest(requests([1]))
    shutil.copytree("other", STORE, dirs_exist_ok=True)
    assert "another copy" in gvss("status", code=4).err
    assert gvss.json("repair")["commit"] == 2 and not (STORE / CHECKPOINT).exists()
    assert column("id") == ["r0", "r10"]


def test_a_damaged_model_is_set_aside_and_can_be_fitted_again(gvss):
    gvss.ingest(requests(range(40)))
    (model,) = gvss.json("fit")["models"]
    Path(model["path"]).write_text("{")
    assert gvss.json("repair")["models_lost"] == [model["id"]]
    assert gvss.json("fit")["models"][0]["id"] == model["id"]
    assert gvss.json("verify")["models"] == 1


def test_a_lost_file_of_retracted_rows_costs_nothing(gvss):
    for number in range(2):
        gvss.ingest(requests([number]))
    gvss("retract", 1, code=0)
    data_file(1).unlink()
    gvss("verify", code=4)
    assert "lost no current record" in gvss("repair", code=0).out
    assert gvss.json("verify")["files"] == 1


def test_new_commits_name_the_last_of_release_0_1_whose_store_can_be_repaired(gvss):
    shutil.copytree(FROZEN, STORE)
    last = log.read_entry(STORE, log.last_commit(STORE))
    commit = gvss.ingest(requests([10**6]))["commit"]
    assert "previous" not in last and log.read_entry(STORE, commit)["previous"] == last["sha256"]
    data_file(commit).unlink()
    assert gvss.json("repair")["set_aside"] == [commit]
    assert rows("SELECT count(*) FROM routing") == [(861,)]
    gvss("verify", code=0)
