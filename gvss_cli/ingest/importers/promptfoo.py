"""The results of `promptfoo eval --output`, as JSON or JSON Lines."""

import re
from collections import Counter
from collections.abc import Iterator

from gvss_cli.core.results import Json
from gvss_cli.ingest.importers import suites
from gvss_cli.ingest.importers.entries import Entry, Skip
from gvss_cli.ingest.mapping import Mapping

ROWS = ("results", "results")
_FAILED_WITH_AN_ERROR = 2
# A grader that throws takes the response with it, so only the stack trace tells it from a failed call.
_GRADERS_FRAME = re.compile(r"^\s+at .*(callGradingProvider|runAssertion|[/\\]graders-\w)", re.M)
_VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_RUN = re.compile(rb'\{\s*"(evalId|results|config)"')


def is_run(opening: bytes) -> bool:
    """Whether a file begins with a whole run, and not with a row."""
    return bool(_RUN.match(opening)) and b'"results"' in opening


def read(run: Json, row: Json, mapping: Mapping) -> Iterator[Entry]:
    """`run` is the document around the row. JSON Lines has none."""
    provider, test, response = row["provider"], row.get("testCase") or {}, row.get("response") or {}
    if str(row.get("error")).startswith(("Aborted: ", "AbortError", "Evaluation exceeded max duration")):
        yield Skip("not_finished")
        return
    variables = {
        name: v for name, v in (row.get("vars") or test.get("vars") or {}).items() if name[:1] != "_"
    }
    prompt, failure = _prompt(row, variables), _failure(row, response)
    is_fresh = not response.get("cached")
    milliseconds = suites.finite(row.get("latencyMs"))
    fields = {
        "id": row.get("id"),
        "time": (run.get("results") or {}).get("timestamp"),
        **suites.served_by(provider.get("label") or provider["id"], mapping),
        "prompt_id": suites.prompt_id(variables or prompt or row["testIdx"]),
        "prompt": prompt,
        **suites.task_fields(test.get("metadata")),
        **({} if failure else _scores(row)),
        "failure_status": failure,
        # promptfoo writes 0 where a provider gave no cost.
        "cost": (suites.finite(row.get("cost")) or None) if is_fresh else None,
        "latency": milliseconds / 1000 if is_fresh and milliseconds is not None else None,
        "image": suites.image_in(response.get("output")),
        "prompt_idx": row.get("promptIdx"),
    }
    yield suites.suite_record(fields, row, mapping)


def _prompt(row: Json, variables: Json) -> str | None:
    """A call that timed out is logged with its template, unfilled."""
    text = (row.get("prompt") or {}).get("raw")
    if not text or text == "[prompt stripped]":
        return None
    return _VARIABLE.sub(lambda found: str(variables.get(found[1], found[0])), text)


def _failure(row: Json, response: Json) -> str | None:
    """`error` is also set when an assertion fails, or a grader does."""
    error = str(row.get("error") or response.get("error") or "")
    was_answered = (
        response.get("output") is not None or row.get("gradingResult") or row.get("failureReason") == 1
    )
    if not response.get("error") and (not error or was_answered or _GRADERS_FRAME.search(error)):
        return None
    return "no_output" if error == "No output" else "timeout" if "timed out" in error else "error"


def _scores(row: Json) -> Json:
    """promptfoo scores 0 where a grader broke, and 1 where there was no assertion. Neither is a judgement."""
    grading = row.get("gradingResult") or {}
    if row.get("failureReason") == _FAILED_WITH_AN_ERROR or grading.get("reason") == "No assertions":
        return {}
    parts = grading.get("componentResults") or []
    broken = {_metric(part) for part in parts if (part.get("metadata") or {}).get("graderError")}
    # Before it wrote their weights, promptfoo summed the assertions of one name.
    summed = Counter(() if "namedScoreWeights" in grading else map(_metric, parts))
    metrics = {
        name: score / (summed[name] or 1)
        for name, value in (row.get("namedScores") or {}).items()
        if name not in broken and (score := suites.finite(value)) is not None
    }
    whole = {} if broken else {"reward": row["score"], "accepted": row.get("success")}
    return whole | {"quality_metrics": metrics or None}


def _metric(part: Json) -> str | None:
    name: str | None = (part.get("assertion") or {}).get("metric")
    return name
