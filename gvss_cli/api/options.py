"""The groups of options that many commands share."""

from pathlib import Path
from typing import Annotated, Literal, TypedDict

from gvss_cli.api.operation import Option
from gvss_cli.api.values import Age, Assignments, Names, Span, Time
from gvss_cli.core.settings import LARGEST_ALPHA, SMALLEST_ALPHA

_RECORDS, _REWARDS, _INTERVALS, _CHOICE = "Which records", "Which reward", "Intervals", "Which providers"
_METHOD_HELP = "anytime, one-look, hoeffding or normal (approximate); by default anytime for live traffic."
_UNIT_HELP = "Records with the same value of this field count once, such as user_id; request turns that off."
MARGIN_HELP = (
    "The loss that does not matter: an amount, or a share of the baseline, such as 10%. "
    "By default 0.05, or 20% if that is less."
)
# A margin of 1 would let anything pass, and is more likely a percentage.
LARGEST_TV_MARGIN = 0.999

FileOption = Path | str
SavedIn = Annotated[FileOption | None, Option("Also save the result here, as a hashed artifact.", "DIR")]
Budget = Annotated[float, Option("How many samples, or how much cost, to spend.", "N", least=0, most=1e9)]


class RecordOptions(TypedDict, total=False):
    since: Annotated[Time | None, Option("From this date, time or age (7d) on.", "TIME", _RECORDS)]
    until: Annotated[Time | None, Option("Before this date, time or age.", "TIME", _RECORDS)]
    where: Annotated[
        Assignments | None, Option("Only records with this value; repeatable.", "FIELD=VALUE", _RECORDS)
    ]
    as_of: Annotated[int | None, Option("The store, and its models, as at this commit.", "COMMIT", _RECORDS)]
    pool_versions: Annotated[
        bool, Option("Treat versions of a provider, evaluator or encoder as one.", "", _RECORDS)
    ]


class UnscoredOptions(TypedDict, total=False):
    settle: Annotated[
        Age | None,
        Option(
            "Leave out records too young to have feedback; by default from the outcomes' delays.",
            "AGE",
            _REWARDS,
        ),
    ]
    missing: Annotated[
        Literal["worst-case", "random"] | None,
        Option("Unknown rewards: worst-case, or random to assume so.", "RULE", _REWARDS),
    ]


class RewardOptions(UnscoredOptions, total=False):
    traffic: Annotated[
        Literal["live", "production", "calibration", "suite"] | None,
        Option("live, production, calibration or suite.", "KIND", _RECORDS),
    ]
    metric: Annotated[str | None, Option("Judge by a quality metric, cost or latency.", "NAME", _REWARDS)]
    range: Annotated[
        Span | None, Option("The metric's range; reversed where less is better.", "LOW:HIGH", _REWARDS)
    ]
    evaluator: Annotated[str | None, Option("Use this evaluator's scores.", "NAME[@VERSION]", _REWARDS)]


class UnitOptions(TypedDict, total=False):
    unit: Annotated[str | None, Option(_UNIT_HELP, "FIELD", _INTERVALS)]


class IntervalOptions(UnitOptions, total=False):
    alpha: Annotated[
        float | None,
        Option("The error level; 0.05 by default.", "LEVEL", _INTERVALS, SMALLEST_ALPHA, LARGEST_ALPHA),
    ]
    method: Annotated[
        Literal["anytime", "one-look", "hoeffding", "normal"] | None,
        Option(_METHOD_HELP, "METHOD", _INTERVALS),
    ]


class MarginOptions(TypedDict, total=False):
    margin: Annotated[str | float | None, Option(MARGIN_HELP, "LOSS")]
    tv_margin: Annotated[
        float | None,
        Option(
            "The margin for a diagnostic row, in total variation; 0.1 by default.",
            "TV",
            None,
            0,
            LARGEST_TV_MARGIN,
        ),
    ]


class LimitOptions(TypedDict, total=False):
    max_cost: Annotated[
        float | None,
        Option("Rule out a provider where its mean cost is above this.", "COST", _CHOICE, 0, 1e300),
    ]


class PriceOptions(TypedDict, total=False):
    price: Annotated[
        Assignments | None, Option("What one image from this model costs; repeatable.", "NAME=DOLLARS")
    ]


class CandidateOptions(TypedDict, total=False):
    provider: Annotated[
        Names | None,
        Option("Choose only among these, which may be new; repeatable.", "NAME[@VERSION]", _CHOICE),
    ]
    priors: Annotated[
        FileOption | None, Option("JSON or TOML: expected rewards by cell and provider.", "FILE", _CHOICE)
    ]


class QuestionOptions(RecordOptions, RewardOptions, IntervalOptions):
    """Which routing records, which reward, and how sure."""


class ChoiceOptions(LimitOptions, CandidateOptions, QuestionOptions):
    """For choosing among providers."""
