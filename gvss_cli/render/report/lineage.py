"""Each family of models as a chain from parent to child, with the verdict on the one in use."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from gvss_cli.core.artifacts import Artifact
from gvss_cli.core.text import counted
from gvss_cli.models.contract import Status
from gvss_cli.models.registry import Lineage
from gvss_cli.models.staleness import ModelStatus
from gvss_cli.render.page import Toned
from gvss_cli.render.pages.models import described
from gvss_cli.render.pages.stale import status_words

MOST_FAMILIES = 60
_URGENCY = [Status.INVALIDATED, Status.STALE, Status.UNIDENTIFIED, Status.TRANSFERRED, Status.VALID, None]


@dataclass(frozen=True)
class Generation:
    id: str
    name: str
    facts: str
    # False for the first model, and where models between this and the one above are left out.
    follows_parent: bool
    status: Toned | None
    reason: str


@dataclass(frozen=True)
class Family:
    kind: str
    name: str
    generations: list[Generation]
    earlier: int


@dataclass(frozen=True)
class Families:
    template: ClassVar[str] = "lineage.html"
    families: list[Family]
    left_out: int


def families(lineages: Sequence[Lineage], statuses: Sequence[ModelStatus]) -> Families:
    judged = {model.id: model for model in statuses}

    def urgency(lineage: Lineage) -> int:
        found = (judged[artifact["id"]].status for artifact in lineage.artifacts if artifact["id"] in judged)
        return _URGENCY.index(next(found, None))

    drawn = []
    for lineage in sorted(lineages, key=urgency)[:MOST_FAMILIES]:
        above = [None, *(artifact["id"] for artifact in lineage.artifacts)]
        generations = [
            _generation(artifact, previous, judged.get(artifact["id"]))
            for artifact, previous in zip(lineage.artifacts, above, strict=False)
        ]
        newest = lineage.artifacts[-1]
        drawn.append(Family(newest["kind"], newest["name"], generations, lineage.earlier))
    return Families(drawn, len(lineages) - len(drawn))


def _generation(artifact: Artifact, above: str | None, model: ModelStatus | None) -> Generation:
    delta = f" ({artifact['data_delta']['records']:+,})" if artifact["parent_model_id"] else ""
    return Generation(
        artifact["id"],
        described(artifact["name"], artifact["version_key"]),
        f"{counted(artifact['records'], 'record')}{delta}, fitted {artifact['created_at'][:10]}",
        above is not None and above == artifact["parent_model_id"],
        status_words(model) if model else None,
        model.reason if model else "",
    )
