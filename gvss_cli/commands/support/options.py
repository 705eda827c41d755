"""The option groups that many commands share."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from gvss_cli.commands.support.reply import Format
from gvss_cli.core.errors import UsageError
from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Confidence, Filters, Method, Missing, Scoring, Traffic
from gvss_cli.core.settings import LARGEST_ALPHA, SMALLEST_ALPHA, Settings, load_settings
from gvss_cli.core.times import now, parse_age, parse_time

if TYPE_CHECKING:
    from gvss_cli.store.records import Records

_COMMON, _RECORDS, _REWARDS, _INTERVALS = "Common", "Which records", "Which reward", "Intervals"
_METHOD_HELP = "anytime, one-look, hoeffding or normal (approximate); by default anytime for live traffic."
_UNIT_HELP = "Records with the same value of this field count once, such as user_id; request turns that off."


def option(text: str, metavar: str | None = None, panel: str | None = None, *names: str, **more: Any) -> Any:
    """A typer option. Paths are checked where they are opened, so that a bad one exits 4 and not 2."""
    # With no metavar typer shows `<bool>` after a flag, as if it took a value.
    return typer.Option(
        *names, help=text, metavar=metavar or "", rich_help_panel=panel, readable=False, **more
    )


def assignment(text: str, flag: str) -> tuple[str, str]:
    name, sign, value = text.partition("=")
    if not sign or not name.strip():
        raise UsageError("bad_option", f"{flag}: '{text}' must look like NAME=VALUE.")
    return name.strip(), value


def number_range(text: str, flag: str) -> tuple[float, float]:
    try:
        low, high = map(float, text.split(":"))
    except ValueError:
        low = high = math.nan
    if low == high or not math.isfinite(high - low):
        raise UsageError("bad_option", f"{flag}: '{text}' must be two different numbers, such as 1:5.")
    return low, high


def within(value: float | None, default: float, flag: str, low: float, high: float) -> float:
    """The flag's value, else the setting's. Unlike typer's own range check, this refuses NaN."""
    if value is not None and not low <= value <= high:
        raise UsageError("bad_option", f"{flag} must be between {low:g} and {high:g}, and is {value:g}.")
    return default if value is None else value


@dataclass
class CommonOptions:
    store: Annotated[
        Path | None, option("The store's folder; .gvss by default.", "DIR", _COMMON, envvar="GVSS_STORE")
    ] = None
    config: Annotated[
        Path | None, option("Settings; gvss.toml if it is there.", "FILE", _COMMON, envvar="GVSS_CONFIG")
    ] = None
    format: Annotated[Format, option("table, json, markdown or csv.", "FORMAT", _COMMON)] = Format.TABLE
    quiet: Annotated[bool, option("Print only when something needs attention.", None, _COMMON, "--quiet")] = (
        False
    )

    @cached_property
    def settings(self) -> Settings:
        return load_settings(self.config)

    @property
    def store_path(self) -> Path:
        configured = Path(self.settings.store)
        return self.store or configured

    def open_records(self, as_of: int | None = None) -> "Records":
        from gvss_cli.store.records import open_records

        return open_records(self.store_path, as_of)


@dataclass
class RecordOptions:
    since: Annotated[str | None, option("From this date, time or age (7d) on.", "TIME", _RECORDS)] = None
    until: Annotated[str | None, option("Before this date, time or age.", "TIME", _RECORDS)] = None
    where: Annotated[
        list[str] | None, option("Only records with this value; repeatable.", "FIELD=VALUE", _RECORDS)
    ] = None
    as_of: Annotated[int | None, option("The store as it was at this commit.", "COMMIT", _RECORDS)] = None
    pool_versions: Annotated[
        bool,
        option(
            "Treat versions of a provider, evaluator or encoder as one.", None, _RECORDS, "--pool-versions"
        ),
    ] = False

    @cached_property
    def filters(self) -> Filters:
        return Filters(
            since=parse_time(self.since, "--since") if self.since else None,
            until=parse_time(self.until, "--until") if self.until else None,
            where=tuple(assignment(text, "--where") for text in self.where or ()),
            pool_versions=self.pool_versions,
        )


@dataclass
class RewardOptions:
    traffic: Annotated[
        Traffic | None, option("live, production, calibration or suite.", "KIND", _RECORDS)
    ] = None
    metric: Annotated[str | None, option("Judge by a quality metric, cost or latency.", "NAME", _REWARDS)] = (
        None
    )
    range: Annotated[
        str | None, option("The metric's range; reversed where less is better.", "LOW:HIGH", _REWARDS)
    ] = None
    evaluator: Annotated[str | None, option("Use this evaluator's scores.", "NAME[@VERSION]", _REWARDS)] = (
        None
    )
    settle: Annotated[
        str | None, option("Leave out records too young to have feedback.", "AGE", _REWARDS)
    ] = None
    missing: Annotated[
        Missing, option("Unknown rewards: worst-case, or random to assume so.", "RULE", _REWARDS)
    ] = Missing.WORST_CASE

    @cached_property
    def scoring(self) -> Scoring:
        if self.range and not self.metric:
            raise UsageError("bad_option", "--range belongs to a metric. Add --metric NAME.")
        return Scoring(
            metric=self.metric,
            range=number_range(self.range, "--range") if self.range else None,
            evaluator=Versioned.parse(self.evaluator) if self.evaluator else None,
            settled_before=now() - parse_age(self.settle, "--settle") if self.settle else None,
            missing=self.missing,
            traffic=self.traffic,
        )


UnitOption = Annotated[str | None, option(_UNIT_HELP, "FIELD", _INTERVALS)]


@dataclass
class IntervalOptions:
    alpha: Annotated[float | None, option("The error level; 0.05 by default.", "LEVEL", _INTERVALS)] = None
    method: Annotated[
        Literal["anytime", "one-look", "hoeffding", "normal"] | None,
        option(_METHOD_HELP, "METHOD", _INTERVALS),
    ] = None
    unit: UnitOption = None

    def applied_to(self, settings: Settings) -> Settings:
        return replace(settings, unit=self.unit or settings.unit)

    def confidence(self, settings: Settings, *, may_approximate: bool = False) -> Confidence:
        alpha = within(self.alpha, settings.alpha, "--alpha", SMALLEST_ALPHA, LARGEST_ALPHA)
        if self.method == "normal" and not may_approximate:
            raise UsageError(
                "bad_option",
                "--method normal is approximate, and only drift-test, ope, capability and plan suite take it. "
                "Leave it out here.",
            )
        return Confidence(alpha, Method(self.method) if self.method else None)


def named_amount(text: str, flag: str) -> tuple[str, float]:
    name, value = assignment(text, flag)
    try:
        amount = float(value)
    except ValueError:
        amount = math.nan
    if not 0 <= amount < 1e100:
        raise UsageError(
            "bad_option", f"{flag}: '{value}' in '{text}' must be a number, 0 or more, like 0.7."
        )
    return name, amount
