import shlex

from gvss_cli.core.results import Json
from gvss_cli.core.text import counted
from gvss_cli.render import figures
from gvss_cli.render.page import Page, Table, numeric
from gvss_cli.simulate.files import Simulation


def catalogue_page(listing: list[Json]) -> Page:
    table = Table(["Scenario", "World"], [[item["scenario"], item["summary"]] for item in listing])
    steps = [f"gvss simulate {listing[0]['scenario']}"]
    return Page(f"There are {len(listing)} scenarios.", blocks=[table], next_steps=steps, records=listing)


def simulation_page(result: Simulation) -> Page:
    table = Table(
        ["File", *numeric("Records")], [[str(f.path), figures.count(f.records)] for f in result.files]
    )
    config = ["--config", str(result.config)] if result.config else []
    paths = {file.path.stem: str(file.path) for file in result.files}
    step = ["ingest", str(result.files[0].path)]
    if paths.keys() == {"baseline", "candidate"}:
        step = ["drift-test", "--baseline", paths["baseline"], "--candidate", paths["candidate"]]
    return Page(
        f"Wrote {counted(len(result.files), 'simulated log')}; the truth is in {result.truth}.",
        blocks=[table],
        next_steps=[shlex.join(["gvss", *step, *config])],
        records=result.files,
    )
