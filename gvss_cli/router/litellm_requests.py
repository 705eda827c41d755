"""Reading what LiteLLM passes to a callback."""

from collections.abc import Mapping
from typing import Any

from gvss_cli.core.names import Versioned
from gvss_cli.router.offers import version_named
from gvss_cli.router.rows import text

Arguments = Mapping[str, Any]
Deployment = dict[str, Any]

# The key of a deployment's `model_info` that gives its name in gvss.
LABEL = "gvss"
# What LiteLLM's filters are given in place of an image's prompt.
PLACEHOLDER = [{"role": "user", "content": "prompt"}]
_CONTEXT = ("size", "quality", "n")


def metadata_of(arguments: Arguments) -> Arguments:
    return arguments.get("metadata") or {}


def name_of(deployment: Deployment) -> Versioned:
    return _name(deployment.get("model_info") or {}, deployment["litellm_params"]["model"])


def called(arguments: Arguments) -> Versioned | None:
    """The deployment that a LiteLLM Router sent this call to; None for a call that no Router made."""
    metadata = metadata_of(arguments)
    model = metadata.get("deployment")
    return _name(metadata.get("model_info") or {}, model) if model else None


def is_retry(arguments: Arguments) -> bool:
    return bool(metadata_of(arguments).get("attempted_retries") or arguments.get("fallback_depth"))


def described(arguments: Arguments) -> dict[str, Any]:
    """The request, as keywords of `Router.choose`."""
    metadata = metadata_of(arguments)
    context = {name: text(arguments[name]) for name in _CONTEXT if arguments.get(name) is not None}
    fields = {"model_group": metadata.get("model_group"), "task_context": context}
    return {
        "cell": metadata.get("task_cell"),
        "user_id": arguments.get("user") or metadata.get("user_api_key_end_user_id"),
        "fields": {name: value for name, value in fields.items() if value},
    }


def _name(info: Arguments, model: str) -> Versioned:
    return version_named(info.get(LABEL) or model)
