"""Simulated image providers on loopback, with OpenAI's API. Each has its name in the path."""

import json
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CELLS = '[[cells]]\nname = "text"\nprompt = "sign"\n'
PROMPTS = {"text": "a shop sign", "other": "a cat"}


class Providers(ThreadingHTTPServer):
    """An image's URL is its provider's name. `down` holds those that fail, and `slow` those that take a second."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.down, self.slow, self.calls = set(), set(), []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def url(self, name):
        return f"http://127.0.0.1:{self.server_address[1]}/{name}"

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        name = self.path.split("/")[1]
        self.rfile.read(int(self.headers["content-length"]))
        self.server.calls.append(name)
        time.sleep(name in self.server.slow)
        is_down = name in self.server.down
        reply = {"error": {"message": "down"}} if is_down else {"created": 1, "data": [{"url": name}]}
        body = json.dumps(reply).encode()
        # A client may have given up.
        with suppress(ConnectionError):
            self.send_response(503 if is_down else 200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            # Else OpenAI's client tries again by itself, after a pause.
            self.send_header("X-Should-Retry", "false")
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass
