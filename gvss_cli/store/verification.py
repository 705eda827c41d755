"""Checks every hash in a store."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from gvss_cli.core.errors import InputError
from gvss_cli.core.sealing import read_artifact
from gvss_cli.store import log
from gvss_cli.store.data_files import check_fully
from gvss_cli.store.purging import unused_files
from gvss_cli.store.snapshot import ModelEntry, read_snapshot

_FAULTS_SHOWN = 20


@dataclass(frozen=True)
class Verification:
    commit: int
    commits: int
    files: int
    bytes: int
    models: int
    unused_files: int


def verify(store: Path) -> Verification:
    """Raises an InputError that names every damaged file."""
    _run_all(partial(log.read_entry, store, commit) for commit in range(1, log.last_commit(store) + 1))
    snapshot = read_snapshot(store)
    files = [*snapshot.files.values(), *(retired.file for retired in snapshot.withdrawn)]
    _run_all(
        [
            *(partial(check_fully, store, file) for file in files),
            *(partial(_check_model, model) for model in snapshot.models),
        ]
    )
    size, commit = sum(file.size for file in files), snapshot.commit
    return Verification(commit, commit, len(files), size, len(snapshot.models), len(unused_files(snapshot)))


def _check_model(model: ModelEntry) -> None:
    if read_artifact(model.path).get("id") != model.id:
        raise log.damaged(model.path, "holds another model")


def _run_all(checks: Iterable[Callable[[], object]]) -> None:
    faults = []
    for check in checks:
        try:
            check()
        except InputError as error:
            if error.code == "newer_format":
                raise
            faults.append(error.message.removeprefix(log.DAMAGED).removesuffix(f" {log.RESTORE}"))
    if faults:
        lines = [f"  {fault}" for fault in faults[:_FAULTS_SHOWN]]
        lines += [f"  ... and {len(faults) - len(lines):,} more."] if len(faults) > len(lines) else []
        message = "\n".join([log.DAMAGED.strip(), *lines, "Restore these files from a backup."])
        raise InputError("damaged_store", message, faults=faults)
