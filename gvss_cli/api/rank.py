from collections.abc import Sequence
from dataclasses import field, replace
from pathlib import Path
from typing import Annotated, Unpack

from gvss_cli.api import values
from gvss_cli.api.compared_records import ModelFiles, inquiry_into_models
from gvss_cli.api.mapping_options import MappingOptions
from gvss_cli.api.operation import Option, ignore, operation
from gvss_cli.api.options import MARGIN_HELP, FileOption, PriceOptions, QuestionOptions, UnscoredOptions
from gvss_cli.api.result import SOMETIMES, Result
from gvss_cli.api.workspace import Given, Workspace
from gvss_cli.core.errors import Exit, InputError, UsageError
from gvss_cli.core.files import write_atomically
from gvss_cli.core.results import Notes
from gvss_cli.core.runs import RunSummary
from gvss_cli.evidence.prices import Prices
from gvss_cli.ingest.frames import Source
from gvss_cli.ranking.ranks import Ranking
from gvss_cli.ranking.scores import rank_scores
from gvss_cli.render.pages.rank import rank_page, rank_signals


class RankOptions(PriceOptions, QuestionOptions, MappingOptions, total=False):
    margin: Annotated[str | float | None, Option(MARGIN_HELP, "LOSS")]


class RankResult(Result, Ranking):
    KIND = "rank"
    # Those of the only pick. None with --by.
    best: str | None
    cheapest: str | None
    # From `gvss run`: what it made and spent.
    run: RunSummary | None = field(default=None, metadata=SOMETIMES)


@operation
def rank(
    store: Workspace,
    *names: Annotated[str, Option("The models to rank; by default all that are in use.", "MODEL")],
    file: ModelFiles = None,
    votes: Annotated[
        Sequence[str] | Source | None,
        Option("Rank by these side-by-side votes; repeatable. Needs no store.", "FILE"),
    ] = None,
    by: Annotated[
        str | None, Option("Rank within each value of this field, such as task_cell.", "FIELD")
    ] = None,
    html: Annotated[
        FileOption | None, Option("Also write a page that plots quality against cost.", "FILE")
    ] = None,
    of_run: Sequence[str] = (),
    **options: Unpack[RankOptions],
) -> RankResult:
    """Which model is best, and which is the cheapest that is as good? Exits 3 if none can be compared."""
    for name in (name for name in names if Path(name).suffix[1:].isalpha() and Path(name).is_file()):
        raise UsageError("bad_option", f"{name} is a file. Put --file or --votes before each one.")
    prices = Prices(dict(values.amounts(options.get("price"), "--price")), store.settings.prices)
    if votes is None:
        inquiry = inquiry_into_models(store, file, {**options, "by": by, "of_run": of_run}, names)
        found = rank_scores(inquiry, store.scoring(options), names, by, prices)
        notes, commit = inquiry.notes, inquiry.commit
    elif file is not None or options.get("metric"):
        raise UsageError(
            "bad_option", "--votes takes the place of scores, so it goes with neither --file nor --metric."
        )
    else:
        notes, commit = store.new_notes(), None
        found = _by_votes(store, names, by, prices, {**options, "votes": votes}, notes)
    page, (pick, *_) = rank_page(found), found.picks
    result = RankResult.of(
        page,
        commit,
        found.parameters,
        notes,
        exit_code=Exit.OK if any(pick.best for pick in found.picks) else Exit.NO_ANSWER,
        signals=rank_signals(found, page),
        best=None if by else pick.best,
        cheapest=None if by else pick.cheapest,
        **vars(found),
    )
    if html:
        from gvss_cli.render.report.document import rank_html

        try:
            write_atomically(Path(html), rank_html(found, page, notes))
        except InputError as fault:
            return result.despite(fault)
    return result


def _by_votes(
    store: Workspace, names: Sequence[str], by: str | None, prices: Prices, options: Given, notes: Notes
) -> Ranking:
    from gvss_cli.api.people import read_votes, require_voted_pictures
    from gvss_cli.evidence.battles import read_battles
    from gvss_cli.ranking.votes import rank_votes

    unused = UnscoredOptions, "traffic", "evaluator", "unit", "method", "as_of", "pool_versions"
    ignore(notes, options, *unused, when="with --votes")
    settings, filters, votes = (
        store.settings_with(options),
        store.filters(options),
        read_votes(store, options, notes),
    )
    require_voted_pictures(store, votes, notes)
    votes.records.cut_by(settings.cells)
    models, groups, voters = read_battles(votes, names, filters, by, notes)
    found = rank_votes(models, groups, store.confidence(options).alpha, settings.gate.margin, prices)
    return replace(found, parameters=filters.parameters() | found.parameters | {"by": by, "voters": voters})
