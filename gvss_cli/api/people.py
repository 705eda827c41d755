"""The gate's options for people's votes and ratings, and for seeing what failed."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypedDict

from gvss_cli.api import values
from gvss_cli.api.compared_records import compared_records, inquiry_into_models
from gvss_cli.api.gate_metrics import metric_key, metrics_of, spans_of
from gvss_cli.api.mapping_options import MappingOptions, mapping_of
from gvss_cli.api.operation import Option, given, ignore, only
from gvss_cli.api.options import FileOption, UnscoredOptions
from gvss_cli.api.workspace import Given, Workspace
from gvss_cli.core.errors import InputError, NoEvidenceError, UsageError
from gvss_cli.core.files import write_atomically
from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Filters, Scoring
from gvss_cli.core.results import Json, Notes
from gvss_cli.core.text import listed
from gvss_cli.core.votes import BASELINE, MODEL_A, MODEL_B, WINNER
from gvss_cli.evidence.contents import providers_of
from gvss_cli.gate.drift_test import Drift, DriftTest
from gvss_cli.gate.results import Metric, Rules
from gvss_cli.gate.versions import runs_of
from gvss_cli.ingest.frames import Source
from gvss_cli.ingest.mapping import Kind
from gvss_cli.models.contract import Inquiry
from gvss_cli.render.page import Page

if TYPE_CHECKING:
    from gvss_cli.evidence.gate.votes import VoteFiles
    from gvss_cli.review.pictures import Pictures

_PANEL = "People and images"
# What --range may call the votes' own scale.
_OF_VOTES = ("", WINNER)

ImageFolder = Annotated[
    FileOption | None,
    Option("The folder that image paths start from; by default the log's, then this one.", "DIR", _PANEL),
]


class PeopleOptions(TypedDict, total=False):
    votes: Annotated[
        Sequence[str] | Source | None,
        Option("Judge by these side-by-side votes; repeatable, and needs no store.", "FILE", _PANEL),
    ]
    proxy: Annotated[
        str | None,
        Option("An automatic judge's metric, where people rated only a random sample.", "NAME", _PANEL),
    ]
    html: Annotated[
        FileOption | None,
        Option("Also write a page on which to browse the prompts and their images.", "FILE", _PANEL),
    ]
    images: ImageFolder


def metrics_and_proxy(store: Workspace, options: Given, notes: Notes) -> tuple[list[Metric], Metric | None]:
    """What the verdict is about, and the judge beside it. Only a range that names the judge is the judge's."""
    name, spans = options.get("proxy"), spans_of(options.get("range"))
    own = {label: span for label, span in spans if name and metric_key(label) == metric_key(name)}
    rest = [f"{label}={low!r}:{high!r}" for label, (low, high) in spans if label not in own]
    if options.get("votes") is not None:
        if (
            options.get("metric")
            or len(rest) > 1
            or any(label not in (*own, *_OF_VOTES) for label, _ in spans)
        ):
            raise UsageError(
                "bad_option",
                "--votes takes the place of a metric. Gate on scores in a second run, or name a judge with --proxy "
                "NAME and, if need be, --range NAME=LOW:HIGH.",
            )
        metrics = [Metric(Scoring(metric="reward"), store.settings_with(options).gate.margin)]
    else:
        metrics = metrics_of(store, {**options, "range": rest}, notes)
    if not name:
        return metrics, None
    is_itself = metric_key(metrics[0].scoring.metric or "") == metric_key(name)
    if len(metrics) > 1 or (is_itself and options.get("votes") is None):
        judged = listed(metric.scoring.metric for metric in metrics)
        raise UsageError(
            "bad_option",
            f"--proxy {name} stands beside one other metric, and the gate would judge {judged}. Name people's "
            "ratings with --metric NAME.",
        )
    if options.get("votes") is None:
        ignore(
            notes, options, "missing", when="with --proxy, which takes the rated prompts for a random sample"
        )
    (proxy,) = metrics_of(store, only(options, "margin", "settle") | {"metric": name, "range": own}, notes)
    return metrics, proxy


def read_votes(store: Workspace, options: Given, notes: Notes) -> "VoteFiles":
    """The files of `votes`, read with the mapping options, and with the `range` of their winners if it is given."""
    from gvss_cli.evidence.gate.votes import VoteFiles
    from gvss_cli.ingest.loose_files import loose_records

    mapping = mapping_of(only(options, MappingOptions), store.settings_with(options))
    # Voters' files may number their rows alike.
    mapping = replace(mapping, kind=Kind.ROUTING, dropped=(*mapping.dropped, "id"), is_saved=True)
    source = options["votes"]
    is_named = isinstance(source, str | Path) or (
        isinstance(source, list) and source and isinstance(source[0], str)
    )
    label = listed(values.names(source)) if is_named else "The table of votes"
    scale = next((span for name, span in spans_of(options.get("range")) if name in _OF_VOTES), None)
    return VoteFiles(loose_records({"votes": source}, mapping, notes), label, scale)


def picture_folders(
    store: Workspace, names: Sequence[str], files: Sequence[Source], options: Given
) -> dict[str, list[Json]]:
    """By model, the records of the folders of pictures that `files` are; or `names`, unless the store has those."""
    from gvss_cli.review.folders import folder_runs

    if len(files) == 1 or not (files or (len(names) > 1 and all(Path(name).is_dir() for name in names))):
        return {}
    with suppress(InputError):
        if not files and Versioned.parse(names[0]).name in providers_of(store.records(options), "routing"):
            return {}
    return folder_runs(files or names)


def require_voted_pictures(store: Workspace, votes: "VoteFiles", notes: Notes) -> None:
    """For votes on any number of models. Their pictures are in the store, or in folders that bear their names."""
    from gvss_cli.review.ballot import require_same_pictures

    if not votes.pictures():
        return
    runs, survey = picture_folders(store, votes.models, [], {}), None
    with suppress(InputError):
        inquiry = inquiry_into_models(store, [record for run in runs.values() for record in run], {})
        survey = inquiry.survey(Scoring(metric="reward"), by_cell=False)
    spellings = {Versioned.parse(model): [model] for model in votes.models}
    require_same_pictures(votes, survey, spellings, _pictures({}), notes)


def gate_on_votes(
    store: Workspace,
    names: Sequence[str],
    files: Sequence[Source],
    judged: tuple[list[Metric], Metric | None],
    rules: Rules,
    options: Given,
    notes: Notes,
) -> tuple[Drift, int | None]:
    """With `files` or a store, the votes get their prompts' cells, text and images. Also gives the commit.

    `files` are two runs, two folders of pictures, or one file of both.
    """
    from gvss_cli.evidence.gate.votes import run_filters, vote_filters
    from gvss_cli.review.ballot import require_same_pictures

    settings, filters, (metrics, proxy) = store.settings_with(options), store.filters(options), judged
    ignore(notes, options, UnscoredOptions, "traffic", "evaluator", "paired", when="with --votes")
    if folders := picture_folders(store, names, files, options):
        files, names = list(folders.values()), ()
    of_votes, of_files = _reading(options, has_files=bool(files))
    reading = {key: value for key, value in options.items() if key not in MappingOptions.__annotations__}
    votes = read_votes(store, reading | dict(of_votes), notes)
    confidence = store.confidence(options, may_approximate=True)
    inquiry, runs = (
        Inquiry(votes.records, store.registry(options), settings, filters, confidence, notes),
        None,
    )
    try:
        records, labels, _ = compared_records(store, names, files, reading | dict(of_files), notes)
        inquiry = replace(inquiry, records=records, filters=run_filters(records, filters))
        spelled = names
        if not files:
            spelled = [own[0] for own in votes.spellings([[name] for name in names])]
        runs = runs_of(inquiry, spelled, labels)
    except (InputError, NoEvidenceError) as error:
        if files or proxy or error.code not in ("no_store", "no_records", "unknown_provider"):
            raise
        if error.code == "no_store" and str(store.path) != str(settings.store):
            notes.warn(error.code, f"There is no store at {store.path}, so the votes are read by themselves.")
    if settings.gate.metrics or (rules.limits and not runs):
        unjudged = "metrics" if runs else "metrics and limits"
        notes.warn("not_judged", f"The verdict is on the votes. Run without --votes for your {unjudged}.")

    # A version may go by its own name, by the name that was typed, or by its file's name or role.
    aliases = [[name] for name in names]
    if runs and files:
        aliases = aliases or [[labels[0], "baseline"], [labels[1], "candidate"]]
        aliases = [[str(version), *more] for version, more in zip(runs[1], aliases, strict=True)]
    if not runs:
        votes.records.cut_by(settings.cells)
    if proxy and not votes.has_prompts:
        raise UsageError(
            "no_prompt_ids",
            "--proxy compares changes on the same prompts, and the votes have no prompt_id. Give each its own.",
        )
    old, new = votes.spellings(aliases)
    pair = runs[1] if runs else (Versioned.parse(old[0]), Versioned.parse(new[0]))
    require_same_pictures(
        votes, runs[0] if runs else None, {pair[0]: old, pair[1]: new}, _pictures(options), notes
    )
    fields = [*rules.slicing.by, *(name for name, _ in filters.where), *values.names(settings.unit)]
    scores = votes.as_scores([old, new], pair, runs, fields, notes)
    if rules.slicing.explore and (unread := votes.unread_fields()):
        notes.warn(
            "fields_not_explored",
            f"These columns of the votes may tell what came of a vote, so they are not explored: {listed(unread)}. "
            "Name with --by any that describes the prompt.",
        )
    on_votes = replace(
        inquiry, records=scores, filters=vote_filters(scores, filters, inquiry.filters if runs else Filters())
    )
    drift = DriftTest(inquiry, metrics, rules, proxy).of_votes(on_votes, pair, runs)
    return drift, inquiry.commit if runs else None


def write_gate_page(drift: Drift, page: Page, options: Given, notes: Notes) -> InputError | None:
    """A page that cannot be written must not cost the verdict, so that fault is returned."""
    if not options.get("html"):
        if options.get("votes") is None:
            ignore(notes, options, "images", when="without --html")
        return None
    from gvss_cli.render.images.documents import gate_html
    from gvss_cli.review.gallery import Gallery

    path = Path(options["html"])
    gallery = Gallery(path.parent, _pictures(options))
    gallery.fill(drift.rewards)
    gallery.reader.note_missing(notes)
    try:
        write_atomically(path, gate_html(page, drift, gallery, notes.warnings))
    except InputError as fault:
        return fault
    return None


def _pictures(options: Given) -> "Pictures":
    from gvss_cli.review.pictures import Pictures

    return Pictures(Path(options["images"]) if options.get("images") else None)


def _reading(options: Given, *, has_files: bool) -> tuple[MappingOptions, MappingOptions]:
    """The options for reading the votes, and the two files. Beside those, the votes get only their own fields."""
    every: MappingOptions = only(options, MappingOptions)
    if not has_files:
        return every, {}
    own, others = dict[str, Any](), dict[str, Any](every)
    for option in (option for option in ("map", "set", "recode") if given(options, option)):
        is_keyed = isinstance(options[option], Mapping)
        items = options[option].items() if is_keyed else values.assignments(options[option], f"--{option}")
        for target, is_of_votes in ((own, True), (others, False)):
            kept = [
                item for item in items if (item[0] in (MODEL_A, MODEL_B, WINNER, BASELINE)) == is_of_votes
            ]
            target[option] = dict(kept) if is_keyed else ["=".join(item) for item in kept]
    return only(own, MappingOptions), only(others, MappingOptions)
