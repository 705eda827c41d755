"""The real LiteLLM, as a Router and as a proxy, in front of simulated providers on loopback."""

import asyncio
import json
import os
import random
import shutil
import socket
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import pytest

import gvss as api
from gvss_cli.core.sealing import sealed
from tests.logs import holds
from tests.router.providers import CELLS, PROMPTS, Providers
from tests.router.worlds import DAY, EXAMPLES, Clock, choices_in, logged, repeatable_ids, stored

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not find_spec("litellm"), reason="needs gvss[litellm]"),
    # What LiteLLM is about to remove must not be relied on.
    pytest.mark.filterwarnings("error::DeprecationWarning:gvss_cli"),
]

LOCAL = ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES")
OFFLINE = {f"LITELLM_LOCAL_{name}": "True" for name in LOCAL} | {
    "LITELLM_TELEMETRY_DISABLED": "true",
    "LITELLM_MODE": "PRODUCTION",
    "HF_HUB_OFFLINE": "1",
    "NO_PROXY": "127.0.0.1",
}
NAMES = ["atlas@1", "brush@1", "canvas@1"]
PICTURE = b"\x89PNG\r\n\x1a\n"
CALLS = {"aimage_generation": {}, "aimage_edit": {"image": PICTURE}}


@pytest.fixture
def providers(gvss, monkeypatch):
    for name, value in OFFLINE.items():
        monkeypatch.setenv(name, value)
    gvss.configure(CELLS)
    with Providers() as server:
        yield server


@pytest.fixture
def litellm(providers, caplog):
    import litellm

    litellm.telemetry, litellm.suppress_debug_info = False, True
    yield litellm
    litellm.logging_callback_manager._reset_all_callbacks()
    litellm.callbacks.clear()
    assert not [record for record in caplog.get_records("call") if "could not route" in record.getMessage()]


def deployment(providers, name, group="images", label=True, **parameters):
    parameters |= {"model": f"openai/{name}", "api_base": providers.url(name), "api_key": "dummy"}
    return {
        "model_name": group,
        "litellm_params": parameters | {"input_cost_per_image": 0.04},
        "model_info": {"id": f"{group}-{name}"} | ({"gvss": f"{name}@1"} if label else {}),
    }


def gateway_of(litellm, providers, deployments=None, **settings):
    deployments = deployments or [deployment(providers, name[:-2]) for name in NAMES]
    return litellm.Router(deployments, **{"num_retries": 2, "disable_cooldowns": True} | settings)


def attached(gateway, **options):
    from gvss.litellm import Callback

    router = api.Router(
        "logs", "policy.json", **{"providers": NAMES, "config": "gvss.toml", "seed": 0} | options
    )
    Callback(router).attach(gateway)
    return router


def run(work):
    """LiteLLM reports costs from a queue, which must be emptied before the loop ends."""
    from litellm.litellm_core_utils.logging_worker import GLOBAL_LOGGING_WORKER

    async def whole():
        try:
            return await work()
        finally:
            await asyncio.sleep(0.05)
            await GLOBAL_LOGGING_WORKER.flush()

    return asyncio.run(whole())


def test_over_days_traffic_leaves_a_provider_that_degrades(litellm, providers, gvss, monkeypatch):
    from gvss.litellm import Callback, choice_id

    quality = {"atlas": {"text": 0.5, "other": 0.85}, "brush": {"text": 0.8, "other": 0.6}}
    quality["canvas"] = {"text": 0.4, "other": 0.4}
    clock, rng, per_day, days, fall = Clock(), random.Random(0), 300, 9, 4
    repeatable_ids(monkeypatch)
    gateway = gateway_of(litellm, providers, disable_cooldowns=False, allowed_fails=2, cooldown_time=0.3)

    # The user's own code is these seven lines.
    router = api.Router("logs", "policy.json", NAMES, config="gvss.toml", clock=clock, reload_every=0)
    Callback(router).attach(gateway)

    def rate(response, stars):
        router.feedback(choice_id(response), reward=stars, evaluator="stars")

    def each_night():
        gvss("ingest", "logs", code=0)
        gvss("fit", "policy", "--missing", "random", "--publish", "policy.json", "--floor", "0.1", code=0)

    shares, truths, waiting = [], [], []

    async def serve(day):
        served = Counter()
        for index in range(per_day):
            clock.now += DAY / per_day
            providers.down = {"brush"} if day == 2 and 100 <= index < 200 else set()
            cell = rng.choice(list(PROMPTS))
            response = await gateway.aimage_generation(
                PROMPTS[cell], "images", user=f"u{int(200 * rng.random() ** 2)}"
            )
            name = response.data[0].url
            served[cell, name] += 1
            mean = quality[name][cell]
            waiting.append(
                (clock.now + rng.uniform(0, DAY / 2), response, rng.betavariate(20 * mean, 20 - 20 * mean))
            )
            truths.append(
                {name: means[cell] * (name not in providers.down) for name, means in quality.items()}
            )
            deliver(clock.now)
        shares.append(served["other", "atlas"] / sum(served["other", name] for name in quality))
        # A cooldown runs on the real clock.
        await asyncio.sleep(0.3 * (day == 2))

    def deliver(until):
        for due in [item for item in waiting if item[0] <= until]:
            rate(*due[1:])
        waiting[:] = [item for item in waiting if item[0] > until]

    async def work():
        for day in range(days):
            if day == fall:
                quality["atlas"] = {"text": 0.2, "other": 0.2}
            await serve(day)
            each_night()

    run(work)
    deliver(float("inf"))
    assert shares[0] < 0.45 and shares[fall - 1] > 0.7 and max(shares[-2:]) < 0.2, shares

    rows = stored()
    assert [row["provider"] for row in rows] == providers.calls
    firsts, failures = (
        [row for row in rows if row["attempt"] == 1],
        [row for row in rows if row["failure_status"]],
    )
    assert len(firsts) == days * per_day and len(rows) - len(firsts) == len(failures) > 0
    assert any("brush" not in row["probabilities"] for row in firsts), "no request met the cooldown"
    assert all(row["cost"] == 0.04 and row["latency"] > 0 for row in rows if not row["failure_status"])
    findings = {finding["code"] for finding in gvss("audit", "--format", "json").json["findings"]}
    assert not findings & {"propensity_mismatch", "missing_propensity", "deterministic_logging"}
    for value in gvss.json("ope", *(f"--policy=always:{name}" for name in quality), code=None)["policies"]:
        truth = sum(means[value["policy"][7:]] for means in truths) / len(truths)
        assert holds(value["interval"], truth) and value["interval"][1] - value["interval"][0] < 0.2, value
        assert value["policy"] == "always:brush" or value["estimate"] == pytest.approx(truth, abs=0.06)


def test_concurrent_retries_keep_to_their_own_jobs(litellm, providers):
    from gvss.litellm import choice_id

    attached(gateway := gateway_of(litellm, providers))
    providers.down, shared = {"atlas", "brush"}, {"task_cell": "given"}

    async def work():
        options = {"metadata": shared, "litellm_trace_id": "one session", "size": "512x512"}
        return await asyncio.gather(
            *(gateway.aimage_generation("a", "images", user=str(n), **options) for n in range(40))
        )

    responses, jobs = run(work), {}
    for row in stored():
        jobs.setdefault(row["user_id"], []).append(row)
    for user, response in enumerate(responses):
        job = jobs[str(user)]
        assert [row["attempt"] for row in job] == [1, 2, 3][: len(job)] and job[-1]["id"] == choice_id(
            response
        )
        assert [row["propensity"] for row in job] == pytest.approx([1 / 3, 1 / 2, 1][: len(job)])
        assert [bool(row["failure_status"]) for row in job] == [row["provider"] != "canvas" for row in job]
        assert {(row["lineage_id"], row["task_cell"]) for row in job} == {(job[0]["id"], "given")}
    assert Counter(row["provider"] for row in choices_in()) == Counter(providers.calls)


def test_a_call_that_gvss_did_not_choose_has_no_propensity(litellm, providers):
    own = [deployment(providers, "atlas"), deployment(providers, "brush", "second")]
    others = [deployment(providers, "spare", "backup", label=False)]
    gateway = gateway_of(
        litellm, providers, own + others, num_retries=0, fallbacks=[{"images": ["second", "backup"]}]
    )
    attached(gateway)

    async def work():
        providers.down = {"atlas", "brush"}
        await gateway.aimage_generation("a", "images")
        await gateway.aimage_generation("a", "backup")
        providers.down = set()
        await gateway.aimage_generation("a", "images-atlas")
        await litellm.aimage_generation(
            prompt="a", model="openai/atlas", api_base=providers.url("atlas"), api_key="dummy"
        )
        await gateway.acompletion("images", [{"role": "user", "content": "hello"}], mock_response="hi")

    run(work)
    assert [(r["provider"], r["attempt"], r["propensity"], bool(r["failure_status"])) for r in stored()] == [
        ("atlas", 1, 1, True),
        ("brush", 2, 1, True),
        ("openai/spare", 3, None, False),
        ("atlas", 1, None, False),
    ]


def test_a_sync_call_is_logged_without_a_propensity(litellm, providers, caplog):
    own = [deployment(providers, "atlas"), deployment(providers, "brush", "second")]
    attached(
        gateway := gateway_of(litellm, providers, own, num_retries=0, fallbacks=[{"images": ["second"]}])
    )
    providers.down = {"atlas"}
    gateway.image_generation("a", "images", metadata={"task_cell": "given"})
    # Its success is reported from another thread.
    deadline = time.monotonic() + 20
    while len(logged()) < 4 and time.monotonic() < deadline:
        time.sleep(0.02)
    assert [(r["provider"], r["attempt"], r["propensity"], r["task_cell"], r["cost"]) for r in stored()] == [
        ("atlas", 1, None, "given", None),
        ("brush", 2, None, "given", 0.04),
    ]
    assert "Call aimage_generation" in caplog.text


def test_the_draw_comes_after_litellms_own_filters(litellm, providers):
    tags = {"atlas": ["eu", "us"], "brush": ["eu"], "canvas": ["us"]}
    deployments = [deployment(providers, name, tags=own) for name, own in tags.items()]
    attached(gateway := gateway_of(litellm, providers, deployments, enable_tag_filtering=True, num_retries=0))

    async def work():
        for _ in range(20):
            await gateway.aimage_generation("a", "images", metadata={"tags": ["eu"]})
        with pytest.raises(Exception, match="tags"):
            await gateway.aimage_generation("a", "images", metadata={"tags": ["mars"]})

    run(work)
    assert [row["probabilities"] for row in choices_in()] == [{"atlas@1": 0.5, "brush@1": 0.5}] * 20


def test_a_deadline_a_refusal_and_a_last_failure_are_failures(litellm, providers):
    deployments = [
        deployment(providers, "atlas", max_parallel_requests=1),
        deployment(providers, "brush", "second"),
    ]
    attached(gateway := gateway_of(litellm, providers, deployments, num_retries=0))

    async def work():
        providers.slow, providers.down = {"atlas"}, {"brush"}
        slow = asyncio.create_task(gateway.aimage_generation("a", "images"))
        while not providers.calls:
            await asyncio.sleep(0.01)
        with pytest.raises(litellm.RateLimitError):
            await gateway.aimage_generation("a", "images")
        slow.cancel()
        with suppress(asyncio.CancelledError):
            await slow
        with pytest.raises(litellm.ServiceUnavailableError):
            await gateway.aimage_generation("a", "second", num_retries=1)

    run(work)
    assert [(row["attempt"], row["propensity"], row["failure_status"]) for row in stored()] == [
        (1, 1, "CancelledError"),
        (1, 1, "RateLimitError"),
        (1, 1, "ServiceUnavailableError"),
        (2, None, "ServiceUnavailableError"),
    ]


def test_as_a_plain_callback_it_routes_by_the_given_cell(litellm, providers, caplog):
    from gvss.litellm import Callback

    gateway = gateway_of(litellm, providers, [deployment(providers, name, label=False) for name in "ab"])
    litellm.callbacks.append(Callback(api.Router("logs", providers=["openai/a", "openai/b"], seed=0)))
    providers.down, shared = {"a"}, {"task_cell": "given"}

    async def work():
        for _ in range(12):
            await gateway.aimage_generation("a", "images", metadata=shared, litellm_trace_id="one session")
        assert "does not show a callback the prompt" not in caplog.text
        await gateway.aimage_generation("a", "images")

    run(work)
    rows = stored()
    assert [row["provider"][-1] for row in rows] == providers.calls
    assert [row["propensity"] for row in rows if row["attempt"] == 1] == [0.5] * 13
    assert "does not show a callback the prompt" in caplog.text


def test_the_proxys_config(providers, gvss):
    pytest.importorskip("fastapi_sso", reason="needs litellm[proxy]")
    import httpx

    shutil.copy(EXAMPLES / "litellm-proxy.yaml", ".")
    with socket.create_server(("127.0.0.1", 0)) as held:
        port = held.getsockname()[1]
    key = "sk-dummy-key-for-this-test-only"
    variables = {"LITELLM_MASTER_KEY": key, "ATLAS_KEY": "dummy", "BRUSH_KEY": "dummy"}
    variables |= {f"{name.upper()}_URL": providers.url(name) for name in ("atlas", "brush")}
    variables |= OFFLINE | {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
    command = [
        Path(sys.executable).with_name("litellm"),
        "--config",
        "litellm-proxy.yaml",
        "--host",
        "127.0.0.1",
    ]
    client = httpx.Client(
        base_url=f"http://127.0.0.1:{port}", headers={"Authorization": f"Bearer {key}"}, timeout=60
    )

    def ask(cell, **more):
        body = {"model": "images", "prompt": PROMPTS[cell]} | more
        return client.post("/v1/images/generations", json=body).raise_for_status()

    def generate(cell, **more):
        reply = ask(cell, **more)
        return reply.headers["x-gvss-id"], reply.json()["data"][0]["url"]

    def edit(**more):
        form = {"model": "images", "prompt": PROMPTS["text"]} | more
        reply = client.post("/v1/images/edits", data=form, files={"image": ("a.png", PICTURE)})
        return reply.raise_for_status().headers["x-gvss-id"]

    with (
        Path("proxy.out").open("w") as out,
        subprocess.Popen([*command, "--port", str(port)], env=variables, stdout=out, stderr=out) as proxy,
        client,
    ):
        try:
            deadline = time.monotonic() + 600
            while True:
                assert proxy.poll() is None and time.monotonic() < deadline, Path("proxy.out").read_text()
                with suppress(httpx.TransportError):
                    client.get("/health/liveliness")
                    break
                time.sleep(0.2)
            ratings = api.Router("logs")
            for n in range(200):
                cell = list(PROMPTS)[n % 2]
                logged_as, name = generate(cell, user=f"u{n}")
                ratings.feedback(logged_as, reward=(name == "brush") == (cell == "text"))
            gvss("ingest", "logs", code=0)
            policy = gvss.json("fit", "policy", "--publish", "policy.json")["models"][0]["id"]
            time.sleep(1.1)
            generate("text", user="later")
            generate("text", metadata={"task_cell": "other"})
            providers.down = {"brush"}
            assert {generate("text")[1] for _ in range(5)} == {"atlas"}
            others = [ask("text", stream=True).headers["x-gvss-id"], edit(), edit(stream="true")]
        finally:
            proxy.terminate()
    rows = stored()
    assert Counter(row["task_cell"] for row in rows[:200]) == {"text": 100, "other": 100}
    assert all(row["propensity"] == 0.5 and row["reward"] is not None for row in rows[:200])
    assert (rows[200]["policy_version"], rows[200]["user_id"], rows[201]["task_cell"]) == (
        policy,
        "later",
        "other",
    )
    assert json.loads(rows[200]["probabilities"])["brush@2"] > 0.9
    assert sum(row["attempt"] == 1 for row in rows) == 210 < len(rows)
    served = [row for row in rows if row["id"] in others and row["latency"] and row["propensity"]]
    assert [(row["task_cell"], row["task_context"]) for row in served] == [
        ("text", None),
        *[("text", '{"operation":"edit"}')] * 2,
    ]
    assert all(bool(row["failure_status"]) == (row["provider"] == "brush") for row in rows[202:])
    assert "could not route" not in Path("proxy.out").read_text()


def test_each_request_has_one_callback_however_many_were_made(litellm, providers):
    """As when a notebook's cell is run again, or a service has two gateways."""
    from gvss.litellm import Callback

    first, second = (gateway_of(litellm, providers) for _ in range(2))
    for log, gateway in (("replaced", first), ("first", first), ("second", second)):
        Callback(api.Router(log, providers=NAMES)).attach(gateway)
    providers.down = {"atlas", "brush"}

    async def work():
        for gateway in [first] * 8 + [second] * 4:
            await gateway.aimage_generation("a", "images", litellm_metadata={"team": "one"})

    run(work)
    assert not logged("replaced")
    for log, n in (("first", 8), ("second", 4)):
        assert [row["propensity"] for row in choices_in(log) if row["attempt"] == 1] == [1 / 3] * n
        assert sum("cost" in row for row in logged(log)) == n


def test_a_deployment_with_no_version_is_logged_whole_under_its_own_name(litellm, providers):
    shares = {"atlas@1": 0.5, "atlas@2": 0.25, "brush@1": 0.25}
    deployments = [deployment(providers, name) for name in ("atlas", "brush")]
    deployments[0]["model_info"]["gvss"] = "atlas"
    policy = {"schema": "gvss.policy/1", "id": "policy-1", "default": shares, "probabilities": {}}
    policy["version_key"] = {"encoder_version": None, "providers": list(shares)}
    Path("policy.json").write_text(json.dumps(sealed(policy)))
    attached(gateway := gateway_of(litellm, providers, deployments), providers=["atlas", "brush@1"])

    async def work():
        for _ in range(8):
            await gateway.aimage_generation("a", "images")

    run(work)
    assert {(r["provider"], r.get("provider_version"), r["propensity"]) for r in choices_in()} == {
        ("atlas", None, 0.75),
        ("brush", "1", 0.25),
    }


def test_a_fallback_is_logged_in_its_own_model_group(litellm, providers):
    own = [deployment(providers, "atlas"), deployment(providers, "brush", "second")]
    others = [deployment(providers, "spare", "backup", label=False)]
    fallbacks = [{"images": ["second", "backup"]}]
    attached(gateway := gateway_of(litellm, providers, own + others, num_retries=0, fallbacks=fallbacks))
    providers.down = {"atlas", "brush"}
    run(lambda: gateway.aimage_generation("a", "images", size="512x512"))
    assert [(row["model_group"], row["task_context"]) for row in choices_in()] == [
        (group, {"size": "512x512"}) for group in ("images", "second", "backup")
    ]


@pytest.mark.parametrize("limit", ["weight", "rpm", "tpm"])
def test_a_drained_deployment_gets_no_traffic(litellm, providers, limit):
    shares = {"atlas": 0, "brush": 10**6, "canvas": 10**7}
    deployments = [deployment(providers, name, **{limit: share}) for name, share in shares.items()]
    attached(gateway := gateway_of(litellm, providers, deployments))

    async def work():
        for _ in range(20):
            await gateway.aimage_generation("a", "images")
        providers.down = {"brush", "canvas"}
        with pytest.raises(litellm.ServiceUnavailableError):
            await gateway.aimage_generation("a", "images", num_retries=1)

    run(work)
    assert [row["probabilities"] for row in choices_in()[:21]] == [{"brush@1": 0.5, "canvas@1": 0.5}] * 21
    assert set(providers.calls) == {"brush", "canvas"}


STRATEGIES = ["simple-shuffle", "least-busy", "latency-based-routing", "cost-based-routing"]


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("strategy", [*STRATEGIES, "usage-based-routing", "usage-based-routing-v2"])
def test_each_call_is_drawn_under_each_strategy(litellm, providers, call, strategy):
    from gvss.litellm import choice_id

    attached(gateway := gateway_of(litellm, providers, routing_strategy=strategy))
    providers.down, request = {"atlas"}, {"prompt": PROMPTS["text"], "model": "images", "user": "u7"}

    async def work():
        return [choice_id(await getattr(gateway, call)(**request, **CALLS[call])) for _ in range(8)]

    ids, rows = run(work), stored()
    assert [row["provider"] for row in rows] == providers.calls and len(rows) > 8
    assert [row["id"] for row in rows if row["cost"] == 0.04 and row["latency"]] == ids
    assert {(r["attempt"], r["propensity"], r["task_cell"], r["user_id"]) for r in rows} == {
        (1, 1 / 3, "text", "u7"),
        (2, 1 / 2, "text", "u7"),
    }
    assert {row["task_context"] for row in rows} == {'{"operation":"edit"}' if CALLS[call] else None}


def test_usage_based_routing_keeps_its_limits_and_its_other_calls(litellm, providers):
    deployments = [deployment(providers, "atlas", tpm=1), deployment(providers, "brush")]
    attached(gateway := gateway_of(litellm, providers, deployments, routing_strategy="usage-based-routing"))

    async def work():
        for _ in range(4):
            await gateway.aimage_generation("a", "images")
        await gateway.aimage_generation("a", "images-brush")
        await gateway.acompletion("images", [{"role": "user", "content": "hello"}], mock_response="hi")

    run(work)
    assert (
        providers.calls == [row["provider"] for row in stored() if not row["failure_status"]] == ["brush"] * 5
    )


@pytest.mark.parametrize("call", CALLS)
def test_a_call_that_asks_for_a_stream_has_an_id_a_cost_and_a_latency(litellm, providers, call):
    """The provider answers in one piece."""
    from gvss.litellm import choice_id

    attached(gateway := gateway_of(litellm, providers))
    response = run(lambda: getattr(gateway, call)(prompt="a", model="images", stream=True, **CALLS[call]))
    assert [(r["id"], r["cost"], r["latency"] > 0) for r in stored()] == [(choice_id(response), 0.04, True)]


@pytest.mark.parametrize("call", CALLS)
def test_a_stream_is_logged_when_it_ends(litellm, providers, call):
    from gvss.litellm import choice_id

    pytest.importorskip("litellm.images.streaming", reason="this LiteLLM reads no stream of images")
    attached(gateway := gateway_of(litellm, providers, [deployment(providers, "atlas")]))
    providers.streaming = {"atlas"}

    async def read(stream):
        return [event async for event in stream]

    async def work():
        ask = partial(getattr(gateway, call), prompt="a", model="images", stream=True, **CALLS[call])
        whole = await ask()
        providers.cut = {"atlas"}
        cut = await ask()
        assert logged() == choices_in()
        assert len(await asyncio.create_task(read(whole))) == 2
        with pytest.raises(Exception, match="ended before"):
            await read(cut)
        return choice_id(whole), choice_id(cut)

    whole, cut = run(work)
    assert [
        (row["id"], row["cost"], row["latency"] > 0, bool(row["failure_status"])) for row in stored()
    ] == [
        (whole, 0.04, True, False),
        (cut, None, True, True),
    ]


def test_a_fault_that_costs_a_propensity_is_named(litellm, providers, monkeypatch, caplog):
    async def broken(*_):
        raise AttributeError("it has moved")

    attached(gateway := gateway_of(litellm, providers))
    monkeypatch.setattr("gvss_cli.router.litellm_callback.candidates", broken)
    run(lambda: gateway.aimage_generation("a", "images"))
    assert [row["propensity"] for row in stored()] == [None] and "AttributeError: it has moved" in caplog.text


def test_a_plain_callback_routes_an_edit_and_its_fallback(litellm, providers):
    from gvss.litellm import Callback

    own = [deployment(providers, "atlas"), deployment(providers, "brush", "second")]
    gateway = gateway_of(litellm, providers, own, num_retries=0, fallbacks=[{"images": ["second"]}])
    litellm.callbacks.append(Callback(api.Router("logs", providers=NAMES)))
    providers.down = {"atlas"}
    run(
        lambda: gateway.aimage_edit(
            prompt="a", model="images", image=PICTURE, metadata={"task_cell": "given"}
        )
    )
    assert [(r["provider"], r["attempt"], r["propensity"], r["task_cell"]) for r in stored()] == [
        ("atlas", 1, 1, "given"),
        ("brush", 2, 1, "given"),
    ]


def test_a_policy_from_savings_routes_by_the_prompts_words(litellm, providers, gvss):
    gvss.configure("")
    gvss.ingest(
        {
            "prompt_id": i,
            "prompt": f"a {word} {i}",
            "provider": name,
            "provider_version": "1",
            "traffic": "suite",
        }
        | {"reward": 0.0 if (name, word) == ("brush", "sign") else 0.8, "cost": cost}
        for i, word in enumerate(["sign", "pear"] * 100)
        for name, cost in (("atlas", 0.04), ("brush", 0.01))
    )
    gvss("savings", "--floor", 0, "--publish", "policy.json", code=0)
    gateway = gateway_of(litellm, providers)
    attached(gateway, config=None)

    async def work():
        for prompt in ("a sign", "a pear"):
            await gateway.aimage_generation(prompt, "images")

    run(work)
    assert [row["provider"] for row in logged() if "propensity" in row] == ["atlas", "brush"]
