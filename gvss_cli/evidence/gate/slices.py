"""The queries that cut two versions' records into slices, which may overlap."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from gvss_cli.core.errors import UsageError
from gvss_cli.core.margin import Margin
from gvss_cli.core.names import Versioned
from gvss_cli.core.privacy import is_private
from gvss_cli.core.results import Notes
from gvss_cli.core.text import listed
from gvss_cli.core.traits import TRAITS
from gvss_cli.evidence.gate.prompt_pairs import LostPrompt
from gvss_cli.evidence.gate.request_fields import (
    PROMPT_KEY,
    named_field,
    request_fields,
    sounds_like_an_outcome,
)
from gvss_cli.evidence.gate.table import LOTS, shares_kept, with_raters
from gvss_cli.evidence.prompt_text import prompt_sql, traits_sql
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.evidence.selection.survey import action_sql
from gvss_cli.evidence.units import reweighted_sql
from gvss_cli.stats.histogram import Floats
from gvss_cli.store.records import Records
from gvss_cli.store.sql_text import literal

# Gives each of some distinct prompts the name of its topic.
TopicFinder = Callable[[Sequence[str]], Sequence[str]]

# Fewer units could prove nothing, and would only take a share of the error level from the other slices.
FEWEST_IN_A_SLICE = 10
_MOST_VALUES = 1000
_PROMPTS_WITH_A_TOPIC = 20_000
_EXAMPLES = 3
_NO_VALUE = "(none)"


@dataclass(frozen=True)
class Slicing:
    """Where to look for a loss besides the cells. `metrics` are being judged, so nothing is cut by them."""

    by: list[str] = field(default_factory=list)
    explore: bool = False
    topics: TopicFinder | None = None
    metrics: list[str] = field(default_factory=list)

    @property
    def is_asked_for(self) -> bool:
        return bool(self.by or self.explore)


@dataclass(frozen=True)
class Cut:
    """One way to cut the records. A record whose `sql` is NULL is in none of its slices, unless it `is_named`."""

    kind: str
    name: str
    sql: str
    is_named: bool = False


@dataclass(frozen=True)
class Slice:
    name: str
    kind: str
    # For a trait: what completes "prompts that ...".
    meaning: str | None
    examples: list[str]
    worst_prompts: list[LostPrompt]


@dataclass(frozen=True)
class Sliced:
    """`selection` has a copy of a record for each of its slices. Counts have a row for each version.

    A copy's cell is its slice's number; unless the design is paired, then a colon and the record's own cell.
    """

    slices: list[Slice]
    selection: Selection
    raters: list[str]
    n: Floats
    is_thinned: np.ndarray


@dataclass(frozen=True)
class _Found:
    """One value of one cut, with each version's count of units, and the baseline's mean and variance."""

    cut: Cut
    column: str
    value: str
    n: tuple[int, int]
    mean: float
    variance: float
    # Equal for two slices that hold the same units.
    mark: tuple[object, ...]


def has_prompts(selection: Selection) -> bool:
    return _text_sql(selection.records) is not None


@dataclass(frozen=True)
class Slicer:
    selection: Selection
    candidate: Versioned
    slicing: Slicing
    is_paired: bool

    def has_something_to_explore(self) -> bool:
        asked = self.selection, self.candidate, self.slicing.metrics
        return has_prompts(self.selection) or bool(
            request_fields(*asked, is_paired=self.is_paired, at_a_glance=True).usable
        )

    def sliced(self, margin: Margin, reweighted_cells: Collection[str], notes: Notes) -> Sliced | None:
        """None if no slice is asked for, or worth testing. Large slices are thinned by lot, as large cells are."""
        if not self.slicing.is_asked_for:
            return None
        # Cells are tested anyway, so a slice that is one of them is not.
        cuts = [Cut("cell", "", "task_cell"), *self._cuts(notes)]
        tagged = self._tagged(cuts)
        if not (found := list(self._worth_testing(tagged, cuts))):
            notes.warn(
                "nothing_to_explore",
                f"There is no slice to explore with {FEWEST_IN_A_SLICE} or more prompts or requests of each version. "
                "Log each prompt's text as `prompt`, or a field such as a category.",
            )
            return None
        n = np.array([item.n for item in found], float).T
        # Both versions get the same chance, so that thinning keeps or drops a pair whole.
        chances = shares_kept(
            n[[0, 0]].clip(max=n[1]) if self.is_paired else n,
            np.array([item.mean for item in found]),
            np.array([item.variance for item in found]),
            margin,
            self.selection.reward.scale,
        )
        selection, raters = with_raters(self.selection)
        copies = self._copies(selection, _members_sql(tagged, found, chances), reweighted_cells)
        examples = self._examples(copies, len(found))
        slices = [Slice(*_described(item), *shown) for item, shown in zip(found, examples, strict=True)]
        if self.is_paired:
            renamed = "_slice::VARCHAR AS task_cell, length(task_cell) || ':' || task_cell || prompt_id AS prompt_id"
        else:
            renamed = "_slice || ':' || task_cell AS task_cell"
        selection = replace(
            selection,
            relation=f"(SELECT * REPLACE ({renamed}) FROM {copies})",
            unit=selection.unit and replace(selection.unit, sql="(_slice || ':' || _own_unit)"),
        )
        return Sliced(slices, selection, raters, n, chances.min(axis=0) < 1)

    def _cuts(self, notes: Notes) -> list[Cut]:
        selection, slicing = self.selection, self.slicing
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
        fields = request_fields(selection, self.candidate, slicing.metrics, is_paired=self.is_paired)
        if doubted := [name for name in fields.doubted if name not in slicing.by]:
            notes.warn(
                "fields_not_explored",
                "These fields may tell what came of a request, or hold secrets or identities, so they are not "
                f"explored: {listed(doubted)}. Name with --by any that is known before the call, and may be shown.",
            )
        cuts += [Cut("field", name, sql) for name, sql in fields.usable.items() if sql not in named]
        if has_prompts(selection):
            cuts += [
                Cut("trait", trait.name, f"nullif(_traits & {1 << bit}, 0)")
                for bit, trait in enumerate(TRAITS)
            ]
        return cuts + ([Cut("topic", "", self._topic_sql(slicing.topics))] if slicing.topics else [])

    @property
    def _text(self) -> str:
        return _text_sql(self.selection.records) or "NULL::VARCHAR"

    def _topic_sql(self, topics: TopicFinder) -> str:
        """Of very many prompts, only a sample gets a topic."""
        records = self.selection.records
        rows = records.rows(f"""
            SELECT gvss_hash(text), text FROM (SELECT DISTINCT {self._text} AS text FROM {self.selection.relation})
            WHERE text IS NOT NULL ORDER BY ALL LIMIT {_PROMPTS_WITH_A_TOPIC}
        """)
        if not rows:
            return "NULL"
        names = topics([text for _, text in rows])
        listed = ", ".join(
            f"({key}::UBIGINT, {literal(name)})" for (key, _), name in zip(rows, names, strict=True)
        )
        table = records.table(f"FROM (VALUES {listed}) topics(_text_key, _topic)")
        return f"(SELECT min(_topic) FROM {table} WHERE _text_key = gvss_hash({self._text}))"

    def _tagged(self, cuts: Sequence[Cut]) -> str:
        """A narrow table with each record's lot, and a column for each cut."""
        selection, records = self.selection, self.selection.records
        relation = selection.relation
        if any(cut.kind == "trait" for cut in cuts):
            traits = records.table(f"""
                SELECT gvss_hash(text) AS _key, {traits_sql("text")} AS _traits
                FROM (SELECT DISTINCT {self._text} AS text FROM {relation}) WHERE text IS NOT NULL
            """)
            relation = f"(FROM {relation} LEFT JOIN {traits} ON _key = gvss_hash({self._text}))"
        by_prompt = self.is_paired or selection.is_suite
        lot = f"gvss_hash({selection.unit.sql})" if selection.unit else PROMPT_KEY if by_prompt else "_draw"
        sources = dict.fromkeys("_traits" if cut.kind == "trait" else _source(cuts, cut) for cut in cuts)
        columns = ["_traits"] * ("_traits" in sources)
        columns += [f"{cut.sql} AS {_source(cuts, cut)}" for cut in cuts if cut.kind != "trait"]
        table = records.table(f"""
            SELECT _seq, {action_sql(self.candidate)} AS _is_new, score, {lot} AS _lot,
                   {PROMPT_KEY if self.is_paired else 0} AS _prompt, {", ".join(columns)}
            FROM {relation}
        """)
        if not self.is_paired:
            return table
        fields = [_source(cuts, cut) for cut in cuts if cut.kind == "field"]
        return self._filled_in(self._respelled(table, fields), list(sources))

    def _respelled(self, table: str, columns: list[str]) -> str:
        """Gives a prompt the baseline's value where the candidate's is one that the baseline never has.

        Otherwise a spelling such as True for true would put the two sides of a pair in different slices.
        """
        records, respelled = self.selection.records, []
        for column in columns:
            is_foreign = (
                f"{column} NOT IN (SELECT {column} FROM {table} WHERE NOT _is_new AND {column} IS NOT NULL)"
            )
            if records.rows(f"SELECT 1 FROM {table} WHERE _is_new AND {is_foreign} LIMIT 1"):
                low, high = (
                    f"{end}({column}) FILTER (NOT _is_new) OVER (PARTITION BY _prompt)"
                    for end in ("min", "max")
                )
                respelled.append(
                    f"CASE WHEN {is_foreign} AND {low} = {high} THEN {low} ELSE {column} END AS {column}"
                )
        return (
            records.table(f"SELECT * REPLACE ({', '.join(respelled)}) FROM {table}") if respelled else table
        )

    def _filled_in(self, table: str, columns: list[str]) -> str:
        """Fills a blank value from the prompt's other records, since only one version's file may have the column."""
        records = self.selection.records
        (counts,) = records.rows(
            f"SELECT {', '.join(f'count(*) - count({c})' for c in columns)} FROM {table}"
        )
        filled = [
            f"coalesce({column}, min({column}) OVER (PARTITION BY _prompt)) AS {column}"
            for column, blanks in zip(columns, counts, strict=True)
            if blanks
        ]
        return records.table(f"SELECT * REPLACE ({', '.join(filled)}) FROM {table}") if filled else table

    def _worth_testing(self, tagged: str, cuts: Sequence[Cut]) -> Iterator[_Found]:
        """Every slice of a cut that was named; of the others, each that is large enough and new."""
        seen = {item.mark for item in self._values(tagged, cuts[0], "1")}
        for cut in cuts:
            column = cut.sql if cut.kind == "trait" else _source(cuts, cut)
            column = f"coalesce({column}, {literal(_NO_VALUE)})" if cut.is_named else column
            for item in self._values(tagged, cut, column):
                is_new = item.mark not in seen and min(item.n) >= FEWEST_IN_A_SLICE
                # The fields were chosen from a sample, which may have lacked this value.
                is_hidden = cut.kind == "cell" or (cut.kind == "field" and is_private(cut.name, [item.value]))
                if cut.is_named or (is_new and not is_hidden):
                    yield item
                seen.add(item.mark)

    def _values(self, tagged: str, cut: Cut, column: str) -> list[_Found]:
        is_grouped = self.is_paired or self.selection.is_suite or self.selection.unit
        units = "count(DISTINCT _lot)" if is_grouped else "count(*)"
        rows = self.selection.records.rows(f"""
            SELECT value::VARCHAR, coalesce(sum(units) FILTER (NOT _is_new), 0),
                   coalesce(sum(units) FILTER (_is_new), 0),
                   coalesce(min(mean) FILTER (NOT _is_new), 0.5), coalesce(max(variance), 0), sum(n), bit_xor(mark)
            FROM (
                SELECT {column} AS value, _is_new, {units} AS units, avg(score) AS mean, var_pop(score) AS variance,
                       count(*) AS n, bit_xor(hash(_seq)) AS mark
                FROM {tagged} WHERE {column} IS NOT NULL GROUP BY 1, 2
            ) GROUP BY 1 ORDER BY 1 {"" if cut.kind == "cell" else f"LIMIT {_MOST_VALUES + 1}"}
        """)
        if cut.is_named and len(rows) > _MOST_VALUES:
            raise UsageError(
                "too_many_values",
                f"--by {cut.name} has more than {_MOST_VALUES:,} values. Name a field with fewer.",
            )
        return [
            _Found(cut, column, value, (old, new), mean, variance, tuple(mark))
            for value, old, new, mean, variance, *mark in rows
        ]

    def _copies(self, selection: Selection, members: str, reweighted_cells: Collection[str]) -> str:
        records = selection.records
        unit = selection.unit.sql if selection.unit else "NULL"
        return records.table(f"""
            SELECT * EXCLUDE (_extra, task_context, quality_metrics, probabilities)
                     REPLACE ({reweighted_sql("weight", reweighted_cells)} AS weight),
                   {unit} AS _own_unit, {self._text} AS _text
            FROM {selection.relation} JOIN {records.table(members)} USING (_seq)
        """)

    def _examples(self, copies: str, slices: int) -> list[tuple[list[str], list[LostPrompt]]]:
        """For each slice, the prompts that lost most; with no pairs, those on which the candidate did worst."""
        is_new, value = action_sql(self.candidate), self.selection.reward.value
        key, loss = ("prompt_id", "new - old") if self.is_paired else ("_text", "new")
        rows = self.selection.records.rows(f"""
            SELECT _slice, unnest(min_by(
                (name, task_cell, text, old, new), (round({loss}, 9), task_cell, name), {_EXAMPLES}
            ))
            FROM (
                SELECT _slice, task_cell, {key} AS name, min(_text) AS text,
                       avg(score) FILTER (NOT {is_new}) AS old, avg(score) FILTER ({is_new}) AS new
                FROM {copies} WHERE {key} IS NOT NULL GROUP BY 1, 2, 3
            ) WHERE {loss} IS NOT NULL GROUP BY 1
        """)
        found: list[tuple[list[str], list[LostPrompt]]] = [([], []) for _ in range(slices)]
        for index, (name, cell, text, old, new) in rows:
            found[index][0].append(text or name)
            if self.is_paired and new < old:
                found[index][1].append(LostPrompt(name, cell, value(old), round(value(new), 12)))
        return found


def _text_sql(records: Records) -> str | None:
    """Where a suite has no other id, its prompts' text often serves as prompt_id."""
    if (text := prompt_sql(records)) or not records.has("routing", "prompt_id"):
        return text
    query = """SELECT avg(regexp_matches(prompt_id, ' .* ')::INT) > 0.5
               FROM (SELECT prompt_id FROM routing WHERE prompt_id IS NOT NULL LIMIT 1000)"""
    return "prompt_id" if records.rows_once(query)[0][0] else None


def _source(cuts: Sequence[Cut], cut: Cut) -> str:
    return f"_cut_{cuts.index(cut)}"


def _members_sql(tagged: str, found: Sequence[_Found], chances: Floats) -> str:
    """The records that each slice keeps, as `_seq` and `_slice`."""
    quotas: dict[str, list[str]] = {}
    for index, (item, old, new) in enumerate(zip(found, *chances, strict=True)):
        quota = f"({literal(item.value)}, {index}, {literal(float(old))}, {literal(float(new))})"
        quotas.setdefault(item.column, []).append(quota)
    return " UNION ALL ".join(
        f"""SELECT _seq, _slice FROM {tagged}
            JOIN (VALUES {", ".join(rows)}) quota(_value, _slice, _old, _new) ON _value = ({column})::VARCHAR
            WHERE (_lot >> 44) < {LOTS} * CASE WHEN _is_new THEN _new ELSE _old END"""
        for column, rows in quotas.items()
    )


def _described(found: _Found) -> tuple[str, str, str | None]:
    cut = found.cut
    if cut.kind == "trait":
        return cut.name, cut.kind, next(trait.meaning for trait in TRAITS if trait.name == cut.name)
    return found.value if cut.kind == "topic" else f"{cut.name}={found.value}", cut.kind, None
