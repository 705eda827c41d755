"""Limits on input, far above real use. docs/records.md states them."""

from gvss_cli.core.errors import InputError

LINE_BYTES = 64 << 20
NESTING = 64
COLUMNS = 2_000
CELLS = 10_000
PROVIDERS = 10_000
# What a file may unpack to: these bytes, or this many times its size if that is more.
COMPRESSED = (32 << 20, 500)
WORKBOOK_MEMORY = (256 << 20, 500)
PARQUET = (256 << 20, 10_000)


def past_limit(message: str) -> InputError:
    return InputError("limit_exceeded", f"{message} Nothing was added.")


def line_too_long(file: str, line: int) -> InputError:
    return past_limit(
        f"{file}, line {line}: the record is longer than the limit of {LINE_BYTES >> 20} MB. "
        "Write one record per line."
    )


def too_deep(file: str, line: int) -> InputError:
    return past_limit(f"{file}, line {line}: JSON nests past the limit of {NESTING} levels. Flatten it.")


def check_unpacked(file: str, size: int, unpacked: int, limit: tuple[int, int] = COMPRESSED) -> None:
    if unpacked > max(limit[0], size * limit[1]):
        raise past_limit(
            f"{file} unpacks to over {limit[1]:,} times its size, past the limit of {limit[0] >> 20} MB for "
            "such a file. If it really holds records, save them as plain CSV or JSON Lines."
        )


def check_columns(file: str, count: int) -> None:
    if count > COLUMNS:
        raise past_limit(
            f"{file} brings the number of columns to {count:,}, past the limit of {COLUMNS:,}. "
            "If ids or prompts are being used as keys, move them into values. In a sheet, delete any stray cell "
            "far to the right."
        )


def check_distinct(file: str, field: str, count: int) -> None:
    limit = CELLS if field == "task_cell" else PROVIDERS
    if count > limit:
        raise past_limit(
            f"{file} brings the distinct values of {field} past the limit of {limit:,}. "
            f"Is a prompt or an id being read as {field}? It belongs in prompt_id or id: see --map."
        )
