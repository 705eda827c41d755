"""LiteLLM's StandardLoggingPayload, and the rows of its proxy's spend logs."""

import json
import math
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from gvss_cli.core.results import Json
from gvss_cli.ingest.importers.entries import Entry, Record, Skip, model_name, seconds_between
from gvss_cli.ingest.mapping import Mapping
from gvss_cli.store.schema import UNKNOWN_PROVIDER

DEPLOYMENT = "model_id"
_IMAGE_CALLS = ("image_generation", "image_edit", "aimage_generation", "aimage_edit")
# How the names of the errors begin that LiteLLM raises itself: for a key, a budget, a limit or a guardrail.
_OWN_ERRORS = ("Proxy", "Router", "Guardrail", "BudgetExceeded", "HTTPException")
_FAR_FUTURE = 1e11


def read(logged: Json, mapping: Mapping) -> Iterator[Entry]:
    call = _as_payload(logged) if "request_id" in logged and "spend" in logged else logged
    error = call.get("error_information") or {}
    has_failed = call.get("status") == "failure"
    provider = _provider(call.get("custom_llm_provider") or error.get("llm_provider"), call["model"], mapping)
    # A chat model can make images too. An alias says that it does.
    if (call.get("call_type") or _IMAGE_CALLS[0]) not in _IMAGE_CALLS and provider not in mapping.aliases:
        yield Skip("not_an_image_call")
    elif call.get("cache_hit") in (True, "True", "true"):
        yield Skip("cache_hit")
    elif has_failed and _reached_no_provider(call, error):
        yield Skip("refused_by_proxy")
    else:
        start, end, cost = call.get("startTime"), call.get("endTime"), call.get("response_cost")
        fields = {
            "id": _id(call, has_failed),
            "time": start,
            "provider": provider,
            "lineage_id": call.get("trace_id"),
            "latency": seconds_between(_seconds(start), _seconds(end)) if start and end else None,
            # LiteLLM logs 0 for a price that it does not know.
            "cost": cost if has_failed or float(cost or 0) else None,
            "failure_status": (error.get("error_class") or "failure") if has_failed else None,
            "model": call["model"],
            "model_group": call.get("model_group"),
            DEPLOYMENT: call.get(DEPLOYMENT),
        }
        yield Record(fields, call)


def _as_payload(row: Json) -> Json:
    """A spend log's `session_id` may be a whole conversation's, so it is not taken for a trace."""
    metadata = row.get("metadata") or {}
    metadata = json.loads(metadata) if isinstance(metadata, str) else metadata
    return row | {
        "id": row["request_id"],
        "response_cost": row["spend"],
        "status": row.get("status") or metadata.get("status"),
        "error_information": metadata.get("error_information"),
        "metadata": metadata,
    }


def _seconds(time: Any) -> float:
    """From a database's time, which is in UTC, or from Unix time, which an export may give in milliseconds."""
    if ":" not in str(time):
        seconds = float(time)
        while _FAR_FUTURE < seconds < math.inf:
            seconds /= 1000
        return seconds
    parsed = datetime.fromisoformat(time)
    return parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()


def _reached_no_provider(call: Json, error: Json) -> bool:
    """Such a call can still name the provider that it would have gone to."""
    kind, address = error.get("error_class") or "", call.get("api_base")
    names_no_one = address == "" and error.get("llm_provider") == ""
    return bool(kind) and not address and (names_no_one or kind.startswith(_OWN_ERRORS))


def _provider(vendor: str | None, model: str | None, mapping: Mapping) -> str:
    """A bare name with no vendor may be a group of models, any of which could have failed."""
    name = model_name(vendor, model or "", mapping)
    return name if vendor or "/" in name or name in mapping.aliases else UNKNOWN_PROVIDER


def _id(call: Json, has_failed: bool) -> str | None:
    if call.get("id") in (None, "", "None"):
        return None
    # A failure is logged under the id of the call, which the router's next attempt may use again.
    return (
        f"{call['id']}@{call.get('startTime')}" if has_failed and call.get("model_group") else str(call["id"])
    )
