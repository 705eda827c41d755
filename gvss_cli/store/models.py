"""Model artifacts in the store: a file under models/, and a commit that registers it."""

from pathlib import Path

from gvss_cli.core.errors import InputError
from gvss_cli.core.locations import Location
from gvss_cli.core.results import Json
from gvss_cli.core.sealing import artifact_text, parse_artifact, read_artifact
from gvss_cli.store import log
from gvss_cli.store.snapshot import ModelEntry, Snapshot, read_snapshot
from gvss_cli.store.storage import storage_at


def register_model(store: Location, artifact: Json) -> tuple[ModelEntry, bool]:
    """Store the artifact, unless one with its id is there already. Also says whether it was new."""
    snapshot, storage = read_snapshot(store), storage_at(store)
    is_new = _registered(snapshot, artifact["id"]) is None
    if is_new:
        storage.make_folder(log.MODELS)
        # Racing fits write the same id. The first file stays, so that a registered model never changes.
        storage.put_new(f"{log.MODELS}/{artifact['id']}.json", artifact_text(artifact).encode())
    while (entry := _registered(snapshot, artifact["id"])) is None:
        model = {key: artifact[key] for key in ("id", "kind", "name")}
        snapshot.try_commit({"operation": "model", "model": model})
    return entry, is_new


def register_publication(store: Location, name: str, model_id: str) -> None:
    snapshot = read_snapshot(store)
    while snapshot.published.get(name) != model_id:
        snapshot.try_commit({"operation": "publish", "model": {"id": model_id, "name": name}})


def artifact_at(path: Location) -> Json:
    if isinstance(path, Path):
        return read_artifact(path)
    try:
        return parse_artifact(storage_at(path.parent).read(path.name), str(path))
    except FileNotFoundError:
        raise InputError("cannot_read", f"Cannot read {path}: there is no such object.") from None


def check_model(model: ModelEntry) -> None:
    try:
        found = parse_artifact(storage_at(model.path.parent).read(model.path.name), str(model.path))
    except FileNotFoundError:
        raise log.damaged(model.path, "is missing") from None
    except InputError as error:
        if error.code not in ("not_an_artifact", "hash_mismatch"):
            raise
        raise log.damaged(model.path, "was altered or cut short") from None
    if found.get("id") != model.id:
        raise log.damaged(model.path, "holds another model")


def _registered(snapshot: Snapshot, model_id: str) -> ModelEntry | None:
    return next((model for model in snapshot.models if model.id == model_id), None)
