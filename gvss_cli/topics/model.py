"""A sentence-embedding model in ONNX form, from the Hugging Face hub or from a folder."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from gvss_cli.core.errors import InputError, UsageError, extra
from gvss_cli.core.files import replacing
from gvss_cli.core.results import Notes

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
# The commit, so that every machine finds the same topics whatever is pushed to the hub.
_REVISIONS = {DEFAULT_MODEL: "751bff37182d3f1213fa05d7196b954e230abad9"}
_TOKENIZER, _WEIGHTS = "tokenizer.json", "onnx/model.onnx"
_NEEDS = f"It needs {_TOKENIZER}, and {_WEIGHTS} or model.onnx."
_MOST_TOKENS = 128

Vectors = NDArray[np.float16]
_BATCH = 32
# The most recently added. That is 80 MB for the default model.
_MOST_CACHED = 100_000


def require_extra() -> None:
    if not all(map(find_spec, ("onnxruntime", "tokenizers", "huggingface_hub"))):
        raise UsageError("missing_extra", f"--topics needs {extra('topics')}")


@dataclass(frozen=True)
class Model:
    name: str
    tokenizer_file: Path
    weights_file: Path

    @classmethod
    def named(cls, name: str, progress: Callable[[str], None]) -> Self:
        folder = Path(name).expanduser()
        if not folder.exists() and name.count("/") == 1 and name[0].isalnum():
            return cls(name, *(_from_hub(name, file, progress) for file in (_TOKENIZER, _WEIGHTS)))
        weights = [path for path in (folder / _WEIGHTS, folder / "model.onnx") if path.is_file()]
        if not weights or not (folder / _TOKENIZER).is_file():
            raise InputError(
                "no_topics_model",
                f"'{name}' is neither a model's folder nor a name on the hub, such as {DEFAULT_MODEL}. {_NEEDS}",
            )
        return cls(name, folder / _TOKENIZER, weights[0])

    @cached_property
    def fingerprint(self) -> str:
        """Of the files, since a name may come to mean another model."""
        digest = hashlib.sha256(str(_MOST_TOKENS).encode())
        for path in (self.tokenizer_file, self.weights_file):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()[:16]

    def embed(self, texts: Sequence[str]) -> Vectors:
        """The mean of each text's token vectors, at length 1. Texts of like length make a quicker batch."""
        with self._explained():
            encoded = [self._tokenizer.encode(text).ids for text in texts]
            longest = max(map(len, encoded))
            ids = np.array([own + [0] * (longest - len(own)) for own in encoded], np.int64)
            mask = (np.arange(longest) < [[len(own)] for own in encoded]).astype(np.int64)
            inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
            tokens = self._session.run(
                None, {item.name: inputs[item.name] for item in self._session.get_inputs()}
            )
            sums = np.einsum("ptd,pt->pd", tokens[0], mask.astype(np.float32))
        return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(1e-9), np.float16)

    @cached_property
    def _tokenizer(self) -> Any:
        cut = {"direction": "Right", "max_length": _MOST_TOKENS, "strategy": "LongestFirst", "stride": 0}
        described = json.loads(self.tokenizer_file.read_bytes()) | {"padding": None, "truncation": cut}
        tokenizer = import_module("tokenizers").Tokenizer.from_str(json.dumps(described))
        # From 1.0 it must be compiled, and LiteLLM allows only releases before that.
        return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer

    @cached_property
    def _session(self) -> Any:
        runtime = import_module("onnxruntime")
        runtime.disable_telemetry_events()
        return runtime.InferenceSession(str(self.weights_file), providers=["CPUExecutionProvider"])

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        # Both libraries raise plain Exceptions.
        except Exception as error:
            raise InputError(
                "bad_topics_model",
                f"{self.name} cannot be run as a sentence-embedding model: {str(error).strip().rstrip('.')}. "
                f"Its files may be damaged; {DEFAULT_MODEL} is one that works.",
            ) from None


def _from_hub(name: str, file: str, progress: Callable[[str], None]) -> Path:
    """A file that was fetched once is not asked for again, so later runs need no network and agree."""
    hub, revision = import_module("huggingface_hub"), _REVISIONS.get(name)
    with suppress(OSError, ValueError):
        return Path(hub.hf_hub_download(name, file, revision=revision, local_files_only=True))
    progress(f"Fetching {name} ({file})")
    try:
        return Path(hub.hf_hub_download(name, file, revision=revision))
    # Its errors have no base in common, and those of its HTTP client pass through.
    except Exception as error:
        raise InputError(
            "no_topics_model",
            f"Cannot fetch {file} of {name} from the Hugging Face hub: {str(error).strip().partition(chr(10))[0]} "
            f"Check the name and the network, or give a model's folder with --topics-model. {_NEEDS}",
        ) from None


def embeddings(
    model: Model, prompts: Sequence[str], notes: Notes, progress: Callable[[str], None]
) -> Vectors:
    """Each prompt's embedding, worked out once. The cache holds a hash of each prompt, and never its text."""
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
