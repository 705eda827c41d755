"""Vowpal Wabbit's decision logs, for contextual bandits with one chosen action."""

import re
from collections import defaultdict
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
_UNLISTED = (
    "leaves out an action with the chosen action's _tag, so that provider's chance is unknown. Log every "
    "action's probability, or give each action its own tag"
)
# Vowpal Wabbit passes over such lines, which its services write between events.
_MARKERS = re.compile(rb"(?:\s*\[[^{\n]*\][^{\n]*(?:\n|\Z))*\s*")


def without_markers(text: bytes) -> bytes:
    return _MARKERS.sub(b"", text, count=1)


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
        yield _decision(event, mapping)


def _decision(event: Json, mapping: Mapping) -> Entry:
    """`_labelIndex` counts from 0, and `_label_Action` from 1. `a` counts from 1, unless it has a 0."""
    listed = [int(action) for action in event.get("a") or ()]
    listed = [action + 1 for action in listed] if 0 in listed else listed
    if "_labelIndex" in event:
        chosen = int(event["_labelIndex"]) + 1
    else:
        chosen = int(event.get("_label_Action") or (listed or event["a"])[0])
    shares = dict(zip(listed, map(float, event.get("p") or ()), strict=False))
    # Some writers list only the first few actions.
    is_whole, is_tagged = sum(shares.values()) > 0.99, "provider" not in mapping.columns
    # Actions with one name are one provider, whose chance is the sum of theirs.
    count = len((event.get("c") or {}).get("_multi") or ())
    names = {
        action: _key(_name(event, action), mapping) for action in {*range(1, count + 1), *shares, chosen}
    }
    twins = [a for a, name in names.items() if is_tagged and a != chosen and name == names[chosen]]
    by_name = defaultdict[str, float](float)
    for action, share in shares.items():
        by_name[names[action]] += share
    logged, cost = event.get("_label_probability"), event.get("_label_cost")
    # Some fold the chance of being kept into the label's probability. `p` never has it.
    if logged is None or (event.get("pdrop") and _is_folded(event, shares.get(chosen))):
        logged = shares.get(chosen)
    if twins and logged is not None:
        logged = min(1, round(float(logged) + sum(shares.get(twin, 0) for twin in twins), 12))
    fields = {
        "id": event.get("EventId"),
        "time": event.get("Timestamp"),
        "provider": _name(event, chosen),
        "propensity": logged,
        "probabilities": by_name if is_whole and is_tagged else None,
        "reward": None if cost is None else 0 - float(cost),
        "pdrop": event.get("pdrop"),
    }
    if float(event.get("pdrop") or 0) != 0 and "pdrop" not in mapping.dropped:
        return Refusal("pdrop", _THINNED, fields)
    if not is_whole and not shares.keys() >= set(twins):
        return Refusal("p", _UNLISTED, fields)
    return Record(fields, event)


def _is_folded(event: Json, share: float | None) -> bool:
    kept = 1 - float(event["pdrop"])
    return share is not None and isclose(float(event["_label_probability"]), share * kept, rel_tol=1e-3)


def _name(event: Json, action: int) -> str:
    actions = (event.get("c") or {}).get("_multi") or []
    tag = actions[action - 1].get("_tag") if 1 <= action <= len(actions) else None
    return str(tag or action)


def _key(name: str, mapping: Mapping) -> str:
    return str(mapping.aliases.get(name) or Versioned(name))
