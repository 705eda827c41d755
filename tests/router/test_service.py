"""examples/service.py under uvicorn with two workers, and examples/refit.sh beside it."""

import json
import os
import random
import socket
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import pytest

from gvss import Router
from tests.router.providers import CELLS, PROMPTS, Providers
from tests.router.worlds import EXAMPLES, refit, repeatable_ids, stored

LIKED = {("atlas", "other"): 0.9, ("atlas", "text"): 0.2, ("brush", "other"): 0.3, ("brush", "text"): 0.9}


@pytest.fixture
def service(gvss):
    httpx, _ = pytest.importorskip("httpx"), pytest.importorskip("uvicorn")
    gvss.configure(CELLS)
    with Providers() as providers, socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        variables = {f"{name.upper()}_URL": providers.url(name) for name in ("atlas", "brush")}
        command = [sys.executable, "-m", "uvicorn", "service:app", "--app-dir", EXAMPLES, "--workers", "2"]
        command += [
            "--fd",
            str(listener.fileno()),
            "--log-level",
            "warning",
            "--timeout-worker-healthcheck",
            "60",
        ]
        environment, url = os.environ | variables | {"NO_PROXY": "127.0.0.1"}, "http://{}:{}"
        with (
            subprocess.Popen(command, env=environment, pass_fds=[listener.fileno()]) as server,
            httpx.Client(
                base_url=url.format(*listener.getsockname()), timeout=120, trust_env=False
            ) as client,
        ):
            try:
                yield client, providers
            finally:
                server.terminate()


@pytest.mark.slow
def test_the_first_few_requests_prove_only_a_short_step(gvss, monkeypatch):
    """The router is seeded here, since among so few requests the step is partly luck."""
    gvss.configure(CELLS)
    repeatable_ids(monkeypatch)
    rng = random.Random(0)
    with Router("logs", providers=["atlas@1", "brush@2"], config="gvss.toml", seed=0) as router:
        for cell in rng.choices(list(PROMPTS), k=20):
            router.record(choice := router.choose(prompt=PROMPTS[cell]))
            if rng.random() < 0.8:
                router.feedback(choice.id, accepted=rng.random() < LIKED[choice.provider, cell])
    assert refit().returncode == 0 and json.loads(Path("policy.json").read_text())["parameters"]["step"] < 0.5


@pytest.mark.slow
def test_the_service_learns_overnight_and_survives_an_outage(service):
    (client, providers), rng = service, random.Random(0)

    def serve(n, rated=0.8):
        served = Counter()
        for cell in rng.choices(list(PROMPTS), k=n):
            reply = client.post("/images", json={"prompt": PROMPTS[cell]}).raise_for_status().json()
            served[pair := (reply["images"][0]["url"], cell)] += 1
            if rng.random() < rated:
                rating = {"liked": rng.random() < LIKED[pair]}
                client.post(f"/images/{reply['id']}/rating", json=rating).raise_for_status()
        return sum(count * LIKED[pair] for pair, count in served.items()) / n

    assert client.post("/images/null/rating", json={"liked": True}).status_code == 404
    before, night = serve(920), refit()
    assert (night.returncode, night.stdout, night.stderr) == (0, "", "")
    time.sleep(1.1)
    assert serve(100) > 0.75 > 0.65 > before
    assert client.get("/health").json()["policy_version"].startswith("policy-")

    providers.down = {"brush"}
    serve(20)
    providers.down = {"atlas", "brush"}
    assert client.post("/images", json={"prompt": "a"}).status_code == 502
    rows = stored()
    assert [row["provider"] for row in rows] == providers.calls
    assert sum(row["attempt"] == 1 for row in rows) == 1041
    assert sum(bool(row["failure_status"]) for row in rows) == len(rows) - 1040 > 2
