"""The routing records with their cells from rules, which are applied as a query runs."""

from collections.abc import Callable
from dataclasses import dataclass

from gvss_cli.core.cell_rules import OTHER, PROMPT, SPACES, CellRule, CellRules
from gvss_cli.core.errors import UsageError
from gvss_cli.store.fields import known_field_sql
from gvss_cli.store.prompts import found_sql, prompt_sql
from gvss_cli.store.schema import OUTCOME_FIELDS, ROUTING, field_named, loose
from gvss_cli.store.snapshot import Snapshot
from gvss_cli.store.sql_text import all_of, literal, one_of
from gvss_cli.store.views import stored_view

_NOT_OF_THE_REQUEST = (
    *("time", "provider", "provider_version", "propensity", "probabilities", "rating_probability"),
    *OUTCOME_FIELDS,
)
_BLOCK_BITS = 64


@dataclass(frozen=True)
class RuledCells:
    """Each record gets a code: 0 where it keeps its logged cell and encoder, else its cell's place among the names."""

    snapshot: Snapshot
    rules: CellRules

    def __post_init__(self) -> None:
        for name in self.rules.fields:
            if field_named(ROUTING, name.partition(".")[0]) in _NOT_OF_THE_REQUEST:
                raise UsageError(
                    "bad_config",
                    f"[[cells]] cannot read '{name}': a cell says what was asked for, and not when, of whom or "
                    "with what result. Use the prompt or a field of the request.",
                )

    @property
    def unknown_fields(self) -> list[str]:
        """Those that the rules read and no record has."""
        read = dict.fromkeys([PROMPT, *self.rules.fields]) if self.rules.reads_prompt else self.rules.fields
        return [name for name in read if self._field_sql(name) is None]

    def applied_sql(self, relation: str) -> str:
        return self._decoded_sql(self._coded_sql(relation), "_code", "_code")

    def applied_once_sql(self, relation: str, logged: str, table: Callable[[str], str]) -> str:
        """The same for an answer of several scans, each of which would otherwise search every prompt again.

        The codes of neighbouring records are packed into one number, so that the table stays small.
        """
        bits = len(self.rules.names).bit_length()
        per_block = _BLOCK_BITS // bits
        shift = f"(_seq % {per_block} * {bits})::UBIGINT"
        codes = table(f"""
            SELECT _seq // {per_block} AS _block, bit_or(_code::UBIGINT << {shift}) AS _codes
            FROM {self._coded_sql(logged)} GROUP BY 1
        """)
        joined = f"{relation} LEFT JOIN {codes} ON _block = _seq // {per_block}"
        return self._decoded_sql(joined, f"((_codes >> {shift}) & {2**bits - 1})::INTEGER", "_block, _codes")

    def _decoded_sql(self, relation: str, code: str, hidden: str) -> str:
        names = ", ".join(map(literal, self.rules.names))
        return f"""
            SELECT * EXCLUDE ({hidden}) REPLACE (
                CASE WHEN {code} = 0 THEN task_cell ELSE [{names}][{code}] END AS task_cell,
                CASE WHEN {code} = 0 THEN encoder_version ELSE {literal(self.rules.version)} END AS encoder_version
            ) FROM {relation}"""

    def _coded_sql(self, relation: str) -> str:
        # A router that used these rules has logged their answer, and need not log what they read.
        keeps = f"encoder_version = {literal(self.rules.version)}"
        if self.rules.reads_prompt:
            keeps += " OR (task_cell <> 'all' AND _prompt IS NULL)"
        codes = {name: code for code, name in enumerate(self.rules.names, 1)}
        cases = " ".join(
            f"WHEN {self._matches_sql(rule)} THEN {codes[rule.name]}" for rule in self.rules.rules
        )
        return f"""(
            SELECT * EXCLUDE (_prompt), CASE WHEN {keeps} THEN 0 {cases} ELSE {codes[OTHER]} END AS _code
            FROM {self._with_prompt_sql(relation)}
        )"""

    def _with_prompt_sql(self, relation: str) -> str:
        """A record with only a prompt_id has the text that another gives for it, so both runs of a suite agree."""
        own = self._field_sql(PROMPT)
        if own is None or "prompt_id" not in self.snapshot.contents[ROUTING].columns:
            return f"(SELECT *, {_trimmed_sql(own)} AS _prompt FROM {relation})"
        stored = stored_view(ROUTING)
        return f"""(
            SELECT * EXCLUDE (_of, _text), {_trimmed_sql(f"coalesce({own}, _text)")} AS _prompt
            FROM {relation} LEFT JOIN (
                SELECT prompt_id AS _of, min({own}) AS _text FROM {stored}
                WHERE prompt_id IN (SELECT prompt_id FROM {stored} WHERE {own} IS NULL) GROUP BY 1
            ) ON prompt_id = _of
        )"""

    def _matches_sql(self, rule: CellRule) -> str:
        conditions = [
            one_of(f"coalesce({_trimmed_sql(self._field_sql(name))}, '')", values)
            for name, values in rule.where
        ]
        if rule.prompt:
            conditions.append(found_sql(rule.prompt, "_prompt"))
        return all_of(conditions)

    def _field_sql(self, name: str) -> str | None:
        if loose(name) == PROMPT:
            return prompt_sql(self.snapshot)
        return known_field_sql(self.snapshot, ROUTING, name)


def _trimmed_sql(value: str | None) -> str:
    """NULL where it is blank. Trimming costs as much as five patterns, so the ends are looked at first."""
    text, spaces = f"{value or 'NULL'}::VARCHAR", literal(SPACES)
    return f"""CASE WHEN contains({spaces}, ({text})[1]) OR contains({spaces}, ({text})[-1])
                    THEN nullif(trim({text}, {spaces}), '') ELSE {text} END"""
