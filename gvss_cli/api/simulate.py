from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, TypedDict, Unpack

from gvss_cli.api.operation import Option, ignore, operation
from gvss_cli.api.options import FileOption
from gvss_cli.api.result import Result
from gvss_cli.api.workspace import Workspace
from gvss_cli.core.results import Notes
from gvss_cli.render.pages.simulate import catalogue_page, simulation_page
from gvss_cli.simulate import files
from gvss_cli.simulate.files import SCENARIOS


class SimulateOptions(TypedDict, total=False):
    out: Annotated[FileOption | None, Option("Where to write; the scenario's name by default.", "DIR")]
    seed: Annotated[int | None, Option("The same seed gives the same logs; 0 by default.", "N", least=0)]
    records: Annotated[int | None, Option("The size of each main log.", "N", least=1, most=20_000_000)]
    to: Annotated[
        Literal["jsonl", "csv", "parquet"] | None, Option("jsonl (the default), csv or parquet.", "TYPE")
    ]


@dataclass(frozen=True)
class Scenario:
    scenario: str
    summary: str


class ScenariosResult(Result):
    KIND = "scenarios"
    scenarios: list[Scenario]


class SimulateResult(Result, files.Simulation):
    KIND = "simulate"


@operation
def simulate(
    _store: Workspace,
    scenario: Annotated[str | None, Option("The world; leave it out to list them.")] = None,
    **options: Unpack[SimulateOptions],
) -> SimulateResult | ScenariosResult:
    """Write simulated logs from a world whose truth is known, with that truth beside them."""
    if scenario is None:
        listing, notes = [Scenario(name, item.summary) for name, item in SCENARIOS.items()], Notes()
        ignore(notes, options, SimulateOptions, when="without a scenario")
        return ScenariosResult.of(
            catalogue_page(list(map(vars, listing))), None, {}, notes, scenarios=listing
        )
    seed, records = options.get("seed") or 0, options.get("records")
    found = files.simulate(
        scenario, Path(options.get("out") or scenario), seed, records, options.get("to") or "jsonl"
    )
    return SimulateResult.of(simulation_page(found), None, {"seed": seed, "records": records}, **vars(found))
