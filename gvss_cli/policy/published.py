"""The policy that is being served: the one in a router's file, or the one that the store last saw in use."""

from typing import cast

from gvss_cli.core.artifacts import PolicyArtifact
from gvss_cli.core.errors import InputError
from gvss_cli.core.sealing import parse_artifact
from gvss_cli.models.contract import Inquiry
from gvss_cli.models.staleness import served_policy_id
from gvss_cli.store.storage import read_published


def policy_at(target: str) -> PolicyArtifact | None:
    """None if there is no policy there yet."""
    try:
        data = read_published(target)
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
        return None
    try:
        return cast(PolicyArtifact, parse_artifact(data, target))
    except InputError:
        return None


def served_policy(inquiry: Inquiry, name: str) -> PolicyArtifact | None:
    served = inquiry.commit is not None and served_policy_id(inquiry, name)
    return inquiry.registry.load(served, "policy") if served else None
