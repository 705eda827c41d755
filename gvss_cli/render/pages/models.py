"""The pages of `gvss models`."""

from collections import Counter
from collections.abc import Mapping, Sequence

from gvss_cli.core.artifacts import Artifact, CapabilityArtifact, DiagnosticArtifact, SavedRow
from gvss_cli.core.results import Json
from gvss_cli.core.text import counted, listed
from gvss_cli.diagnostics.diff import RowDiff
from gvss_cli.diagnostics.kernels import situation_field
from gvss_cli.evidence.injections.rows import (
    OBSERVATION,
    SHIFT_LEGEND,
    TRANSITION,
    Identification,
    saved_rows,
)
from gvss_cli.models.differences import CellChange, FieldChange, ProbabilityChange
from gvss_cli.render import figures
from gvss_cli.render.page import Block, Cell, Column, Details, Page, Table, Tone, Toned, numeric
from gvss_cli.render.pages.policy import policy_tables, probability_changes_table

_STATUS = {
    Identification.DIRECT: Toned("direct"),
    Identification.TRANSFERRED: Toned("transferred", Tone.UNSURE),
    Identification.LATENT: Toned("latent", Tone.UNSURE),
    Identification.UNIDENTIFIED: Toned("unidentified", Tone.BAD),
}
_TITLES = {
    OBSERVATION: "What each action reports, by the state after it",
    TRANSITION: "Where each action leads, by the state before it",
}
_LAW_WIDTH = 32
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


def model_blocks(artifact: DiagnosticArtifact) -> list[Block]:
    rows = saved_rows(artifact)
    blocks: list[Block] = []
    for table, title in _TITLES.items():
        lines: list[list[Cell]] = [
            [f"{row.action}/{row.state}", figures.count(saved["n"]), _law(saved["estimate"]), _radius(saved)]
            for row, saved in rows.items()
            if row.table == table and saved["estimate"]
        ]
        if lines:
            columns: list[Column | str] = [
                "action/state",
                *numeric("n"),
                "likeliest",
                *numeric("may be off by"),
            ]
            blocks.append(Table(columns, lines, title=title))
    blocks += _situation_blocks(artifact)
    statuses = Counter(Identification(saved["identification"]) for saved in rows.values())
    level = figures.level(artifact["parameters"]["alpha"])
    tallied = listed(f"{statuses[status]} {_STATUS[status].text}" for status in _STATUS if statuses[status])
    blocks.append(
        f"Rows: {tallied}. The bounds hold together with {level} confidence; JSON has every interval."
    )
    if holes := [row for row, saved in rows.items() if not saved["estimate"]]:
        blocks.append(Toned(f"No evidence for: {listed(holes)}.", Tone.BAD))
    for how, probes in (("declared", artifact["declared_probes"]), ("inferred", artifact["inferred_probes"])):
        if probes:
            blocks.append(f"Probes, {how}: {listed(probes)}.")
    blocks += _checks(artifact)
    if artifact["version_key"]["evidence"] == "synthetic":
        blocks.append(Toned("The evidence is synthetic: real failures may behave otherwise.", Tone.UNSURE))
    return [*blocks, Details([Toned(f"Assumes: {text}", Tone.FAINT) for text in artifact["assumptions"]])]


def _situation_blocks(artifact: DiagnosticArtifact) -> list[Block]:
    blocks: list[Block] = []
    lines: list[list[Cell]] = [
        [f"{row['action']}/{row['state']}", str(tries), figures.count(row["n"]), _law(estimate), _radius(row)]
        for of_one_action in zip(*artifact.get("transition_rows_by_try", []), strict=True)
        for tries, row in enumerate(of_one_action, 1)
        if row["n"] and (estimate := row["estimate"])
    ]
    if lines:
        columns: list[Column | str] = [
            "action/state",
            *numeric("try", "n"),
            "likeliest",
            *numeric("may be off by"),
        ]
        blocks.append(Table(columns, lines, title="Where each action leads, by try"))
    if (start := artifact.get("start")) and start["estimate"]:
        blocks.append(
            f"First pictures, from {figures.count(start['n'])} labelled: {_law(start['estimate'])}."
        )
    if costs := artifact.get("costs"):
        each = (f"{action} {figures.number(cost['mean'])}" for action, cost in costs.items())
        blocks.append(f"Logged costs: {listed(each)}.")
    if values := artifact.get("situations"):
        blocks.append(f"The JSON also has rows for each {situation_field(artifact)}: {listed(values)}.")
    return blocks


def diff_blocks(rows: Sequence[RowDiff]) -> list[Block]:
    if not rows:
        return ["No row differs."]
    lines: list[list[Cell]] = [
        [
            str(row.row),
            *(figures.count(n) for n in (row.old_n, row.new_n)),
            figures.number(row.tv),
            _move(row),
        ]
        for row in rows
    ]
    return [
        Table(
            ["row", *numeric("old n", "new n", "shift"), "largest move"],
            lines,
            title=f"{counted(len(rows), 'row')} moved",
            caption=f"{SHIFT_LEGEND} ! marks more than chance explains; 'gvss drift-test' tests the moves.",
            most_rows=20,
        )
    ]


def _checks(artifact: DiagnosticArtifact) -> list[Block]:
    validation, latent = artifact["validation"], artifact["latent"]
    scores = [
        f"Held-out log-likelihood of {table}s: {score['log_likelihood']:.3f} a sample, against "
        f"{score['without_states']:.3f} without states."
        for table, score in validation["held_out"].items()
        if score
    ]
    lines: list[Block] = [Details(scores)]
    for state in validation["states_to_split"]:
        fields = dict.fromkeys(split["field"] for split in validation["splits"] if split["state"] == state)
        lines.append(Toned(f"Too coarse: split {state}, whose rows differ by {listed(fields)}.", Tone.BAD))
    lines += [Toned(doubt["message"], Tone.BAD) for doubt in validation["doubts"]]
    if latent:
        outcome = "converged" if latent["converged"] else "did not converge"
        lines.append(f"The latent fit of {counted(latent['episodes'], 'episode')} {outcome}.")
    return lines


def _law(estimate: dict[str, float]) -> str:
    parts = [
        f"{name} {p:.2f}" for name, p in sorted(estimate.items(), key=lambda item: -item[1]) if p >= 0.005
    ]
    while len(parts) > 1 and len(", ".join(parts)) > _LAW_WIDTH:
        parts.pop()
    return ", ".join(parts)


def _radius(saved: SavedRow) -> Cell:
    status = Identification(saved["identification"])
    if status is Identification.DIRECT:
        return figures.number(saved["tv_radius"])
    text = "latent" if status is Identification.LATENT else f"lent {figures.number(saved['tv_radius'])}"
    return Toned(text, Tone.UNSURE)


def _move(row: RowDiff) -> Cell:
    old, new = row.old_estimate, row.new_estimate
    if not old or not new or row.old_identification != row.new_identification:
        return f"{_STATUS[row.old_identification].text} -> {_STATUS[row.new_identification].text}"
    name = max(old | new, key=lambda name: round(abs(new.get(name, 0) - old.get(name, 0)), 9))
    text = f"{name} {old.get(name, 0):.2f} -> {new.get(name, 0):.2f}"
    return Toned(f"{text} !", Tone.BAD) if row.separated else text
