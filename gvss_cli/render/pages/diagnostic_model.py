"""A diagnostic artifact's rows, and the rows that moved between two."""

from collections import Counter
from collections.abc import Sequence

from gvss_cli.core.artifacts import DiagnosticArtifact, SavedRow
from gvss_cli.core.text import counted, listed
from gvss_cli.diagnostics.diff import RowDiff
from gvss_cli.evidence.injections.rows import OBSERVATION, TRANSITION, Identification, row_name, saved_rows
from gvss_cli.render import figures
from gvss_cli.render.page import Block, Cell, Column, Details, Table, Tone, Toned, numeric
from gvss_cli.render.pages.diagnostic_drift import SHIFT_LEGEND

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
    statuses = Counter(Identification(saved["identification"]) for saved in rows.values())
    level = figures.level(artifact["parameters"]["alpha"])
    tallied = listed(f"{statuses[status]} {_STATUS[status].text}" for status in _STATUS if statuses[status])
    blocks.append(
        f"Rows: {tallied}. The bounds hold together with {level} confidence; JSON has every interval."
    )
    if holes := [row_name(*row) for row, saved in rows.items() if not saved["estimate"]]:
        blocks.append(Toned(f"No evidence for: {listed(holes)}.", Tone.BAD))
    for how, probes in (("declared", artifact["declared_probes"]), ("inferred", artifact["inferred_probes"])):
        if probes:
            blocks.append(f"Probes, {how}: {listed(probes)}.")
    blocks += _checks(artifact)
    if artifact["version_key"]["evidence"] == "synthetic":
        blocks.append(Toned("The evidence is synthetic: real failures may behave otherwise.", Tone.UNSURE))
    return [*blocks, Details([Toned(f"Assumes: {text}", Tone.FAINT) for text in artifact["assumptions"]])]


def diff_blocks(rows: Sequence[RowDiff]) -> list[Block]:
    if not rows:
        return ["No row differs."]
    lines: list[list[Cell]] = [
        [
            row_name(row.table, row.action, row.state),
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
