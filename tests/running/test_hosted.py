"""The real LiteLLM against a mock on loopback. No real vendor is called."""

import os
import socket
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import pytest

import gvss as api
from gvss_cli.core.settings import ModelSettings
from gvss_cli.running.vendors import Vendor
from tests.router.test_litellm import OFFLINE
from tests.running.vendors import KEY, KEYS, Vendors

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not find_spec("litellm"), reason="needs gvss[litellm]")]

CALLS = {
    "openai": "openai/gpt-image-2",
    "fal": "fal_ai/fal-ai/flux-2",
    "pro": "fal_ai/fal-ai/flux-pro/v1.1",
    "replicate": "replicate/black-forest-labs/flux-schnell",
    "dim": "openai/dim",
    "eyes": "openai/gpt-4o",
}


@pytest.fixture
def vendors(gvss, monkeypatch):
    for name, value in (OFFLINE | KEYS).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("gvss_cli.running.budget._FIRST_WAIT", 0.01)
    with Vendors() as server:
        gvss.configure(settings(server.url))
        yield server


def settings(url):
    tables = (f'[models.{name}]\ncall = "{call}"\napi_base = "{url}"\n' for name, call in CALLS.items())
    # The oldest LiteLLM does not know this model's price.
    return "".join(tables).replace("[models.fal]", "[models.fal]\nprice = 0.012")


def line(prompts, *models):
    Path("prompts.txt").write_text("\n".join(prompts))
    return ["run", "prompts.txt", *(word for model in models for word in ("--model", model))]


def stored():
    return {row["prompt"]: row for row in api.open().sql("FROM routing").to_rows()}


@pytest.mark.parametrize("model", ["openai", "fal", "pro", "replicate"])
def test_each_vendors_faults_go_to_the_right_party(gvss, vendors, model):
    if model == "replicate" and version("litellm") < "1.115":
        pytest.skip("this LiteLLM draws no images through Replicate")
    prompts = ["plain", "slow", "busy", "flaky", "expired", "forbidden", "flagged", "garbled", "cursed"]
    gvss(*line(prompts, model), code=0)
    found = stored()
    failed = {prompt: row["failure_status"] for prompt, row in found.items() if row["failure_status"]}
    flagged = "flagged" if model in ("fal", "pro") else "refused"
    assert failed == {"forbidden": "refused", "flagged": flagged, "garbled": "undecodable", "cursed": "error"}
    waits = [time for _, body, time in vendors.requests if "busy" in str(body)]
    assert waits[1] - waits[0] >= 1 and found["slow"]["latency"] >= 0.3
    assert ("seed" in found["plain"]) == (model != "openai") and found["plain"]["cost"] > 0
    assert all(CALLS[model].partition("/")[2] in path + str(body) for path, body, _ in vendors.requests)
    assert gvss.json("verify")["pictures"] == 1


def test_a_vision_model_gives_its_probability_and_never_hears_a_models_name(gvss, vendors):
    Path("table.csv").write_text(
        "prompt,question\n" + "".join(f"thing {n},{'Is it red?' * (n < 2)}\n" for n in range(30))
    )
    command = ["run", "table.csv", "--model", "pro", "--model", "dim", "--judge", "eyes", "--stop", "never"]
    assert "--price dim=DOLLARS" in gvss(*command, code=2).err and not vendors.requests
    command += ["--price", "dim=0.02"]
    found = gvss.json(*command, code=1)
    assert [c["metric"] for c in found["comparisons"]] == ["reward", "own_question"]
    assert found["comparisons"][0]["overall"]["baseline_mean"] == pytest.approx(220 / 255)
    asked = vendors.bodies("chat")
    assert len(asked) == 64 and not any("flux" in str(body) for body in asked)
    assert found["run"]["spent"] == pytest.approx(30 * 0.04 + 30 * 0.02 + 64 * (800 * 2.5e-6 + 1e-5))

    more = gvss.json(*command, "--ask", "sharp=Is it sharp?", code=1)
    assert len(more["comparisons"]) == 3 and len(vendors.bodies("chat")) == 64 + 60


@pytest.mark.parametrize("logprobs", ["ignored", "refused"])
def test_with_no_probabilities_the_answer_is_another_evaluator_version(gvss, vendors, logprobs):
    vendors.logprobs = logprobs
    gvss(*line(["plain", "puzzling"], "pro"), "--judge", "eyes", code=0)
    found = stored()
    assert found["plain"]["reward"] == 1 and found["plain"]["evaluator_version"].endswith("-answer")
    assert found["puzzling"]["reward"] is None


def test_the_budget_covers_calls_in_flight_and_retries(gvss, vendors):
    vendors.delay = 0.05
    prompts = [f"{'flaky' if n % 2 else 'plain'} {n}" for n in range(40)]
    found = gvss.json(*line(prompts, "pro"), "--budget", 0.5, "--concurrency", 16, code=3)
    assert 10 <= len(vendors.requests) <= 12 and found["run"]["cost_left"] > 1


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        ((401, {"error": {"message": f"Incorrect API key provided: {KEY}"}}), "did not accept the key"),
        ((429, {"error": {"message": "Check your plan", "code": "insufficient_quota"}}), "no credit left"),
        ((422, {"error": {"message": "input.safety_filter_level or nsfw is wrong"}}), "safety_filter_level"),
        ((503, {"error": {"message": "Down for now"}}), "cannot be called"),
    ],
)
@pytest.mark.parametrize("model", ["openai", "fal"])
def test_a_fault_of_the_account_or_the_service_stops_the_run_and_loses_nothing(
    gvss, vendors, model, failure, message
):
    vendors.outage = lambda calls: calls > 3 and failure
    command = [*line([f"thing {n}" for n in range(6)], model), "--concurrency", 1, "--summary", "summary.md"]
    error = gvss(*command, code=4).err
    assert message in error
    assert [row["failure_status"] for row in stored().values()] == [None] * 3
    files = (Path(folder, name) for folder, _, names in os.walk(".") for name in names)
    assert KEY not in error and not any(KEY.encode() in file.read_bytes() for file in files)
    vendors.outage = None
    assert gvss.json(*command)["run"]["generated"] == 3


def test_the_usual_variable_names_the_server_for_images_too(vendors, monkeypatch):
    monkeypatch.setenv("OPENAI_API_BASE", vendors.url)
    by_variable, by_table = (
        Vendor("m", "openai/m", ModelSettings(api_base=base), None) for base in (None, vendors.url)
    )
    assert by_variable.settings == by_table.settings


def test_a_renamed_model_keeps_its_pictures_and_a_new_version_does_not(gvss, vendors):
    names = ("proposed@1", "proposed@2", "current")
    table = f'call = "{CALLS["pro"]}"\napi_base = "{vendors.url}"\n'
    gvss.configure("".join(f'[models."{name}"]\n{table}' for name in names))
    made = [gvss.json(*line(["plain"], name))["run"]["generated"] for name in names]
    assert made == [1, 1, 0] and len(vendors.requests) == 2


def test_a_judge_that_takes_no_pictures_stops_the_run(gvss, vendors):
    command = line([f"thing {n}" for n in range(5)], "pro")
    gvss(*command, code=0)
    vendors.outage = lambda calls: (400, {"error": {"message": "This model takes only text"}})
    assert "takes only text" in gvss(*command, "--judge", "eyes", code=4).err


def test_a_dead_network_is_no_ones_failure(gvss, vendors):
    gvss(*line(["plain"], "pro"), code=0)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        dead = f"http://127.0.0.1:{closed.getsockname()[1]}"
        gvss.configure(
            settings(dead).replace(f'v1.1"\napi_base = "{dead}', f'v1.1"\napi_base = "{vendors.url}')
        )
        assert "cannot be called" in gvss(*line(["plain"], "fal"), code=4).err
        assert "gave no answer" in gvss(*line(["plain"], "pro"), "--judge", "eyes", code=4).err
    assert [(row["failure_status"], row["reward"]) for row in stored().values()] == [(None, None)]
