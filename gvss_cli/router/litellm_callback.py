"""LiteLLM's hooks, which choose each image's deployment with a Router and log what comes of it.

LiteLLM awaits the hooks of a request, over all its retries and fallbacks, in that request's own context. So a
context variable carries the attempt from one hook to the next, where no client can forge or share it.
"""

import os
import sys
import time
from collections.abc import AsyncIterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache, wraps
from typing import TYPE_CHECKING, Any, Self

from gvss_cli.core.errors import UsageError, extra, suggest
from gvss_cli.core.names import Versioned
from gvss_cli.router import litellm_requests as requests
from gvss_cli.router.choice import Choice
from gvss_cli.router.litellm_gateway import candidates, filter_each_pick
from gvss_cli.router.litellm_requests import Arguments, Deployment
from gvss_cli.router.offers import NoProviderError
from gvss_cli.router.reports import Reports
from gvss_cli.router.router import Router
from gvss_cli.store.schema import FALSE_WORDS, TRUE_WORDS

if TYPE_CHECKING:
    # So that the check of types gives one answer, with the extra or without.
    litellm: Any

    class CustomLogger: ...

else:
    try:
        import litellm
        from litellm.integrations.custom_logger import CustomLogger
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"{error}. This needs {extra('litellm')}", name=error.name) from None

ID_HEADER, _ID_KEY = "x-gvss-id", "gvss_id"
_ROUTED = ("aimage_generation", "aimage_edit")
# LiteLLM refused the chosen deployment before it was called, as for a rate limit.
_NOT_CALLED = "not_called"


@dataclass
class _Request:
    """What LiteLLM does not tell its filters: the prompt, and which of its Routers is asking."""

    arguments: Arguments
    gateway: Any
    # The one that the gateway is attached to.
    callback: "Callback | None" = None
    # Each callback's latest. The proxy sends an edit from another task than the one that answers it.
    attempts: "dict[str, _Attempt | None]" = field(default_factory=dict)
    # Why the gateway did not say which deployments are left.
    fault: str = ""


@dataclass
class _Attempt:
    choice: Choice
    trace: object
    is_sent: bool = False
    # A stream ends after its call has returned, and only LiteLLM's log events tell how.
    is_streaming: bool = False
    is_over: bool = False
    has_succeeded: bool = False
    start: float = field(default_factory=time.perf_counter)


_request: ContextVar[_Request | None] = ContextVar("gvss_request", default=None)
_is_rehearsal: ContextVar[bool] = ContextVar("gvss_rehearsal", default=False)


def choice_id(response: Any) -> str | None:
    """The id to give `Router.feedback` for a response or a stream; None if gvss did not log it."""
    found: str | None = getattr(response, "_hidden_params", {}).get(_ID_KEY)
    return found


class Callback(CustomLogger):
    """Routes among the deployments whose `model_info.gvss`, or else whose model, is one of the router's providers."""

    def __init__(self, router: Router) -> None:
        super().__init__()
        lineup = router._lineup
        self._names = frozenset([*lineup.providers, *lineup.canaries])
        if not lineup.providers:
            raise UsageError(
                "no_providers", "Give the router its providers, by the names of LiteLLM's deployments."
            )
        for name in self._names:
            if sum(name.covers(other) for other in self._names) > 1:
                raise UsageError("bad_option", f"{name} has several versions. Write each as NAME@VERSION.")
        self.router, self._reports = router, Reports()
        # LiteLLM takes two callbacks for one, unless a public attribute tells them apart.
        self.instance = f"gvss_{os.urandom(8).hex()}"
        # For a request whose start is not seen.
        self._loose_attempt: ContextVar[_Attempt | None] = ContextVar("gvss_attempt", default=None)

    def attach(self, gateway: Any) -> Self:
        """Serve a `litellm.Router`. Its calls for images are wrapped, since no hook is given the prompt."""
        self._register()
        for name in _ROUTED:
            setattr(gateway, name, self._wrapped(gateway, getattr(gateway, name)))
        return self

    async def async_filter_deployments(
        self,
        model: str,
        healthy_deployments: list[Deployment],
        messages: object,
        request_kwargs: Arguments | None = None,
        parent_otel_span: object = None,
    ) -> list[Deployment]:
        with self._never_failing():
            arguments = request_kwargs or {}
            is_image = _request.get() or messages == requests.PLACEHOLDER or requests.is_edit(arguments)
            if is_image and not _is_rehearsal.get():
                return await self._chosen(model, healthy_deployments, messages, arguments)
        return healthy_deployments

    async def async_pre_call_deployment_hook(self, kwargs: Arguments, call_type: Any) -> None:
        with self._never_failing():
            if _is_image(call_type) and (name := requests.called(kwargs)):
                self._begin(name, kwargs)

    async def async_post_call_success_deployment_hook(
        self, request_data: Arguments, response: Any, call_type: Any
    ) -> None:
        with self._never_failing():
            if _is_image(call_type):
                self._deliver(response)

    async def async_post_call_failure_deployment_hook(
        self, request_data: Arguments, exception: Exception, call_type: Any, fallback_depth: int | None = None
    ) -> None:
        if _is_image(call_type):
            self._end(self._attempt, exception)

    async def async_log_success_event(
        self, kwargs: Arguments, response_obj: Any, start_time: datetime, end_time: datetime
    ) -> None:
        """LiteLLM gives 0 for a price that it does not know."""
        with self._never_failing():
            if attempt := kwargs.get(self.instance):
                self._end(attempt, None)
                self.router.record(attempt.choice, cost=kwargs.get("response_cost") or None)

    async def async_log_failure_event(
        self, kwargs: Arguments, response_obj: Any, start_time: datetime, end_time: datetime
    ) -> None:
        with self._never_failing():
            if (attempt := kwargs.get(self.instance)) and attempt.is_streaming:
                self._end(attempt, kwargs.get("exception") or "failure")

    def log_success_event(
        self, kwargs: Arguments, response_obj: Any, start_time: datetime, end_time: datetime
    ) -> None:
        self._log_sync_call(kwargs, end_time.timestamp() - start_time.timestamp(), None)

    def log_failure_event(
        self, kwargs: Arguments, response_obj: Any, start_time: datetime, end_time: datetime
    ) -> None:
        self._log_sync_call(
            kwargs, end_time.timestamp() - start_time.timestamp(), kwargs.get("exception") or "failure"
        )

    async def async_pre_call_hook(
        self, user_api_key_dict: object, cache: object, data: Arguments, call_type: str
    ) -> None:
        """The proxy calls this and the next two. The prompt is read later, when guardrails have had their say."""
        gateway = getattr(sys.modules.get("litellm.proxy.proxy_server"), "llm_router", None)
        is_image = call_type in ("image_generation", *_ROUTED)
        _request.set(_Request(data, gateway) if is_image else None)
        if is_image and gateway:
            with self._never_failing():
                filter_each_pick(gateway, _request.get)

    async def async_post_call_failure_hook(
        self, request_data: Arguments, original_exception: Exception, *_: object, **__: object
    ) -> None:
        self._end(self._attempt, original_exception)

    async def async_post_call_response_headers_hook(
        self, data: Arguments, user_api_key_dict: object, response: Any, *_: object, **__: object
    ) -> dict[str, str] | None:
        self._deliver(response)
        return {ID_HEADER: logged} if (logged := choice_id(response)) else None

    def _wrapped(self, gateway: Any, call: Any) -> Any:
        call = getattr(call, "gvss_wrapped", call)

        @wraps(call)
        async def with_prompt(*positional: Any, **arguments: Any) -> Any:
            self._register()
            filter_each_pick(gateway, _request.get)
            prompt = arguments.get("prompt", next(iter(positional), None))
            request = _request.set(_Request({"prompt": prompt}, gateway, self))
            try:
                # Callers often give one dict of metadata to many requests.
                response = await call(*positional, **requests.with_own_metadata(arguments))
                self._deliver(response)
                return response
            except BaseException as error:
                self._end(self._attempt, error)
                raise
            finally:
                _request.reset(request)

        vars(with_prompt)["gvss_wrapped"] = call
        return with_prompt

    @property
    def _attempt(self) -> _Attempt | None:
        request = _request.get()
        return request.attempts.get(self.instance) if request else self._loose_attempt.get()

    @_attempt.setter
    def _attempt(self, attempt: _Attempt | None) -> None:
        if request := _request.get():
            request.attempts[self.instance] = attempt
        else:
            self._loose_attempt.set(attempt)

    async def _chosen(
        self, model: str, healthy: list[Deployment], messages: object, arguments: Arguments
    ) -> list[Deployment]:
        if not self._own(healthy):
            return healthy
        previous = self._previous(arguments)
        left = self._own(await _after_later_filters(model, healthy, messages, arguments))
        allowed = [deployment for deployment in left if not requests.is_drained(deployment)]
        available = {str(requests.name_of(deployment)) for deployment in allowed}
        # On a fallback, the metadata may still name the group before.
        described = self._described(arguments, model if previous else None)
        try:
            choice = self.router._choose_deployment(available=available, retry_of=previous, **described)
        except NoProviderError:
            # LiteLLM may still try one again, or another deployment. That is logged with no propensity.
            return healthy
        self._attempt = _Attempt(choice, arguments.get("litellm_trace_id"))
        return [deployment for deployment in allowed if _is_of(choice, requests.name_of(deployment))]

    def _register(self) -> None:
        """Checked on each request, since setting up another callback often replaces the whole list."""
        if self not in litellm.callbacks:
            litellm.callbacks.append(self)

    def _answers_for(self, name: Versioned) -> bool:
        """Only one callback may draw and log: the gateway's own, or else the last that knows the deployment."""
        if (request := _request.get()) and request.callback:
            return request.callback is self and name in self._names
        return _callbacks_knowing(name)[-1:] == [self]

    def _own(self, deployments: list[Deployment]) -> list[Deployment]:
        for deployment in deployments:
            label = (deployment.get("model_info") or {}).get(requests.LABEL)
            if label and not _callbacks_knowing(requests.name_of(deployment)):
                known = suggest(str(label), map(str, self._names))
                self._reports.warn(
                    str(label), f"The deployment '{label}' is not among the providers. {known}"
                )
        return [deployment for deployment in deployments if self._answers_for(requests.name_of(deployment))]

    def _described(self, arguments: Arguments, group: str | None) -> dict[str, Any]:
        request, described = _request.get(), requests.described(arguments, group)
        if not request and not described["cell"]:
            self._reports.warn(
                "no_prompt",
                "LiteLLM does not show a callback the prompt. Use Callback(router).attach(your_litellm_router), or "
                "give each request metadata={'task_cell': ...}.",
            )
        return described | {"prompt": request.arguments.get("prompt") if request else None}

    def _previous(self, arguments: Arguments) -> Choice | None:
        """The attempt that this one follows, if it is a retry or a fallback."""
        last = self._attempt
        # Where a request's start is not seen, its task may still hold the last attempt of an earlier one.
        is_same_trace = last and not last.has_succeeded and last.trace == arguments.get("litellm_trace_id")
        if last and (_request.get() or (is_same_trace and requests.is_retry(arguments))):
            self._end(last, _NOT_CALLED)
            return last.choice
        self._attempt = None
        return None

    def _begin(self, name: Versioned, arguments: Arguments) -> None:
        attempt, trace = self._attempt, arguments.get("litellm_trace_id")
        is_waiting = attempt and not attempt.is_sent and not attempt.is_over and attempt.trace == trace
        if not (attempt and is_waiting and _is_of(attempt.choice, name)):
            if is_waiting:
                self._end(attempt, _NOT_CALLED)
            previous = attempt.choice if attempt and is_waiting else self._previous(arguments)
            if not previous and not self._answers_for(name):
                return
            self._attempt = attempt = _Attempt(self._unchosen(name, previous, arguments), trace)
        attempt.is_sent, attempt.start = True, time.perf_counter()
        # The log events are given this dict, in whichever task they run.
        arguments["litellm_logging_obj"].model_call_details[self.instance] = attempt

    def _unchosen(self, name: Versioned, previous: Choice | None, arguments: Arguments) -> Choice:
        if not previous:
            fault = request.fault if (request := _request.get()) else ""
            self._reports.warn(
                f"unchosen{fault[:80]}",
                f"gvss did not choose a call to {name}, so it has no propensity.{fault}",
            )
        group = requests.metadata_of(arguments).get("deployment_model_name") if previous else None
        return self.router._log_unchosen(name, retry_of=previous, **self._described(arguments, group))

    def _deliver(self, response: Any) -> None:
        """Give a response its id. With `stream`, LiteLLM skips its hook for that, so each way out calls this."""
        with self._never_failing():
            attempt = self._attempt
            if not attempt or attempt.is_over or not hasattr(response, "_hidden_params"):
                return
            response._hidden_params[_ID_KEY] = attempt.choice.id
            attempt.is_streaming = isinstance(response, AsyncIterable)
            if not attempt.is_streaming:
                # The price is there only if LiteLLM is done with the response, and will send no log event.
                self._end(attempt, None, response._hidden_params.get("response_cost"))

    def _end(self, attempt: _Attempt | None, failure: object, cost: float | None = None) -> None:
        """Log the attempt's outcome, unless it has one."""
        if attempt and not attempt.is_over:
            attempt.is_over, attempt.has_succeeded = True, failure is None
            latency = time.perf_counter() - attempt.start if attempt.is_sent else None
            self.router.record(attempt.choice, latency=latency, cost=cost or None, failure_status=failure)

    def _log_sync_call(self, details: Arguments, latency: float, failure: object) -> None:
        """LiteLLM asks no callback where `image_generation` should go, so it is logged with no propensity."""
        with self._never_failing():
            arguments = {**(details.get("optional_params") or {}), **(details.get("litellm_params") or {})}
            name = requests.called(arguments)
            if details.get("call_type") != "image_generation" or not name or not self._answers_for(name):
                return
            self._reports.warn("sync", "gvss cannot route image_generation. Call aimage_generation.")
            earlier = requests.metadata_of(arguments).get("request_retry_count") or 0
            choice = self.router._log_unchosen(name, attempt=earlier + 1, **requests.described(arguments))
            cost = None if failure else details.get("response_cost") or None
            self.router.record(choice, latency=max(latency, 0), cost=cost, failure_status=failure)

    @contextmanager
    def _never_failing(self) -> Iterator[None]:
        """An error in a hook would fail the request."""
        try:
            yield
        except Exception as error:
            self._reports.warn("hook", f"gvss could not route or log a call: {type(error).__name__}: {error}")


def _callbacks_knowing(name: Versioned) -> list[Callback]:
    return [each for each in litellm.callbacks if isinstance(each, Callback) and name in each._names]


def _is_image(call_type: Any) -> bool:
    return getattr(call_type, "value", call_type) in _ROUTED


def _is_of(choice: Choice, deployment: Versioned) -> bool:
    return deployment == Versioned(choice.provider, choice.provider_version)


async def _after_later_filters(
    model: str, healthy: list[Deployment], messages: object, arguments: Arguments
) -> list[Deployment]:
    """LiteLLM filters by tag, rate limit and order after its callbacks. A draw must come last, so ask it first."""
    request = _request.get()
    if not request or request.gateway is None:
        return healthy
    token = _is_rehearsal.set(True)
    try:
        ids = set(map(requests.id_of, await candidates(request.gateway, model, messages, arguments)))
    except Exception as error:
        # It is about to refuse the request for the same reason. If it calls after all, this is the cause to name.
        request.fault = f" LiteLLM did not list its deployments: {type(error).__name__}: {error}"
        return []
    finally:
        _is_rehearsal.reset(token)
    return [deployment for deployment in healthy if requests.id_of(deployment) in ids]


@cache
def callback_from_environment() -> Callback:
    def setting(name: str) -> str | None:
        return os.environ.get(name, "").strip() or None

    def is_on(name: str) -> bool:
        word = (setting(name) or "no").lower()
        if word not in TRUE_WORDS + FALSE_WORDS:
            raise UsageError("bad_option", f"{name} must be true or false, and is '{word}'.")
        return word in TRUE_WORDS

    log, providers = setting("GVSS_LOG"), setting("GVSS_PROVIDERS")
    if not log or not providers:
        raise UsageError(
            "bad_option",
            "Set GVSS_LOG to a folder, and GVSS_PROVIDERS to names such as 'flux@1.1, ideogram@3'.",
        )
    router = Router(
        log,
        setting("GVSS_POLICY"),
        filter(str.strip, providers.split(",")),
        config=setting("GVSS_CONFIG"),
        sticky=is_on("GVSS_STICKY"),
        log_prompts=is_on("GVSS_LOG_PROMPTS"),
    )
    return Callback(router)
