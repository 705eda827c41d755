"""Every call goes through here: its money is set aside first, and a passing fault is tried again."""

import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from threading import Condition, Event
from typing import Generic, NamedTuple, TypeVar

from gvss_cli.core.errors import InputError

Value = TypeVar("Value")

_TRIES = 3
_FIRST_WAIT, _LONGEST_WAIT, _LONGEST_RATE_LIMIT = 0.5, 120, 900
_ROUNDING = 1e-9


class Price(NamedTuple):
    """Of one call, in dollars. They differ where it is priced by the token."""

    usual: float
    most: float


FREE = Price(0.0, 0.0)


@dataclass(frozen=True)
class Reply(Generic[Value]):
    value: Value
    # None where the vendor does not say, so that the most is charged.
    cost: float | None = None
    seconds: float | None = None


class RateLimited(Exception):
    def __init__(self, message: str, seconds: float | None) -> None:
        super().__init__(message)
        self.seconds = seconds


class CallFailed(Exception):
    """A call that may work if it is tried again. Its message holds no key, and `status` is None if no reply came."""

    def __init__(self, message: str, status: int | None = 500) -> None:
        super().__init__(message)
        self.status = status


class Halted(Exception):
    """The budget is used up, or the run is ending, so the call was not made."""


class Budget:
    """What is spent, what may have been spent and what calls in flight may spend never add up to more than `limit`."""

    def __init__(self, limit: float) -> None:
        self.limit, self.spent = limit, 0.0
        # Vendors do not say whether a call that went wrong is charged.
        self.in_doubt = 0.0
        self.is_used_up = False
        self.halt = Event()
        self._in_flight: list[float] = []
        self._dearest: dict[Price, float] = {}
        self._settled = Condition()

    def call(self, price: Price, work: Callable[[], Reply[Value]], *, tries: int = _TRIES) -> Reply[Value]:
        """Waits out rate limits, and raises the last CallFailed if every try fails."""
        began, failures = time.monotonic(), 0
        for attempt in count():
            wait = min(_FIRST_WAIT * 2 ** min(attempt, 6), _LONGEST_WAIT) * random.uniform(0.5, 1)
            try:
                return self._paid(price, work)
            except RateLimited as limit:
                if time.monotonic() - began > _LONGEST_RATE_LIMIT:
                    raise InputError("rate_limited", f"{limit} Lower --concurrency.") from None
                wait = wait if limit.seconds is None else min(max(limit.seconds, wait / 10), _LONGEST_WAIT)
            except CallFailed:
                if (failures := failures + 1) == tries:
                    raise
            self.halt.wait(wait)
        raise AssertionError

    def _paid(self, price: Price, work: Callable[[], Reply[Value]]) -> Reply[Value]:
        most, spent, in_doubt = self._set_aside(price), 0.0, 0.0
        try:
            reply = work()
            spent = price.most if reply.cost is None else reply.cost
            return reply
        except CallFailed:
            in_doubt = most
            raise
        finally:
            with self._settled:
                self._in_flight.remove(most)
                self.spent, self.in_doubt = self.spent + spent, self.in_doubt + in_doubt
                # A price list can be out of date.
                self._dearest[price] = max(self._dearest.get(price, 0.0), spent)
                self._settled.notify_all()

    def _set_aside(self, price: Price) -> float:
        with self._settled:
            while not self.halt.is_set():
                most = max(price.most, self._dearest.get(price, 0.0))
                left = self.limit - self.spent - self.in_doubt + _ROUNDING
                if not most or most + sum(self._in_flight) <= left:
                    self._in_flight.append(most)
                    return most
                if most > left:
                    self.is_used_up = True
                    break
                self._settled.wait()
        raise Halted
