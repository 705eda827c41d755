"""Replicate's predictions, from its webhooks or its list."""

from collections.abc import Iterator
from datetime import datetime

from gvss_cli.core.results import Json
from gvss_cli.ingest.importers.entries import Entry, Record, Skip, seconds_between
from gvss_cli.ingest.mapping import Mapping

_UNFINISHED = ("starting", "queued", "processing")


def read(document: Json, mapping: Mapping) -> Iterator[Entry]:
    for prediction in document.get("results", [document]):
        status = prediction["status"]
        if status in _UNFINISHED:
            yield Skip("not_finished")
            continue
        fields = {
            "id": prediction["id"],
            "time": prediction.get("created_at"),
            "provider": prediction.get("model"),
            "provider_version": None if prediction.get("version") == "hidden" else prediction.get("version"),
            "latency": _latency(prediction.get("created_at"), prediction.get("completed_at")),
            "failure_status": None if status == "succeeded" else status,
        }
        yield Record(fields, prediction)


def _latency(created: str | None, completed: str | None) -> float | None:
    """What the caller waited, queue included. `metrics.predict_time` leaves that out, and can be negative."""
    if not created or not completed:
        return None
    waited = datetime.fromisoformat(completed) - datetime.fromisoformat(created)
    return seconds_between(0, waited.total_seconds())
