"""The options that say how to read a file, for `ingest` and for `drift-test` on files."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, TypeVar

from gvss_cli.commands.support.options import assignment, number_range, option
from gvss_cli.core.errors import UsageError, suggest
from gvss_cli.core.names import Versioned
from gvss_cli.core.settings import Settings, SourceSettings
from gvss_cli.ingest.mapping import ANOTHER_RATING, DateOrder, DecimalMark, Kind, Mapping, Origin

_PANEL = "Reading files"
Choice = TypeVar("Choice", bound=StrEnum)


@dataclass
class MappingOptions:
    map: Annotated[
        list[str] | None,
        option(
            "Read a field from this column or a.b path; repeatable. Several rewards are averaged.",
            "FIELD=COLUMN",
            _PANEL,
        ),
    ] = None
    set: Annotated[
        list[str] | None, option("Give every record this value; repeatable.", "FIELD=VALUE", _PANEL)
    ] = None
    reward_scale: Annotated[
        str | None, option("The worst and best reward in the file, such as 1:5.", "LOW:HIGH", _PANEL)
    ] = None
    drop: Annotated[list[str] | None, option("Do not keep this field; repeatable.", "FIELD", _PANEL)] = None
    source: Annotated[str | None, option("Use a source's saved options from gvss.toml.", "NAME", _PANEL)] = (
        None
    )
    origin: Annotated[
        Origin | None,
        option(
            "litellm, otel, dsjson, obd or replicate; or jsonl, json, csv or parquet.",
            "NAME",
            _PANEL,
            "--from",
        ),
    ] = None
    kind: Annotated[
        Kind | None,
        option("routing, injection or outcome; by default judged by the fields.", "KIND", _PANEL, "--kind"),
    ] = None
    decimal: Annotated[
        DecimalMark | None, option("point or comma, where 1,234 could be either.", "MARK", _PANEL)
    ] = None
    dates: Annotated[
        DateOrder | None, option("dmy or mdy, where 03/04/2026 could be either.", "ORDER", _PANEL)
    ] = None

    def mapping(self, settings: Settings) -> Mapping:
        """The options, over those of the source that they name."""
        saved = self._saved(settings)
        columns, constants = _assignments(self.map, "--map"), _assignments(self.set, "--set")
        if both := sorted(columns.keys() & constants.keys()):
            raise UsageError("bad_option", f"'{both[0]}' has both --map and --set. Remove one.")
        scale = number_range(self.reward_scale, "--reward-scale") if self.reward_scale else saved.reward_scale
        if scale and scale[0] == scale[1]:
            raise UsageError(
                "bad_config", f"'sources.{self.source}.reward_scale' needs two different numbers."
            )
        return Mapping(
            origin=self.origin or self._choice(Origin, "from", saved.from_),
            kind=self.kind or self._choice(Kind, "kind", saved.kind),
            columns=saved.map | columns,
            constants={name: value for name, value in saved.set.items() if name not in columns} | constants,
            reward_scale=scale,
            dropped=(*saved.drop, *(self.drop or ())),
            decimal=self.decimal or self._choice(DecimalMark, "decimal", saved.decimal),
            dates=self.dates or self._choice(DateOrder, "dates", saved.dates),
            aliases={name: Versioned.parse(target) for name, target in settings.aliases.items()},
            is_saved=self.source is not None and not columns,
        )

    def _saved(self, settings: Settings) -> SourceSettings:
        if self.source is None:
            return SourceSettings()
        if self.source not in settings.sources:
            raise UsageError(
                "unknown_source",
                f"gvss.toml has no [sources.{self.source}]. {suggest(self.source, settings.sources)}",
            )
        return settings.sources[self.source]

    def _choice(self, choices: type[Choice], key: str, text: str | None) -> Choice | None:
        try:
            return None if text is None else choices(text.lower())
        except ValueError:
            raise UsageError(
                "bad_config",
                f"'sources.{self.source}.{key}' cannot be '{text}'. {suggest(text or '', choices)}",
            ) from None


def _assignments(texts: list[str] | None, flag: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for name, value in dict.fromkeys(assignment(text, flag) for text in texts or ()):
        if name in found and (flag, name) == ("--map", "reward"):
            name = f"{ANOTHER_RATING}{2 + sum(key.startswith(ANOTHER_RATING) for key in found)}"
        if name in found:
            raise UsageError("bad_option", f"{flag} gives '{name}' twice. Keep one.")
        found[name] = value
    return found
