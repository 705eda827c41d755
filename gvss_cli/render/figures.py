"""Numbers, intervals and interval bars as text, and what the intervals promise."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from gvss_cli.core.question import Method
from gvss_cli.core.results import Verdict
from gvss_cli.render.page import Details, Tone, Toned

NOT_IDENTIFIED = "-"
BAR_WIDTH = 15
VERDICT_TONES = {Verdict.PASS: Tone.GOOD, Verdict.FAIL: Tone.BAD, Verdict.INCONCLUSIVE: Tone.UNSURE}


def number(value: float | None, *, signed: bool = False, beside: float = 0.0) -> str:
    """Three decimals, or more for a small value, unless it stands `beside` a large one and still shows."""
    if value is None:
        return NOT_IDENTIFIED
    size = abs(value)
    is_plain = size >= 0.01 or size < 5e-6 or (beside >= 0.02 and size >= 5e-4)
    decimals = 3 if is_plain else 4 if size >= 0.001 else 5
    return f"{value:{'+' if signed else ''}z,.{decimals}f}"


def interval(bounds: Sequence[float] | None, *, signed: bool = False) -> str:
    if bounds is None:
        return NOT_IDENTIFIED
    low, high = (number(end, signed=signed, beside=max(map(abs, bounds))) for end in bounds)
    return f"[{low}, {high}]"


def count(value: float | None) -> str:
    return NOT_IDENTIFIED if value is None else f"{value:,.0f}"


def dollars(amount: float) -> str:
    """With cents, or with more digits where it is under ten cents."""
    return f"${amount:,.2f}" if amount >= 0.1 or not amount else f"${amount:.4f}"


def percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.095 or share == 0 else f"{100 * share:.2g}%"


def level(alpha: float) -> str:
    return f"{100 * (1 - alpha):.10g}%"


def span(intervals: Iterable[Sequence[float]], *marks: float) -> tuple[float, float]:
    """The axis that a column of bars shares."""
    ends = [end for bounds in intervals for end in bounds] + list(marks)
    return min(ends, default=0.0), max(ends, default=1.0)


def bar(
    bounds: Sequence[float], estimate: float | None, axis: tuple[float, float], mark: float | None = None
) -> str:
    """An interval on an axis: `o` is the estimate, `|` the mark, and dots are bounds with no estimate."""

    def place(value: float) -> int:
        share = (value - axis[0]) / ((axis[1] - axis[0]) or 1)
        return round(min(max(share, 0), 1) * (BAR_WIDTH - 1))

    line = [" "] * BAR_WIDTH
    for position in range(place(bounds[0]), place(bounds[1]) + 1):
        line[position] = "." if estimate is None else "-"
    line[0] = "<" if bounds[0] < axis[0] else line[0]
    line[-1] = ">" if bounds[1] > axis[1] else line[-1]
    if mark is not None:
        line[place(mark)] = "|"
    if estimate is not None:
        line[place(estimate)] = "o"
    return "".join(line)


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 3]}..."


def as_text(value: object) -> str:
    """Text as it is, and anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def unit_note(parameters: Mapping[str, object]) -> str:
    """A sentence to end a caption with, where `--unit` changes what is counted."""
    return f" Each {unit} counts once." if (unit := parameters.get("unit")) else ""


def guarantee(asked: Mapping[str, Any], *, together: bool = True) -> str:
    """What a table's intervals promise, in words. `asked` is a result's parameters."""
    sure = level(asked["alpha"])
    promise = (
        f"With {sure} confidence, every true value is inside its interval."
        if together
        else f"Each interval holds its true value with {sure} confidence."
    )
    if Method(asked["method"]).is_normal:
        promise += " The intervals are approximate."
    return promise + unit_note(asked)


def method_details(asked: Mapping[str, Any]) -> Details:
    method = Method(asked["method"])
    looks = "however often you look" if method.is_anytime else "at one sample size that was fixed beforehand"
    return Details([Toned(f"Method: {method.label} intervals, which hold {looks}.", Tone.FAINT)])
