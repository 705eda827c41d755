from pathlib import Path
from typing import Annotated, Unpack

from gvss_cli.api.compared_records import compared_records
from gvss_cli.api.mapping_options import MappingOptions
from gvss_cli.api.operation import Option, operation
from gvss_cli.api.options import FileOption, RecordOptions
from gvss_cli.api.people import ImageFolder
from gvss_cli.api.result import Result
from gvss_cli.api.workspace import Workspace
from gvss_cli.core.errors import UsageError
from gvss_cli.core.files import write_atomically
from gvss_cli.gate.versions import runs_of
from gvss_cli.ingest.frames import Source
from gvss_cli.models.contract import Inquiry
from gvss_cli.render.images.documents import review_html
from gvss_cli.render.pages.review import review_page
from gvss_cli.review.ballot import draw_ballot
from gvss_cli.review.pictures import Absence


class ReviewOptions(RecordOptions, MappingOptions):
    pass


class ReviewResult(Result):
    """It does not say which side is whose, so whoever makes the page can vote too."""

    KIND = "review"
    path: str
    baseline: str
    candidate: str
    # On the page, and in all.
    prompts: int
    shared_prompts: int
    missing_images: int


@operation
def review(
    store: Workspace,
    *names: Annotated[
        str,
        Option(
            "Two versions or providers, baseline first; or one provider, for its newest version.", "OLD NEW"
        ),
    ],
    baseline: Annotated[
        Source | None, Option("The old version's suite results; needs no store.", "FILE")
    ] = None,
    candidate: Annotated[Source | None, Option("The new version's suite results.", "FILE")] = None,
    file: Annotated[
        Source | None, Option("One file with both: OLD and NEW are its providers.", "FILE")
    ] = None,
    prompts: Annotated[int, Option("How many prompts to draw.", "N", least=1, most=10_000)] = 100,
    seed: Annotated[int, Option("The same seed draws the same prompts and sides.", "N")] = 0,
    images: ImageFolder = None,
    out: Annotated[FileOption, Option("The file to write or replace.", "FILE")] = "review.html",
    **options: Unpack[ReviewOptions],
) -> ReviewResult:
    """Write a page on which people vote, blind, between two versions' images."""
    files = [source for source in (baseline, candidate) if source is not None]
    if len(names) > 2 or len(files) == 1 or (files and names):
        raise UsageError(
            "bad_option", "Name two versions, baseline first, or give --baseline and --candidate."
        )
    if file is not None and len(names) != 2:
        raise UsageError("bad_option", "--file goes with two names: review OLD NEW --file FILE.")
    settings, notes, filters = store.settings_with(options), store.new_notes(), store.filters(options)
    records, labels, _ = compared_records(store, names, files if file is None else [file], options, notes)
    inquiry = Inquiry(records, store.registry(options), settings, filters, store.confidence({}), notes)
    survey, pair = runs_of(inquiry, names, labels)
    ballot = draw_ballot(survey, pair, prompts, seed, Path(images) if images else None, notes)
    write_atomically(Path(out), review_html(ballot))

    absences = [picture.absence for question in ballot.questions for picture in question.pictures]
    found = {
        "path": str(Path(out)),
        "baseline": ballot.baseline,
        "candidate": ballot.candidate,
        "prompts": len(ballot.questions),
        "shared_prompts": ballot.shared_prompts,
        "missing_images": sum(absence not in (None, Absence.FAILED) for absence in absences),
    }
    parameters = filters.parameters() | {"prompts": prompts, "seed": seed}
    return ReviewResult.of(review_page(ballot, found), records.commit, parameters, notes, **found)
