"""Rewards from what users did."""

import json
from collections import defaultdict
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

import gvss as library
from tests.logs import START, by, holds

TABLE = '[events]\nrewards = { download = 1, share = 0.8, regenerate = 0 }\nwithin = "1h"\notherwise = 0.25\n'
DOWNLOADS = "[events]\nrewards = { download = 1 }\n"
RATES = {"A": 0.3, "B": 0.6}


def at(minutes):
    return (START + timedelta(minutes=float(minutes))).isoformat()


def request(name, minutes, **fields):
    return {"id": name, "provider": "A", "time": at(minutes)} | fields


def event(name, what, minutes):
    return {"routing_id": name, "event": what, "time": at(minutes)}


def shown(gvss, *options):
    rows = gvss.json("sql", "SELECT id, reward FROM routing", *options)["rows"]
    return {row["id"]: row["reward"] for row in rows}


def traffic(n=2000, rates=RATES, seed=0):
    """A request every two minutes, to a provider picked at random. Some downloads are followed by a regenerate."""
    rng, requests, events = np.random.default_rng(seed), [], []
    for index in range(n):
        name, provider = f"r{index}", list(rates)[rng.integers(len(rates))]
        requests.append(request(name, 2 * index, provider=provider, propensity=1 / len(rates)))
        if rng.random() < rates[provider]:
            events.append(event(name, "download", 2 * index + rng.uniform(0, 50)))
        if rng.random() < 0.3:
            events.append(event(name, "regenerate", 2 * index + rng.uniform(0, 59)))
    return requests, events


def value_of(gvss, provider, *options):
    return gvss.json("ope", "--policy", f"always:{provider}", *options)


@pytest.mark.slow
def test_each_request_gets_its_best_event_in_time_or_otherwise(gvss):
    gvss.configure(TABLE)
    gvss.ingest(
        [
            *(
                request(name, 0)
                for name in ("both", "regenerated", "left", "late", "viewed", "edge", "skewed")
            ),
            request("failed", 0, failure_status="timeout"),
            request("rated", 0, reward=0.7),
            request("suite", 0, traffic="suite"),
            request("open", 100),
            request("open-shared", 100),
            {"id": "undated", "provider": "A"},
            {"provider": "A", "time": at(0)},
            event("both", "Download", 5),
            event("both", "regenerate", 6),
            event("regenerated", "regenerate", 6),
            event("late", "download", 120),
            event("viewed", "view", 1),
            event("edge", "download", 60),
            event("suite", "download", 1),
            event("skewed", "download", -1),
            event("open-shared", "share", 101),
        ]
    )
    known = {
        "both": 1,
        "regenerated": 0,
        "edge": 1,
        "skewed": 1,
        "failed": 0,
        "rated": 0.7,
        "open-shared": 0.8,
    }
    known |= dict.fromkeys(["left", "late", "viewed"], 0.25)
    assert shown(gvss) == known | dict.fromkeys(["suite", "open", "undated", None])

    gvss.ingest([event("open-shared", "download", 159), event("unknown", "view", 161)])
    assert shown(gvss).items() >= {"open": 0.25, "open-shared": 1}.items()
    assert shown(gvss, "--as-of", 1)["open"] is None


def test_without_times_an_event_counts_and_silence_stays_unknown(gvss):
    gvss.configure(TABLE)
    gvss.ingest([{"id": name, "provider": "A"} for name in "ab"])
    (warning,) = gvss.ingest([{"routing_id": "a", "event": "share", "timestamp": at(0)}])["warnings"]
    assert "--map time=timestamp" in warning["message"]
    gvss.ingest([event("unknown", "download", 500)])
    assert shown(gvss) == {"a": 0.8, "b": None}


@pytest.mark.slow
def test_rewards_match_a_plain_loop_whatever_the_order_of_ingest(gvss):
    requests, events = traffic(400)
    events += [event(f"r{index}", "share", 2 * index + index % 90) for index in range(0, 350, 3)]
    np.random.default_rng(1).shuffle(events)
    gvss.configure(TABLE)
    for part in (events[::2], requests, events[1::2]):
        gvss.ingest(part)

    def time(record):
        return datetime.fromisoformat(record["time"])

    ends = {record["id"]: time(record) + timedelta(hours=1) for record in requests}
    worth, reach = defaultdict(list), max(map(time, events))
    for one in (one for one in events if time(one) <= ends[one["routing_id"]]):
        worth[one["routing_id"]].append({"download": 1, "share": 0.8, "regenerate": 0}[one["event"]])
    wanted = {name: max(worth[name], default=0.25 if end < reach else None) for name, end in ends.items()}
    assert shown(gvss) == wanted
    gvss("compact", code=0)
    assert shown(gvss) == wanted


@pytest.mark.parametrize(
    ("first", "last", "stray", "reason"),
    [
        (0, 2000, [], "unsettled"),
        (0, 2000, [event("r3", "view", 5000)], "unsettled"),
        (2000, 4100, [], "before_events"),
    ],
    ids=["late export", "one clock runs ahead", "export of the last days only"],
)
def test_requests_that_the_export_misses_are_left_out(gvss, first, last, stray, reason):
    requests, events = traffic()
    gvss.configure(DOWNLOADS)
    gvss.ingest(requests + [one for one in events if at(first) <= one["time"] < at(last)] + stray)
    answer = value_of(gvss, "B")
    assert answer["excluded"][reason] == pytest.approx(1020, abs=25)
    assert answer["policies"][0]["estimate"] == pytest.approx(RATES["B"], abs=0.05)


@pytest.mark.slow
def test_a_late_export_is_no_collapse_and_a_real_one_is(gvss):
    requests, events = traffic(4000, {"A": 0.5})
    for index, record in enumerate(requests):
        record |= {"provider_version": "1" if index < 2000 else "2"}
    early = [one for one in events if int(one["routing_id"][1:]) < 2000]
    gvss.configure(DOWNLOADS)
    gvss.ingest(requests + early)
    gvss("drift-test", "A@1", "A@2", code=3)
    gvss.ingest([one for one in events[len(early) :] if one["event"] == "regenerate"])
    gvss("drift-test", "A@1", "A@2", code=1)


@pytest.mark.slow
def test_three_commands_turn_a_table_of_downloads_into_a_policy(gvss):
    requests, events = traffic()
    downloads = [f"{one['routing_id']},{one['time']}" for one in events if one["event"] == "download"]
    Path("downloads.csv").write_text("\n".join(["request_id,timestamp", *downloads]))
    assert "--map routing_id=request_id" in gvss("ingest", "downloads.csv", code=4).err
    gvss.configure(DOWNLOADS)

    gvss.ingest(requests)
    gvss(
        "ingest",
        "downloads.csv",
        "--map=routing_id=request_id",
        "--map=time=timestamp",
        "--set=event=download",
    )
    gvss("fit", "policy", "--publish", "policy.json", code=0)
    assert json.loads(Path("policy.json").read_text())["version_key"]["evaluator"] == "events"
    with library.Router("served.jsonl", "policy.json") as router:
        assert sum(router.choose().provider == "B" for _ in range(200)) > 160

    gvss("stale", "policy.json", code=0)
    gvss.configure(DOWNLOADS + 'within = "5m"')
    gvss("stale", "policy.json", code=1)


@pytest.mark.slow
def test_files_give_the_answer_of_the_store(gvss):
    requests, events = traffic()
    gvss.configure(DOWNLOADS)
    gvss.ingest(requests + events)
    stored = gvss.json("drift-test", "B", "A", code=1)["comparisons"][0]
    assert holds(stored["overall"]["interval"], RATES["A"] - RATES["B"])
    filed = gvss.json("drift-test", "B", "A", "--file", gvss.write(requests + events), code=1)
    assert filed["comparisons"][0]["overall"] == stored["overall"]


def test_rank_takes_the_events_from_a_file_of_their_own(gvss):
    gvss.configure(DOWNLOADS)
    files = [f"--file={gvss.write(records)}" for records in traffic()]
    ranking = gvss.json("rank", *files)["ranking"]
    assert {model["name"]: model["estimate"] for model in ranking} == pytest.approx(RATES, abs=0.04)


@pytest.mark.slow
def test_events_never_mix_with_a_judges_scores(gvss):
    requests, events = traffic()
    scores = {"reward": 0.9, "quality_metrics": {"clip": 0.8}, "evaluator": "judge"}
    gvss.configure(DOWNLOADS)
    gvss.ingest([record | scores for record in requests] + events)
    answer = value_of(gvss, "A")
    assert answer["policies"][0]["estimate"] == pytest.approx(RATES["A"], abs=0.04)
    assert "other_evaluators" in by("code", answer["warnings"])
    for options, wanted in ((["--evaluator", "judge"], 0.9), (["--metric", "clip"], 0.8)):
        answer = value_of(gvss, "A", *options)
        assert answer["policies"][0]["estimate"] == pytest.approx(wanted, abs=0.03)
        assert not answer["excluded"]


def test_no_policy_is_published_where_only_the_worthless_event_is_spelt_right(gvss):
    requests, events = traffic(200)
    gvss.configure("[events]\nrewards = { downlod = 1, regenerate = 0 }")
    gvss.ingest(requests + events + [one | {"event": "regenerate"} for one in events])
    assert "every request would score 0" in gvss("fit", "policy", "--publish", "policy.json", code=3).err
    assert not Path("policy.json").exists()


def test_events_dated_before_their_requests_are_warned_of(gvss):
    requests, events = traffic(200)
    gvss.configure(DOWNLOADS)
    gvss.ingest(requests + [one | {"time": at(-900)} for one in events])
    assert "dated before their request" in gvss("capability").err


@pytest.mark.parametrize(
    ("table", "change", "advice"),
    [
        ("", {}, "[events] rewards"),
        ("[events]\nrewards = { downlod = 1 }", {}, "names downlod, which no outcome has"),
        (DOWNLOADS, {"routing_id": "other"}, "match no request's id"),
        (DOWNLOADS, {"time": at(900)}, "the time zones"),
    ],
)
def test_events_that_cannot_count_give_advice_and_no_zeros(gvss, table, change, advice):
    requests, events = traffic(200)
    gvss.configure(table)
    gvss.ingest(requests + [one | change for one in events])
    assert set(shown(gvss).values()) == {None}
    run = gvss("drift-test", "A", "B", code=3)
    assert advice in " ".join((run.out + run.err).split())


def test_mapped_rewards_that_overwrite_each_other_name_the_table(gvss):
    both = [event("r", "download", 1), event("r", "regenerate", 2)]
    options = ["--map=reward=event", "--recode=reward=download:1", "--recode=reward=regenerate:0"]
    assert not gvss.ingest([request("r", 0), both[0]], *options)["warnings"]
    (warning,) = gvss.ingest(both[1:], *options)["warnings"]
    assert warning["code"] == "rewards_overwritten" and "[events]" in warning["message"]
    assert not gvss.ingest([{"routing_id": "r", "reward": 0.5}])["warnings"]


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("rewards = { download = 5 }", "'events.rewards.download' must be from 0"),
        ("rewards = { regenerate = 0 }", "every request would score the same"),
        ("rewards = { download = 1, Download = 0 }", "names an event twice"),
        ("rewards = { download = 1 }\nwithin = 3600", "is not an age"),
        ('rewards = { download = 1 }\nwithin = "0s"', "longer than 0"),
        ('within = "1h"', "'events.rewards' is required"),
    ],
)
def test_a_bad_table_is_refused(gvss, text, fault):
    gvss.configure(f"[events]\n{text}")
    assert fault in " ".join(gvss("status", code=2).err.split())
