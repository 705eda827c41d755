"""Each fault of a bucket is named for what it is. The service is a stub on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from gvss_cli.core.errors import InputError
from gvss_cli.core.locations import located
from gvss_cli.store.storage import storage_at
from tests.store import servers
from tests.store.helpers import saved

pytest.importorskip("obstore", reason="the cloud extra is not installed")


@pytest.fixture
def service(gvss, monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_response(200)
            self.send_header("Content-Length", len(server.reply))
            self.end_headers()
            self.wfile.write(server.reply)

        do_PUT = do_POST

        def log_message(self, *arguments):
            pass

    for name in servers.inherited_settings():
        monkeypatch.delenv(name)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.reply, settings = b"", servers.settings(server.server_port)
        for name, value in (settings | {"GOOGLE_BASE_URL": settings["AWS_ENDPOINT_URL"]}).items():
            monkeypatch.setenv(name, value)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_no_right_to_delete(service):
    service.reply = (
        b"<DeleteResult><Error><Key>k</Key><Code>AccessDenied</Code><Message/></Error></DeleteResult>"
    )
    with pytest.raises(InputError, match="no right to delete s3://images/k"):
        storage_at(located("s3://images")).delete(["k"])


def test_a_reply_that_is_not_a_bucket_s(service):
    with pytest.raises(InputError, match=r"failed \(Metadata\). Check AWS_ENDPOINT_URL"):
        storage_at(located("s3://images")).put("k", b"")


@pytest.mark.parametrize(
    ("content", "words"),
    [({"type": "external_account"}, "keyless credentials"), ({}, "missing or malformed")],
)
def test_google_s_credentials(gvss, service, monkeypatch, content, words):
    monkeypatch.setenv(
        "GOOGLE_APPLICATION_CREDENTIALS", str(saved("keys.json", json.dumps(content)).resolve())
    )
    assert words in gvss("status", "--store", "gs://images/store", code=4).err
