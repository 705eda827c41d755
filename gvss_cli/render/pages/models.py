from collections.abc import Mapping, Sequence

from gvss_cli.core.artifacts import Artifact, CapabilityArtifact
from gvss_cli.core.results import Json
from gvss_cli.core.text import counted, listed
from gvss_cli.diagnostics.diff import RowDiff
from gvss_cli.evidence.injections.rows import saved_rows
from gvss_cli.models.differences import CellChange, FieldChange, ProbabilityChange
from gvss_cli.render import figures
from gvss_cli.render.page import Block, Cell, Column, Page, Table, Tone, Toned, numeric
from gvss_cli.render.pages.diagnostic_model import diff_blocks, model_blocks
from gvss_cli.render.pages.policy import policy_tables, probability_changes_table

_NAMED_ALREADY = ("provider", "providers", "evidence", "traffic", "utility")


def described(name: str, version_key: Mapping[str, object]) -> str:
    """A model's name, with the versions that tell it from others of that name."""
    versions = [str(value) for field, value in version_key.items() if value and field not in _NAMED_ALREADY]
    return f"{name} ({', '.join(versions)})" if versions else name


def list_page(listing: Sequence[Json]) -> Page:
    if not listing:
        return Page("There are no models.", next_steps=["gvss fit"])
    table = Table(
        [Column("Model", whole=True), "Of", *numeric("Records"), Column("Parent", whole=True)],
        [
            [
                model["id"],
                described(model["name"], model["version_key"]),
                figures.count(model["records"]),
                (model["parent_model_id"] or "").rpartition("-")[2],
            ]
            for model in reversed(listing)
        ],
        caption="Newest first.",
    )
    return Page(f"The store has {counted(len(listing), 'model')}.", blocks=[table], records=listing)


def show_page(artifact: Artifact) -> Page:
    if artifact["kind"] == "diagnostic":
        tables = model_blocks(artifact)
        records: Sequence[object] = [
            {"table": row.table, **saved} for row, saved in saved_rows(artifact).items()
        ]
    elif artifact["kind"] == "policy":
        tables, records = [*policy_tables(artifact)], artifact["cells"]
    else:
        tables = [_capability_table(artifact), figures.method_details(artifact["parameters"])]
        records = artifact["cells"]
    answer = (
        f"{artifact['id']} is a {artifact['kind']} model of {described(artifact['name'], artifact['version_key'])}, "
        f"from {counted(artifact['records'], 'record')}."
    )
    return Page(answer, blocks=[*tables, *_lineage(artifact)], records=records)


def diff_page(
    old: Artifact,
    new: Artifact,
    fields: Sequence[FieldChange],
    cells: Sequence[CellChange],
    rows: Sequence[RowDiff],
) -> Page:
    blocks = _field_tables(fields)
    blocks += diff_blocks(rows) if old["kind"] == "diagnostic" else [_changes_table(cells)] if cells else []
    apart = [cell.task_cell for cell in cells if cell.moved]
    apart += [f"{row.action}/{row.state}" for row in rows if row.separated]
    moved = f"{listed(apart)} moved by more" if apart else "no move is larger"
    answer = f"From {old['id']} to {new['id']}, {moved} than chance explains."
    return Page(answer, Tone.UNSURE if apart else Tone.PLAIN, blocks, records=[*cells, *rows] or fields)


def policy_diff_page(
    old: Artifact, new: Artifact, fields: Sequence[FieldChange], changes: Sequence[ProbabilityChange]
) -> Page:
    blocks = _field_tables(fields) + ([probability_changes_table(changes)] if changes else [])
    largest = max((abs(change.new - change.old) for change in changes), default=0.0)
    moved = f"probabilities moved by up to {figures.number(largest)}" if changes else "no probability moved"
    return Page(f"From {old['id']} to {new['id']}, {moved}.", blocks=blocks, records=changes or fields)


def _field_tables(fields: Sequence[FieldChange]) -> list[Block]:
    rows = [
        [change.field.removeprefix("version_key.").replace("_", " "), _value(change.old), _value(change.new)]
        for change in fields
    ]
    return [Table(["Field", "Old", "New"], rows)] if rows else []


def _lineage(artifact: Artifact) -> list[Cell]:
    given = [(field, value) for field, value in artifact["version_key"].items() if value]
    key = listed((f"{field.replace('_', ' ')} {_value(value)}" for field, value in given), most=20)
    first, last = artifact["validity_interval"]
    dates = f", dated {first} to {last}" if first else ""
    parent = artifact["parent_model_id"]
    return [
        f"It describes: {key}.",
        f"Records: from commit {listed(artifact['calibration_data_refs'])}{dates}.",
        f"Parent: {parent}, {artifact['data_delta']['records']:+,} records." if parent else "Parent: none.",
    ]


def _capability_table(artifact: CapabilityArtifact) -> Table:
    cells, parameters = artifact["cells"], artifact["parameters"]
    axis = figures.span(cell["interval"] for cell in cells)
    return Table(
        ["Cell", *numeric("n", "Estimate", "Interval"), Column("", drawing=True), "Support"],
        [
            [
                cell["task_cell"],
                figures.count(cell["n"]),
                figures.number(cell["estimate"]),
                figures.interval(cell["interval"]),
                figures.bar(cell["interval"], cell["estimate"], axis),
                Toned("over limit", Tone.BAD)
                if cell["breach"]
                else Toned(cell["support"].replace("_", " "), Tone.PLAIN if cell["n"] else Tone.BAD),
            ]
            for cell in cells
        ],
        caption=figures.guarantee(parameters),
    )


def _changes_table(cells: Sequence[CellChange]) -> Table:
    return Table(
        ["Cell", *numeric("Old n", "New n", "Old", "New", "Change"), ""],
        [
            [
                cell.task_cell,
                *map(figures.count, (cell.old_n, cell.new_n)),
                *map(figures.number, (cell.old_estimate, cell.new_estimate)),
                figures.number(cell.change, signed=True),
                Toned("moved", Tone.BAD) if cell.moved else "",
            ]
            for cell in sorted(cells, key=lambda cell: (not cell.moved, -abs(cell.change or 0)))
        ],
    )


def _value(value: object) -> str:
    return "(none)" if value is None else figures.as_text(value)
