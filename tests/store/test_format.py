"""What an existing store counts on in a later release."""

from gvss_cli.ingest.mapping import Mapping, Origin
from gvss_cli.store import log
from tests.store.helpers import STORE, column, requests


def test_the_same_mapping_keeps_its_fingerprint():
    """Under another, cron would add every log without ids a second time."""
    mapped = Mapping(Origin.OBD, None, {"provider": "Model"}, {"traffic": "suite"}, (1, 5), ("Prompt",))
    assert [Mapping().fingerprint(), mapped.fingerprint()] == ["54dde15f265de945", "05611faefdbf15a4"]


def test_a_commit_may_gain_keys_within_a_format_version(gvss):
    gvss.ingest(requests(range(2)))
    entry = log.read_entry(STORE, 1)
    log.entry_path(STORE, 1).unlink()
    more = {name: [item | {"later": 1} for item in entry[name]] for name in ("added", "sources")}
    log.append(STORE, 1, entry | more | {"later": 1})
    assert column("id") == ["r0", "r1"]
