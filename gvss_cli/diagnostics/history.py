"""What a model's own episodes showed of its central assumption: that the steps before do not matter."""

from dataclasses import dataclass, field

from gvss_cli.core.artifacts import DiagnosticArtifact
from gvss_cli.evidence.injections.rows import Row
from gvss_cli.evidence.injections.step_counts import ATTEMPT

# Each test of that assumption gets this part of alpha. There are five, and a sound model should pass them all.
ALPHA_SHARE = 0.1


@dataclass(frozen=True)
class Dependence:
    """A row that does not hold at every step of an episode, since it depends on `field`."""

    table: str
    action: str
    state: str
    field: str
    evidence: str
    # Whether the row still describes the steps that nothing of that kind came before.
    holds_at_first: bool = True

    @property
    def row(self) -> Row:
        return Row(self.table, self.action, self.state)

    def applies(self, *, after_step: bool, after_repair: bool) -> bool:
        return not self.holds_at_first or (after_repair if self.field == ATTEMPT else after_step)


@dataclass(frozen=True)
class History:
    """`retries` counts each action's labelled retries: with few, the tests could not have found much."""

    dependences: list[Dependence] = field(default_factory=list)
    retries: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, artifact: DiagnosticArtifact) -> "History":
        """Release 0.1 made no such test, and a plan's model has its tables only."""
        saved = artifact["validation"].get("history") if "validation" in artifact else None
        return (
            cls([Dependence(**found) for found in saved["dependences"]], saved["retries"]) if saved else cls()
        )
