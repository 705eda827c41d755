"""Simulated image providers on loopback, with OpenAI's API. Each has its name in the path."""

import json
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CELLS = '[[cells]]\nname = "text"\nprompt = "sign"\n'
PROMPTS = {"text": "a shop sign", "other": "a cat"}


class Providers(ThreadingHTTPServer):
    """An image's URL is its provider's name. `down` holds those that fail, and `slow` those that take a second.

    Those in `streaming` answer with events, and those also in `cut` never send the last.
    """

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.down, self.slow, self.calls = set(), set(), []
        self.streaming, self.cut = set(), set()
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
        body, kind = json.dumps(reply).encode(), "application/json"
        if name in self.server.streaming and not is_down:
            body, kind = self._events(name), "text/event-stream"
        # A client may have given up.
        with suppress(ConnectionError):
            self.send_response(503 if is_down else 200)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            # Else OpenAI's client tries again by itself, after a pause.
            self.send_header("X-Should-Retry", "false")
            self.end_headers()
            self.wfile.write(body)

    def _events(self, name):
        call = "image_edit" if self.path.endswith("edits") else "image_generation"
        steps = ["partial_image"] if name in self.server.cut else ["partial_image", "completed"]
        events = ({"type": f"{call}.{step}", "b64_json": "AAAA", "created_at": 1} for step in steps)
        return "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()

    def log_message(self, *_):
        pass
