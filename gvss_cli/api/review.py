from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Annotated, NamedTuple, Unpack

from gvss_cli.api import values
from gvss_cli.api.compared_records import compared_records, inquiry_into_models
from gvss_cli.api.mapping_options import MappingOptions
from gvss_cli.api.operation import Option, ignore, operation
from gvss_cli.api.options import FileOption, RecordOptions
from gvss_cli.api.people import ImageFolder, picture_folders
from gvss_cli.api.result import Result
from gvss_cli.api.workspace import Given, Workspace
from gvss_cli.core.errors import NoEvidenceError, UsageError
from gvss_cli.core.files import write_atomically
from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Scoring
from gvss_cli.core.results import Json
from gvss_cli.evidence.injections.names import read_names
from gvss_cli.evidence.outputs import has_images
from gvss_cli.evidence.selection.survey import Survey
from gvss_cli.evidence.selection.versions import Versions
from gvss_cli.evidence.unlabelled import has_steps, sample_pictures, sample_steps
from gvss_cli.gate.versions import runs_of
from gvss_cli.ingest.frames import Source
from gvss_cli.models.contract import Inquiry
from gvss_cli.render.images.documents import is_part, part_path, review_parts
from gvss_cli.render.pages.review import ballot_text, review_page, sample_text, saving_step
from gvss_cli.review.ballot import NO_IMAGES, draw_ballot
from gvss_cli.review.labels import label_sheet
from gvss_cli.review.pictures import Pictures
from gvss_cli.review.questions import Questionnaire

_NAMES_HELP = (
    "Two versions or providers, baseline first; or one provider, for its newest version; or three or more, to be "
    "ranked. Each may be a folder of pictures."
)
_LABELS = "Labels"


class ReviewOptions(RecordOptions, MappingOptions, total=False):
    disputed: Annotated[bool, Option("With --label, only the pictures on which people differ.", "", _LABELS)]
    threshold: Annotated[
        float | None,
        Option(
            "With --label, the score at which a run's judge passes; 0.5 by default.", "SCORE", _LABELS, 0, 1
        ),
    ]


class ReviewResult(Result):
    """It does not say which side is whose, so whoever makes the page can vote too."""

    KIND = "review"
    # The first part.
    path: str
    # None unless people vote on two models.
    baseline: str | None
    candidate: str | None
    # The questions on the pages; and the prompts, episodes or pictures that they were drawn from.
    prompts: int
    shared_prompts: int
    missing_images: int
    # It is in the pages' titles, and in the names of the files that people save.
    review: str
    models: list[str]
    # Each part's size in bytes.
    parts: dict[str, int]


class _Written(NamedTuple):
    review: str
    sizes: dict[str, int]
    questions: int


@operation
def review(
    store: Workspace,
    *names: Annotated[str, Option(_NAMES_HELP, "OLD NEW")],
    baseline: Annotated[
        Source | None,
        Option("The old version's suite results, or its folder of pictures; needs no store.", "FILE"),
    ] = None,
    candidate: Annotated[
        Source | None, Option("The new version's suite results, or its folder.", "FILE")
    ] = None,
    file: Annotated[
        Source | None, Option("One file with both: OLD and NEW are its providers.", "FILE")
    ] = None,
    label: Annotated[
        bool,
        Option("Ask what is wrong with each picture of a repair loop, or of the models named.", "", _LABELS),
    ] = False,
    prompts: Annotated[
        int, Option("How many prompts to draw; of a loop, how many episodes.", "N", least=1, most=10_000)
    ] = 100,
    seed: Annotated[int, Option("The same seed draws the same prompts.", "N")] = 0,
    images: ImageFolder = None,
    out: Annotated[
        FileOption, Option("The file to write or replace; a long review has more parts.", "FILE")
    ] = "review.html",
    **options: Unpack[ReviewOptions],
) -> ReviewResult:
    """Write a page on which people vote on pictures, or label them."""
    files = [source for source in (baseline, candidate) if source is not None]
    if len(files) == 1 or (files and (names or file is not None)):
        raise UsageError(
            "bad_option", "Name two versions, baseline first, or give --baseline and --candidate."
        )
    if label and files:
        raise UsageError(
            "bad_option", "--label takes its pictures from the store or from --file. Ingest the runs."
        )
    pictures, parameters = Pictures(Path(images) if images else None), {"prompts": prompts, "seed": seed}
    common = ["--store", str(store.path)] if str(store.path) != str(store.settings.store) else []
    if label:
        inquiry = inquiry_into_models(store, file, options, names)
        sheet, total, sample, models = _labels(inquiry, names, prompts, seed, pictures, options)
        written = _write(sheet, Path(out))
        command = ["ingest", f"labels-{written.review}-*.jsonl", *common]
        steps = [
            saving_step("label", command, has_parts=len(written.sizes) > 1),
            "Run 'gvss fit diagnostic'. If it says that labels disagree, settle them with --label --disputed.",
        ]
    else:
        inquiry, survey, models, runs = _runs(store, names, files, file, options)
        ignore(inquiry.notes, options, "disputed", "threshold", when="without --label")
        sheet, drawn = draw_ballot(survey, models, prompts, seed, pictures, inquiry.notes)
        written, total = _write(sheet, Path(out)), drawn.shared
        sample = ballot_text(list(map(str, models)), written.questions, total)
        command = ["rank"] if len(models) > 2 else ["drift-test", *runs, *common]
        command += ["--images", str(images)] if images and len(models) == 2 else []
        command += ["--votes", f"votes-{written.review}-*.csv"]
        steps = [saving_step("vote", command, has_parts=len(written.sizes) > 1)]
    pictures.note_missing(inquiry.notes)
    old, new = map(str, models) if len(models) == 2 and not label else (None, None)
    found: Json = {"path": str(Path(out)), "baseline": old, "candidate": new, "prompts": written.questions}
    found |= {"shared_prompts": total, "missing_images": pictures.missing, "review": written.review}
    return ReviewResult.of(
        review_page(found, written.sizes, sample, steps),
        inquiry.records.commit,
        inquiry.filters.parameters() | parameters,
        inquiry.notes,
        **found,
        models=list(map(str, models)),
        parts=written.sizes,
    )


def _runs(
    store: Workspace, names: Sequence[str], files: list[Source], file: Source | None, options: Given
) -> tuple[Inquiry, Survey, list[Versioned], list[str]]:
    """The models to vote on; and for two, the arguments by which the gate finds their records."""
    if folders := picture_folders(store, names, files if file is None else [file], options):
        if len(folders) > 2:
            names, file = list(folders), [record for run in folders.values() for record in run]
        else:
            files, names = files or list(names), ()
    if len(names) > 2 or (file is not None and not names):
        inquiry = inquiry_into_models(store, file, options, names)
        survey, models = _named(inquiry, names)
        if len(models) < 3:
            raise UsageError("bad_option", "Name two different versions, baseline first, or three or more.")
        return inquiry, survey, models, []
    if file is not None and len(names) != 2:
        raise UsageError("bad_option", "--file goes with two names or more: review OLD NEW --file FILE.")
    notes = store.new_notes()
    sources: list[Source] = [*folders.values()] if folders else files if file is None else [file]
    records, labels, _ = compared_records(store, names, sources, options, notes)
    settings, filters = store.settings_with(options), store.filters(options)
    inquiry = Inquiry(records, store.registry(options), settings, filters, store.confidence({}), notes)
    try:
        survey, pair = runs_of(inquiry, names, labels)
    except NoEvidenceError as error:
        # With no upgrade in the store, its providers are there to be ranked.
        if names or error.code != "one_version_only" or len((every := _named(inquiry, ()))[1]) < 3:
            raise
        return inquiry, *every, []
    runs = [*map(str, names or pair), *(["--file", labels[0]] if labels else [])]
    if files:
        old, new = files if folders else labels
        runs = ["--baseline", str(old), "--candidate", str(new)]
    for option in ("map", "set", "where"):
        assigned = values.assignments(options.get(option), f"--{option}")
        runs += [word for item in assigned for word in (f"--{option}", "=".join(item))]
    return inquiry, survey, list(pair), runs


def _named(inquiry: Inquiry, names: Sequence[str]) -> tuple[Survey, list[Versioned]]:
    """With no names, each provider's current version."""
    survey = inquiry.survey(Scoring(metric="reward"), by_cell=False)
    versions = Versions(survey, inquiry.settings.current)
    asked = map(Versioned.parse, names) if names else map(Versioned, versions.providers)
    return survey, list(dict.fromkeys(map(versions.require, asked)))


def _labels(
    inquiry: Inquiry, names: Sequence[str], most: int, seed: int, pictures: Pictures, options: Given
) -> tuple[Questionnaire, int, str, list[Versioned]]:
    """The sheet, how many episodes or pictures it was drawn from, that in words, and the models of a run."""
    records, settings, disputed = inquiry.records, inquiry.settings, bool(options.get("disputed"))
    models: list[Versioned] = []
    if not names and has_steps(records):
        ignore(inquiry.notes, options, "threshold", when="on a loop's steps, which have their reports")
        sample = sample_steps(records, settings, inquiry.filters, most, seed, disputed=disputed)
        text = f"the pictures of {sample_text(sample.drawn, sample.total, 'episode')} of the loop"
    elif has_images(records):
        survey, models = _named(inquiry, names)
        threshold = options.get("threshold", 0.5)
        sample = sample_pictures(survey, models, settings, threshold, most, seed, disputed=disputed)
        text = f"{sample_text(sample.drawn, sample.total, 'picture')} that a judge scored"
    else:
        raise NoEvidenceError("no_images", NO_IMAGES)
    if not sample.total and disputed:
        raise NoEvidenceError(
            "no_disputes",
            "People's labels of these pictures do not differ. For a run's pictures, name its models.",
        )
    if not sample.total:
        raise NoEvidenceError(
            "no_images",
            "No picture is left that a judge reported on. Run 'gvss run' with a judge, or loosen the filters.",
        )
    seen = sorted(read_names(records).labels)
    sheet = label_sheet(sample, settings.diagnostic.states, seen, seed, pictures)
    return sheet, sample.total, f"{text}, where people differ" if disputed else text, models


def _write(sheet: Questionnaire, out: Path) -> _Written:
    written = _Written("", {}, 0)
    for part in review_parts(sheet, out):
        write_atomically(part.path, part.html)
        size = {str(part.path): len(part.html.encode(errors="backslashreplace"))}
        written = _Written(part.review, written.sizes | size, written.questions + part.questions)
    # The last parts of a longer review that this one replaces would be taken for its own.
    for number in count(len(written.sizes) + 1):
        if not is_part(stale := part_path(out, number), number):
            break
        stale.unlink()
    return written
