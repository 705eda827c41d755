"""Finds the votes in a file's columns: one to a row, or two where a judge saw a pair with its sides swapped."""

import re

from gvss_cli.core.errors import InputError
from gvss_cli.core.text import FORMULA_STARTS, listed
from gvss_cli.core.votes import (
    BASELINE,
    GAMES,
    HASH_A,
    HASH_B,
    MODEL,
    MODEL_A,
    MODEL_B,
    STRAY_MARKS,
    VOTED_AT,
    VOTERS,
    WINNER,
)
from gvss_cli.evidence.prompt_text import prompt_sql
from gvss_cli.store.fields import extra_sql, keys_of
from gvss_cli.store.records import Records
from gvss_cli.store.schema import EXTRA, ROUTING, loose, spelled_like
from gvss_cli.store.sql_text import literal, one_of

_OF_A_PROMPT = re.compile(
    r"(prompt|question|instruction|caption|description|query|input|text|item|task|sample|example|test|case|pair|image)"
    r"(id|idx|index|no|num|number|text|name)?|[pqu]id"
)


def vote_rows(records: Records, label: str) -> str:
    """A relation with `_left`, `_right`, `_winner`, `_voter`, `_prompt`, `_voted_at`, `_left_hash` and `_right_hash`.

    `_record` is the `_seq` of a vote's row.
    """
    extras = keys_of(records.snapshot, ROUTING, EXTRA)

    def text(*names: str) -> str:
        spellings = [spelling for name in names for spelling in spelled_like(name, extras)]
        return _unguarded(f"trim({extra_sql(spellings)})") if spellings else "NULL::VARCHAR"

    left, right, winner, question, games = text(MODEL_A), text(MODEL_B), text(WINNER), "NULL", "(0)"
    scores = f"try(json_extract_string({text(GAMES)}, ['/0/score', '/1/score']))"
    if spelled_like(GAMES, extras) and _are_games(records, scores, winner):
        if any(spelled_like(name, extras) for name in (MODEL_A, MODEL_B, WINNER)) or not all(
            spelled_like(name, extras) for name in (MODEL, BASELINE)
        ):
            raise InputError(
                "not_votes",
                f"{label} has two `{GAMES}` between each `{MODEL}` and a baseline, with the sides swapped. To read "
                f"both, name the baseline with --set {BASELINE}=NAME, and map neither the sides nor the {WINNER}.",
            )
        # The baseline is on the left in the first game.
        sides = f"[{text(BASELINE)}, {text(MODEL)}]"
        left, right, winner = f"{sides}[_game + 1]", f"{sides}[2 - _game]", f"{scores}[_game + 1]"
        question, games = text("uid", "question_id"), "(0), (1)"
    elif name := next((name for name in (MODEL_A, MODEL_B, WINNER) if not spelled_like(name, extras)), None):
        raise InputError(
            "not_votes",
            f"{label} has no `{name}`. Votes need {MODEL_A}, {MODEL_B} and {WINNER}; read one from another column "
            f"with --map {name}=COLUMN." + (f" It has {listed(extras)}." if extras else ""),
        )
    return f"""(
        SELECT * EXCLUDE (_game) REPLACE (
                   coalesce({_unguarded("prompt_id")}, {question}, _prompt) AS prompt_id,
                   {_unguarded("task_cell")} AS task_cell, 2 * _seq + _game AS _seq
               ), _seq AS _record, {_person(text(*VOTERS))} AS _voter,
               coalesce(time, try_cast({text(VOTED_AT)} AS TIMESTAMP)) AS _voted_at,
               lower({text(HASH_A)}) AS _left_hash, lower({text(HASH_B)}) AS _right_hash,
               coalesce({left}, '') AS _left, coalesce({right}, '') AS _right, coalesce({winner}, '') AS _winner
        FROM (SELECT *, {_unguarded(prompt_sql(records) or "NULL::VARCHAR")} AS _prompt FROM routing),
             (VALUES {games}) games(_game)
    )"""


def shared_prompt_column(records: Records) -> str | None:
    """A column that is named as prompts are, and in which votes share a value."""
    extras = keys_of(records.snapshot, ROUTING, EXTRA)
    for name in (name for name in extras if _OF_A_PROMPT.fullmatch(loose(name))):
        if records.rows(
            f"SELECT count({extra_sql([name])}) > count(DISTINCT {extra_sql([name])}) FROM routing"
        )[0][0]:
            return name
    return None


def _are_games(records: Records, scores: str, winner: str) -> bool:
    """Not where the file has a winner of its own, which is other than one game's."""
    is_one_game = " OR ".join(f"bool_and({winner} = {scores}[{game}]) IS NOT false" for game in (1, 2))
    return bool(records.rows(f"SELECT count({scores}[1]) > 0 AND ({is_one_game}) FROM routing")[0][0])


def _person(name: str) -> str:
    """However they typed it, in full-width letters too: a voter who counted as two would weigh twice."""
    plain, wide = ("".join(chr(start + place) for place in range(94)) for start in (0x21, 0xFF01))
    return f"nullif(trim(lower(translate({name}, {literal(wide)}, {literal(plain)})), {literal(STRAY_MARKS)}), '')"


def _unguarded(text: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from running it as a formula."""
    starts = one_of(f"left(ltrim({text}, ''''), 1)", FORMULA_STARTS)
    return f"(CASE WHEN prefix({text}, '''') AND {starts} THEN substr({text}, 2) ELSE {text} END)"
