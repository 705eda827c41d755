"""The file that holds the replayed log, so that opening a store reads few entries."""

import hashlib
import json

from gvss_cli.core.errors import InputError
from gvss_cli.core.locations import Location
from gvss_cli.core.results import Json
from gvss_cli.store import log
from gvss_cli.store.storage import storage_at

CHECKPOINT = f"{log.LOG}/checkpoint.jsonl"


def write_checkpoint(store: Location, state: Json) -> None:
    body = json.dumps(state, separators=(",", ":"))
    header = {"format_version": log.FORMAT_VERSION, "sha256": hashlib.sha256(body.encode()).hexdigest()}
    storage_at(store).put(CHECKPOINT, f"{json.dumps(header)}\n{body}\n".encode())


def read_checkpoint(store: Location) -> Json | None:
    try:
        first_line, body = storage_at(store).read(CHECKPOINT).splitlines()
        header = json.loads(first_line)
        log.require_known_format(header["format_version"], store / CHECKPOINT)
        is_intact = header["sha256"] == hashlib.sha256(body).hexdigest()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, KeyError, TypeError):
        is_intact = False
    if not is_intact:
        raise bad_checkpoint(store, "was altered or cut short")
    state: Json = json.loads(body)
    return state


def bad_checkpoint(store: Location, fault: str) -> InputError:
    return log.damaged(store / CHECKPOINT, fault, "Delete it, or run 'gvss repair': it only repeats the log.")
