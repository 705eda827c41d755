"""The router's log: every row once, whatever happens to the process or the folder."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
import threading
import time
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest

import gvss as api
from tests.router.worlds import DAY, PROVIDERS, Clock, choices_in, logged, refit, stored

pytestmark = pytest.mark.usefixtures("gvss")
START = f"""import os, signal, sys, threading
sys.path.insert(0, {str(Path(api.__file__).parents[1])!r})
import gvss
router = gvss.Router("logs", providers={PROVIDERS})
"""


def make(**options):
    return api.Router("logs", providers=PROVIDERS, **options)


def script(text):
    return subprocess.run([sys.executable, "-c", START + text], capture_output=True, text=True, timeout=120)


def test_outcomes_and_feedback_reach_their_requests():
    router = make()
    assert api.open(".gvss").ingest("logs").added == 0
    scored, failed, rated, forgotten = (router.choose("easy") for _ in range(4))
    router.record(
        scored, reward=np.float32(0.5), cost=Decimal("0.04"), latency=3, quality_metrics={"clip": 31}
    )
    router.record(failed, failure_status=503)
    router.record(rated, latency=1)
    for rater, reward in (("ana", 1), ("bo", False)):
        api.Router("logs").feedback(rated.id, reward=reward, evaluator="thumbs@2", rater=rater)
    rows = stored(
        "SELECT id, reward, cost, latency, failure_status, evaluator_version FROM routing ORDER BY time"
    )
    assert [tuple(row.values()) for row in rows] == [
        (scored.id, 0.5, 0.04, 3, None, None),
        (failed.id, 0, None, None, "503", None),
        (rated.id, 0.5, None, 1, None, "2"),
        (forgotten.id, None, None, None, None, None),
    ]


def test_an_attempt_is_timed_and_its_exception_is_a_failure():
    router = make()
    with pytest.raises(TimeoutError), router.attempt(cell="easy") as first:
        raise TimeoutError("a secret")
    with pytest.raises(OSError), router.attempt(retry_of=first) as second:
        router.record(second, failure_status="moderation", latency=9)
        raise OSError
    with router.attempt(retry_of=second) as third:
        router.record(third, reward=1)
    with pytest.raises(api.UsageError), router.attempt() as refused:
        router.record(refused, reward=7)
    with pytest.raises(KeyboardInterrupt), router.attempt():
        raise KeyboardInterrupt

    async def too_slow():
        async with asyncio.timeout(0.02), router.attempt():
            await asyncio.sleep(60)

    with pytest.raises(TimeoutError):
        asyncio.run(too_slow())
    rows = stored()
    assert [(row["attempt"], row["failure_status"], row["reward"]) for row in rows] == [
        (1, "TimeoutError", 0),
        (2, "moderation", 0),
        (3, None, 1),
        (1, None, None),
        (1, None, None),
        (1, "CancelledError", 0),
    ]
    assert rows[1]["latency"] == 9 and 0 < rows[2]["latency"] < 9 and "secret" not in str(logged())


@pytest.mark.parametrize(
    "call",
    [
        lambda router, choice: router.record(choice, reward=float("nan")),
        lambda router, choice: router.record(choice, reward=1.01),
        lambda router, choice: router.record(choice, reward="good"),
        lambda router, choice: router.record(choice, cost=-1),
        lambda router, choice: router.record(choice, latency=float("inf")),
        lambda router, choice: router.record(choice, accepted="no"),
        lambda router, choice: router.record(choice, quality_metrics={"clip": float("nan")}),
        lambda router, choice: router.feedback(None, reward=1),
        lambda router, choice: router.feedback(choice.id),
        lambda router, _: router.choose(fields={"Task Cell": "x"}),
        lambda router, choice: router.record(choice, quality_metrics=[1]),
        lambda router, _: router.choose(fields={"probabilities.D": 0.5}),
        lambda router, _: router.choose(fields={"deep": json.loads("[" * 64 + "]" * 64)}),
        lambda router, _: router.choose(fields={"routing_id": "x"}),
        lambda router, _: router.choose(fields={"a_b": 1, "aB": 2}),
        lambda router, _: router.choose(fields={"\ud83d": 1, "?": 2}),
        lambda router, _: router.choose(fields={"task_context": "x"}),
        lambda router, _: router.choose(fields={"size": float("nan")}),
    ],
)
def test_a_value_that_would_stop_an_ingest_is_refused(call):
    router = make()
    choice = router.choose()
    with pytest.raises(api.UsageError):
        call(router, choice)
    assert len(logged()) == 1


def test_any_text_stays_text():
    router = api.Router("logs", providers=['a\\@"b@1.10'], log_prompts=True)
    texts = ['"},{"', "line\nbreak\r\u2028é😀", "nul\0.", "\\", "lone \ud83d"]
    for text in texts:
        fields = {"note": text, "deep": json.loads("[" * 63 + "]" * 63), "task_context": {"size": text}}
        choice = router.choose(text, prompt=text, user_id=text, fields=fields)
        router.record(choice, failure_status=text, evaluator=text, quality_metrics={text: 1})
    rows = stored()
    for name in ("task_cell", "prompt", "user_id", "note", "failure_status"):
        assert [row[name] for row in rows] == [*texts[:-1], "lone ?"]
    assert {(row["provider"], row["provider_version"]) for row in rows} == {('a@"b', "1.10")}


@pytest.mark.slow
def test_ingests_during_the_writing_take_each_row_once():
    router, store, ids = make(), api.open(".gvss"), []

    def serve():
        for _ in range(2500):
            with router.attempt("easy") as choice:
                router.record(choice, reward=1)
            ids.append(choice.id)

    threads = [threading.Thread(target=serve) for _ in range(4)]
    for thread in threads:
        thread.start()
    while any(thread.is_alive() for thread in threads):
        store.ingest("logs")
    rows = stored("SELECT id FROM routing WHERE reward = 1 AND latency IS NOT NULL")
    assert sorted(row["id"] for row in rows) == sorted(ids) and len(set(ids)) == 10_000
    assert store.status().records["outcome"] == 20_000


def test_forks_under_load_and_kills_lose_and_double_nothing():
    done = script("""
before, stop, count = router.choose("before"), threading.Event(), 0
def serve():
    global count
    while not stop.is_set():
        router.choose("parent")
        count += 1
(thread := threading.Thread(target=serve)).start()
for child in range(6):
    if not os.fork():
        signal.alarm(60)
        for _ in range(100):
            router.choose(f"child {child}")
        router.choose(f"counted {router.status().rows_written}")
        os.kill(os.getpid(), signal.SIGKILL)
stop.set()
thread.join()
[os.wait() for _ in range(6)]
print(count)""")
    counts = {
        row["task_cell"]: row["n"] for row in stored("SELECT task_cell, count(*) n FROM routing GROUP BY 1")
    }
    assert counts.pop("parent", 0) == int(done.stdout)
    assert counts == {"before": 1, "counted 100": 6} | {f"child {n}": 100 for n in range(6)}
    draws = {"".join(r["provider"] for r in choices_in() if r["task_cell"] == f"child {n}") for n in range(6)}
    assert len(draws) == 6


def test_a_full_disk_fails_no_request_and_leaves_no_half_line():
    done = script("""
import resource
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
limits = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
[router.choose() for _ in range(20)]
assert router.status().log_error
resource.setrlimit(resource.RLIMIT_FSIZE, limits)
router.choose()
assert not router.status().log_error
router.close()
print(router.status().rows_lost)""")
    lost = int(done.stdout)
    assert 0 < lost < 20 and len(stored()) == 21 - lost
    assert done.stderr.count("Cannot write the log") == 1 and f"lacks {lost} rows" in done.stderr


def test_a_folder_that_cannot_be_made_is_reported_at_the_start(caplog):
    Path("logs").write_text("a file")
    router = make()
    assert "Cannot write the log" in caplog.text
    router.record(router.choose(), reward=1)
    assert router.status().rows_lost == 2
    Path("logs").unlink()
    router.choose()
    assert len(logged()) == 1


def test_the_log_goes_on_after_midnight_a_clean_up_a_close_and_a_change_of_folder(monkeypatch):
    router, folder = make(clock=(clock := Clock())), Path("logs").absolute()
    router.choose()
    clock.now += DAY
    router.choose()
    assert sorted(file.name[:10] for file in folder.iterdir()) == ["2026-03-02", "2026-03-03"]
    shutil.rmtree(folder)
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    choice = router.choose()
    router.close()
    router.record(choice, reward=1)
    assert [
        (row["time"], row["reward"]) for row in stored("FROM routing ORDER BY reward NULLS FIRST", folder)
    ] == [
        ("2026-03-03T00:00:00Z", None),
        ("2026-03-03T00:00:00Z", 1),
    ]


@pytest.mark.parametrize("notice", ["choose", "status", "close", "midnight"])
def test_rows_that_came_between_an_ingest_and_a_removal_are_saved(notice, caplog):
    router = make(clock=(clock := Clock()))
    ids = [router.choose().id]
    for _ in range(2):
        api.open(".gvss").ingest("logs")
        ids += [router.choose().id for _ in range(3)]
        shutil.rmtree("logs")
        clock.now += DAY * (notice == "midnight")
        if notice in ("status", "close"):
            getattr(router, notice)()
        else:
            ids.append(router.choose().id)
    assert sorted(row["id"] for row in stored()) == sorted(ids)
    assert router.status().rows_lost == 0 and "was removed while in use" in caplog.text


@pytest.mark.parametrize("moved", ["file", "folder", "link"])
def test_a_moved_file_is_left_alone(moved):
    if moved == "link":
        Path("archive").mkdir()
        Path("logs").symlink_to("archive")
    router = make()
    before = router.choose()
    if moved == "file":
        (file,) = Path("logs").glob("*.jsonl")
        Path("archive").mkdir()
        file.rename(Path("archive", file.name))
        file.touch()
    else:
        Path("logs").rename("archive" if moved == "folder" else "old link")
    after = router.choose()
    assert [[row["id"] for row in logged(place)] for place in ("archive", "logs")] == [
        [before.id],
        [after.id],
    ]
    assert router.status().rows_lost == 0


def test_the_rows_of_a_file_that_was_emptied_are_counted(caplog):
    router = make()
    router.record(router.choose(), reward=1)
    next(Path("logs").glob("*.jsonl")).write_text("")
    after = router.choose()
    assert router.status().rows_lost == 2 and "was cut short" in caplog.text
    assert [row["id"] for row in logged()] == [after.id]


def test_rows_that_cannot_be_saved_are_counted():
    router = make()
    router.record(router.choose(), reward=1)
    shutil.rmtree("logs")
    Path("logs").write_text("a file")
    assert router.status().rows_lost == 2 and router.status().log_error


@pytest.mark.slow
def test_the_nightly_job_removes_old_files_under_traffic_and_loses_nothing():
    idle, busy, stop = make(), make(), threading.Event()
    ids = [idle.choose().id]
    old = max(Path("logs").glob("*.jsonl"), key=lambda file: file.stat().st_size)
    os.utime(old, (time.time() - 8 * DAY,) * 2)

    def serve():
        while not stop.wait(0.01):
            ids.append(busy.choose().id)

    (thread := threading.Thread(target=serve)).start()
    try:
        refit()
    finally:
        stop.set()
        thread.join()
    ids.append(idle.choose().id)
    assert sorted(row["id"] for row in logged()) == sorted(ids[1:])
    assert sorted(row["id"] for row in stored()) == sorted(ids)
