"""What `Router` and `RepairLoop` share: a published policy, a folder of logs, and their health."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, Self

from gvss_cli.core.errors import UsageError
from gvss_cli.core.locations import is_url
from gvss_cli.router import rows
from gvss_cli.router.known_names import MOST_KEYS, KnownNames
from gvss_cli.router.log_folder import LogFolder
from gvss_cli.router.policy_source import AnyPolicy, Published
from gvss_cli.router.reports import Reports

Place = str | os.PathLike[str]


@dataclass(frozen=True)
class RouterStatus:
    """The counts are this process's. An error is None again once its cause is gone."""

    policy_version: str
    policy_error: str | None
    rows_written: int
    rows_lost: int
    log_error: str | None


class Service(Generic[AnyPolicy]):
    def __init__(self, log: Place, source: Published[AnyPolicy], clock: Callable[[], float]) -> None:
        if is_url(log):
            raise UsageError(
                "bad_option", "log must be a local folder. 'gvss ingest' can take it to a store in a bucket."
            )
        self._source, self._clock, self._reports = source, clock, Reports()
        self._log, self._keys = LogFolder(Path(log)), KnownNames(Path(log), "keys", MOST_KEYS)
        self._log.writer.prepare(rows.timestamp(clock())[:10])

    def reload(self) -> None:
        """Look for a new policy now."""
        self._source.reload()

    def status(self) -> RouterStatus:
        """For a health check."""
        version, writer = self._source.current().version, self._log.writer
        writer.check()
        return RouterStatus(version, self._source.error, writer.written, writer.lost, writer.error)

    def close(self) -> None:
        """Put the log on disk. A request or a step that ends later is still logged."""
        self._log.writer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
