"""Small injection logs with exact counts, and what the commands make of them."""

import json
from datetime import datetime, timedelta
from pathlib import Path

PROBE = '[diagnostic]\nprobes = ["evaluate"]\n'


def day(number):
    return (datetime(2026, 1, 1) + timedelta(days=number)).isoformat() + "Z"


def reports(state, passed, failed, **fields):
    """Evaluations of images in one state."""
    record = {"action": "evaluate", "failure_label": state, "label_source": "injection"} | fields
    return [record | {"report": report} for report in ["pass"] * passed + ["fail"] * failed]


def evaluations(n=200, ok=0.9, bad=0.2, **fields):
    """Two states, each passed at exactly its rate."""
    return [
        record
        for state, rate in (("ok", ok), ("bad", bad))
        for record in reports(state, round(n * rate), n - round(n * rate), **fields)
    ]


def moves(action, state, outcomes, **fields):
    record = {"action": action, "failure_label": state, "label_source": "injection"} | fields
    return [record | {"next_label": after} for after, count in outcomes.items() for _ in range(count)]


def with_fixtures(records, prefix="f"):
    return [record | {"fixture_id": f"{prefix}{place}"} for place, record in enumerate(records)]


def daily(days, n=40, **fields):
    return [record for number in days for record in evaluations(n, time=day(number), **fields)]


def fit(gvss, *options):
    """The artifacts of a fit, oldest key first, each with its `path`, `is_new` and the fit's `warnings`."""
    result = gvss.json("fit", "diagnostic", *options)
    said = {"warnings": [warning["code"] for warning in result["warnings"]], "excluded": result["excluded"]}
    return [json.loads(Path(model["path"]).read_text()) | model | said for model in result["models"]]


def model_of(gvss, records, *options):
    gvss.ingest(records)
    return fit(gvss, *options)[-1]


def row(model, state, action="evaluate", table="observation"):
    return next(r for r in model[f"{table}_rows"] if (r["action"], r["state"]) == (action, state))


def judged(gvss, *arguments, code):
    (model,) = gvss.json("stale", *arguments, code=code)["models"]
    return model
