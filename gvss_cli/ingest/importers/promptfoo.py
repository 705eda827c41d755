"""The results of `promptfoo eval --output`, as JSON or JSON Lines."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from gvss_cli.core.results import Json
from gvss_cli.ingest.importers import entries
from gvss_cli.ingest.importers.entries import Entry, Skip
from gvss_cli.ingest.mapping import Mapping

ROWS = ("results", "results")
# Its CSV export has these columns. In older releases, each output begins with its verdict and score.
TABLE = re.compile(rb'(?!\[?\s*\{).*(Status"?[,;]"?Score"?[,;]"?Named Scores|\n.*\[(PASS|FAIL)\] \(\d)')
_FAILED_WITH_AN_ERROR = 2
# A grader or a transform that throws takes the response with it, so only the stack trace tells it from a failed call.
_AFTER_THE_CALL = re.compile(
    r"^\s+at (async )?transform \(|^\s+at .*(callGradingProvider|runAssertion|RunEvalResponse\b|[/\\]graders-\w)",
    re.M,
)
# Only model graders are marked when they break. Other scorers say so in the reason, which promptfoo words.
_BROKE = re.compile(
    r"Custom function threw error|(Python|Ruby) (code execution failed|(3 )?not found)|The (Python|Ruby) script"
    r"|(Error running|Invalid JSON returned by) (Python|Ruby) script|Inline JavaScript execution is disabled"
    r"|(Webhook|Scoring function|Assertion aggregation|(Moderation )?API( call)?) error|Invalid regex pattern"
    r"|Could not (extract JSON|perform remote grading)"
)
_VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_TEMPLATE = re.compile(r"\{[{%].*[%}]\}", re.S)
_BLOB = re.compile(r"promptfoo://blob/((\w\w)(\w\w)\w{60})")
# How a whole run begins, and a row does not.
RUN = re.compile(rb'(?s)(?=.*"results")\{\s*"(evalId|results|config)"')


def read(run: Json, row: Json, mapping: Mapping) -> Iterator[Entry]:
    """`run` is the document around the row. JSON Lines has none."""
    provider, test, response = row["provider"], row.get("testCase") or {}, row.get("response") or {}
    if str(row.get("error")).startswith(("Aborted: ", "AbortError", "Evaluation exceeded max duration")):
        yield Skip("not_finished")
        return
    variables = {
        name: v for name, v in (row.get("vars") or test.get("vars") or {}).items() if name[:1] != "_"
    }
    # A call that timed out is logged with its template, unfilled.
    template, failure = (row.get("prompt") or {}).get("raw"), _failure(row, response)
    prompt = _filled(template, variables) if template and template != "[prompt stripped]" else None
    is_fresh = not response.get("cached")
    milliseconds = entries.finite(row.get("latencyMs"))
    fields = {
        "id": row.get("id"),
        "time": (run.get("results") or {}).get("timestamp"),
        **entries.served_by(provider.get("label") or provider["id"], mapping),
        "prompt_id": entries.prompt_id(variables or prompt or row["testIdx"]),
        "prompt": prompt,
        **entries.task_fields(test.get("metadata")),
        **({} if failure else _scores(row, variables)),
        "failure_status": failure,
        # promptfoo writes 0 where a provider gave no cost.
        "cost": (entries.finite(row.get("cost")) or None) if is_fresh else None,
        "latency": milliseconds / 1000 if is_fresh and milliseconds is not None else None,
        "image": entries.image_in(response.get("output")) or _blob_in(response),
        "prompt_idx": row.get("promptIdx"),
    }
    yield entries.suite_record(fields, row, mapping)


def _filled(template: str, variables: Json) -> str:
    return _VARIABLE.sub(lambda found: str(variables.get(found[1], found[0])), template)


def _blob_in(response: Json) -> str | None:
    """promptfoo moves an image's bytes to a file in its config folder."""
    found = _BLOB.search(str([response.get("output"), response.get("images")]))
    folder = os.environ.get("PROMPTFOO_CONFIG_DIR") or os.path.expanduser("~/.promptfoo")  # noqa: PTH111 (never raises)
    return str(Path(folder, "blobs", found[2], found[3], found[1]).absolute()) if found else None


def _failure(row: Json, response: Json) -> str | None:
    """`error` is also set when an assertion fails, or a grader does."""
    error = str(row.get("error") or response.get("error") or "")
    was_answered = (
        response.get("output") is not None or row.get("gradingResult") or row.get("failureReason") == 1
    )
    if not response.get("error") and (not error or was_answered or _AFTER_THE_CALL.search(error)):
        return None
    return "no_output" if error == "No output" else "timeout" if "timed out" in error else "error"


def _scores(row: Json, variables: Json) -> Json:
    """The row's scores, without those that are no judgement.

    promptfoo gives 0 where a scorer broke or none has weight, and 1 where there is no scorer.
    """
    grading, named = row.get("gradingResult") or {}, row.get("namedScores") or {}
    if row.get("failureReason") == _FAILED_WITH_AN_ERROR or grading.get("reason") == "No assertions":
        return {}
    parts = [(part, _names(part, variables, named)) for part in _parts(grading)]
    weights, metrics = grading.get("namedScoreWeights") or {}, {}
    for name, value in named.items():
        own = [(part, names) for part, names in parts if name in names]
        # A name that no assertion has may be a set's, which older releases do not write down.
        if any(_broke(part) for part, _ in own or [p for p in parts if not p[0].get("assertion")]):
            continue
        # Older releases sum the scores of one name, or give 0 where they have no weight.
        if not weights.get(name) and (own or name in weights):
            is_clear = own and all(len(names) == 1 for _, names in own)
            value = fmean(float(part["score"]) for part, _ in own) if is_clear else None
        if (score := entries.finite(value)) is not None:
            metrics[name] = score
    weighed = [part["assertion"].get("weight") != 0 for part, _ in parts if part.get("assertion")]
    is_judged = not _broke(grading) and (any(weighed) or not weighed or entries.finite(row["score"]) != 0)
    whole = {"reward": row["score"], "accepted": row.get("success")} if is_judged else {}
    return whole | {"quality_metrics": metrics or None}


def _parts(result: Json) -> Iterator[Json]:
    """Each assertion and each set of them, once. promptfoo lists a part's own parts again after it."""
    listed, place = result.get("componentResults") or [], 0
    while place < len(listed):
        yield (part := listed[place])
        yield from () if part.get("assertion") else _parts(part)
        place += 1 + len(part.get("componentResults") or ())


def _names(part: Json, variables: Json, named: Json) -> list[str]:
    """The named scores that a part may have given. Its `metric` is a template, with filters that gvss cannot run."""
    stated = part.get("assertion") or (part.get("metadata") or {}).get("assertionSet") or {}
    metric = stated.get("metric") or ""
    pattern = ".*".join(map(re.escape, _TEMPLATE.split(_filled(metric, variables))))
    return [metric] if metric in named else [name for name in named if re.fullmatch(pattern, name)]


def _broke(result: Json) -> bool:
    kind, reason = str((result.get("assertion") or {}).get("type")), str(result.get("reason"))
    # An embedder's error is passed on in its own words.
    has_no_measure = "similar" in kind and not re.search(r"(?i)threshold|^None$|passed", reason)
    is_marked = (result.get("metadata") or {}).get("graderError")
    is_scored_0 = entries.finite(result.get("score")) == 0 and (has_no_measure or _BROKE.match(reason))
    return bool(is_marked or is_scored_0) or any(map(_broke, result.get("componentResults") or ()))
