"""Model artifacts in the store: a file under models/, and a commit that registers it."""

from pathlib import Path

from gvss_cli.core.results import Json
from gvss_cli.core.sealing import write_artifact
from gvss_cli.store import log
from gvss_cli.store.snapshot import ModelEntry, Snapshot, read_snapshot


def register_model(store: Path, artifact: Json) -> tuple[ModelEntry, bool]:
    """Store the artifact, unless one with its id is there already. Also says whether it was new."""
    snapshot = read_snapshot(store)
    is_new = _registered(snapshot, artifact["id"]) is None
    while (entry := _registered(snapshot, artifact["id"])) is None:
        _write_once(artifact, store / log.MODELS)
        model = {key: artifact[key] for key in ("id", "kind", "name")}
        snapshot.try_commit({"operation": "model", "model": model})
    return entry, is_new


def _registered(snapshot: Snapshot, model_id: str) -> ModelEntry | None:
    return next((model for model in snapshot.models if model.id == model_id), None)


def _write_once(artifact: Json, folder: Path) -> None:
    """Racing fits write the same id. The first file stays, so that a registered model never changes."""
    drafts = folder / f".{log.random_name()}.tmp"
    draft = write_artifact(artifact, drafts)
    with log.writing(folder / draft.name):
        try:
            log.link(draft, folder / draft.name)
            log.sync(folder)
        finally:
            draft.unlink()
            drafts.rmdir()
