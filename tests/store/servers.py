"""S3 services on loopback: MinIO, moto, and a proxy in front of either that counts requests and misbehaves."""

import http.client
import os
import random
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY, SECRET = "dummy-access-key", "dummy-secret-key"
_NOT_INHERITED = ("AWS_", "GOOGLE_", "AZURE_", "MINIO_", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")


def inherited_settings():
    """The variables that could send a client to someone's real account."""
    return [name for name in os.environ if name.upper().startswith(_NOT_INHERITED)]


def settings(port):
    """With keys and an endpoint, no client looks for either anywhere else."""
    return {
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
    }


@contextmanager
def closed_port():
    """Bound, so that no one else takes it, but not listening."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def make_bucket(port, name):
    from botocore.auth import S3SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    request = AWSRequest("PUT", f"http://127.0.0.1:{port}/{name}")
    S3SigV4Auth(Credentials(KEY, SECRET), "s3", "us-east-1").add_auth(request)
    return _ask(port, "PUT", f"/{name}", b"", dict(request.headers))[0] == 200


def minio_program():
    return shutil.which(os.environ.get("MINIO", "minio"))


@contextmanager
def minio(folder, bucket):
    """Gives its port."""
    own = {
        "MINIO_ROOT_USER": KEY,
        "MINIO_ROOT_PASSWORD": SECRET,
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
    }
    command = [minio_program(), "server", folder / "data", "--certs-dir", folder / "certs", "--address"]
    with _serving(lambda port: [*command, f"127.0.0.1:{port}"], own | {"HOME": str(folder)}, bucket) as port:
        yield port


@contextmanager
def moto(bucket):
    command = [sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port"]
    with _serving(lambda port: [*command, str(port)], {}, bucket) as port:
        yield port


@contextmanager
def _serving(command, variables, bucket):
    with closed_port() as port:
        pass
    environment = {name: os.environ[name] for name in os.environ.keys() - inherited_settings()}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command(port), env=environment | settings(port) | variables, **quiet) as server:
        try:
            deadline = time.monotonic() + 90
            while True:
                with suppress(OSError):
                    if make_bucket(port, bucket):
                        break
                assert server.poll() is None and time.monotonic() < deadline, "the server did not start"
                time.sleep(0.1)
            yield port
        finally:
            server.kill()


def _ask(port, method, path, body, headers):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        connection.request(method, path, body, headers)
        reply = connection.getresponse()
        return reply.status, reply.getheaders(), reply.read()
    finally:
        connection.close()


class Proxy(ThreadingHTTPServer):
    """`fate(method, path)` may say to drop the "request", to drop the "reply", or to "ignore the condition"."""

    request_queue_size = 128

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), _Forwarder)
        self.upstream, self.port = upstream, self.server_address[1]
        self.requests, self.dropped = [], 0
        self.fate = lambda method, path: None
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def drop_at_random(self, share):
        rng = random.Random(0)
        self.fate = lambda *_: rng.choices(
            ["reply", "request", None], [0.75 * share, 0.25 * share, 1 - share]
        )[0]

    def handle_error(self, *_):
        """Clients are killed on purpose."""


class _Forwarder(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def forward(self):
        proxy, headers = self.server, {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        proxy.requests.append((self.command, self.path))
        fate = proxy.fate(self.command, self.path)
        if fate != "request":
            status, reply_headers, content = _ask(proxy.upstream, self.command, self.path, body, headers)
        if fate in ("request", "reply"):
            proxy.dropped += 1
            self.close_connection = True
            return
        if fate == "ignore the condition" and status == 412:
            status, reply_headers, content = 200, [("ETag", '"0"')], b""
        self.send_response_only(status)
        for name, value in reply_headers:
            if name.lower() not in ("connection", "transfer-encoding", "content-length"):
                self.send_header(name, value)
        sizes = [value for name, value in reply_headers if name.lower() == "content-length"]
        self.send_header("Content-Length", sizes[0] if sizes else len(content))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward
