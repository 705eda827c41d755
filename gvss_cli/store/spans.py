"""Sets of rows, as runs of `_seq` from a start up to but not including a stop."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence

Span = tuple[int, int]


def merged(spans: Iterable[Sequence[int]]) -> list[Span]:
    runs: list[Span] = []
    for start, stop in sorted(map(tuple, spans)):
        if runs and start <= runs[-1][1]:
            runs[-1] = runs[-1][0], max(runs[-1][1], stop)
        else:
            runs.append((start, stop))
    return runs


def within(spans: list[Span], start: int, stop: int) -> list[Span]:
    """The part of merged spans that lies between `start` and `stop`."""
    first = bisect_right(spans, start, key=lambda span: span[1])
    last = bisect_right(spans, stop - 1, key=lambda span: span[0])
    return [(max(low, start), min(high, stop)) for low, high in spans[first:last]]


def without(spans: list[Span], others: list[Span]) -> list[Span]:
    left = []
    for start, stop in spans:
        for low, high in [*within(others, start, stop), (stop, stop)]:
            if start < low:
                left.append((start, low))
            start = high
    return left


def size(spans: list[Span]) -> int:
    return sum(stop - start for start, stop in spans)
