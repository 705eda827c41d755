"""What the gate assumed about the rows that it was given, and where that looks wrong."""

from collections.abc import Iterator

from gvss_cli.core.names import Pair
from gvss_cli.core.results import Notes, Verdict
from gvss_cli.core.text import case_variants, counted, listed
from gvss_cli.evidence.gate.request_fields import sounds_like_an_outcome
from gvss_cli.evidence.gate.row_faults import (
    Merged,
    are_the_same_records,
    merged_rows,
    records_by_cell,
)
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.gate.design import Matching
from gvss_cli.gate.results import Design, Finding, Measured, Slicing
from gvss_cli.store.schema import loose

# Rows that differ only in these are repeats of one prompt, made on purpose.
_OF_A_REPEAT = ("seed", "epoch", "repeat", "repeatindex", "sample", "sampleindex", "trial", "run")


def note_rows(selection: Selection, pair: Pair, matching: Matching, slicing: Slicing, notes: Notes) -> None:
    if are_the_same_records(selection, pair):
        notes.warn(
            "same_records",
            f"The records of {pair[0]} and {pair[1]} are the same in every field, so this may compare one run "
            "with itself. For two versions in one file, use 'gvss drift-test OLD NEW --file FILE'.",
        )
    if matching.design is not Design.PAIRED:
        return
    # Where the unit is the prompt and every row made one, there is nothing to look for.
    prompts = (0, 0) if selection.unit else (matching.n_baseline[0], matching.n_candidate[0])
    merged = {
        str(action): found
        for action, n in zip(pair, prompts, strict=True)
        if selection.count_of(action) != n and (found := merged_rows(selection, action, slicing.metrics))
    }
    if merged:
        notes.warn("rows_merged", _merging(merged, slicing))


def split_cells(selection: Selection, pair: Pair, matching: Matching, notes: Notes) -> list[list[str]]:
    """The spellings of each cell that the versions spell differently."""
    # A paired design has only the baseline's cells.
    is_whole = matching.design is not Design.PAIRED or selection.count_of(pair[1]) == matching.n_candidate[0]
    if is_whole and not case_variants(matching.cells):
        return []
    counts, split = records_by_cell(selection, pair[1]), []
    for names in case_variants(counts):
        notes.warn(
            "names_differ_in_case", f"The cells {listed(names)} differ only in case, and count as different."
        )
        usual = {max(names, key=lambda name: counts[name][side]) for side in (0, 1)}
        if len(usual) > 1 or any(0 in counts[name] for name in names):
            split.append(names)
    return split


def spelling_findings(measured: Measured) -> Iterator[Finding]:
    if measured.split_cells:
        spellings = listed((" and ".join(names) for names in measured.split_cells), most=3)
        first, *_, last = measured.split_cells[0]
        yield Finding(
            Verdict.INCONCLUSIVE,
            f"cannot be compared with {measured.baseline} in a cell that they spell differently: {spellings}",
            f"Spell each cell one way, as with --recode task_cell={first}:{last} when the files are read.",
            is_fault=True,
        )


def _merging(merged: dict[str, Merged], slicing: Slicing) -> str:
    counts = ", and ".join(
        f"{counted(found.rows, 'row')} of {name} were averaged into {counted(found.prompts, 'prompt')}"
        for name, found in merged.items()
    )
    columns = list(dict.fromkeys(column for found in merged.values() for column in found.columns))
    telling = [
        name for name in columns if loose(name) not in _OF_A_REPEAT and not sounds_like_an_outcome(name)
    ]
    if not telling:
        differing = f", which differ in {listed(columns)}" if columns else ""
        return f"Rows with one prompt_id count as repeats{differing}: {counts}."
    steps = [f"If that column is the prompt's real id, read it with --map prompt_id={telling[0]}."]
    if loose(telling[0]) not in map(loose, slicing.by):
        steps.append(f"To test each of its values as well, add --by {telling[0]}.")
    return f"{counts}, though they differ in {listed(telling)}. {' '.join(steps)}"
