"""Side-by-side votes, read as records, and turned into two runs that the gate can pair."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from gvss_cli.core.errors import InputError, NoEvidenceError, UsageError, suggest
from gvss_cli.core.names import Pair
from gvss_cli.core.question import Filters
from gvss_cli.core.results import Notes
from gvss_cli.core.text import FORMULA_STARTS, counted, listed
from gvss_cli.core.votes import EVEN, MODEL_A, MODEL_B, VOTES, WINNER, is_no_vote, left_shares
from gvss_cli.evidence.outputs import IMAGE, runs_sql
from gvss_cli.evidence.prompt_text import prompt_sql
from gvss_cli.evidence.selection.reward import FAILED, Reward
from gvss_cli.evidence.selection.survey import Survey, action_sql
from gvss_cli.ingest.batch import query
from gvss_cli.stats.histogram import Floats
from gvss_cli.store.fields import extra_sql, keys_of
from gvss_cli.store.records import Records
from gvss_cli.store.schema import EXTRA, FIELDS, ROUTING, loose, spelled_like
from gvss_cli.store.sql_text import identifier, literal, one_of
from gvss_cli.store.views import stored_view

if TYPE_CHECKING:
    import pyarrow as pa

# In a table of votes: the candidate's side and share, and the prefix of a column that an option names.
_ON_LEFT, _SHARE, _OWN = "_is_left", "_share", "_own"


class _VoteShare(Reward):
    """Each version scores its share of a vote, so half of their difference is the win rate less one half."""

    def value(self, score: float) -> float:
        return float(score)


@dataclass(frozen=True)
class SidedVotes:
    """For each prompt, with the candidate on the left and then on the right: its votes, and its share of them."""

    counts: Floats
    shares: Floats
    wins: int
    ties: int
    losses: int


class VoteFiles:
    """Each record is a vote."""

    def __init__(self, records: Records, label: str) -> None:
        self._records, self._label = records, label
        if not records.count(ROUTING):
            raise NoEvidenceError("no_votes", f"{label} holds no votes.")
        self._extras = keys_of(records.snapshot, ROUTING, EXTRA)
        left, right, winner = (self._column(name) for name in (MODEL_A, MODEL_B, WINNER))
        self._prompt = _unguarded(prompt_sql(records) or "NULL::VARCHAR")
        self._votes = f"""(
            SELECT * REPLACE (coalesce({_unguarded("prompt_id")}, {self._prompt}) AS prompt_id,
                              {_unguarded("task_cell")} AS task_cell),
                   {left} AS _left, {right} AS _right, {winner} AS _winner FROM routing
        )"""
        self._kinds = records.rows(f"""
            SELECT _left, _right, _winner, count(*), min(_seq), min(_seq) FILTER (prompt_id IS NULL)
            FROM {self._votes} GROUP BY ALL ORDER BY 5
        """)
        self.models = sorted({name for kind in self._kinds for name in kind[:2] if name})

    def spellings_of(self, name: str) -> list[str]:
        """In any case; and a provider stands for its version, if the votes have only one."""
        if name in self.models and self._tells_apart_by_case():
            return [name]
        found = [model for model in self.models if model.casefold() == name.casefold()]
        versions = [model for model in self.models if model.casefold().startswith(f"{name.casefold()}@")]
        return found or versions * (len(versions) == 1)

    def between(self, old: list[str], new: list[str], fields: Sequence[str], notes: Notes) -> "pa.Table":
        """The votes on these two, with the candidate's share of each, and those of `fields` that they have."""
        winners, shares = {winner for _, _, winner, *_ in self._kinds}, []
        for left, right, winner, count, first, unnamed in self._kinds:
            if is_no_vote(winner):
                notes.exclude("no_vote", count)
            elif not (left and right):
                raise self._bad_vote(first, f"{MODEL_B if left else MODEL_A} is empty. Name both models")
            elif not ((left in old and right in new) or (left in new and right in old)):
                notes.exclude("not_compared", count)
            elif unnamed is not None:
                fix = (
                    "Give each vote its prompt's, or read it from another column with --map prompt_id=COLUMN"
                )
                raise self._bad_vote(unnamed, f"prompt_id is missing. {fix}")
            elif not (readings := left_shares(winner, left, right, winners)):
                fix = "Write a, b, tie or the winner's name, or leave it empty"
                raise self._bad_vote(first, f"the winner '{winner[:60]}' is not clear. {fix}")
            elif len(readings) > 1:
                fix = "Write left or right, or give the models longer names"
                raise self._bad_vote(first, f"the winner '{winner}' is a model's name, and a vote too. {fix}")
            else:
                (share,) = readings
                row = left, right, winner, int(left in new), share if left in new else 1 - share
                shares.append(f"({', '.join(map(literal, row))})")
        if not shares:
            raise NoEvidenceError("no_votes", f"{self._label} has no vote between {old[0]} and {new[0]}.")
        asked = {loose(name): spelled_like(name, self._extras) for name in fields}
        own = "".join(
            f", {extra_sql(spellings)} AS {identifier(_OWN + spellings[0])}"
            for name, spellings in asked.items()
            if spellings and name != "prompt"
        )
        with self._records.explained():
            return self._records.connection.sql(f"""
                SELECT prompt_id, task_cell, {self._prompt} AS prompt, time, {_ON_LEFT}, {_SHARE}, _seq {own}
                FROM {self._votes} JOIN (VALUES {", ".join(shares)}) read(_left, _right, _winner, {_ON_LEFT}, {_SHARE})
                USING (_left, _right, _winner) ORDER BY _seq
            """).to_arrow_table()

    def as_runs(
        self, votes: "pa.Table", suite: tuple[Survey, Pair] | None, *, own_cells: bool
    ) -> list["pa.Table"]:
        """The baseline's records and the candidate's. What a suite says of a prompt goes with its votes.

        With `own_cells`, the votes give the cell of a prompt that has none in the suite.
        """
        columns = {
            name.removeprefix(_OWN): identifier(name) for name in votes.column_names if name.startswith(_OWN)
        }
        columns |= {"prompt_id": "prompt_id", "task_cell": "task_cell", "prompt": "prompt", "time": "time"}
        runs = []
        for side, share in enumerate((f"1 - {_SHARE}", _SHARE)):
            records, source, known = self._records, "batch", columns
            if suite:
                records, (source, known) = suite[0].records, _with_suite(*suite, side, columns, own_cells)
            named = ", ".join(f"{sql} AS {identifier(name)}" for name, sql in known.items())
            runs.append(
                query(
                    records,
                    votes,
                    f"SELECT {named}, {share} AS reward, _seq AS id FROM {source} ORDER BY _seq",
                )
            )
        return runs

    def unread_fields(self, read: Sequence[str]) -> list[str]:
        """The votes' own columns, but for those in `read` and those that make a vote."""
        taken = set(map(loose, (*read, MODEL_A, MODEL_B, WINNER, "prompt")))
        return [name for name in self._extras if loose(name) not in taken]

    def by_side(self, votes: "pa.Table", runs: Survey) -> SidedVotes:
        """Of the votes that count in `runs`, whose records have their places as ids."""
        kept = f"""(
            SELECT split_part(id, ':', -1)::BIGINT AS _seq FROM {runs.relation} WHERE _left_out IS NULL
        )"""
        sides = [f"FILTER ({_ON_LEFT} = {on_left})" for on_left in (1, 0)]
        sums = [f"{total} {side}" for total in ("count(*)", f"sum({_SHARE})") for side in sides]
        sums += [f"count(*) FILTER ({_SHARE} {sign} {EVEN})" for sign in ">=<"]
        columns = ", ".join(f"coalesce({total}, 0)::DOUBLE AS c{index}" for index, total in enumerate(sums))
        table = query(
            runs.records,
            votes,
            f"SELECT {columns} FROM batch SEMI JOIN {kept} USING (_seq) GROUP BY task_cell, prompt_id",
        )
        found = np.array([column.to_numpy() for column in table.columns])
        return SidedVotes(found[:2], found[2:4], *(int(total) for total in found[4:].sum(axis=1)))

    def unknown_model(self, name: str) -> NoEvidenceError:
        return NoEvidenceError(
            "no_votes", f"No vote in {self._label} is on '{name}'. {suggest(name, self.models)}"
        )

    def _tells_apart_by_case(self) -> bool:
        return any(left != right and left.casefold() == right.casefold() for left, right, *_ in self._kinds)

    def _column(self, name: str) -> str:
        if not (spellings := spelled_like(name, self._extras)):
            raise InputError(
                "not_votes",
                f"{self._label} has no `{name}`. Votes need prompt_id, {MODEL_A}, {MODEL_B} and {WINNER}; read one "
                f"from another column with --map {name}=COLUMN."
                + f" It has {listed(self._extras)}."
                * bool(self._extras),
            )
        return _unguarded(f"coalesce(trim({extra_sql(spellings)}), '')")

    def _bad_vote(self, place: int, fault: str) -> InputError:
        ((source, line),) = self._records.rows(
            f"SELECT _source, _line FROM {stored_view(ROUTING)} WHERE _seq = {place}"
        )
        files = {source.number: source.path for source in self._records.snapshot.sources}
        return InputError("bad_vote", f"{files.get(source) or self._label}, line {line}: {fault}.")


def as_votes(survey: Survey) -> Survey:
    return replace(survey, reward=_VoteShare(VOTES, from_evaluator=False, scale=0.5)).taken()


def suite_filters(records: Records, filters: Filters) -> Filters:
    """Those that a suite's records can answer. Times are the votes' own."""
    return Filters(where=_known(records, filters), pool_versions=filters.pool_versions)


def vote_filters(runs: Records, filters: Filters, of_suite: Filters) -> Filters:
    """All but those that have chosen a suite's records by a field that votes lack, such as the provider."""
    own = _known(runs, filters)
    return replace(
        filters, where=tuple(item for item in filters.where if item in own or item not in of_suite.where)
    )


def _known(records: Records, filters: Filters) -> tuple[tuple[str, str], ...]:
    def has(name: str) -> bool:
        with suppress(UsageError):
            column = records.field_sql(ROUTING, name)
            return column not in FIELDS[ROUTING] or records.has(ROUTING, column)
        return False

    return tuple(item for item in filters.where if has(item[0]))


def note_unknown_prompts(survey: Survey, pair: Pair, votes: "pa.Table", notes: Notes) -> None:
    sql = f"SELECT DISTINCT prompt_id FROM batch ANTI JOIN {runs_sql(survey, pair)} USING (prompt_id) ORDER BY 1"
    if unknown := query(survey.records, votes, sql)["prompt_id"].to_pylist():
        notes.warn(
            "unknown_prompts",
            f"The records of {pair[0]} and {pair[1]} lack {counted(len(unknown), 'prompt')} of the votes, such as "
            f"{listed(unknown[:3])}. Those votes count, but check that they are on these runs.",
        )


def unvoted_shares(survey: Survey, pair: Pair, votes: "pa.Table") -> tuple[float, float]:
    """The shares of a suite that votes cannot stand for: prompts with no candidate's image, and with only that.

    Where some failed call got a vote, as in a review, failures were in the draw and need no allowance.
    """
    if not set(pair) <= {stratum.action for stratum in survey.kept if stratum.traffic == "suite"}:
        return 0.0, 0.0
    old, new = map(action_sql, pair)
    sql = f"""
        SELECT coalesce(avg((NOT is_voted AND (NOT has_new OR old_works > new_works AND NOT is_drawn))::INT), 0)
                   AS lost,
               coalesce(avg((has_new AND new_works > old_works AND NOT is_drawn)::INT), 0) AS won
        FROM (
            SELECT *, bool_or(is_voted AND has_new AND old_works <> new_works) OVER () AS is_drawn FROM (
                SELECT bool_or({new}) AS has_new, bool_or(prompt_id IN (SELECT prompt_id FROM batch)) AS is_voted,
                       bool_or({old} AND NOT {FAILED}) AS old_works, bool_or({new} AND NOT {FAILED}) AS new_works
                FROM {runs_sql(survey, pair)} GROUP BY prompt_id HAVING bool_or({old})
            )
        )"""
    (shares,) = query(survey.records, votes, sql).to_pylist()
    return shares["lost"], shares["won"]


def _with_suite(
    survey: Survey, pair: Pair, side: int, columns: dict[str, str], own_cells: bool
) -> tuple[str, dict[str, str]]:
    """Each vote beside one record of its prompt: of the same cell and this version, where there is one."""
    records, taken = survey.records, {loose(name) for name in (*columns, IMAGE)}
    extras = keys_of(records.snapshot, ROUTING, EXTRA)
    carried = {spelled_like(name, extras)[0] for name in extras if loose(name) not in taken}
    fields = {name: extra_sql(spelled_like(name, extras)) for name in sorted(carried)} | {
        "task_context": "task_context"
    }
    slots = "".join(f", {sql} AS _field{index}" for index, sql in enumerate(fields.values()))
    source = f"""(
        FROM batch LEFT JOIN (
            SELECT prompt_id, task_cell AS _cell, {prompt_sql(records) or "NULL"} AS _text, _seq AS _place,
                   {action_sql(pair[side])} AS _is_own {slots}
            FROM {runs_sql(survey, pair)}
        ) USING (prompt_id)
        WINDOW alike AS (PARTITION BY _seq ORDER BY _cell = task_cell DESC, _cell, _is_own DESC, _place)
        QUALIFY row_number() OVER alike = 1
    )"""
    cell = "nullif(_cell, 'all')" if own_cells else "_cell"
    known = {name: f"_field{index}" for index, name in enumerate(fields)}
    return source, known | columns | {
        "task_cell": f"coalesce({cell}, task_cell)",
        "prompt": "coalesce(_text, prompt)",
    }


def _unguarded(text: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from running it as a formula."""
    starts = one_of(f"left(ltrim({text}, ''''), 1)", FORMULA_STARTS)
    return f"(CASE WHEN prefix({text}, '''') AND {starts} THEN substr({text}, 2) ELSE {text} END)"
