"""Vowpal Wabbit's decision logs, for contextual bandits with one chosen action."""

from collections.abc import Iterator
from math import isclose

from gvss_cli.core.names import Versioned
from gvss_cli.core.results import Json
from gvss_cli.ingest.importers.entries import Entry, Record, Refusal, Skip
from gvss_cli.ingest.mapping import Mapping

_THINNED = (
    "is above 0, so the log was thinned, and gvss cannot weight records. If every event had the same chance "
    "of being dropped, add --drop pdrop"
)


def read(event: Json, mapping: Mapping) -> Iterator[Entry]:
    if event.get("_skipLearn") in (True, "true"):
        yield Skip("skip_learn")
    elif other := event.keys() & {"_outcomes", "_label_ca"}:
        yield Refusal(
            min(other), "marks a problem with several slots or a continuous action. Remove such events"
        )
    elif "RewardValue" in event and "a" not in event:
        yield Skip("reward_without_decision")
    else:
        fields = _decision(event, mapping)
        is_thinned = float(event.get("pdrop") or 0) != 0 and "pdrop" not in mapping.dropped
        yield Refusal("pdrop", _THINNED, fields) if is_thinned else Record(fields, event)


def _decision(event: Json, mapping: Mapping) -> Json:
    """Actions count from 1, but `_labelIndex` from 0."""
    if "_labelIndex" in event:
        chosen = int(event["_labelIndex"]) + 1
    else:
        chosen = int(event.get("_label_Action") or event["a"][0])
    shares = dict(zip(map(int, event.get("a") or ()), map(float, event.get("p") or ()), strict=False))
    by_name = {_key(_name(event, action), mapping): share for action, share in shares.items()}
    # Some writers list only the first few actions.
    is_whole = (
        len(by_name) == len(shares) and sum(shares.values()) > 0.99 and "provider" not in mapping.columns
    )
    logged, cost = event.get("_label_probability"), event.get("_label_cost")
    # Some fold the chance of being kept into the label's probability. `p` never has it.
    if logged is None or (event.get("pdrop") and _is_folded(event, shares.get(chosen))):
        logged = shares.get(chosen)
    return {
        "id": event.get("EventId"),
        "time": event.get("Timestamp"),
        "provider": _name(event, chosen),
        "propensity": logged,
        "probabilities": by_name if is_whole else None,
        "reward": None if cost is None else 0 - float(cost),
        "pdrop": event.get("pdrop"),
    }


def _is_folded(event: Json, share: float | None) -> bool:
    kept = 1 - float(event["pdrop"])
    return share is not None and isclose(float(event["_label_probability"]), share * kept, rel_tol=1e-3)


def _name(event: Json, action: int) -> str:
    actions = (event.get("c") or {}).get("_multi") or []
    tag = actions[action - 1].get("_tag") if 1 <= action <= len(actions) else None
    return str(tag or action)


def _key(name: str, mapping: Mapping) -> str:
    return name if name in mapping.aliases else str(Versioned(name))
