"""The score of a record: its reward, one metric or the utility, rescaled to [0, 1]."""

from dataclasses import dataclass, replace

from gvss_cli.core.errors import UsageError, suggest
from gvss_cli.core.question import Scoring
from gvss_cli.core.results import Json
from gvss_cli.core.settings import Utility
from gvss_cli.ingest.values import Locale, boolean, means_absent, number
from gvss_cli.store.fields import extra_sql, keys_of
from gvss_cli.store.records import Records
from gvss_cli.store.schema import EXTRA, ROUTING, spelled_like
from gvss_cli.store.sql_text import literal

FAILED = "(failure_status IS NOT NULL)"
_LESS_IS_BETTER = ("cost", "latency")


@dataclass(frozen=True)
class Reward:
    """`sql` is NULL where the score is unknown. A score s is reported as `offset + scale * s`."""

    name: str = "reward"
    sql: str = "reward"
    # Whether a score is outside its range, which makes it a bad row.
    out_of_range_sql: str = "false"
    # A cost or latency may truly be outside its range. This is what clipping it took off the score.
    clipped_off_sql: str = "0"
    # A metric with no range of its own is assumed to be in [0, 1], or in a shared one, and is refused if it is not.
    range_is_declared: bool = True
    from_evaluator: bool = True
    offset: float = 0.0
    scale: float = 1.0
    definition: Json | None = None

    def value(self, score: float) -> float:
        return float(self.offset + self.scale * score)

    def difference(self, score: float) -> float:
        return float(self.scale * score)


def reward_for(records: Records, scoring: Scoring, utility: Utility | None) -> Reward:
    """`--metric` wins over `[utility]`, which wins over the reward."""
    if scoring.metric and (scoring.metric != "reward" or scoring.range):
        reward = _metric(records, scoring.metric, scoring.range)
        return replace(reward, range_is_declared=False) if scoring.shares_range else reward
    return _utility(records, utility) if utility and not scoring.metric else Reward()


def _metric(records: Records, name: str, declared: tuple[float, float] | None) -> Reward:
    if name in _LESS_IS_BETTER and declared is None:
        raise UsageError(
            "range_needed",
            f"--metric {name} needs its range, worst first. Add --range, such as --range 30:0.",
        )
    worst, best = declared or (0.0, 1.0)
    if name in _LESS_IS_BETTER:
        worst, best = max(worst, best), min(worst, best)
    score, beyond = _rescaled(records, name, worst, best, failed=0.0)
    if name == "latency":
        # Failing at once is not being quick.
        score, beyond = (f"(CASE WHEN {FAILED} THEN 0 ELSE {sql} END)" for sql in (score, beyond))
    return Reward(
        name,
        score,
        f"({beyond} <> 0 AND NOT {FAILED})",
        beyond if name in _LESS_IS_BETTER else "0",
        range_is_declared=declared is not None,
        from_evaluator=name not in _LESS_IS_BETTER,
        definition={"metric": name, "range": [worst, best]},
    )


def _utility(records: Records, utility: Utility) -> Reward:
    weights = {name: weight for name, weight in sorted(utility.weights.items()) if weight}
    ranges = {name: utility.ranges.get(name, (0.0, 1.0)) for name in weights}
    terms, outside, clipped_off, offset, scale = [], ["false"], ["0"], 0.0, 0.0
    for name, weight in weights.items():
        worst, best = ranges[name] if weight > 0 else ranges[name][::-1]
        # A failed call that logged no cost was not billed; anything else that it lacks is the worst.
        unbilled = name == "cost" and weight < 0
        score, beyond = _rescaled(records, name, worst, best, failed=float(unbilled))
        terms.append(f"{literal(weight * (best - worst))} * {score}")
        if name in _LESS_IS_BETTER:
            clipped_off.append(f"{literal(weight * (best - worst))} * {beyond}")
        else:
            outside.append(f"({beyond} <> 0 AND NOT {FAILED})")
        offset += weight * worst
        scale += weight * (best - worst)
    return Reward(
        "utility",
        f"(({' + '.join(terms)}) / {literal(scale)})",
        " OR ".join(outside),
        f"(({' + '.join(clipped_off)}) / {literal(scale)})" if clipped_off[1:] else "0",
        from_evaluator=any(name not in _LESS_IS_BETTER for name in weights),
        offset=offset,
        scale=scale,
        definition={"version": utility.version, "weights": weights, "ranges": ranges},
    )


def _rescaled(records: Records, name: str, worst: float, best: float, failed: float) -> tuple[str, str]:
    """SQL for the metric clipped into [0, 1], and for what that took off."""
    score = f"(({_column(records, name)} - {literal(worst)}) / {literal(best - worst)})"
    clipped = f"""CASE WHEN {score} < 0 THEN 0 WHEN {score} > 1 THEN 1 WHEN {score} IS NOT NULL THEN {score}
                       WHEN {FAILED} THEN {literal(failed)} END"""
    return f"({clipped})", f"coalesce(round({score} - ({clipped}), 9), 0)"


def _column(records: Records, name: str) -> str:
    own = {"reward": "reward", "cost": "cost", "latency": "latency", "accepted": "accepted::DOUBLE"}
    metric = name.removeprefix("quality_metrics.")
    if name in own:
        return own[name]
    places = [f"quality_metrics[{literal(metric)}]"] * (metric in records.metric_names())
    if metric == name and (column := numeric_column(records, name)):
        places.append(column)
    if not places:
        known = suggest(name, [*own, *records.metric_names(), *extra_columns(records)])
        raise UsageError("unknown_metric", f"No record has the metric '{name}'. {known}")
    return places[0] if len(places) == 1 else f"coalesce({', '.join(places)})"


def extra_columns(records: Records) -> list[str]:
    return keys_of(records.snapshot, ROUTING, EXTRA)


def numeric_column(records: Records, name: str) -> str | None:
    """SQL for its numbers, or None if there is no such column. A value that is no number is refused."""
    if not (spellings := spelled_like(name, extra_columns(records))):
        return None
    text = extra_sql(spellings)
    plain = f"TRY_CAST({text} AS DOUBLE)"
    written = f"coalesce({number(f'trim({text})', Locale())}, ({boolean(f'trim({text})')})::DOUBLE)"
    is_given = f"trim({text}) <> '' AND NOT {means_absent(f'trim({text})')}"
    ((odd, unreadable),) = records.rows_once(f"""
        SELECT count(*), min({text}) FILTER ({written} IS NULL) FROM routing
        WHERE {is_given} AND ({plain} IS NULL OR contains({text}, '_') OR contains({text}, ','))
    """)
    if unreadable is not None:
        raise UsageError(
            "not_a_number",
            f"The column '{name}' cannot be a metric, since '{unreadable[:40]}' is not plainly a number. "
            f"Mend such values, or read the file with --map quality_metrics.{name}={name}, which says why.",
        )
    # Data frames write NaN for no value.
    return f"nullif({written if odd else plain}, 'nan'::DOUBLE)"
