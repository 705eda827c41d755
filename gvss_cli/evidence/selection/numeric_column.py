"""A column that ingest kept as text, read as a metric."""

from gvss_cli.core.errors import UsageError
from gvss_cli.ingest.values import Locale, boolean, means_absent, number
from gvss_cli.store.fields import extra_sql, keys_of
from gvss_cli.store.records import Records
from gvss_cli.store.schema import EXTRA, ROUTING, spelled_like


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
