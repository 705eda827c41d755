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
_METADATA = ("metadata", "litellm_metadata")
_CONTEXT = ("size", "quality", "n")


def metadata_of(arguments: Arguments) -> Arguments:
    """For an edit, LiteLLM keeps its own apart from the caller's."""
    return {**(arguments.get("metadata") or {}), **(arguments.get("litellm_metadata") or {})}


def with_own_metadata(arguments: Arguments) -> dict[str, Any]:
    """A copy that LiteLLM may write to: it keeps a request's state in the metadata."""
    return {
        **arguments,
        **{name: dict(arguments[name]) for name in _METADATA if arguments.get(name) is not None},
    }


def is_edit(arguments: Arguments) -> bool:
    return arguments.get("image") is not None


def is_drained(deployment: Deployment) -> bool:
    """LiteLLM shares traffic out by any of these, so 0 asks for none."""
    return any(deployment["litellm_params"].get(name) == 0 for name in ("weight", "rpm", "tpm"))


def id_of(deployment: Deployment) -> str:
    return str(deployment["model_info"]["id"])


def name_of(deployment: Deployment) -> Versioned:
    return _name(deployment.get("model_info") or {}, deployment["litellm_params"]["model"])


def called(arguments: Arguments) -> Versioned | None:
    """The deployment that a LiteLLM Router sent this call to; None for a call that no Router made."""
    metadata = metadata_of(arguments)
    model = metadata.get("deployment")
    return _name(metadata.get("model_info") or {}, model) if model else None


def is_retry(arguments: Arguments) -> bool:
    return bool(metadata_of(arguments).get("request_retry_count") or arguments.get("fallback_depth"))


def described(arguments: Arguments, group: str | None = None) -> dict[str, Any]:
    """The request, as keywords of `Router.choose`."""
    metadata = metadata_of(arguments)
    context = {name: text(arguments[name]) for name in _CONTEXT if arguments.get(name) is not None}
    if is_edit(arguments):
        context["operation"] = "edit"
    fields = {"model_group": group or metadata.get("model_group"), "task_context": context}
    return {
        "cell": metadata.get("task_cell"),
        "user_id": arguments.get("user") or metadata.get("user_api_key_end_user_id"),
        "fields": {name: value for name, value in fields.items() if value},
    }


def _name(info: Arguments, model: str) -> Versioned:
    return version_named(info.get(LABEL) or model)
