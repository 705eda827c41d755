"""A router that follows a policy in a bucket."""

import subprocess
import sys

import pytest

import gvss as api
from tests.markets import routed
from tests.store import servers

URL = "s3://models/router/policy.json"
# As under gunicorn --preload: the router is made, and has read the bucket, before the fork.
WORKER = f"""import os, signal, time, gvss
router = gvss.Router("logs", {URL!r}, ["A", "B"], reload_every=0.05)
first = router.choose().policy_version
if not os.fork():
    signal.alarm(100)
    print(first, flush=True)
    while (later := router.choose().policy_version) == first:
        time.sleep(0.02)
    print(later, flush=True)
    os._exit(0)
os.wait()"""


@pytest.mark.slow
def test_a_forked_worker_picks_up_what_is_published(gvss, monkeypatch):
    pytest.importorskip("obstore"), pytest.importorskip("moto")

    def publish(seed):
        gvss.ingest(routed(100, seed=seed))
        return gvss.json("fit", "policy", "--publish", URL)["models"][0]["id"]

    for name in servers.inherited_settings():
        monkeypatch.delenv(name)
    with servers.moto("models") as port:
        for name, value in servers.settings(port).items():
            monkeypatch.setenv(name, value)
        status = api.Router("logs", URL, ["A", "B"]).status()
        assert (status.policy_version, status.policy_error) == ("uniform", None)
        first = publish(0)
        with subprocess.Popen([sys.executable, "-c", WORKER], stdout=subprocess.PIPE, text=True) as worker:
            assert worker.stdout.readline().strip() == first
            assert publish(1) == worker.stdout.readline().strip()


def test_a_missing_extra_is_an_error_at_the_start(gvss, monkeypatch, tmp_path):
    (tmp_path / "obstore.py").write_text("raise ImportError")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(api.GvssError, match=r"gvss\[cloud\]"):
        api.Router("logs", URL, ["A"])
