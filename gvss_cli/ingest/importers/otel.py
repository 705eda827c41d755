"""OpenTelemetry's GenAI spans and evaluation events, in OTLP/JSON."""

import re
from collections.abc import Iterator
from typing import Any

from gvss_cli.core.results import Json
from gvss_cli.ingest.importers.entries import Entry, Record, Refusal, Skip, model_name, seconds_between
from gvss_cli.ingest.mapping import Mapping

RESPONSE_ID, EVALUATION = "response_id", "evaluation"
NO_OUTPUT_TYPE = "no_output_type"
_EVALUATION = "gen_ai.evaluation.result"
# Such a span may name a model, and even the image that one of its children made.
_NOT_A_CALL = re.compile("embeddings|retrieval|plan|.*(agent|tool|workflow|memory).*")
_VERDICTS = {"pass": 1, "passed": 1, "correct": 1, "fail": 0, "failed": 0, "incorrect": 0}
# These answer a question, such as whether an image is toxic, and so are no verdict.
_ANSWERS = {"true": 1, "yes": 1, "relevant": 1, "false": 0, "no": 0, "not_relevant": 0}
_CONSOLE = (
    "this is from the console exporter, which is for people to read. Export OTLP/JSON, as the Collector's "
    "file exporter does"
)
_ERROR_CODES = (2, "2", "STATUS_CODE_ERROR")


def read(export: Json, mapping: Mapping) -> Iterator[Entry]:
    if "resourceMetrics" in export:
        yield Skip("metrics")
    elif "attributes" in export and export.keys() & {"context", "trace_id", "traceId"}:
        yield Refusal(None, _CONSOLE)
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
    operation, output = attributes.get("gen_ai.operation.name") or "", attributes.get("gen_ai.output.type")
    if not (vendor or model) or _NOT_A_CALL.fullmatch(operation):
        return Skip("other_span")
    provider = model_name(vendor, model or "", mapping)
    # Few libraries set the type of output. An alias says that a model makes images.
    if output != "image" and (output or not ("image" in operation or provider in mapping.aliases)):
        return Skip("not_an_image_call" if output else NO_OUTPUT_TYPE)
    start, end = (int(span.get(f"{edge}TimeUnixNano") or 0) for edge in ("start", "end"))
    has_failed = (span.get("status") or {}).get("code") in _ERROR_CODES
    fields = {
        "id": _span_id(span),
        "time": start or None,
        "provider": provider,
        "provider_version": attributes.get("gen_ai.response.model"),
        "latency": seconds_between(0, (end - start) / 1e9) if start else None,
        "failure_status": attributes.get("error.type") or ("error" if has_failed else None),
        "lineage_id": (span.get("traceId") or "").lower(),
        RESPONSE_ID: attributes.get("gen_ai.response.id"),
    }
    return Record(fields, span | attributes | {"attributes": attributes})


def _evaluation(event: Json, attributes: Json, span_id: str | None, mapping: Mapping) -> Entry:
    """A score has no fixed range, so it becomes the reward only when --reward-scale gives one."""
    name = attributes.get("gen_ai.evaluation.name") or "score"
    score, label = (attributes.get(f"gen_ai.evaluation.score.{part}") for part in ("value", "label"))
    word = str(label).strip().lower()
    metric = (_VERDICTS | _ANSWERS).get(word) if score is None else score
    is_named = name in mapping.columns.values()
    if metric is None and not (label and is_named):
        return Skip("evaluation_without_score")
    fields = {
        "routing_id": span_id or attributes.get("gen_ai.response.id"),
        "time": int(event.get("timeUnixNano") or 0) or int(event.get("observedTimeUnixNano") or 0) or None,
        "quality_metrics": None if metric is None else {name: metric},
        EVALUATION: name,
        RESPONSE_ID: attributes.get("gen_ai.response.id"),
    }
    if not fields["routing_id"]:
        return Refusal("routing_id", "is missing. Give the evaluation a span, or gen_ai.response.id", fields)
    if "reward" not in mapping.columns:
        if score is None and word in _VERDICTS:
            fields |= {"accepted": bool(metric), "evaluator": name}
        elif score is not None and (scale := mapping.reward_scale):
            if not min(scale) <= float(score) <= max(scale):
                fault = f"'{score}' is outside the scale {scale[0]:g}:{scale[1]:g}. Correct --reward-scale, or name "
                return Refusal(
                    name, fault + "the evaluation that is the reward with --map reward=NAME", fields
                )
            fields |= {"reward": score, "evaluator": name}
    named = {name: label if metric is None else metric}
    return Record(fields, event | attributes | {"attributes": attributes} | named)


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
