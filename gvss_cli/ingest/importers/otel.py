"""OpenTelemetry's GenAI spans and evaluation events, in OTLP/JSON."""

from collections.abc import Iterator
from typing import Any

from gvss_cli.core.results import Json
from gvss_cli.ingest.importers.entries import Entry, Record, Refusal, Skip, model_name, seconds_between
from gvss_cli.ingest.mapping import Mapping

RESPONSE_ID = "response_id"
_EVALUATION = "gen_ai.evaluation.result"
_NOT_GENERATION = (
    "embeddings",
    "execute_tool",
    "create_agent",
    "invoke_agent",
    "invoke_workflow",
    "retrieval",
)
_ERROR_CODES = (2, "2", "STATUS_CODE_ERROR")


def read(export: Json, mapping: Mapping) -> Iterator[Entry]:
    if "resourceMetrics" in export:
        yield Skip("metrics")
    elif not export.keys() & {"resourceSpans", "resourceLogs"}:
        yield Refusal(None, "this is not OTLP/JSON: it has no resourceSpans or resourceLogs. Check --from")
    for span, attributes in _items(export, "resourceSpans", "scopeSpans", "spans"):
        yield _call(span, attributes, mapping)
        for event in span.get("events") or ():
            if event.get("name") == _EVALUATION:
                yield _evaluation(event, _attributes(event), _span_id(span), mapping)
    for event, attributes in _items(export, "resourceLogs", "scopeLogs", "logRecords"):
        is_evaluation = _EVALUATION in (event.get("eventName"), attributes.get("event.name"))
        yield (
            _evaluation(event, attributes, _span_id(event), mapping) if is_evaluation else Skip("other_event")
        )


def _items(export: Json, resources: str, scopes: str, items: str) -> Iterator[tuple[Json, Json]]:
    """Each span or log record, with its own attributes over its resource's."""
    for resource in export.get(resources) or ():
        shared = _attributes(resource.get("resource") or {})
        for scope in resource.get(scopes) or ():
            for item in scope.get(items) or ():
                yield item, shared | _attributes(item)


def _call(span: Json, attributes: Json, mapping: Mapping) -> Entry:
    vendor = attributes.get("gen_ai.provider.name") or attributes.get("gen_ai.system")
    model = attributes.get("gen_ai.request.model")
    if not (vendor or model) or attributes.get("gen_ai.operation.name") in _NOT_GENERATION:
        return Skip("other_span")
    start, end = (int(span.get(f"{edge}TimeUnixNano") or 0) for edge in ("start", "end"))
    has_failed = (span.get("status") or {}).get("code") in _ERROR_CODES
    fields = {
        "id": _span_id(span),
        "time": start or None,
        "provider": model_name(vendor, model or "", mapping),
        "provider_version": attributes.get("gen_ai.response.model"),
        "latency": seconds_between(0, (end - start) / 1e9) if start else None,
        "failure_status": attributes.get("error.type") or ("error" if has_failed else None),
        "lineage_id": (span.get("traceId") or "").lower(),
        RESPONSE_ID: attributes.get("gen_ai.response.id"),
    }
    return Record(fields, span | attributes | {"attributes": attributes})


def _evaluation(event: Json, attributes: Json, span_id: str | None, mapping: Mapping) -> Entry:
    """A score has no fixed range, so it becomes the reward only when --reward-scale gives one."""
    name, score = (
        attributes.get("gen_ai.evaluation.name") or "score",
        attributes.get("gen_ai.evaluation.score.value"),
    )
    if score is None:
        return Skip("evaluation_without_score")
    fields = {
        "routing_id": span_id or attributes.get("gen_ai.response.id"),
        "time": int(event.get("timeUnixNano") or 0) or int(event.get("observedTimeUnixNano") or 0) or None,
        "quality_metrics": {name: score},
        RESPONSE_ID: attributes.get("gen_ai.response.id"),
    }
    if not fields["routing_id"]:
        return Refusal("routing_id", "is missing. Give the evaluation a span, or gen_ai.response.id", fields)
    if mapping.reward_scale and "reward" not in mapping.columns:
        fields |= {"reward": score, "evaluator": name}
    return Record(fields, event | attributes | {"attributes": attributes})


def _span_id(item: Json) -> str | None:
    trace, span = item.get("traceId") or "", item.get("spanId") or ""
    return (trace + span).lower() if span.strip("0") else None


def _attributes(item: Json, key: str = "attributes") -> Json:
    return {pair["key"]: _value(pair.get("value") or {}) for pair in item.get(key) or ()}


def _value(typed: Json) -> Any:
    if "arrayValue" in typed:
        return [_value(item) for item in typed["arrayValue"].get("values") or ()]
    if "kvlistValue" in typed:
        return _attributes(typed["kvlistValue"], "values")
    return next(iter(typed.values()), None)
