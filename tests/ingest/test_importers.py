"""Other programs' logs. The fixtures are made up, in the shapes that those programs write."""

import json
from datetime import datetime

import pytest

from tests.store.helpers import column, fates, file_bytes, rows, saved

START = 1772366400


def call(number, **fields):
    return {
        "id": f"call-{number}",
        "trace_id": f"trace-{number}",
        "call_type": "aimage_generation",
        "status": "success",
        "custom_llm_provider": "fal_ai",
        "model": "flux-pro/v1.1",
        "startTime": START + number + 0.25,
        "endTime": START + number + 2.75,
        "response_cost": 0.04,
        "cache_hit": None,
        "messages": "a secret prompt",
        "metadata": {"user_api_key_hash": "secret", "requester_metadata": {"cell": "typography"}},
    } | fields


def failure(number, **fields):
    return call(
        number, status="failure", response_cost=0, error_information={"error_class": "Timeout"}, **fields
    )


def test_litellm_calls(gvss):
    gvss.configure('[aliases]\n"fal_ai/flux-pro/v1.1" = "flux@1.1"')
    calls = [
        call(0),
        failure(1, custom_llm_provider="", model="fal_ai/flux-pro/v1.1"),
        failure(2, custom_llm_provider=None, model="best-image"),
        call(3, response_cost=0.0, id="None"),
        call(4, custom_llm_provider="openai", model="dall-e-3", id="None"),
        call(5, cache_hit=True),
        call(6, call_type="acompletion", model="gpt"),
    ]
    path = saved("calls.json", "".join(json.dumps(one, indent=4) for one in calls))
    result = gvss.json(
        "ingest", path, "--from", "litellm", "--map", "task_cell=metadata.requester_metadata.cell"
    )
    assert (fates(result), result["skipped_reasons"]) == (
        (5, 0, 0, 2),
        {"cache_hit": 1, "not_an_image_call": 1},
    )
    assert rows("SELECT id, provider, provider_version, cost, failure_status, reward FROM routing") == [
        ("call-0", "flux", "1.1", 0.04, None, None),
        ("call-1", "flux", "1.1", 0, "Timeout", 0),
        ("call-2", "unknown", None, 0, "Timeout", 0),
        (None, "flux", "1.1", None, None, None),
        (None, "openai/dall-e-3", None, 0.04, None, None),
    ]
    assert rows("SELECT min(time), max(latency), min(task_cell) FROM routing") == [
        (datetime(2026, 3, 1, 12, 0, 0, 250_000), 2.5, "typography")
    ]


def test_litellm_retries_are_numbered_by_start_time_across_ingests(gvss):
    shared = {"trace_id": "t", "id": "same", "model_group": "images"}
    tries = [failure(1, **shared), failure(0, **shared), call(2, **shared)]
    gvss.ingest(tries[:2], "--from", "litellm")
    assert fates(gvss.ingest(tries[1:], "--from", "litellm")) == (1, 1, 0, 0)
    assert column("attempt") == [2, 1, 3]
    assert column("id")[2] == "same"


def test_litellm_failures_that_name_their_group_go_to_their_deployment(gvss):
    group = {"model_group": "images"}
    gvss.ingest([call(0, model_id="a", **group), call(1, model="sdxl", model_id="b", model_group="sdxl")])
    gvss.ingest(
        [
            failure(2, model="images", model_id="a", **group),
            failure(3, model="images", model_id="c", custom_llm_provider=None, **group),
            call(4, model="recraft", model_id="c", **group),
            failure(5, model="images", model_id="never-seen", **group),
            failure(6, model="sdxl", model_group="sdxl"),
            call(900, model="its-successor", model_id="a", **group),
        ]
    )
    flux, sdxl, recraft = "fal_ai/flux-pro/v1.1", "fal_ai/sdxl", "fal_ai/recraft"
    assert column("provider") == [flux, sdxl, flux, recraft, recraft, "unknown", sdxl, "fal_ai/its-successor"]
    assert fates(gvss.ingest([failure(2, model="images", model_id="a", **group)])) == (0, 1, 0, 0)


def test_a_litellm_failure_does_not_make_an_unpriced_model_free(gvss):
    gvss.ingest([call(0, model="new", response_cost=0), failure(1, model="new"), call(2), failure(3)])
    assert column("cost") == [None, None, 0.04, 0]


@pytest.mark.parametrize(
    ("kind", "vendor", "address", "is_counted"),
    [
        ("ProxyException", "", "", False),
        ("KeyNotFoundError", "", "", False),
        ("ProxyRateLimitError", "fal_ai", "", False),
        ("AuthenticationError", "fal_ai", "", True),
        ("GuardrailRaisedException", "", "https://example.com", True),
    ],
)
def test_litellm_calls_that_reached_no_provider_count_against_none(gvss, kind, vendor, address, is_counted):
    error = {"error_information": {"error_class": kind, "llm_provider": vendor}, "api_base": address}
    result = gvss.ingest([failure(0) | error])
    assert result["skipped_reasons"] == ({} if is_counted else {"refused_by_proxy": 1})


def test_litellm_spend_logs(gvss):
    row = {
        "request_id": "a",
        "call_type": "aimage_generation",
        "model": "fal_ai/sdxl",
        "spend": 0.01,
        "startTime": "2026-03-01 12:00:00.5",
        "endTime": "2026-03-01T12:00:02Z",
        "cache_hit": "None",
        "metadata": json.dumps({"cell": "logos"}),
    }
    failed = {"status": "failure", "error_information": {"error_class": "Timeout"}}
    gvss.ingest(
        [row, row | {"request_id": "b", "spend": 0, "metadata": failed}], "--map", "task_cell=metadata.cell"
    )
    start = datetime(2026, 3, 1, 12, 0, 0, 500_000)
    assert rows("SELECT id, time, latency, cost, failure_status, task_cell FROM routing") == [
        ("a", start, 1.5, 0.01, None, "logos"),
        ("b", start, 1.5, 0, "Timeout", "all"),
    ]


def test_a_litellm_log_that_begins_inside_a_line_and_counts_milliseconds(gvss):
    line = json.dumps(call(0, startTime=START * 1000, endTime=START * 1000 + 2500))
    assert fates(gvss.json("ingest", saved("calls.log", f"{line[40:]}\n{line}\n"), "--quarantine")) == (
        1,
        0,
        1,
        0,
    )
    assert rows("SELECT time, latency FROM routing") == [(datetime(2026, 3, 1, 12), 2.5)]


def test_a_log_is_one_source_with_or_without_its_importers_name(gvss):
    path = gvss.write([call(0, id=None)])
    assert gvss.json("ingest", path)["added"] == 1
    assert gvss.json("ingest", path, "--from", "litellm")["added"] == 0


@pytest.mark.parametrize(
    ("fields", "options"),
    [({}, ["--map", "provider=model"]), ({"provider": "flux-pro/v1.1"}, [])],
)
def test_a_log_whose_provider_is_named_is_read_as_a_plain_file(gvss, fields, options):
    gvss.ingest([call(0, **fields)], *options)
    assert rows("SELECT provider, cost FROM routing") == [("flux-pro/v1.1", None)]


def test_an_importer_stores_no_prompt_or_key_even_in_quarantine(gvss):
    lines = [
        json.dumps(call(0)),
        json.dumps(call(1, response_cost=-1)),
        json.dumps(call(2))[:-1],
        '{"a": "secret"}',
    ]
    result = gvss.json(
        "ingest", saved("calls.jsonl", "\n".join([*lines, ""])), "--from", "litellm", "--quarantine"
    )
    assert fates(result) == (1, 0, 3, 0)
    assert "secret" not in str(rows("FROM routing") + rows("FROM quarantine"))
    assert not any(b"secret" in content for content in file_bytes().values())


def attributes(values):
    types = {str: "stringValue", float: "doubleValue", int: "intValue"}
    return [{"key": key, "value": {types[type(value)]: value}} for key, value in values.items()]


def span(span_id, more=None, **fields):
    values = {
        "gen_ai.provider.name": "gcp.gemini",
        "gen_ai.request.model": "imagen",
        "gen_ai.output.type": "image",
        "gen_ai.prompt": "secret",
    }
    return {
        "traceId": "AB" * 16,
        "spanId": span_id,
        "startTimeUnixNano": f"{START}000000000",
        "endTimeUnixNano": (START + 2) * 10**9,
        "attributes": attributes(values | (more or {})),
    } | fields


def evaluation(score, more=None, **fields):
    values = {"gen_ai.evaluation.name": "fidelity", "gen_ai.evaluation.score.value": score}
    return {"attributes": attributes(values | (more or {}))} | fields


def otel_exports():
    event = "gen_ai.evaluation.result"
    spans = [
        span("0A", {"gen_ai.response.model": "imagen-4"}, events=[evaluation(5, name=event)]),
        span("0B", {"error.type": "timeout"}, status={"code": 2}),
        span("0C"),
        span("0D", {"gen_ai.response.id": "resp-d"}),
        span("0E", attributes=attributes({"http.route": "/"})),
    ]
    logs = [
        evaluation(3.0, eventName=event, traceId="ab" * 16, spanId="0c"),
        evaluation(2.0, {"event.name": event, "gen_ai.response.id": "resp-d"}),
        {"body": {"stringValue": "secret"}},
    ]
    resource = {"attributes": attributes({"app.cell": "product"})}
    return (
        {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": spans}]}]},
        {"resourceLogs": [{"scopeLogs": [{"logRecords": logs}]}]},
    )


def test_otel_spans_take_evaluations_by_span_or_by_response(gvss):
    spans, logs = otel_exports()
    result = gvss.ingest(
        [logs, spans], "--from", "otel", "--reward-scale", "1:5", "--map", "task_cell=app.cell"
    )
    assert (fates(result), result["skipped_reasons"]) == ((7, 0, 0, 2), {"other_event": 1, "other_span": 1})
    assert column("reward") == [1, 0, 0.5, 0.25]
    assert rows(
        "SELECT id, provider, provider_version, task_cell, latency, evaluator FROM routing WHERE _seq = 0"
    ) == [("ab" * 16 + "0a", "gcp.gemini/imagen", "imagen-4", "product", 2, "fidelity")]
    assert "secret" not in str(rows("FROM routing") + rows("FROM outcome"))


def test_otel_scores_without_a_scale_are_metrics_and_not_rewards(gvss):
    for export in otel_exports():
        assert gvss.ingest([export], "--from", "otel")["warnings"][0]["code"] == "scores_are_not_rewards"
    assert column("reward") == [None, 0, None, None]
    assert column("quality_metrics['fidelity']") == [5, None, 3, 2]


def exported(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}


def judged(span_id, **scores):
    events = [
        {
            "name": "gen_ai.evaluation.result",
            "attributes": attributes(
                {
                    "gen_ai.evaluation.name": name,
                    f"gen_ai.evaluation.score.{'label' if isinstance(score, str) else 'value'}": score,
                }
            ),
        }
        for name, score in scores.items()
    ]
    return exported(span(span_id, events=events))


def test_only_otel_spans_that_made_an_image_count(gvss):
    def named(model, operation, output=""):
        values = {"request.model": model, "operation.name": operation, "output.type": output}
        return span(model, {f"gen_ai.{name}": value for name, value in values.items()})

    gvss.configure('[aliases]\naliased = "banana"')
    export = exported(
        named("typed", "generate_content", "image"),
        named("custom", "image_generation"),
        named("aliased", "chat"),
        named("rewriter", "chat", "text"),
        named("untyped", "chat"),
        named("bare", ""),
        named("agent", "invoke_agent", "image"),
        named("memory", "search_memory"),
    )
    assert gvss.ingest([export])["skipped_reasons"] == {
        "no_output_type": 2,
        "not_an_image_call": 1,
        "other_span": 2,
    }
    assert column("provider") == ["gcp.gemini/typed", "gcp.gemini/custom", "banana"]
    assert gvss.ingest([exported(named("untyped", "chat"))])["warnings"][0]["code"] == "no_image_spans"


def test_of_several_otel_evaluations_the_user_names_the_reward(gvss):
    result = gvss.ingest([judged("0a", fidelity=0.9, toxicity=0.1)], "--reward-scale", "0:1")
    assert "--map reward=NAME" in result["warnings"][0]["message"]
    gvss.ingest([judged("0b", toxicity=0.2)], "--reward-scale", "0:1")
    gvss.ingest([judged("0c", fidelity=5, toxicity=0.3)], "--reward-scale", "1:5", "--map", "reward=fidelity")
    assert rows("SELECT reward, quality_metrics FROM routing ORDER BY _seq") == [
        (None, {"fidelity": 0.9, "toxicity": 0.1}),
        (None, {"toxicity": 0.2}),
        (1, {"fidelity": 5, "toxicity": 0.3}),
    ]
    path = gvss.write([judged("0d", fidelity=5, toxicity=0.3)])
    assert "--map reward=NAME" in gvss("ingest", path, "--reward-scale", "1:5", code=4).err


def test_an_otel_label_of_pass_or_fail_is_an_outcome(gvss):
    gvss.ingest([judged("0a", review="fail"), judged("0b", review="Pass"), judged("0c", review="yes")])
    assert rows("SELECT accepted, reward, quality_metrics['review'] FROM routing ORDER BY _seq") == [
        (False, 0, 0),
        (True, 1, 1),
        (None, None, 1),
    ]


def test_otels_console_exporter_is_refused_by_name(gvss):
    printed = {"name": "paint", "context": {"span_id": "0x0a"}, "start_time": "2026-03-01", "attributes": {}}
    assert "file exporter" in gvss("ingest", saved("spans.json", json.dumps(printed, indent=4)), code=4).err


def decision(number, **fields):
    return {
        "_label_cost": -1,
        "_label_probability": 0.2,
        "_label_Action": 2,
        "_labelIndex": 1,
        "Timestamp": "2026-03-01T12:00:00.1234567",
        "EventId": f"e{number}",
        "a": [2, 1],
        "p": [0.2, 0.8],
        "c": {"_multi": [{"_tag": "flux"}, {"_tag": "sdxl"}]},
    } | fields


def test_dsjson_decisions(gvss):
    events = [
        decision(0),
        decision(1, c={}, _label_cost=0),
        decision(2, _skipLearn=True),
        decision(3, pdrop=0),
    ]
    assert gvss.ingest(events, "--from", "dsjson")["skipped_reasons"] == {"skip_learn": 1}
    assert rows("SELECT provider, propensity, probabilities, reward FROM routing LIMIT 2") == [
        ("sdxl", 0.2, '{"flux":0.8,"sdxl":0.2}', 1),
        ("2", 0.2, '{"1":0.8,"2":0.2}', 0),
    ]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"pdrop": 0.5}, "--drop pdrop"),
        ({"a": [2], "p": [0.2], "c": {"_multi": [{"_tag": "flux"}] * 2}}, "its own tag"),
        ({"_outcomes": []}, "several slots"),
        ({"_label_probability": 0.1}, "same draw"),
        ({"_label_cost": 3}, "--reward-scale"),
    ],
)
def test_dsjson_that_cannot_be_weighted_is_refused(gvss, fields, cause):
    assert cause in gvss("ingest", gvss.write([decision(0, **fields)]), "--from", "dsjson", code=4).err


@pytest.mark.parametrize(("twin", "aliases"), [("sdxl", ""), ("sdxl-eu", '[aliases]\nsdxl-eu = "sdxl"')])
def test_dsjson_actions_of_one_provider_share_their_chance(gvss, twin, aliases):
    gvss.configure(aliases)
    actions = {"_multi": [{"_tag": tag} for tag in ("flux", "sdxl", twin)]}
    gvss.ingest([decision(0, a=[2, 1, 3], p=[0.2, 0.5, 0.3], c=actions)])
    assert rows("SELECT provider, propensity, probabilities FROM routing") == [
        ("sdxl", 0.5, '{"flux":0.5,"sdxl":0.5}')
    ]


def test_dsjson_with_marker_lines_and_actions_from_zero(gvss):
    lines = ["[part 1]", json.dumps(decision(0, a=[1, 0])), "[part 2]", json.dumps(decision(1)), ""]
    assert fates(gvss.json("ingest", saved("log.json", "\n".join(lines)))) == (2, 0, 0, 2)
    assert rows("SELECT DISTINCT provider, propensity, probabilities FROM routing") == [
        ("sdxl", 0.2, '{"flux":0.8,"sdxl":0.2}')
    ]


def test_dsjson_thinned_evenly_gets_the_routers_own_probability(gvss):
    events = [decision(0, pdrop=0.5), decision(1, pdrop=0.5, _label_probability=0.1)]
    gvss.ingest(events, "--from", "dsjson", "--drop", "pdrop")
    assert column("propensity") == [0.2, 0.2]


def test_a_replicate_prediction_is_one_record_however_often_it_is_reported(gvss):
    prediction = {
        "id": "p",
        "model": "acme/flux",
        "version": "hidden",
        "created_at": "2026-03-01T12:00:00.000123Z",
    }
    done = prediction | {"status": "succeeded", "completed_at": "2026-03-01T12:00:04.000123Z"}
    gvss.ingest(
        [prediction | {"status": status} for status in ("starting", "processing")], "--from", "replicate"
    )
    gvss.ingest(
        [done | {"metrics": {"predict_time": -1}, "input": {"prompt": "secret"}}], "--from", "replicate"
    )
    listed = [
        done | {"created_at": "2026-03-01T12:00:00Z"},
        done | {"id": "q", "status": "failed", "version": "v2"},
    ]
    page = saved("list.json", json.dumps({"next": None, "results": listed}, indent=1))
    assert fates(gvss.json("ingest", page, "--from", "replicate")) == (1, 1, 0, 0)
    assert rows("SELECT id, provider, provider_version, latency, failure_status, _extra FROM routing") == [
        ("p", "acme/flux", None, 4, None, None),
        ("q", "acme/flux", "v2", 4, "failed", None),
    ]


@pytest.mark.parametrize(
    ("propensity", "options"),
    [("propensity_score", ["--from", "obd"]), ("action_prob", []), ("Action Prob", [])],
)
def test_open_bandit_rows(gvss, propensity, options):
    header = f",timestamp,item_id,position,click,{propensity},user_feature_0,user-item_affinity_0\n"
    gvss(
        "ingest",
        saved("men.csv", header + "0,2026-03-01 12:00:00+00:00,7.0,2,1,0.5,abc,0.0"),
        *options,
        code=0,
    )
    assert rows("SELECT provider, task_cell, reward, propensity, _extra FROM routing") == [
        ("7", "2", 1, 0.5, {"user_feature_0": "abc"})
    ]


@pytest.mark.parametrize(
    "importer", ["litellm", "otel", "dsjson", "obd", "replicate", "promptfoo", "inspect", "geneval", "dpg"]
)
def test_the_wrong_importer_is_refused(gvss, importer):
    gvss("ingest", gvss.write([{"provider": "a", "reward": 1}] * 2), "--from", importer, code=4)


def test_the_published_logs(gvss, real):
    gvss("ingest", real / "vw-dsjson.json", "--from", "dsjson", code=0)
    assert rows("SELECT count(*), count(DISTINCT provider), sum(reward) FROM routing") == [(23, 4, 12)]
    gvss("ingest", real / "obd-as-published.csv", "--from", "obd", code=0)
    assert rows("SELECT count(*), sum(reward) FROM routing WHERE _commit = 2") == [(500, 6)]
