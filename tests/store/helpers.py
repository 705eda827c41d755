"""Short ways to look into a store."""

from pathlib import Path

from gvss_cli.core.locations import located
from gvss_cli.store.records import open_records

STORE = Path(".gvss")


def rows(sql, store=STORE, as_of=None):
    return open_records(located(store), as_of).rows(sql)


def column(name, table="routing", **where):
    """A column's values in ingest order."""
    return [value for (value,) in rows(f"SELECT {name} FROM {table} ORDER BY _seq", **where)]


def everything(table="routing", **where):
    """All that a result can depend on, but for the commit."""
    return rows(f"SELECT * EXCLUDE (_commit) FROM {table} ORDER BY _seq", **where)


def saved(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def appended(path, text):
    with Path(path).open("a") as file:
        file.write(text)


def file_bytes(store=STORE):
    return {path: path.read_bytes() for path in Path(store).rglob("*") if path.is_file()}


def requests(ids, **fields):
    return [{"id": f"r{number}", "provider": "flux", "reward": number % 5 / 4} | fields for number in ids]


def fates(result):
    """Added, duplicates, quarantined and skipped, which must account for every row read."""
    counts = tuple(result[key] for key in ("added", "duplicates", "quarantined", "skipped"))
    assert sum(counts) == result["read"]
    assert sum(result["skipped_reasons"].values()) == result["skipped"]
    return counts
