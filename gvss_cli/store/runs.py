"""What `gvss run` keeps besides records: a plan in the log, and a receipt for each call that is not yet committed."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass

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


def latest_plan(snapshot: Snapshot, model: Versioned | None = None) -> tuple[int, Plan] | None:
    """The last plan that names this model, or the last of all; and its commit."""
    commit = snapshot.plans.get(str(model)) if model else max(snapshot.plans.values(), default=None)
    return (commit, Plan(**log.read_entry(snapshot.path, commit)["plan"])) if commit else None


def commit_plan(store: Location, plan: Plan) -> None:
    """A plan that is already every model's last one is not written again."""
    snapshot = read_snapshot(store)
    while any((latest_plan(snapshot, model) or (0, None))[1] != plan for model in plan.models):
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
