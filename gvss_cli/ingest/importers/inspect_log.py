"""The samples in a log of Inspect, the UK AI Security Institute's evaluation framework.

A log is one JSON document, or an .eval file: a zip archive of JSON, with a header and a member for each sample.
"""

import re
import struct
import sys
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from gvss_cli.core.errors import InputError
from gvss_cli.core.results import Json, Notes, Notice
from gvss_cli.core.text import listed
from gvss_cli.ingest import limits
from gvss_cli.ingest.importers import entries
from gvss_cli.ingest.importers.entries import Entry, Skip, seconds_between
from gvss_cli.ingest.inputs import Input
from gvss_cli.ingest.mapping import Mapping
from gvss_cli.ingest.readers.json_records import DECODER, Run, runs
from gvss_cli.ingest.readers.stream import ZIP, Block, Stream

# The first is written when a run ends.
_HEADERS = ("header.json", "_journal/start.json")
_ZSTANDARD = 93
# A member's local header ends with the lengths of the two fields between it and the data.
_LOCAL_HEADER = struct.Struct("<26xHH")
# As Inspect's own metrics read them: correct, partial, incorrect and no answer.
_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_EXCEPTION = re.compile(r"([A-Z]\w*)\(")
_ATTACHMENT = "attachment://"


def read(log: Json, sample: Json, mapping: Mapping) -> Iterator[Entry]:
    """`log` is the document around the sample."""
    task, events = log["eval"], sample.get("events") or []
    failure = _failure(sample, events)
    if failure == "CancelledError" or sample.get("invalidation"):
        yield Skip("invalidated" if sample.get("invalidation") else "not_finished")
        return
    # Under --score-on-error, Inspect scores what a failed call left behind.
    asked, scores = _asked(sample), {} if failure else _scores(sample)
    headline = _headline(log) or _first_score(task, scores)
    parts = [name for name in scores if name.startswith(f"{headline}.")]
    if parts and headline not in scores and not mapping.gives("reward"):
        fix = f"Each is a metric: name one with --map reward={parts[0]}, or repeat that for their mean."
        yield Notice(
            "scores_are_not_rewards", f"The score {headline} has several values, so it gives no reward. {fix}"
        )
    # A solver can add to the metadata. What came of a request is no feature of it.
    given = next((event["sample"] for event in events if event.get("event") == "sample_init"), sample)
    fields = {
        "id": sample.get("uuid")
        or f"{task.get('run_id')}/{task.get('task_id')}/{sample['id']}/{sample['epoch']}",
        "time": sample.get("started_at") or task.get("created"),
        **entries.served_by(task["model"], mapping),
        "prompt_id": entries.prompt_id([asked, sample.get("choices")]),
        "prompt": "\n".join(part for kind, part in asked if kind == "text") or None,
        **entries.task_fields(given.get("metadata")),
        "reward": scores.get(headline or ""),
        "evaluator": headline,
        "quality_metrics": {name: v for name, v in scores.items() if isinstance(v, float)} or None,
        "failure_status": failure,
        "cost": ((sample.get("model_usage") or {}).get(task["model"]) or {}).get("total_cost"),
        "latency": _solving_time(events),
        "image": entries.image_in((sample.get("metadata") or {}).get("image"))
        or entries.image_in((sample.get("output") or {}).get("completion")),
        "task": task.get("task"),
        "sample_id": sample["id"],
    }
    yield entries.suite_record(fields, scores | sample | {"eval": task}, mapping)


def logs(stream: Stream, mapping: Mapping, notes: Notes) -> Iterator[Run]:
    found: Iterable[Run] = ()
    if not stream.opening.startswith(ZIP):
        found = runs(stream, ("samples",))
    elif stream.pending or stream.fill():
        stream.skip_to(sys.maxsize)
        found = [Run(_header(stream.file), _samples(stream.file))]
    for run in found:
        task = run.around.get("eval")
        if not isinstance(task, dict) or (task.get("config") or {}).get("log_samples") is False:
            raise InputError(
                "cannot_read",
                f"{stream.file.name} is not a log of Inspect with its samples. Check --from, and run Inspect "
                "without --no-log-samples.",
            )
        _warn_of_run(stream.file.name, run.around, mapping, notes)
        yield run


def _warn_of_run(file: str, log: Json, mapping: Mapping, notes: Notes) -> None:
    if (status := log.get("status")) != "success":
        notes.warn(
            "unfinished_run",
            f"{file} is of a run that did not finish (its status is '{status}'), so samples may be missing. "
            "'inspect eval-retry' completes it, and --no-fail-on-error lets a run go on past a failed call.",
        )
    names = list(dict.fromkeys(map(_name, (log.get("results") or {}).get("scores") or ())))
    if len(names) > 1 and "reward" not in mapping.columns:
        notes.warn(
            "headline_is_the_reward",
            f"Inspect logged the scores {listed(names)}. Each is a metric, and gvss looks for the reward in its "
            f"headline score, {_headline(log)}.",
        )


def _headline(log: Json) -> str | None:
    results, task = log.get("results") or {}, log["eval"]
    for named in (results.get("headline"), *(results.get("scores") or ())[:1], task.get("headline_metric")):
        if named and named.get("scorer"):
            return _name(named)
    return None


def _first_score(task: Json, scores: Iterable[str]) -> str | None:
    """For a run that ended with no results. A later scorer must not stand in where the first gave nothing."""
    scorer = next((scorer["name"] for scorer in task.get("scorers") or ()), None)
    own = (name.removesuffix(".0") for name in scores if not scorer or f"{name}.".startswith(f"{scorer}."))
    return next(own, None)


def _name(score: Json) -> str:
    """A scorer that gives several values has a score for each."""
    scorer, key = score.get("scorer") or score["name"], score.get("score") or score.get("name")
    return str(scorer if key in (None, scorer) else f"{scorer}.{key}")


def _scores(sample: Json) -> dict[str, float | str]:
    """A label that Inspect would count as 0 stays text, so that it is refused as a reward."""
    found: dict[str, float | str] = {}
    for scorer, score in (sample.get("scores") or {}).items():
        value = score["value"]
        value = {str(place): item for place, item in enumerate(value)} if isinstance(value, list) else value
        for key, item in value.items() if isinstance(value, dict) else [(scorer, value)]:
            number = _number(item)
            if number is not None or (isinstance(item, str) and item != "NaN"):
                found[_name({"scorer": scorer, "score": key})] = item if number is None else number
    return found


def _number(value: Any) -> float | None:
    if isinstance(value, str):
        return _GRADES.get(value, _WORDS.get(value.lower(), entries.finite(value)))
    return entries.finite(value)


def _asked(sample: Json) -> list[tuple[str, str]]:
    """What the user's messages hold, as (type, content). A system message is a part of the version."""
    given, attachments = sample["input"], sample.get("attachments") or {}
    contents = [given] if isinstance(given, str) else [m["content"] for m in given if m["role"] == "user"]
    parts = [
        (part["type"], str(part.get(part["type"])))
        for content in contents
        for part in ([{"type": "text", "text": content}] if isinstance(content, str) else content)
    ]
    return [(kind, attachments.get(part.removeprefix(_ATTACHMENT), part)) for kind, part in parts]


def _failure(sample: Json, events: list[Json]) -> str | None:
    """The class of the error that stopped the solver. One that stopped a scorer leaves the sample unscored."""
    if not sample.get("error"):
        return None
    named = _EXCEPTION.match(sample["error"].get("message") or "")
    kind = named[1] if named else "error"
    first = next(
        (e for e in events if e.get("event") == "error" or e.get("type") in ("scorers", "scorer")), {}
    )
    return kind if kind == "CancelledError" or first.get("event", "error") == "error" else None


def _solving_time(events: list[Json]) -> float | None:
    """The sample's own times include scoring, and waiting for a turn."""
    begin = next((e for e in events if e.get("event") == "span_begin" and e.get("type") == "solvers"), {})
    end = next((e for e in events if e.get("event") == "span_end" and e.get("id") == begin.get("id")), {})
    if "working_start" not in begin.keys() & end.keys():
        return None
    return seconds_between(float(begin["working_start"]), float(end["working_start"]))


def is_archive(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return not set(archive.namelist()).isdisjoint(_HEADERS)
    except (zipfile.BadZipFile, NotImplementedError):
        return False


def _header(file: Input) -> Json:
    with _opened(file) as archive:
        name = next((name for name in _HEADERS if name in archive.namelist()), _HEADERS[0])
        return {"status": "started"} | dict(DECODER.decode(_member(file, archive, name, 1).decode()))


def _samples(file: Input) -> Iterator[Block]:
    """Numbered from 1, in place of lines. A sample that was run again is there twice, and the last counts."""
    with _opened(file) as archive:
        names = [
            n for n in dict.fromkeys(archive.namelist()) if n.startswith("samples/") and n.endswith(".json")
        ]
        for number, name in enumerate(names, 1):
            yield Block(number, _member(file, archive, name, number))


@contextmanager
def _opened(file: Input) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(file.path) as archive:
            yield archive
    except InputError:
        raise
    except Exception as error:  # zipfile, its codecs and the header's JSON each have errors of their own.
        raise InputError(
            "cannot_read",
            f"{file.name} is not a whole log of Inspect ({error}). Copy it again, once the run has ended.",
        ) from None


def _member(file: Input, archive: zipfile.ZipFile, name: str, number: int) -> bytes:
    """zipfile reads Zstandard only from Python 3.14."""
    member = archive.getinfo(name)
    if member.file_size > limits.LINE_BYTES:
        raise limits.line_too_long(file.name, number)
    if member.compress_type != _ZSTANDARD:
        return archive.read(member)
    with file.path.open("rb") as raw:
        raw.seek(member.header_offset)
        raw.seek(sum(_LOCAL_HEADER.unpack(raw.read(_LOCAL_HEADER.size))), 1)
        data: bytes = pa.decompress(raw.read(member.compress_size), member.file_size, "zstd", asbytes=True)
    if zlib.crc32(data) != member.CRC:
        raise zipfile.BadZipFile(f"{name} fails its checksum")
    return data
