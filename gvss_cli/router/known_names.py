"""A store takes only so many cells and keys, and a service may let its visitors make them up.

So the routers on one folder share a list of the first names that they met, and log any others as values.
"""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from gvss_cli.ingest import limits
from gvss_cli.router import rows
from gvss_cli.router.reports import Reports

# A store may be fed by several folders.
MOST_CELLS, MOST_KEYS = limits.CELLS // 10, limits.COLUMNS // 10
LONGEST = 1000


class KnownNames:
    """The first names that a folder's routers met, kept as hashes in a file.

    The file is only appended to, and its order decides a race, so it needs no lock.
    """

    def __init__(self, folder: Path, kind: str, most: int) -> None:
        self._path, self._kind, self._most = folder.absolute() / f".{kind}", kind, most
        self._hashes: list[str] = []
        self._admitted: set[str] = set()
        self._reports = Reports()

    def admits(self, name: str) -> bool:
        if name in self._admitted:
            return True
        own = hashlib.blake2b(name.encode(errors="surrogatepass"), digest_size=8).hexdigest()
        hashes = self._hashes
        if own not in hashes and len(hashes) < self._most and len(name) <= LONGEST:
            hashes = self._hashes = list(
                islice(dict.fromkeys([*self._listed(own), *hashes, own]), self._most)
            )
        if own in hashes:
            self._admitted.add(name)
            return True
        self._reports.warn(
            "full",
            f"The log takes {self._most:,} {self._kind} of up to {LONGEST:,} characters, so others are logged as "
            f"values. To count anew, delete {self._path} and restart.",
        )
        return False

    def divided(self, values: Mapping[Any, Any], parent: str = "") -> tuple[dict[Any, Any], dict[Any, Any]]:
        """Splits the values into those whose keys are admitted, and the rest."""
        kept = {key: value for key, value in values.items() if self.admits(f"{parent}{key!r}")}
        return kept, {key: value for key, value in values.items() if key not in kept}

    def _listed(self, own: str) -> list[str]:
        """The file's hashes, after adding `own` if there is room.

        Empty if it cannot be opened; each process then counts alone.
        """
        with suppress(OSError), self._path.open("a+b", buffering=0) as file:
            file.seek(0)
            listed = file.read().decode(errors="replace").split()
            if own in listed or len(set(listed)) >= self._most:
                return listed
            file.write(f"\n{own}".encode())
            file.seek(0)
            return file.read().decode(errors="replace").split()
        return []


def field_members(fields: Mapping[str, object] | None, keys: KnownNames) -> str:
    """A caller's fields as JSON members, with a leading comma so that they can follow others in a row."""
    if not fields:
        return ""
    kept, rest = keys.divided(rows.checked_fields(fields))
    for name in filter(rows.is_context, kept):
        kept[name], others = keys.divided(kept[name] or {}, "task_context.")
        rest |= {name: others} if others else {}
    return rows.members_of(kept) + _unlisted(rest)


def metric_members(metrics: Mapping[str, Any] | None, keys: KnownNames) -> str:
    kept, rest = keys.divided(rows.scores(metrics), "quality_metrics.")
    return rows.members(quality_metrics=kept or None) + _unlisted({"quality_metrics": rest} if rest else {})


def _unlisted(fields: Mapping[str, object]) -> str:
    return rows.members_of({rows.UNLISTED_FIELDS: rows.to_json(fields)}) if fields else ""
