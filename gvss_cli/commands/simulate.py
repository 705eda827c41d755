from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from gvss_cli.commands.support.declare import Panel, command
from gvss_cli.commands.support.options import CommonOptions, option
from gvss_cli.commands.support.reply import Reply

app = typer.Typer()


class FileType(StrEnum):
    JSONL = "jsonl"
    CSV = "csv"
    PARQUET = "parquet"


@command(app, "simulate", Panel.START, example="gvss simulate easy-hard --out logs")
def simulate(
    common: CommonOptions,
    scenario: Annotated[str | None, typer.Argument(help="The world; leave it out to list them.")] = None,
    out: Annotated[Path | None, option("Where to write; the scenario's name by default.", "DIR")] = None,
    seed: Annotated[int, option("The same seed gives the same logs.", "N", min=0)] = 0,
    records: Annotated[int | None, option("The size of each main log.", "N", min=1, max=20_000_000)] = None,
    to: Annotated[FileType, option("jsonl, csv or parquet.", "TYPE")] = FileType.JSONL,
) -> Reply:
    """Write simulated logs from a world whose truth is known, with that truth beside them."""
    from gvss_cli.render.pages.simulate import catalogue_page, simulation_page
    from gvss_cli.simulate import files
    from gvss_cli.simulate.catalogue import SCENARIOS

    if scenario is None:
        listing = [{"scenario": name, "summary": item.summary} for name, item in SCENARIOS.items()]
        return Reply("scenarios", {"scenarios": listing}, catalogue_page(listing))
    result = files.simulate(scenario, out or Path(scenario), seed, records, to)
    return Reply("simulate", result, simulation_page(result), parameters={"seed": seed, "records": records})
