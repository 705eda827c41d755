"""Where to look for a loss besides the cells: in the values of fields, and in traits and topics of the prompts."""

from gvss_cli.core.errors import UsageError
from gvss_cli.core.names import Versioned
from gvss_cli.core.results import Notes
from gvss_cli.core.text import listed
from gvss_cli.evidence.gate.request_fields import named_field, request_fields, sounds_like_an_outcome
from gvss_cli.evidence.gate.slices import FEWEST_IN_A_SLICE, Cut, Sliced, Slicer, has_prompts
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.gate.results import Rules, Slicing


def slices_of(slicer: Slicer, rules: Rules, reweighted_cells: set[str], notes: Notes) -> Sliced | None:
    cuts = _cuts(slicer, rules.slicing, notes)
    sliced = slicer.sliced(cuts, rules.margin, reweighted_cells) if cuts else None
    if sliced is None:
        notes.warn(
            "nothing_to_explore",
            f"There is no slice to explore with {FEWEST_IN_A_SLICE} or more prompts or requests of each version. Log "
            "each prompt's text as `prompt`, or a field such as a category.",
        )
    return sliced


def can_explore(selection: Selection, candidate: Versioned, slicing: Slicing, *, is_paired: bool) -> bool:
    return has_prompts(selection) or bool(
        request_fields(selection, candidate, slicing.metrics, is_paired=is_paired, at_a_glance=True).usable
    )


def _cuts(slicer: Slicer, slicing: Slicing, notes: Notes) -> list[Cut]:
    selection = slicer.selection
    named = {named_field(selection.records, name, slicing.metrics): name for name in slicing.by}
    for name in filter(sounds_like_an_outcome, slicing.by):
        notes.warn(
            "cut_after_choice",
            f"If {name} tells what came of a request, its slices compare the versions on unlike requests.",
        )
    cuts = [Cut("field", name, sql, is_named=True) for sql, name in named.items()]
    if not slicing.explore:
        return cuts
    if slicing.topics and not has_prompts(selection):
        raise UsageError("no_prompts", "--topics needs each prompt's text. Log it as `prompt`.")
    fields = request_fields(selection, slicer.candidate, slicing.metrics, is_paired=slicer.is_paired)
    if doubted := [name for name in fields.doubted if name not in slicing.by]:
        notes.warn(
            "fields_not_explored",
            f"These fields may tell what came of a request, so they are not explored: {listed(doubted)}. "
            "Name with --by any that is known before the call.",
        )
    cuts += [Cut("field", name, sql) for name, sql in fields.usable.items() if sql not in named]
    return cuts + slicer.prompt_cuts(slicing.topics)
