"""An artifact's identity, seal and file."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gvss_cli.core.errors import InputError
from gvss_cli.core.files import write_atomically
from gvss_cli.core.results import Json, plain

FORMAT_VERSION = 1
_ID_DIGITS = 12


def digest(value: Any) -> str:
    canonical = json.dumps(plain(value, exact=True), sort_keys=True, separators=(",", ":"), allow_nan=False)
    return hashlib.sha256(canonical.encode()).hexdigest()


def artifact_id(kind: str, inputs: Any) -> str:
    return f"{kind}-{digest(inputs)[:_ID_DIGITS]}"


def sealed(content: Json) -> Json:
    """The content with `provenance_hash`: SHA-256 of the rest as compact, sorted, ASCII JSON."""
    return content | {"provenance_hash": digest(content)}


def write_artifact(artifact: Mapping[str, object], folder: Path) -> Path:
    path = folder / f"{artifact['id']}.json"
    write_atomically(path, artifact_text(artifact))
    return path


def artifact_text(artifact: Mapping[str, object]) -> str:
    return json.dumps(artifact, indent=2, allow_nan=False) + "\n"


def read_artifact(path: Path) -> Json:
    try:
        return parse_artifact(path.read_bytes(), path)
    except OSError as error:
        raise InputError("cannot_read", f"Cannot read {path}: {error.strerror}.") from None


def parse_artifact(data: bytes, path: object) -> Json:
    """Refuses one that was edited or is of a newer format. `path` is for messages."""
    try:
        artifact: Json = json.loads(data)
        family, version = artifact["schema"].split("/")
        is_newer = int(version) > FORMAT_VERSION
        content = {key: value for key, value in artifact.items() if key != "provenance_hash"}
        is_intact = artifact["provenance_hash"] == digest(content)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise InputError(
            "not_an_artifact", f"{path} is not a gvss artifact, or is damaged. 'gvss fit' writes them."
        ) from None
    if is_newer:
        raise InputError(
            "newer_format",
            f"{path} has format {family}/{version}; this gvss reads up to {FORMAT_VERSION}. Upgrade gvss.",
        )
    if not is_intact:
        raise InputError(
            "hash_mismatch",
            f"{path} does not match its provenance hash: it was edited. Restore the original.",
        )
    return artifact
