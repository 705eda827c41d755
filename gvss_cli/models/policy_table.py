"""Drawing from a policy artifact."""

import random
import uuid
from dataclasses import dataclass
from enum import StrEnum

from gvss_cli.core.artifacts import PolicyArtifact
from gvss_cli.core.names import Versioned
from gvss_cli.core.results import Json
from gvss_cli.core.times import iso, now


class Strategy(StrEnum):
    GREEDY = "greedy"
    UCB = "ucb"
    THOMPSON = "thompson"


@dataclass(frozen=True)
class PolicyTable:
    artifact: PolicyArtifact

    def chances(self, cell: str) -> dict[str, float]:
        return dict(self.artifact["probabilities"].get(cell, self.artifact["default"]))

    def draw(self, cell: str, rng: random.Random, record_id: str | None = None) -> Json:
        """A routing record that lacks only its outcome. It logs the very numbers that it was drawn from."""
        chances = self.chances(cell)
        (key,) = rng.choices(list(chances), list(chances.values()))
        provider, version = Versioned.parse(key)
        encoder = self.artifact["version_key"]["encoder_version"]
        return {
            "id": record_id or str(uuid.uuid4()),
            "time": iso(now()),
            "task_cell": cell,
            "provider": provider,
            "provider_version": version,
            "propensity": chances[key],
            "probabilities": chances,
            "policy_version": self.artifact["id"],
        } | ({"encoder_version": encoder} if encoder else {})
