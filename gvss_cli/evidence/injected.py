"""What `gvss inject` reads: a run's pictures, what it has tried on them, and how often a judge caught each fault."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Method
from gvss_cli.core.results import Interval, Notes
from gvss_cli.core.text import listed
from gvss_cli.evidence.conditions import of_version
from gvss_cli.evidence.runs import MODELS_CALL, has_runs, ids_sql, superseded_sql
from gvss_cli.stats.bounds import mean_interval
from gvss_cli.stats.histogram import Histogram, Sample
from gvss_cli.store.fields import keys_of
from gvss_cli.store.pictures import lost_pictures
from gvss_cli.store.records import Records
from gvss_cli.store.runs import RUN_FIELD, RUN_SQL
from gvss_cli.store.schema import EXTRA, INJECTION, ROUTING
from gvss_cli.store.sql_text import any_of, literal
from gvss_cli.store.views import stored_view

PASS, FAIL, NO_SCORE = "pass", "fail", "no_score"
# A judge is blind to a fault when it is proven to catch less than this share.
_BLIND = 0.5
# The fault, in a record for which the judge has not answered.
_UNANSWERED = f"{EXTRA}['unanswered']"


class RunPicture(NamedTuple):
    id: str
    provider: str
    provider_version: str | None
    prompt_id: str
    prompt: str
    task_cell: str | None
    seed: int | None
    image: str


class Tried(NamedTuple):
    """A judge's answer on a picture, broken or not."""

    score: float | None
    evaluator_version: str


@dataclass(frozen=True)
class CatchRate:
    """Each prompt counts once in `caught` and `interval`, however many of its `n` pictures were broken."""

    name: str
    n: int
    caught: float | None
    interval: Interval
    blind: bool


@dataclass(frozen=True)
class Injected:
    """What one `gvss inject` found. Money is in dollars."""

    judge: str
    # The whole pictures that the judge answered on, and those that it passed, which alone are broken.
    pictures: int
    passed: int
    useless: bool
    faults: list[CatchRate]
    blind: list[str]
    # With --plan, the new samples of each fault.
    planned: dict[str, int] | None
    generated: int
    judged: int
    spent: float
    out_of_budget: bool
    calls_left: int
    cost_left: float


def run_pictures(records: Records, models: Sequence[Versioned], prompts: int | None) -> list[RunPicture]:
    """Each call's latest picture, prompt by prompt in an order that looks random."""
    if not has_runs(records):
        return []
    rows = records.rows(f"""
        SELECT * EXCLUDE (place) FROM (
            SELECT id, provider, provider_version, prompt_id, {EXTRA}['prompt'], task_cell, {EXTRA}['seed']::BIGINT,
                   {EXTRA}['image'] AS image, dense_rank() OVER (ORDER BY md5(prompt_id)) AS place
            FROM {stored_view(ROUTING)}
            WHERE {RUN_SQL} IS NOT NULL AND image IS NOT NULL AND NOT {superseded_sql(records) or "false"}
                AND {any_of(str(of_version(model)) for model in models)}
            QUALIFY _seq = max(_seq) OVER (PARTITION BY {MODELS_CALL})
        ) WHERE place <= {prompts or "place"} ORDER BY place, id
    """)
    lost = lost_pictures(records.snapshot)
    return [picture for picture in map(RunPicture._make, rows) if picture.image not in lost]


def tried_before(records: Records) -> tuple[dict[str, Tried], dict[str, str]]:
    """Answers by the digest of their call; and the pictures that were generated, by that of theirs."""
    if not _has_injected(records):
        return {}, {}
    rows = records.rows(f"""
        SELECT string_split({RUN_SQL}, '.'), {EXTRA}['score']::DOUBLE, evaluator_version, {EXTRA}['image'],
               {_UNANSWERED} IS NULL
        FROM injection WHERE {RUN_SQL} IS NOT NULL ORDER BY _seq
    """)
    answers = {
        asked: Tried(score, version) for (asked, _), score, version, _, is_answered in rows if is_answered
    }
    lost = lost_pictures(records.snapshot)
    return answers, {broken: image for (_, broken), _, _, image, _ in rows if image and image not in lost}


def catch_rates(
    records: Records, ids: Collection[str], faults: Sequence[str], alpha: float
) -> list[CatchRate]:
    """Over the records with these ids."""
    found = {rate.name: rate for rate in _rates(records, f"id IN {ids_sql(ids)}", alpha / len(faults))}
    return [found.get(name, CatchRate(name, 0, None, (0.0, 1.0), False)) for name in faults]


def note_blind_spots(records: Records, judge: Versioned | None, alpha: float, notes: Notes) -> None:
    """A version's first part stands for the judge's settings, and the rest for what it was asked."""
    if not (judge and judge.version and _has_injected(records)):
        return
    own = f"""{RUN_SQL} IS NOT NULL AND evaluator = {literal(judge.name)}
              AND regexp_extract(evaluator_version, '^\\w+') = regexp_extract({literal(judge.version)}, '^\\w+')"""
    ((faults, version),) = records.rows_once(f"""
        SELECT count(DISTINCT failure_label), arg_max(evaluator_version, _seq) FROM injection
        WHERE {own} AND failure_label IS NOT NULL
    """)
    latest = f"{own} AND (evaluator_version = {literal(version)} OR {_UNANSWERED} IS NOT NULL)"
    rates = _rates(records, latest, alpha / max(faults, 1))
    if blind := [rate.name for rate in rates if rate.blind]:
        notes.warn(
            "blind_judge",
            f"'gvss inject' found the judge '{judge.name}' blind to {listed(blind)}, so these scores would not show "
            "more of such faults.",
        )


def _has_injected(records: Records) -> bool:
    return RUN_FIELD in keys_of(records.snapshot, INJECTION, EXTRA)


def _rates(records: Records, condition: str, alpha: float) -> list[CatchRate]:
    """Where the judge gave no score, the interval allows for a catch and for a miss."""
    if not _has_injected(records):
        return []
    rows = records.rows_once(f"""
        SELECT fault, sum(n), list(least), list(most) FROM (
            SELECT fault, count(*) AS n, avg((report = '{FAIL}')::INT) AS least, avg((report <> '{PASS}')::INT) AS most
            FROM (
                SELECT *, coalesce(failure_label, {_UNANSWERED}) AS fault FROM injection
                WHERE fault IS NOT NULL AND {condition}
                QUALIFY row_number() OVER (PARTITION BY {RUN_SQL} ORDER BY failure_label IS NULL) = 1
            ) GROUP BY fault, fixture_id
        ) GROUP BY 1 ORDER BY 1
    """)
    rates = []
    for name, n, least, most in rows:
        low, high = mean_interval(Sample(Histogram.of(least), Histogram.of(most)), alpha, Method.ONE_LOOK)
        rates.append(
            CatchRate(name, int(n), float(np.mean(least)), (float(low), float(high)), bool(high < _BLIND))
        )
    return rates
