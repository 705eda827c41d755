"""A store with its settings: what every function of the API starts from."""

import os
from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from gvss_cli.api import values
from gvss_cli.api.options import FileOption
from gvss_cli.core import times
from gvss_cli.core.errors import UsageError
from gvss_cli.core.locations import Location, located, path_or_url
from gvss_cli.core.margin import Margin
from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Confidence, Filters, Method, Missing, Scoring, Traffic
from gvss_cli.core.results import Notes
from gvss_cli.core.settings import Settings, load_settings
from gvss_cli.models.registry import Registry

if TYPE_CHECKING:
    from gvss_cli.models.contract import Inquiry
    from gvss_cli.store.records import Records

# The options that were given, of any of the groups.
Given = Mapping[str, Any]


class Workspace:
    """Each call reads the store afresh, so it sees the latest commit and shares nothing with another thread.

    The methods that take `options` are the steps of a command: each reads its part of what the user gave.
    """

    def __init__(
        self, path: FileOption | None = None, *, config: FileOption | None = None, as_of: int | None = None
    ) -> None:
        named = path or os.environ.get("GVSS_STORE")
        self.named_location = located(named) if named else None
        self.config, self.as_of = _file(config, "GVSS_CONFIG"), as_of
        self._held: tuple[Records, datetime] | None = None
        # What the last call had noted, which the report shows even where that call then refused.
        self.last_notes = Notes()

    def __repr__(self) -> str:
        as_of = "" if self.as_of is None else f", as_of={self.as_of}"
        return f"gvss.open({str(self.path)!r}{as_of})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Only a pinned store holds anything open."""
        if self._held:
            self._held[0].close()
            self._held = None

    @cached_property
    def settings(self) -> Settings:
        return load_settings(self.config)

    @property
    def path(self) -> Path | str:
        """The store's folder, or its URL if it is in a bucket."""
        return path_or_url(self.location)

    @property
    def location(self) -> Location:
        configured = self.settings.store
        return self.named_location or located(configured)

    def pinned(self, as_of: int | None = None) -> Self:
        """The store as it is at this moment. Its calls share their scans, so it is for one thread."""
        held = copy(self)
        held._held = self.records({"as_of": as_of}, shared=False), self.now
        held.as_of = held._held[0].commit
        return held

    @property
    def now(self) -> datetime:
        return self._held[1] if self._held else times.now()

    @property
    def writable_location(self) -> Location:
        if self.as_of is not None:
            raise UsageError(
                "bad_option", f"This store is open as of commit {self.as_of}. Open it anew to change it."
            )
        return self.location

    def new_notes(self) -> Notes:
        self.last_notes = notes = Notes()
        return notes

    def commit_of(self, options: Given) -> int | None:
        return self.as_of if options.get("as_of") is None else int(options["as_of"])

    def records(self, options: Given, *, shared: bool = True) -> "Records":
        from gvss_cli.store.records import open_records

        if shared and self._held and self.commit_of(options) == self.as_of:
            return self._held[0]
        return open_records(self.location, self.commit_of(options)).under(self.settings)

    def registry(self, options: Given) -> Registry:
        return Registry(self.location, self.commit_of(options))

    def settings_with(self, options: Given) -> Settings:
        """gvss.toml, with the options that overrule it."""
        settings, gate = self.settings, self.settings.gate
        try:
            margin = Margin.parse(str(options["margin"])) if "margin" in options else gate.margin
        except ValueError as error:
            raise UsageError("bad_option", f"--margin {error}.") from None
        gate = replace(gate, margin=margin, tv_margin=float(options.get("tv_margin", gate.tv_margin)))
        age = values.age(options.get("settle"), "--settle")
        settle = settings.settle if age is None else f"{age.total_seconds() / 86_400:f}d"
        return replace(settings, gate=gate, unit=options.get("unit") or settings.unit, settle=settle)

    def prices(self, options: Given) -> dict[str, float]:
        """Dollars for one image, by the model's name: --price, else `[models]`."""
        return self.settings.prices | dict(values.amounts(options.get("price"), "--price"))

    def filters(self, options: Given) -> Filters:
        return Filters(
            since=values.time(options.get("since"), "--since", self.now),
            until=values.time(options.get("until"), "--until", self.now),
            where=tuple(values.assignments(options.get("where"), "--where")),
            pool_versions=bool(options.get("pool_versions")),
            newest_pictures=bool(options.get("newest_pictures")),
            of_run=tuple(options.get("of_run", ())),
        )

    def scoring(self, options: Given) -> Scoring:
        if options.get("range") and not options.get("metric"):
            raise UsageError("bad_option", "--range belongs to a metric. Add --metric NAME.")
        settle = values.age(options.get("settle", self.settings.settle), "--settle")
        span = options.get("range")
        if isinstance(span, str):
            # As the gate, which has several metrics, writes it.
            span = span.removeprefix(f"{options.get('metric')}=")
        return Scoring(
            metric=options.get("metric"),
            range=values.span(span, "--range") if span else None,
            evaluator=Versioned.parse(options["evaluator"]) if options.get("evaluator") else None,
            settled_before=self.now - settle if settle else None,
            missing=Missing(options.get("missing") or self.settings.missing or Missing.WORST_CASE),
            traffic=Traffic(options["traffic"]) if "traffic" in options else None,
        )

    def confidence(self, options: Given, *, may_approximate: bool = False) -> Confidence:
        method = options.get("method") or self.settings.method
        if method == "normal" and not may_approximate:
            if "method" in options:
                raise UsageError(
                    "bad_option",
                    "--method normal is approximate, and only drift-test, ope, capability and plan suite take it. "
                    "Leave it out here.",
                )
            method = None
        return Confidence(
            float(options.get("alpha", self.settings.alpha)), Method(method) if method else None
        )

    def inquiry(self, options: Given, *, may_approximate: bool = False) -> "Inquiry":
        from gvss_cli.models.contract import Inquiry

        settings = self.settings_with(options)
        confidence = self.confidence(options, may_approximate=may_approximate)
        filters, records = self.filters(options), self.records(options)
        return Inquiry(
            records, Registry.at(records.snapshot), settings, filters, confidence, self.new_notes()
        )


def _file(given: FileOption | None, variable: str) -> Path | None:
    name = given or os.environ.get(variable)
    return Path(name) if name else None
