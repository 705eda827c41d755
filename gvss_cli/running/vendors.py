"""Hosted models through LiteLLM: what a call may cost, and whose fault it is when one goes wrong."""

import base64
import math
import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from threading import local
from typing import Any
from urllib.parse import urlsplit

from gvss_cli.core.errors import InputError, UsageError, extra
from gvss_cli.core.results import Json
from gvss_cli.core.runs import Refused
from gvss_cli.core.settings import ModelSettings
from gvss_cli.running.budget import CallFailed, Price, RateLimited, Reply
from gvss_cli.running.functions import digest, public, without_keys

# OpenAI has no seed, and refuses a request that gives one.
_TAKE_SEEDS = ("fal_ai", "replicate", "black_forest_labs", "stability")
_TIMEOUT_SECONDS = 300
_DOWNLOAD_TRIES = 3
# Tokens, usual and at most. A small model such as gpt-4o-mini counts 25,000 for a picture of 1,024 pixels square.
_PICTURE_IN, _PICTURE_OUT, _PROMPT = (1_000, 30_000), (4_000, 16_000), (50, 8_000)
# A model that gives no probabilities may reason before it answers.
_ANSWER = (1, 1_000)
_MEGAPIXEL = 1024 * 1024

# LiteLLM's classes of exception do not tell these apart, so they go by the vendors' codes and words.
_NO_MONEY = re.compile(
    r"billing_\w+|insufficient.(quota|credit|balance|funds)|(exhausted|credit).balance|spend.limit",
    re.IGNORECASE,
)
_REFUSAL = re.compile(
    r"\b(moderation_blocked|content_policy_violation|content_filter|ContentPolicyViolationError)\b|"
    r"NSFW content|\(E005\)|flagged as sensitive|Content Moderated"
)


class Vendor:
    """One hosted model, as a painter or as a judge. `price` is the user's, and overrules LiteLLM's list."""

    def __init__(self, name: str, call: str, model: ModelSettings, price: Price | None) -> None:
        if "/" not in call:
            raise UsageError(
                "bad_option",
                f"'{call}' is not under [models] in gvss.toml, nor VENDOR/MODEL, python:FILE:FUNCTION or folder:PATH.",
            )
        self._litellm, self._name, self._call, self._price = _litellm(), name, call, price
        self._vendor, _, self._model = call.partition("/")
        # LiteLLM reads OPENAI_API_BASE for a judge but not for an image, which would then go to OpenAI itself.
        variables = ("OPENAI_BASE_URL", "OPENAI_API_BASE") if self._vendor == "openai" else ()
        api_base = model.api_base or next(filter(None, map(os.environ.get, variables)), None)
        self._parameters, self._seen = dict(model.parameters), local()
        self._shared = {
            "model": call,
            "api_base": api_base,
            "timeout": _TIMEOUT_SECONDS,
            "max_retries": 0,
        }
        if self._vendor not in self._litellm.provider_list:
            raise UsageError("bad_option", f"LiteLLM knows no vendor '{self._vendor}'. Write VENDOR/MODEL.")
        if self._parameters.get("n", 1) != 1 or self._parameters.get("num_images", 1) != 1:
            raise UsageError(
                "bad_config", f"{name} is to make one image for each call. For more, use --repeats."
            )
        self.takes_seed = self._vendor in _TAKE_SEEDS or "seed" in self._parameters
        self.settings = digest(call, api_base, public(model.parameters))
        self._asks_for_probabilities, self._has_given_probabilities = True, False

    def image_price(self) -> Price:
        if self._price:
            return self._price
        listed = self._listed
        tiers = [
            cost for key, cost in listed.items() if re.match("(out|in)put_cost_per_image(?!_token)", key)
        ]
        per_pixel = max(listed.get(f"{way}put_cost_per_pixel", 0) for way in ("in", "out"))
        sizes = re.findall(r"(\d+)\s*x\s*(\d+)", str(self._parameters.get("size", "")))
        # Vendors round up to whole megapixels, and a size may be given in a way of their own.
        pixels = max([int(wide) * int(high) for wide, high in sizes], default=_MEGAPIXEL)
        most_pixels = (
            math.ceil(pixels / _MEGAPIXEL) * _MEGAPIXEL if sizes or not self._parameters else 4 * pixels
        )
        if tiers or per_pixel:
            usual = per_pixel * pixels or listed.get("output_cost_per_image") or max(tiers)
            return Price(usual, max([*tiers, per_pixel * most_pixels]))
        out = listed.get("output_cost_per_image_token") or listed.get("output_cost_per_token")
        return self._by_the_token(_PROMPT, _PICTURE_OUT, out, "one image")

    def question_price(self) -> Price:
        rate = self._listed.get("output_cost_per_token")
        return self._price or self._by_the_token(_PICTURE_IN, _ANSWER, rate, "one call")

    def draw(self, prompt: str, seed: int) -> Reply[bytes | str]:
        """A picture's bytes, or the kind of failure."""
        own: Json = {"prompt": prompt} | ({"seed": seed} if self.takes_seed else {})
        own |= {"client": self._fal_client} if self._vendor == "fal_ai" else {}
        began, self._seen.is_flagged = time.perf_counter(), False
        try:
            response = self._called(self._litellm.image_generation, self._shared | self._parameters | own)
        except Refused:
            return Reply("refused", seconds=time.perf_counter() - began)
        seconds, cost = time.perf_counter() - began, self._cost_of(response)
        image = next(iter(response.data or ()), None)
        if self._seen.is_flagged:
            return Reply("flagged", cost, seconds)
        if image and not image.b64_json and image.url and not image.url.startswith("data:"):
            return Reply(self._downloaded(image.url), cost, seconds)
        with suppress(ValueError):
            encoded = (image.b64_json or image.url or "") if image else ""
            return Reply(base64.b64decode(encoded.rpartition(",")[2]), cost, seconds)
        return Reply(b"", cost, seconds)

    def ask(self, png: bytes, question: str) -> Reply[tuple[float | None, bool]]:
        """The probability of yes, and whether it is that and not merely the answer. None if it says neither."""
        picture = {
            "type": "image_url",
            "image_url": {"url": "data:image/png;base64," + base64.b64encode(png).decode()},
        }
        text = {"type": "text", "text": f"{question} Answer Yes or No."}
        own: Json = {"messages": [{"role": "user", "content": [picture, text]}], "drop_params": True}
        asks = self._asks_for_probabilities
        own |= {"logprobs": True, "top_logprobs": 20} if asks else {}
        own["max_completion_tokens"] = _ANSWER[0] if asks else _ANSWER[1]
        try:
            response = self._called(self._litellm.completion, self._shared | own | self._parameters)
        except Refused:
            return Reply((None, asks))
        except CallFailed as fault:
            if asks and re.search("logprobs|max_(completion_|output_)?tokens", str(fault)):
                self._asks_for_probabilities = False
                return self.ask(png, question)
            raise
        if not (choice := next(iter(response.model_dump()["choices"]), None)):
            raise CallFailed("Its reply was empty.")
        tokens = (choice.get("logprobs") or {}).get("content") or [{}]
        if top := tokens[0].get("top_logprobs"):
            self._has_given_probabilities = True
            yes, no = (
                sum(math.exp(item["logprob"]) for item in top if _first_word(item["token"]) == word)
                for word in ("yes", "no")
            )
            return Reply((yes / (yes + no) if yes + no >= 0.5 else None, True), self._cost_of(response))
        score = {"yes": 1.0, "no": 0.0}.get(_first_word(choice["message"].get("content") or ""))
        if score is None and asks and not self._has_given_probabilities:
            self._asks_for_probabilities = False
            raise CallFailed("It gave neither probabilities nor an answer.")
        return Reply((score, False), self._cost_of(response))

    @cached_property
    def _listed(self) -> dict[str, float]:
        known = self._litellm.model_cost
        entry = known.get(self._call) or known.get(self._model) or {}
        if self._call not in known and not str(entry.get("litellm_provider")).startswith(self._vendor):
            return {}
        return {
            key: cost
            for key, cost in entry.items()
            if "cost" in key and isinstance(cost, int | float) and cost
        }

    def _by_the_token(
        self, sent: tuple[int, int], made: tuple[int, int], rate: float | None, what: str
    ) -> Price:
        if not rate:
            raise UsageError(
                "no_price",
                f"The price of {self._call} is not known, so the budget cannot be kept. Give what {what} costs, "
                f"with --price {self._name}=DOLLARS.",
            )
        rate_in = self._listed.get("input_cost_per_token", 0)
        return Price(
            *(
                rate_in * tokens_in + rate * tokens_out
                for tokens_in, tokens_out in zip(sent, made, strict=True)
            )
        )

    def _cost_of(self, response: Any) -> float | None:
        return self._price.most if self._price else response._hidden_params.get("response_cost") or None

    def _called(self, function: Callable[..., Any], arguments: Json) -> Any:
        try:
            return function(**arguments)
        except Exception as error:
            raise self._blamed(error) from None

    def _blamed(self, error: Exception) -> Exception:
        headers, status = getattr(error, "litellm_response_headers", None), getattr(error, "status_code", 500)
        told, cause = f"{type(error).__name__} {error}", error.__cause__ or error.__context__
        # Only the causes keep OpenAI's code, Replicate's own status and, in older releases, the headers.
        while cause:
            headers = headers or getattr(getattr(cause, "response", None), "headers", None) or None
            status = getattr(cause, "status_code", status)
            told, cause = f"{told} {getattr(cause, 'body', '')}", cause.__cause__ or cause.__context__
        message = without_keys(re.sub(r"^(\S+(Error|Exception)(:| -) )+", "", str(error)), self._parameters)
        message = f"{message.rstrip('.')}."
        if status == 402 or _NO_MONEY.search(told):
            return InputError("no_credit", f"The account for {self._call} has no credit left: {message}")
        if status == 429:
            return RateLimited(f"{self._call} is still rate-limited: {message}", _retry_after(headers or {}))
        if _REFUSAL.search(told) and status != 401:
            return Refused()
        if status in (401, 403):
            return InputError("wrong_key", f"{self._call} did not accept the key: {message}")
        if status == 404:
            return InputError("call_failed", f"{self._call} was not found: {message}")
        return CallFailed(message, None if headers is None else status)

    def _downloaded(self, url: str) -> bytes:
        """At once, since such addresses expire. One that has is no fault of the model's, so it draws again."""
        import httpx

        for attempt in range(_DOWNLOAD_TRIES):
            time.sleep(attempt / 2)
            try:
                return bytes(self._http.get(url).raise_for_status().content)
            except (httpx.HTTPError, httpx.InvalidURL) as error:
                fault = without_keys(str(error).partition("\n")[0])
        raise CallFailed(f"its picture could not be downloaded: {fault}.", None)

    @cached_property
    def _http(self) -> Any:
        import httpx

        return httpx.Client(timeout=_TIMEOUT_SECONDS, follow_redirects=True)

    @cached_property
    def _fal_client(self) -> Any:
        """For a fal model that it has no code for, LiteLLM leaves the model out of the address and drops the flag."""
        import httpx
        from litellm.llms.custom_httpx.http_handler import HTTPHandler

        def address(request: Any) -> None:
            if not urlsplit(str(request.url)).path.strip("/"):
                request.url = request.url.copy_with(path=f"/{self._model}")

        def read_flag(response: Any) -> None:
            self._seen.is_flagged = bool(re.search(rb'"has_nsfw_concepts":\s*\[\s*true', response.read()))

        hooks: Json = {"request": [address], "response": [read_flag]}
        return HTTPHandler(client=httpx.Client(timeout=_TIMEOUT_SECONDS, event_hooks=hooks))


def _litellm() -> Any:
    # Otherwise it fetches its price list from the network as it is imported.
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    try:
        import litellm
    except ImportError:
        raise UsageError("missing_extra", f"A hosted model or judge needs {extra('litellm')}") from None
    litellm.suppress_debug_info = True
    return litellm


def _first_word(text: str) -> str:
    return next(iter(re.findall(r"[a-z]+", text.lower())), "")


def _retry_after(headers: Any) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            return unit * float(headers[name])
    return None
