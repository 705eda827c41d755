"""What an existing store counts on in a later release."""

from gvss_cli.ingest.mapping import Mapping, Origin
from gvss_cli.store import log
from gvss_cli.store.database import Database
from tests.store.helpers import STORE, column, requests


def test_the_same_mapping_keeps_its_fingerprint():
    """Under another, cron would add every log without ids a second time."""
    mapped = Mapping(Origin.OBD, None, {"provider": "Model"}, {"traffic": "suite"}, (1, 5), ("Prompt",))
    assert [Mapping().fingerprint(), mapped.fingerprint()] == ["54dde15f265de945", "05611faefdbf15a4"]


def test_duckdb_hashes_as_it_did():
    """Folds, held-out records and model ids come from `hash`, which DuckDB may change in any release."""
    hashes = Database().rows(
        "SELECT hash('request-0001'), hash(7::BIGINT), hash(0.25::DOUBLE, NULL::VARCHAR)"
    )
    assert hashes == [(18263757446140315727, 8736873150706563146, 5544920953885391668)]


def test_a_commit_may_gain_keys_within_a_format_version(gvss):
    gvss.ingest(requests(range(2)))
    entry = log.read_entry(STORE, 1)
    log.entry_path(STORE, 1).unlink()
    more = {name: [item | {"later": 1} for item in entry[name]] for name in ("added", "sources")}
    log.append(STORE, 1, entry | more | {"later": 1})
    assert column("id") == ["r0", "r1"]
