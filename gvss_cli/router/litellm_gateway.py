"""What the callback asks of a `litellm.Router`. Its two ways of picking a deployment differ by release."""

from collections.abc import Callable
from typing import Any

from gvss_cli.router.litellm_requests import Arguments, Deployment, id_of, with_own_metadata

_EXCLUDED = "_excluded_deployment_ids"


async def candidates(gateway: Any, model: str, messages: object, arguments: Arguments) -> list[Deployment]:
    """The deployments that are left after all its filters, callbacks among them. It raises if there are none."""
    asked = {"model": model, "request_kwargs": with_own_metadata(arguments), "messages": messages}
    if hasattr(gateway, "select"):
        left = await gateway.select(kind="healthy", **asked)
    else:
        left = await gateway.async_get_healthy_deployments(**asked)
    # A request may name one deployment.
    return [left] if isinstance(left, dict) else list(left)


def filter_each_pick(gateway: Any, is_image_request: Callable[[], object]) -> None:
    """Before `select`, usage-based-routing asked no callback. So ask them first, and rule out what they leave out."""
    if hasattr(gateway, "select") or gateway.routing_strategy != "usage-based-routing":
        return
    pick = gateway.async_get_available_deployment
    if hasattr(pick, "gvss_filters"):
        return

    async def filtered(
        model: str, request_kwargs: dict[str, Any], messages: object = None, **more: Any
    ) -> Any:
        if not is_image_request() or more.get("specific_deployment"):
            return await pick(model, request_kwargs, messages, **more)
        left = await candidates(gateway, model, messages, request_kwargs)
        request_kwargs[_EXCLUDED] = {*gateway.get_model_ids()} - {*map(id_of, left)}
        try:
            return await pick(model, request_kwargs, messages, **more)
        finally:
            # What is left there would be sent to the provider.
            request_kwargs.pop(_EXCLUDED, None)

    vars(filtered)["gvss_filters"] = True
    gateway.async_get_available_deployment = filtered
