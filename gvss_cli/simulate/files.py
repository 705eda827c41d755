"""Every scenario by name, and the writing of a world's logs with its truth beside them."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from gvss_cli.core.errors import UsageError, suggest
from gvss_cli.core.files import write_atomically
from gvss_cli.core.results import plain
from gvss_cli.simulate import image_upgrade, injections, pipelines, routing_worlds
from gvss_cli.simulate.world import Log, Scenario
from gvss_cli.store.database import Database
from gvss_cli.store.sql_text import identifier, literal

_TIMES = "TIMESTAMPFORMAT '%Y-%m-%dT%H:%M:%SZ'"
_COPY_OPTIONS = {
    "jsonl": f"FORMAT json, {_TIMES}",
    "csv": f"FORMAT csv, {_TIMES}",
    "parquet": "FORMAT parquet",
}
SCENARIOS: dict[str, Scenario] = (
    routing_worlds.ROUTING_SCENARIOS
    | image_upgrade.SCENARIOS
    | routing_worlds.LEARNING_SCENARIOS
    | pipelines.SCENARIOS
    | injections.SCENARIOS
)


@dataclass(frozen=True)
class WrittenLog:
    path: Path
    records: int


@dataclass(frozen=True)
class Simulation:
    scenario: str
    summary: str
    files: list[WrittenLog]
    truth: Path
    config: Path | None


def simulate(name: str, folder: Path, seed: int, records: int | None, file_type: str) -> Simulation:
    if name not in SCENARIOS:
        raise UsageError("unknown_scenario", f"There is no scenario '{name}'. {suggest(name, SCENARIOS)}")
    scenario = SCENARIOS[name]
    size = records or scenario.default_records
    if scenario.most_records and size > scenario.most_records:
        raise UsageError(
            "bad_option",
            f"{name} draws a picture for each record, so --records is at most {scenario.most_records:,}.",
        )
    world = scenario.build(np.random.default_rng(seed), size)
    about = {"simulated": True, "scenario": name, "seed": seed, "records": size}
    truth, config = folder / "truth.json", folder / "gvss.toml"
    logs = {folder / f"{stem}.{file_type}": log for stem, log in world.logs.items()}
    others = {folder / path: content for path, content in world.files.items()}
    _refuse_to_overwrite(truth, [*logs, *others], config, world.config)
    write_atomically(truth, json.dumps(plain(about | world.truth), indent=2) + "\n")
    if world.config:
        write_atomically(config, world.config)
    for path, content in others.items():
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content)
    files = [write_log(log, path) for path, log in logs.items()]
    return Simulation(name, scenario.summary, files, truth, config if world.config else None)


def _refuse_to_overwrite(truth: Path, logs: list[Path], config: Path, settings: str) -> None:
    """Only an earlier simulation may be replaced, and never settings that differ."""
    is_simulation = truth.is_file() and b'"simulated": true' in truth.read_bytes()
    taken = [] if is_simulation else [path for path in (truth, *logs) if path.exists()]
    if settings and config.is_file() and config.read_text(errors="replace") != settings:
        taken.append(config)
    if taken:
        raise UsageError(
            "would_overwrite", f"{taken[0]} would be overwritten. Name another folder with --out."
        )


def write_log(log: Log, path: Path) -> WrittenLog:
    table, database = pa.table(dict(log)), Database()
    database.connection.register("log", table)
    columns = ", ".join(_column_sql(field, path.suffix) for field in table.schema)
    options = _COPY_OPTIONS[path.suffix[1:]]
    database.execute(f"COPY (SELECT {columns} FROM log) TO {literal(str(path.absolute()))} ({options})")
    return WrittenLog(path, table.num_rows)


def _column_sql(field: pa.Field, suffix: str) -> str:
    name = identifier(field.name)
    if pa.types.is_timestamp(field.type):
        return f"{name}::TIMESTAMP AS {name}"
    return f"to_json({name}) AS {name}" if suffix == ".csv" and pa.types.is_nested(field.type) else name
