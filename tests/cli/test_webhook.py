"""--webhook, against a server on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

import gvss as api
from tests.logs import suite

SECRET = "T000/s3cret"


@pytest.fixture
def chat(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            server.may_answer.wait()
            self.do_GET(server.first.pop(0) if server.first else server.status)

        def do_GET(self, status=200):
            self.send_response(status)
            self.send_header("Location", "/moved")
            if server.retry_after:
                self.send_header("Retry-After", server.retry_after)
            self.end_headers()

        def log_message(self, *arguments):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.status, server.may_answer = [], 200, threading.Event()
        server.first, server.retry_after, server.pauses = [], None, []
        monkeypatch.setattr(
            "gvss_cli.api.webhook.time", SimpleNamespace(sleep=server.pauses.append, time=lambda: 0)
        )
        server.url = f"http://127.0.0.1:{server.server_port}/{SECRET}"
        server.may_answer.set()
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.may_answer.set()
        server.shutdown()


@pytest.fixture
def versions(gvss):
    cell = "<!channel> & *all*"
    gvss.ingest(suite("1", [1] * 200, cell) + suite("2", [1] * 200, cell) + suite("3", [0] * 200, cell))


def test_only_what_needs_attention_is_posted(gvss, versions, chat, monkeypatch):
    gvss("drift-test", "flux@1", "flux@2", "--webhook", chat.url, code=0)
    assert not chat.posts
    monkeypatch.setenv("GVSS_WEBHOOK", chat.url)
    gvss("drift-test", "flux@1", "flux@3", "--quiet", code=1)
    gvss("audit", "--store", "<!here>", code=4)
    verdict, error = chat.posts
    assert verdict["text"].startswith("gvss drift-test (exit 1): FAIL: flux@3 is worse")
    assert verdict["blocks"][0]["text"] == {"type": "plain_text", "text": verdict["text"], "emoji": False}
    assert "no store at &lt;!here&gt;" in error["text"] and "<!" not in json.dumps(chat.posts)


@pytest.mark.parametrize("fault", [404, 302, "silent", "closed", "malformed", "no scheme"])
def test_a_failed_post_leaves_the_verdict_and_keeps_the_secret(gvss, versions, chat, monkeypatch, fault):
    url = {"malformed": f"{chat.url} x", "no scheme": SECRET}.get(fault, chat.url)
    if fault == "silent":
        monkeypatch.setattr("gvss_cli.api.webhook.TIMEOUT_SECONDS", 0.2)
        chat.may_answer.clear()
    elif fault == "closed":
        chat.shutdown()
        chat.server_close()
    elif isinstance(fault, int):
        chat.status = fault
    result = gvss("drift-test", "flux@1", "flux@3", "--webhook", url, code=1)
    assert "FAIL" in result.out and "Nothing was posted" in result.err
    assert "s3cret" not in result.out + result.err


def test_from_python(gvss, versions, chat):
    result = api.open().drift_test("flux@1", "flux@3")
    result.write(webhook=chat.url)
    assert "FAIL" in chat.posts[0]["text"]
    chat.status = 500
    with pytest.raises(api.InputError, match="status 500"):
        result.write(webhook=chat.url)
    assert chat.pauses == [1, 2, 4, 8]


@pytest.mark.parametrize(
    ("retry_after", "pauses"),
    [(None, [1, 2]), ("7", [7, 7]), ("Thu, 01 Jan 1970 00:00:30 GMT", [30, 30]), ("soon", [1, 2])],
)
def test_a_busy_server_gets_the_alarm_later(gvss, versions, chat, retry_after, pauses):
    chat.first, chat.retry_after = [429, 503], retry_after
    result = gvss("drift-test", "flux@1", "flux@3", "--webhook", chat.url, code=1)
    assert (len(chat.posts), chat.pauses) == (3, pauses) and "Nothing was posted" not in result.err


def test_a_job_does_not_wait_an_hour_for_its_chat(gvss, versions, chat):
    chat.status, chat.retry_after = 429, "3600"
    assert (
        "a wait of 3,600 seconds" in gvss("drift-test", "flux@1", "flux@3", "--webhook", chat.url, code=1).err
    )
    assert (len(chat.posts), chat.pauses) == (1, [])


def test_a_post_names_files_without_their_folders(gvss, chat):
    folder = Path("home of ada/runs").resolve()
    folder.mkdir(parents=True)
    old, new = (
        gvss.write(
            [{"prompt_id": i, "reward": reward, "task_cell": "a/b"} for i in range(200)], folder / name
        )
        for name, reward in (("old.jsonl", 1), ("new.jsonl", 0))
    )
    gvss("drift-test", "--baseline", old, "--candidate", new, "--webhook", chat.url, code=1)
    gvss("audit", "--store", folder / "no/such/store", "--webhook", chat.url, code=4)
    assert "FAIL: new.jsonl is worse than old.jsonl" in chat.posts[0]["text"]
    assert "no store at store." in chat.posts[1]["text"]
    assert "ada" not in json.dumps(chat.posts) and "/" not in chat.posts[1]["text"]
