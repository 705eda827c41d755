from datetime import UTC, datetime, timedelta

import pytest

from gvss_cli.core.names import Versioned
from gvss_cli.core.times import iso, now, parse_time


@pytest.mark.parametrize(
    ("text", "name", "version"),
    [("flux", "flux", None), ("flux@1.10", "flux", "1.10"), (r"\@cf/flux@a@b", "@cf/flux", "a@b")],
)
def test_names_survive_a_round_trip(text, name, version):
    assert Versioned.parse(text) == (name, version) and str(Versioned(name, version)) == text


def test_versions_are_shown_in_numeric_order():
    versions = sorted((Versioned("a", v) for v in ("1.10", "1.9", None, "1.1")), key=Versioned.sort_key)
    assert [version for _, version in versions] == [None, "1.1", "1.9", "1.10"]


def test_times_are_utc_unless_they_say_otherwise():
    assert parse_time("2026-03-01", "--since") == datetime(2026, 3, 1, tzinfo=UTC)
    assert iso(parse_time("2026-03-01T09:00+09:00", "--since")) == "2026-03-01T00:00:00Z"
    assert abs(now() - timedelta(days=7) - parse_time("7d", "--since")) < timedelta(minutes=5)
