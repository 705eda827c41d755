"""Each prompt's embedding, worked out once. The cache holds a hash of each prompt, and never its text."""

import hashlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from gvss_cli.core.errors import InputError
from gvss_cli.core.files import replacing
from gvss_cli.core.results import Notes
from gvss_cli.topics.model import Model, Vectors

_BATCH = 32
# The most recently added. That is 80 MB for the default model.
_MOST_CACHED = 100_000


def embeddings(
    model: Model, prompts: Sequence[str], notes: Notes, progress: Callable[[str], None]
) -> Vectors:
    path = _cache_folder() / f"embeddings-{model.fingerprint}.npz"
    known, keys = _read(path), list(map(_key, prompts))
    new = sorted((prompt for prompt, key in zip(prompts, keys, strict=True) if key not in known), key=len)
    for start in range(0, len(new), _BATCH):
        progress(f"Finding topics: {start:,} of {len(new):,} new prompts read")
        batch = new[start : start + _BATCH]
        known.update(zip(map(_key, batch), model.embed(batch), strict=True))
    if new:
        progress("")
        _write(path, known, notes)
    return np.stack([known[key] for key in keys])


def _cache_folder() -> Path:
    if named := os.environ.get("GVSS_CACHE"):
        return Path(named)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "gvss")  # noqa: PTH111 (never raises)


def _key(prompt: str) -> int:
    return int.from_bytes(hashlib.sha256(prompt.encode(errors="replace")).digest()[:8])


def _read(path: Path) -> dict[int, Vectors]:
    """A missing or damaged cache is an empty one."""
    try:
        with np.load(path) as saved:
            return dict(zip(saved["keys"].tolist(), saved["vectors"], strict=True))
    except (OSError, ValueError, KeyError, EOFError, BadZipFile):
        return {}


def _write(path: Path, known: dict[int, Vectors], notes: Notes) -> None:
    keys = list(known)[-_MOST_CACHED:]
    try:
        with replacing(path) as partial, partial.open("wb") as file:
            np.savez(file, keys=np.array(keys, np.uint64), vectors=np.stack([known[key] for key in keys]))
    except InputError as error:
        notes.warn(
            "no_cache", f"{error.message} To keep embeddings for next time, set GVSS_CACHE to a folder."
        )
