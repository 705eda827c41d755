"""What each kind of record must satisfy, beyond having values of the right type."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gvss_cli.ingest import values
from gvss_cli.ingest.batch import query
from gvss_cli.ingest.mapping import Mapping
from gvss_cli.ingest.plan import Plan
from gvss_cli.store import schema
from gvss_cli.store.database import Database
from gvss_cli.store.schema import CHOICES, INJECTION, LEAST, OUTCOME, ROUTING
from gvss_cli.store.sql_text import literal, one_of

# Room for probabilities that were rounded to two decimals.
_SUM_TOLERANCE = 0.0201
_MOST_ROUNDING, _MOST_RELATIVE_ROUNDING = 0.0051, 0.05

_GIVEN = ("probabilities", "provider", "provider_version", "propensity")

_PROBABILITIES_FAULT = f"""CASE
    WHEN probabilities IS NULL OR len(entries) = 0 THEN NULL
    WHEN by_key IS NULL OR list_count(shares) < len(shares) OR NOT isfinite(total)
        THEN 'is not an object of numbers, each key once. Write it like {{"flux": 0.9, "sdxl": 0.1}}'
    WHEN list_min(shares) < 0 THEN 'has a negative value. Log probabilities, not scores or their logarithms'
    WHEN abs(total - 100) < 2 THEN printf('sums to %g. These look like percentages: divide them by 100', total)
    WHEN total > 1 + {_SUM_TOLERANCE}
        THEN printf('sums to %g, not 1. Log the probabilities of selection, not scores or weights', total)
    WHEN total < 1 - {_SUM_TOLERANCE}
        THEN printf('sums to %g, not 1. Is a candidate left out? Log every one', total)
    WHEN provider IS NOT NULL AND coalesce(chosen, 0) < 1e-12
        THEN printf('gives no chance to %s, which served the request. Key it by provider or provider@version',
            coalesce(action, provider))
    WHEN abs(chosen - propensity) > least({_MOST_ROUNDING}, {_MOST_RELATIVE_ROUNDING} * chosen)
        THEN printf('gives %s %g, but propensity is %g. Log both from the same draw, after any exploration',
            provider, chosen, propensity)
    END"""


def apply_rules(plan: Plan, kind: str, mapping: Mapping) -> None:
    _require_fields(plan, kind, mapping)
    for name in plan.value.copy():
        if name in CHOICES:
            _choice(plan, name)
        if name in LEAST:
            fix = "Count from 1" if LEAST[name] else "Leave it empty if it is unknown"
            plan.refuse(name, f"{plan.value[name]} < {LEAST[name]}", f"{{}} is below {LEAST[name]}. {fix}")
        if name in ("propensity", "rating_probability"):
            _probability(plan, name)
    if "reward" in plan.value:
        _reward(plan, mapping.reward_scale)
    if status := plan.value.get("failure_status"):
        worked = "'ok'" if kind == OUTCOME else "NULL"
        plan.value["failure_status"] = (
            f"CASE WHEN regexp_full_match(lower({status}), {literal(schema.WORKED)}) THEN {worked} ELSE {status} END"
        )
    if mapping.aliases and "provider" in plan.value:
        _apply_aliases(plan, mapping)
    for name in {"id", "routing_id"} & plan.value.keys() if mapping.id_prefix else ():
        plan.value[name] = f"({literal(mapping.id_prefix)} || {plan.value[name]})"
    if (mapping.is_loose or mapping.wide) and kind == ROUTING:
        # A suite has a prompt_id to pair by, and no router. Anything else is live traffic, as it would be in a store.
        is_suite = mapping.wide or plan.value.keys() & {"prompt_id", "propensity", "traffic"} == {"prompt_id"}
        usual = literal("suite" if is_suite else "production")
        plan.value["traffic"] = f"coalesce({plan.value.get('traffic', 'NULL')}, {usual})"


def _require_fields(plan: Plan, kind: str, mapping: Mapping) -> None:
    def lacks(*names: str) -> str:
        return " AND ".join(f"{plan.value.get(name, 'NULL')} IS NULL" for name in names)

    if kind == ROUTING and not mapping.is_loose:
        plan.refuse("provider", lacks("provider"), "is missing. Say which provider served the request")
    if kind == OUTCOME:
        plan.refuse("routing_id", lacks("routing_id"), "is missing. Give the id of the request")
    if kind == INJECTION:
        plan.refuse("action", lacks("action"), "is missing. Say what was done in this step")
        plan.refuse("report", lacks("report", "next_label"), "is missing, and so is next_label. Give either")
        plan.refuse(
            "label_source",
            f"{lacks('label_source')} AND NOT ({lacks('failure_label', 'next_label')})",
            f"is required with a label. Add it, or use --set label_source=SOURCE, with one of: "
            f"{', '.join(schema.LABEL_SOURCES)}",
        )


def _choice(plan: Plan, name: str) -> None:
    plan.value[name] = word = plan.let(f"lower({plan.value[name]})")
    plan.refuse(
        name, f"NOT {one_of(word, CHOICES[name])}", f"{{}} is not known. Use {', '.join(CHOICES[name])}"
    )


def _probability(plan: Plan, name: str) -> None:
    value = plan.value[name]
    plan.refuse(
        name,
        f"{value} > 1",
        "{} is above 1. Log a probability in (0, 1]: divide a percentage by 100, and invert a weight",
    )
    plan.refuse(
        name,
        f"{value} < 1e-12",
        "{} is not above 0, yet this choice was made. Log its unrounded probability, or leave it empty",
    )


def _reward(plan: Plan, scale: tuple[float, float] | None) -> None:
    low, high = map(float, scale or (0, 1))
    fault = "{} is outside [0, 1]. Give the scale of a rating with --reward-scale LOW:HIGH, such as 1:5"
    if scale:
        fault = f"{{}} is outside the scale {low:g}:{high:g}. Correct the value, or --reward-scale"
    ratings = [(plan.value["reward"], plan.written["reward"]), *plan.other_ratings]
    if plan.is_thorough and {low, high} != {0, 1}:
        ratings = [(_on_scale(plan, rating, text, {low, high}), text) for rating, text in ratings]
    for rating, text in ratings:
        plan.refuse(
            "reward",
            f"{rating} NOT BETWEEN {literal(min(low, high))} AND {literal(max(low, high))}",
            fault,
            text,
        )
    value = (
        f"list_avg([{', '.join(rating for rating, _ in ratings)}])" if plan.other_ratings else ratings[0][0]
    )
    # Rounded, so that 4.2 of 1:5 is the same double as 0.8.
    plan.value["reward"] = (
        f"abs(round(({value} - {literal(low)}) / {literal(high - low)}, 12))" if scale else value
    )


def _on_scale(plan: Plan, rating: str, text: str, ends: set[float]) -> str:
    """85% was read as 0.85 and yes as 1, which is not what they mean on another scale."""
    is_percentage = f"suffix({text}, '%')"
    is_word = f"TRY_CAST({text} AS DOUBLE) IS NULL AND {values.boolean(text)} IS NOT NULL"
    plan.refuse(
        "reward",
        is_word,
        "{} is a yes or a no, which has no place on a scale. Give it one with --recode",
        text,
    )
    if ends == {0, 100}:
        return plan.let(f"CASE WHEN {is_percentage} THEN 100 * {rating} ELSE {rating} END")
    plan.refuse(
        "reward", is_percentage, "{} is a percentage, which needs no scale. Leave out --reward-scale", text
    )
    return rating


def _apply_aliases(plan: Plan, mapping: Mapping) -> None:
    written, version = plan.value["provider"], plan.value.get("provider_version", "NULL")
    names = " ".join(f"WHEN {literal(key)} THEN {literal(to.name)}" for key, to in mapping.aliases.items())
    versions = " ".join(
        f"WHEN {literal(key)} THEN {literal(to.version)}" for key, to in mapping.aliases.items()
    )
    plan.value["provider"] = plan.let(f"CASE {written} {names} ELSE {written} END")
    plan.value["provider_version"] = plan.let(
        f"coalesce((CASE {written} {versions} END)::VARCHAR, {version})"
    )


def settle_probabilities(database: Database, rows: pa.Table, mapping: Mapping) -> pa.Table:
    """The rows, with canonical `probabilities`, `propensity` filled in from it, and a `fault` or NULL.

    A router repeats few distributions, so each distinct one is parsed once.
    """
    columns = dict(zip(rows.column_names, rows.columns, strict=True))
    given = pa.table({name: columns.get(name, pa.nulls(len(rows), pa.string())) for name in _GIVEN})
    group = np.zeros(len(rows), np.int64)
    for column in given.columns:
        codes = pc.dictionary_encode(column.combine_chunks(), null_encoding="encode").indices.to_numpy()
        group = pc.dictionary_encode(pa.array(group * len(rows) + codes)).indices.to_numpy().astype(np.int64)
    example = np.zeros(group.max() + 1, np.int64)
    example[group] = np.arange(len(rows))
    settled = query(database, given.take(example), _probabilities_sql(mapping)).take(group)
    return pa.table(columns | {name: settled[name] for name in settled.column_names})


def _probabilities_sql(mapping: Mapping) -> str:
    aliases = "".join(f" WHEN {literal(key)} THEN {literal(str(to))}" for key, to in mapping.aliases.items())
    key = f"CASE entry.key{aliases} ELSE entry.key END" if aliases else "entry.key"
    entries = f"""list_sort(list_transform(
        map_entries(try(json_transform(probabilities, '"MAP(VARCHAR, DOUBLE)"'))),
        lambda entry: {{'key': {key}, 'value': entry.value}}
    ))"""
    return f"""
        SELECT CASE WHEN len(entries) > 0 THEN to_json(by_key)::VARCHAR END AS probabilities,
            coalesce(propensity, CASE WHEN chosen > 1 THEN 1 ELSE chosen END) AS propensity,
            {_PROBABILITIES_FAULT} AS fault
        FROM (
            SELECT *, list_sum(shares) AS total, coalesce(by_key[action], by_key[name], by_key[provider]) AS chosen
            FROM (
                SELECT *, try(map_from_entries(entries)) AS by_key,
                    list_transform(entries, lambda entry: entry.value) AS shares,
                    name || '@' || provider_version AS action
                FROM (
                    SELECT * REPLACE (propensity::DOUBLE AS propensity), {entries} AS entries,
                        replace(provider, '@', '\\@') AS name
                    FROM batch
                )
            )
        )"""
