"""What the router chose, and for which request."""

from dataclasses import dataclass, field
from typing import NamedTuple

from gvss_cli.core.names import Versioned
from gvss_cli.router.offers import Clocks


class Job(NamedTuple):
    """What a retry has in common with the attempt before it."""

    cell: str
    # The policy's row. It differs from the cell if the policy reads words, or newer rules wait for a fit.
    policy_cell: str
    sticks_to: str
    available: frozenset[str] | None
    # The request's part of the logged row: the caller's fields, and the rest.
    fields: str
    members: str
    # A gateway's deployment is called as it is named, so it cannot be told which version to be.
    is_by_name: bool = False
    clocks: Clocks | None = None


@dataclass(slots=True, eq=False)
class Choice:
    """One attempt at one request. It is in the log already; `id` ties its outcome and any feedback to it."""

    id: str
    provider: str
    provider_version: str | None
    propensity: float
    probabilities: dict[str, float]
    policy_version: str
    # The id of the job's first attempt.
    lineage_id: str
    _job: Job = field(repr=False)
    _failed: tuple[Versioned, ...] = field(repr=False)
    _has_latency: bool = field(default=False, repr=False)
    _has_status: bool = field(default=False, repr=False)

    @property
    def cell(self) -> str:
        return self._job.cell

    @property
    def attempt(self) -> int:
        return len(self._failed) + 1

    @property
    def name(self) -> str:
        """As `providers` and `probabilities` write it, such as flux@1.1."""
        return str(Versioned(self.provider, self.provider_version))

    @property
    def _tried(self) -> tuple[Versioned, ...]:
        return (*self._failed, Versioned(self.provider, self.provider_version))
