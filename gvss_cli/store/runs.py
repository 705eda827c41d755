"""What `gvss run` keeps besides records: a plan in the log, and a receipt for each call that is not yet committed."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import NamedTuple

from gvss_cli.core.locations import Location
from gvss_cli.core.names import Pair, Versioned
from gvss_cli.core.results import Json
from gvss_cli.core.runs import Stop
from gvss_cli.store import log
from gvss_cli.store.schema import EXTRA
from gvss_cli.store.snapshot import Snapshot, read_snapshot
from gvss_cli.store.storage import for_each, storage_at

RECEIPTS = "receipts"
# The field that marks a run's records. It has three digests: of the model's settings, of the prompt's row, and of
# the call. An outcome's has one, of the judge's settings and its question.
RUN_FIELD = "gvss_run"
RUN_SQL = f"{EXTRA}['{RUN_FIELD}']"
SETTINGS_SQL, ROW_SQL, CALL_SQL = (f"split_part({RUN_SQL}, '.', {part})" for part in (1, 2, 3))


@dataclass(frozen=True)
class Plan:
    """Which records a run is to make or use again, and when it may stop."""

    # By model, baseline first: the records' ids, prompt by prompt in the order of the run.
    records: dict[str, list[str]]
    repeats: int
    # A digest of the prompts and their seeds.
    suite: str
    # After --fresh, the time from which on a picture is new enough, in microseconds since 1970.
    fresh_since: int | None
    stop: Stop
    # Whether a pass could have been declared at more than one size, so that it must hold at every look.
    every_look: bool
    # NAME@VERSION, and how many calls it takes to judge one picture.
    judge: str | None
    questions: int

    @property
    def prompts(self) -> int:
        return len(next(iter(self.records.values()))) // self.repeats

    @property
    def models(self) -> list[Versioned]:
        return list(map(Versioned.parse, self.records))

    @property
    def pairs(self) -> list[Pair]:
        return [(self.models[0], candidate) for candidate in self.models[1:]]


class Planned(NamedTuple):
    commit: int
    time: datetime
    plan: Plan


def latest_plan(snapshot: Snapshot, *models: Versioned) -> Planned | None:
    """The last one that has all of these models."""
    names = set(map(str, models))
    if not (commit := max((commit for commit, own in snapshot.plans if names <= set(own)), default=None)):
        return None
    entry = log.read_entry(snapshot.path, commit)
    return Planned(commit, datetime.fromisoformat(entry["time"]), Plan(**entry["plan"]))


def commit_plan(store: Location, plan: Plan) -> None:
    """A plan that is already these models' last one is not written again."""
    snapshot = read_snapshot(store)
    while not ((last := latest_plan(snapshot, *plan.models)) and last.plan == plan):
        snapshot.try_commit({"operation": "plan", "plan": asdict(plan)})


def keep_receipt(store: Location, record: Json) -> None:
    """Once this returns, the call is never paid for again. Of two runs that made one record, the first counts."""
    storage = storage_at(store)
    storage.make_folder(RECEIPTS)
    storage.put_new(f"{RECEIPTS}/{record['id']}.json", json.dumps(record).encode())


def receipt_ids(store: Location) -> list[str]:
    names = storage_at(store).names(RECEIPTS)
    return sorted(name.removesuffix(".json") for name in names if name.endswith(".json"))


def read_receipts(store: Location, ids: Iterable[str]) -> Iterator[Json]:
    def read(record_id: str) -> Json | None:
        # Another run may have committed it meanwhile.
        with suppress(FileNotFoundError):
            return dict(json.loads(storage_at(store).read(f"{RECEIPTS}/{record_id}.json")))
        return None

    return filter(None, for_each(store, read, ids))


def drop_receipts(store: Location, ids: Iterable[str]) -> None:
    storage_at(store).delete(f"{RECEIPTS}/{record_id}.json" for record_id in ids)
