"""The words of prompts in SQL, split exactly as `core.word_rule` splits them."""

from dataclasses import dataclass, replace

import numpy as np

from gvss_cli.core.artifacts import PolicyArtifact
from gvss_cli.core.table_files import ANY_CELL
from gvss_cli.core.word_rule import ARROW, LONGEST_READ, POLICY_CELL, WORD, WordRule
from gvss_cli.evidence.prompt_text import prompt_sql
from gvss_cli.evidence.selection.survey import Survey
from gvss_cli.stats.matched_sets import Ints
from gvss_cli.store.fields import known_field_sql
from gvss_cli.store.records import Records
from gvss_cli.store.schema import ROUTING
from gvss_cli.store.sql_text import literal, one_of

# A rarer word may be someone's private one, and a policy is passed around.
LEAST_USERS = 5
_MOST_WORDS = 2000
_USER_FIELDS = ("user_id", "user", "task_context.user_id", "task_context.user")


@dataclass(frozen=True)
class Words:
    """The kept words, and a pair of `row` and `word` for each use of one."""

    names: list[str]
    row: Ints
    word: Ints
    # By row, how many different words its prompt has, kept or not.
    length: Ints


def text_sql(records: Records) -> str:
    return f"{prompt_sql(records) or 'NULL'}::VARCHAR"


def user_sql(records: Records) -> str:
    fields = (known_field_sql(records.snapshot, ROUTING, name) for name in _USER_FIELDS)
    return f"coalesce({', '.join([*filter(None, fields), 'NULL'])})::VARCHAR"


def words_in(records: Records, prompts: str) -> Words:
    """`prompts` has `_row`, `_text` and `_user`. The commonest words are kept, of those that enough users share."""
    lists = records.table(f"""
        SELECT _row, words, _user IS NULL AS is_anonymous,
               CASE WHEN is_anonymous THEN hash(list_sort(words)) ELSE hash(_user) END AS who
        FROM (SELECT _row, _user, {_split_sql("_text")} AS words FROM {prompts})
    """)
    uses = f"(SELECT _row, is_anonymous, who, unnest(words) AS word FROM {lists})"
    kept = records.table(f"""
        SELECT word, row_number() OVER (ORDER BY sum(n) DESC, word) - 1 AS place
        FROM (SELECT word, count(DISTINCT who) AS n FROM {uses} GROUP BY word, is_anonymous)
        GROUP BY word HAVING max(n) >= {LEAST_USERS} QUALIFY place < {_MOST_WORDS}
    """)
    row, word = records.arrays(f"SELECT _row, place FROM {uses} JOIN {kept} USING (word)").values()
    (length,) = records.arrays(f"SELECT coalesce(len(words), 0) FROM {lists} ORDER BY _row").values()
    names = [name for (name,) in records.rows(f"SELECT word FROM {kept} ORDER BY place")]
    return Words(names, np.asarray(row), np.asarray(word), np.asarray(length))


def prompts_at(records: Records, prompts: str, rows: list[int]) -> list[str]:
    among = ", ".join(map(literal, [-1, *rows]))
    found = dict(records.rows(f"SELECT _row, _text FROM {prompts} WHERE _row IN ({among})"))
    return [found[row] for row in rows]


def cut_by_words(survey: Survey, artifact: PolicyArtifact) -> Survey:
    """The survey with each record in the row of the policy that would serve it, if the policy reads words.

    The policy's own requests logged their row. Any other needs its prompt, and is left out without one.
    """
    if "word_rule" not in artifact:
        return survey
    records, rule = survey.records, WordRule(artifact["word_rule"])
    is_own = f"coalesce(policy_version = {literal(artifact['id'])}, false)"
    logged = known_field_sql(records.snapshot, ROUTING, POLICY_CELL) or "NULL"
    columns = range(len(rule.models))
    scores = ", ".join(
        f"base[{m + 1}] + coalesce(total{m}, 0) / sqrt(size) + {literal(float(rule.length[m]))} * ln(size)"
        for m in columns
    )
    totals = ", ".join(f"sum(weights[{m + 1}]) AS total{m}" for m in columns)
    models = ", ".join(map(literal, rule.models))
    cells = records.table(f"""
        WITH prompts AS (
            SELECT _seq, {_split_sql(text_sql(records))} AS words,
                   CASE WHEN {one_of("task_cell", rule.base)} THEN task_cell ELSE '{ANY_CELL}' END AS cell
            FROM {ROUTING} WHERE NOT {is_own}
        ), sums AS (
            SELECT _seq, cell, count(*) AS size, {totals} FROM (SELECT _seq, cell, unnest(words) AS word FROM prompts)
            LEFT JOIN {_table_sql(rule.words)} _(word, weights) USING (word) GROUP BY ALL
        )
        SELECT _seq AS _routed, cell || '{ARROW}' || [{models}][list_position(scores, list_max(scores))] AS _cell
        FROM (SELECT _seq, cell, [{scores}] AS scores FROM sums JOIN {_table_sql(rule.base)} _(cell, base) USING (cell))
        UNION ALL SELECT _seq, coalesce({logged}, task_cell) FROM {ROUTING} WHERE {is_own}
    """)
    by_rule = replace(survey, cell=f"coalesce((SELECT _cell FROM {cells} WHERE _routed = _seq), task_cell)")
    return by_rule.keeping(f"_seq IN (SELECT _routed FROM {cells})", "no_prompt")


def _split_sql(text: str) -> str:
    lowered = f"lower(nfc_normalize(left({text}, {LONGEST_READ})))"
    return f"list_distinct(regexp_extract_all({lowered}, {literal(WORD)}))"


def _table_sql(rows: dict[str, list[float]]) -> str:
    # Text that is cast parses far more quickly than thousands of literals.
    values = ", ".join(f"({literal(name)}, '{list(numbers)}')" for name, numbers in rows.items())
    return f"(SELECT name, numbers::DOUBLE[] FROM (VALUES {values}) _(name, numbers))"
