"""The raw leaderboard beside the corrected one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import permutations

from gvss_cli.audit.results import AuditFinding, Severity, Standing, TaskMix
from gvss_cli.core.errors import NoEvidenceError
from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Confidence
from gvss_cli.core.results import Notes
from gvss_cli.core.table_files import ANY_CELL
from gvss_cli.core.text import counted
from gvss_cli.evidence.request_counts import Counts
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.ope.evaluate import evaluate
from gvss_cli.ope.policies import Policy
from gvss_cli.ope.results import PolicyValue
from gvss_cli.store.schema import UNKNOWN_PROVIDER

# Unproven reversals of gaps smaller than this share of the reward's range are noise.
_TIE = 0.01
_SHOWN = 20


def corrected_values(
    selection: Selection, counts: Counts, confidence: Confidence, floor: float | None
) -> dict[Versioned, PolicyValue]:
    """Of always choosing each version. The intervals hold all at once."""
    actions = [action for action in counts.actions if action.name != UNKNOWN_PROVIDER]
    policies = [Policy(f"always:{action}", {ANY_CELL: {action: 1.0}}) for action in actions]
    each = replace(confidence, alpha=confidence.alpha / max(len(actions), 1))
    try:
        values = evaluate(selection, policies, each, floor, Notes(), counts.draws())
        return dict(zip(actions, values, strict=True))
    except NoEvidenceError:
        return {}


def leaderboard(
    selection: Selection, counts: Counts, values: dict[Versioned, PolicyValue], distrust: str | None
) -> list[Standing]:
    """`distrust` is a reason to withhold every corrected value."""
    reward = selection.reward
    score, known = (counts.by_pair(name).sum(axis=0) for name in ("score", "known"))
    raw = {
        action: reward.value(score[index] / known[index]) if known[index] else None
        for index, action in enumerate(counts.actions)
        if action.name != UNKNOWN_PROVIDER
    }
    trusted = {} if distrust else values
    corrected = {action: value.estimate for action, value in trusted.items()}
    board = [
        Standing(
            *action,
            raw_mean=mean,
            raw_rank=_rank(raw, action),
            corrected=corrected.get(action),
            corrected_rank=_rank(corrected, action),
            interval=trusted[action].interval if trusted else (reward.value(0), reward.value(1)),
            effective_n=values[action].effective_n if values else 0.0,
            reason=trusted[action].reason if trusted else distrust or "the suite has no prompt ids",
        )
        for action, mean in raw.items()
    ]
    return sorted(board, key=lambda s: (s.corrected_rank or len(board) + 1, s.raw_rank or len(board) + 1))


def reversal_findings(
    board: Sequence[Standing], values: dict[Versioned, PolicyValue], mixes: Sequence[TaskMix], scale: float
) -> Iterator[AuditFinding]:
    """Proven by the intervals, or else shown by the estimates where a bias is proven."""
    biased = {Versioned(mix.provider, mix.provider_version) for mix in mixes if mix.differs}
    rated = {Versioned(s.provider, s.provider_version): s for s in board if s.corrected is not None}
    found = []
    for better, worse in permutations(rated, 2):
        ahead, behind = rated[better], rated[worse]
        gap = (ahead.corrected or 0) - (behind.corrected or 0)
        raw_gap = (behind.raw_mean or 0) - (ahead.raw_mean or 0)
        proven = ahead.interval[0] > behind.interval[1] and values[better].period == values[worse].period
        if raw_gap > 0 and (proven or (min(gap, raw_gap) > _TIE * scale and biased & {better, worse})):
            found.append((not proven, -gap, better, worse))
    if not found:
        return
    found.sort(key=lambda entry: entry[:2])
    unproven, _, better, worse = found[0]
    ahead, behind = rated[better], rated[worse]
    doubt = ", though the intervals still overlap" if unproven else ""
    others = f"; likewise for {counted(len(found) - 1, 'other pair')}" if len(found) > 1 else ""
    is_clear = (ahead.corrected or 0) > behind.interval[1] and (behind.corrected or 0) < ahead.interval[0]
    yield AuditFinding(
        "ranking_reversal",
        Severity.WARNING if is_clear else Severity.INFO,
        f"Raw means put {worse} above {better} ({behind.raw_mean:.3f} to {ahead.raw_mean:.3f}); on the same "
        f"traffic {better} leads ({ahead.corrected:.3f} to {behind.corrected:.3f}){doubt}{others}.",
        "Use the corrected leaderboard, and fix any dashboard that ranks by raw means.",
        {"pairs": [{"better": a, "worse": b, "proven": not doubted} for doubted, _, a, b in found[:_SHOWN]]},
    )


def _rank(values: dict[Versioned, float | None], action: Versioned) -> int | None:
    own = values.get(action)
    return None if own is None else 1 + sum(v is not None and v > own + 1e-10 for v in values.values())
