"""A mock on loopback that answers as OpenAI, fal and Replicate do. Words in a prompt make it refuse or fail."""

import base64
import io
import json
import math
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from PIL import Image

KEY = "sk-mock-5ecret0123456789"
KEYS = dict.fromkeys(("OPENAI_API_KEY", "FAL_AI_API_KEY", "REPLICATE_API_KEY"), KEY)


def png(shade):
    encoded = io.BytesIO()
    Image.new("L", (16, 16), shade).save(encoded, "png")
    return encoded.getvalue()


class Vendors(ThreadingHTTPServer):
    """A model with `dim` in its name draws darker pictures, and the judge says yes with a picture's brightness."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.tries, self.files, self.lock = [], Counter(), {}, threading.Lock()
        self.delay, self.url_life, self.outage = 0, 5, None
        # "given", "ignored" or "refused".
        self.logprobs = "given"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def bodies(self, part):
        return [body for path, body, _ in self.requests if part in path]

    def hosted(self, content, life=None):
        with self.lock:
            name = f"/files/{len(self.files)}.png"
            self.files[name] = content, time.monotonic() + (self.url_life if life is None else life)
        return self.url + name


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def reply(self, status, body, **headers):
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {
            "Content_Type": "application/json",
            "Content_Length": len(content),
            **headers,
        }.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(content)

    def do_GET(self):
        content, expires = self.server.files.get(self.path, (b"", 0))
        self.reply(*((200, content) if time.monotonic() < expires else (404, {"detail": "Expired"})))

    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        is_chat = "messages" in body
        prompt = body["messages"][-1]["content"][-1]["text"] if is_chat else body.get("input", body)["prompt"]
        with server.lock:
            server.requests.append((self.path, body, time.monotonic()))
            server.tries[self.path, body.get("model"), prompt] += 1
            tries = server.tries[self.path, body.get("model"), prompt]
        given = self.headers["Authorization"].split()[-1]
        if given != KEY:
            return self.reply(
                401, {"error": {"message": f"Incorrect API key: {given}", "code": "invalid_api_key"}}
            )
        if server.outage and (failure := server.outage(len(server.requests))):
            return self.reply(*failure)
        if "busy" in prompt and tries == 1:
            error = {"error": {"message": "Slow down", "code": "rate_limit_exceeded"}}
            return self.reply(429, error, Retry_After=1)
        time.sleep(server.delay + 0.3 * ("slow" in prompt and not is_chat))
        if is_chat:
            return self.judge(body, prompt)
        if "cursed" in prompt or ("flaky" in prompt and tries == 1):
            return self.reply(500, {"error": {"message": "Internal error"}})
        content = (
            b"<html>"
            if "garbled" in prompt
            else png(60 if "dim" in self.path + str(body.get("model")) else 220)
        )
        life = 0 if "expired" in prompt and tries == 1 else None
        if self.path.endswith("/images/generations"):
            return self.openai(body, prompt, content)
        draw = self.replicate if self.path.endswith("/predictions") else self.fal
        return draw(body, prompt, server.hosted(content, life))

    def openai(self, body, prompt, content):
        error = {"type": "image_generation_user_error"}
        if "seed" in body:
            return self.reply(
                400, {"error": error | {"message": "Unknown parameter: seed", "code": "unknown"}}
            )
        if "forbidden" in prompt or "flagged" in prompt:
            return self.reply(400, {"error": error | {"message": "Rejected", "code": "moderation_blocked"}})
        details = {"text_tokens": 10, "image_tokens": 0}
        usage = {
            "input_tokens": 10,
            "output_tokens": 1000,
            "total_tokens": 1010,
            "input_tokens_details": details,
        }
        return self.reply(
            200, {"created": 1, "data": [{"b64_json": base64.b64encode(content).decode()}], "usage": usage}
        )

    def fal(self, body, prompt, url):
        if "forbidden" in prompt:
            return self.reply(422, {"detail": [{"msg": "Flagged", "type": "content_policy_violation"}]})
        flags = {"seed": body.get("seed"), "has_nsfw_concepts": ["flagged" in prompt]}
        return self.reply(200, {"images": [{"url": url, "width": 1024, "height": 1024}], **flags})

    def replicate(self, body, prompt, url):
        if "forbidden" in prompt or "flagged" in prompt:
            return self.reply(201, {"id": "p", "status": "failed", "error": "NSFW content detected. (E005)"})
        return self.reply(201, {"id": "p", "status": "succeeded", "output": [url], "input": body["input"]})

    def judge(self, body, prompt):
        if "puzzling" in prompt:
            return self.reply(500, {"error": {"message": "Internal error"}})
        if body.get("logprobs") and self.server.logprobs == "refused":
            return self.reply(
                400, {"error": {"message": "Unsupported parameter: 'logprobs'", "param": "logprobs"}}
            )
        encoded = body["messages"][-1]["content"][0]["image_url"]["url"].partition(",")[2]
        yes = Image.open(io.BytesIO(base64.b64decode(encoded))).convert("L").getpixel((0, 0)) / 255
        chances = {"Yes": 0.6 * yes, " yes": 0.3 * yes, "No": 0.9 * (1 - yes), "The": 0.1}
        top = [
            {"token": token, "logprob": math.log(chance), "bytes": None} for token, chance in chances.items()
        ]
        logprobs = {"content": [top[0] | {"top_logprobs": top}]}
        choice = {
            "index": 0,
            "finish_reason": "stop",
            "message": {"role": "assistant", "content": "Yes." if yes > 0.5 else "No."},
            "logprobs": logprobs if body.get("logprobs") and self.server.logprobs == "given" else None,
        }
        usage = {"prompt_tokens": 800, "completion_tokens": 1, "total_tokens": 801}
        reply = {"id": "c", "object": "chat.completion", "created": 1, "model": body["model"]}
        return self.reply(200, reply | {"choices": [choice], "usage": usage})
