"""Faults that must not fail a request go to the logger `gvss`."""

import logging
import time

logger = logging.getLogger("gvss")
_QUIET_SECONDS = 60
_MOST_SUBJECTS = 100


class Reports:
    """Says each thing at most once a minute, so that a fault on every request does not flood the log."""

    def __init__(self) -> None:
        self._due: dict[str, float] = {}

    def warn(self, subject: str, message: str) -> None:
        now = time.monotonic()
        if now >= self._due.get(subject, now):
            if len(self._due) >= _MOST_SUBJECTS:
                self._due = {}
            self._due[subject] = now + _QUIET_SECONDS
            logger.warning("%s", message)
