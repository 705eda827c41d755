"""A command's JSON document, saved as an artifact."""

from pathlib import Path

from gvss_cli import __version__
from gvss_cli.artifacts.envelope import artifact_id, sealed, write_artifact
from gvss_cli.core.results import Json


def save_result(kind: str, document: Json, folder: Path) -> tuple[Json, Path]:
    """The id comes from the content, so saving the same answer twice makes one file."""
    artifact = sealed(
        document | {"id": artifact_id(kind, document), "kind": kind, "gvss_version": __version__}
    )
    return artifact, write_artifact(artifact, folder)
