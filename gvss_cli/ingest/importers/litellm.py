"""LiteLLM's StandardLoggingPayload."""

from collections.abc import Iterator

from gvss_cli.core.results import Json
from gvss_cli.ingest.importers.entries import Entry, Record, Skip, model_name, seconds_between
from gvss_cli.ingest.mapping import Mapping
from gvss_cli.store.schema import UNKNOWN_PROVIDER

_IMAGE_CALLS = ("image_generation", "image_edit", "aimage_generation", "aimage_edit")


def read(call: Json, mapping: Mapping) -> Iterator[Entry]:
    error = call.get("error_information") or {}
    has_failed = call.get("status") == "failure"
    provider = _provider(call.get("custom_llm_provider") or error.get("llm_provider"), call["model"], mapping)
    # A chat model can make images too. An alias says that it does.
    if (call.get("call_type") or _IMAGE_CALLS[0]) not in _IMAGE_CALLS and provider not in mapping.aliases:
        yield Skip("not_an_image_call")
    elif call.get("cache_hit") in (True, "True", "true"):
        yield Skip("cache_hit")
    else:
        start, end, cost = call.get("startTime"), call.get("endTime"), call.get("response_cost")
        fields = {
            "id": _id(call, has_failed),
            "time": start,
            "provider": provider,
            "lineage_id": call.get("trace_id"),
            "latency": seconds_between(float(start), float(end)) if start and end else None,
            # LiteLLM logs 0 for a price that it does not know.
            "cost": cost if has_failed or float(cost or 0) else None,
            "failure_status": (error.get("error_class") or "failure") if has_failed else None,
            "model": call["model"],
            "model_group": call.get("model_group"),
        }
        yield Record(fields, call)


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
