"""The parts of a question that many commands share: which records, which reward, how sure."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from gvss_cli.core.names import Versioned
from gvss_cli.core.results import Json


class Method(StrEnum):
    ANYTIME = "anytime"
    ONE_LOOK = "one-look"
    HOEFFDING = "hoeffding"
    NORMAL = "normal"
    # What `normal` means for live traffic. Users neither type nor see this name.
    NORMAL_ANYTIME = "normal-anytime"

    @property
    def is_normal(self) -> bool:
        return self in (Method.NORMAL, Method.NORMAL_ANYTIME)

    @property
    def is_anytime(self) -> bool:
        return self in (Method.ANYTIME, Method.NORMAL_ANYTIME)

    @property
    def exact(self) -> "Method":
        """The method that stands in where there are too few units for a normal one."""
        if not self.is_normal:
            return self
        return Method.ANYTIME if self.is_anytime else Method.ONE_LOOK

    @property
    def label(self) -> str:
        return "approximate (normal)" if self.is_normal else str(self)

    def __str__(self) -> str:
        return "normal" if self.is_normal else self.value

    def __format__(self, style: str) -> str:
        return format(str(self), style)


class Traffic(StrEnum):
    LIVE = "live"
    PRODUCTION = "production"
    CALIBRATION = "calibration"
    SUITE = "suite"


class Missing(StrEnum):
    WORST_CASE = "worst-case"
    RANDOM = "random"


@dataclass(frozen=True)
class Filters:
    """`since` is inclusive and `until` exclusive. Several values for one field mean any of them."""

    since: datetime | None = None
    until: datetime | None = None
    where: tuple[tuple[str, str], ...] = ()
    pool_versions: bool = False
    # Where `gvss run` has drawn a prompt again, as every night, whether only the last picture counts.
    newest_pictures: bool = False
    # The ids of one run's records, if no other suite record is to count.
    of_run: tuple[str, ...] = ()

    def parameters(self) -> Json:
        where = [f"{name}={value}" for name, value in self.where]
        return {"since": self.since, "until": self.until, "where": where, "pool_versions": self.pool_versions}


@dataclass(frozen=True)
class Scoring:
    """Which routing records count, and what their reward is."""

    metric: str | None = None
    range: tuple[float, float] | None = None
    evaluator: Versioned | None = None
    settled_before: datetime | None = None
    # Whether that time comes from the outcomes' delays. It then applies to dated live records alone.
    is_settle_default: bool = False
    missing: Missing = Missing.WORST_CASE
    traffic: Traffic | None = None
    # Whether the scored prompts are a random sample of them all, so that the others are left out.
    is_sample: bool = False
    # Whether one range was given for several metrics, and so may not be meant for this one.
    shares_range: bool = False


@dataclass(frozen=True)
class Confidence:
    alpha: float = 0.05
    method: Method | None = None

    def method_for(self, *, fixed_size: bool) -> Method:
        """Suites and injections have a size chosen in advance; live traffic is looked at again and again."""
        if self.method is Method.NORMAL and not fixed_size:
            return Method.NORMAL_ANYTIME
        return self.method or (Method.ONE_LOOK if fixed_size else Method.ANYTIME)
