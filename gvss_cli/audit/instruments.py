"""Findings about what did the measuring: evaluators, encoders and the sources of labels."""

from collections.abc import Iterator
from itertools import combinations

from gvss_cli.audit.results import AuditFinding, Severity
from gvss_cli.core.names import Versioned
from gvss_cli.core.text import listed
from gvss_cli.evidence.selection.instruments import evaluator_label
from gvss_cli.evidence.selection.select import Selection, in_traffic
from gvss_cli.evidence.selection.survey import Order, Stratum
from gvss_cli.store.schema import INDEPENDENT_LABEL_SOURCES


def version_findings(selection: Selection) -> Iterator[AuditFinding]:
    """From the records as they were before one evaluator and one encoder were chosen."""
    strata = [stratum for stratum in selection.survey.kept if in_traffic(stratum, selection.traffic)]
    for kind in ("evaluator", "encoder"):
        used: dict[Versioned, set[str]] = {}
        for stratum in strata:
            if kind == "encoder":
                used.setdefault(stratum.action, set()).add(stratum.encoder_version or "(unnamed)")
            elif stratum.evaluator:
                used.setdefault(stratum.action, set()).add(evaluator_label(stratum.evaluator))
        if len(names := sorted(set().union(*used.values()))) > 1:
            yield _mixed(kind, names, used, strata, is_suite=selection.is_suite)


def _mixed(
    kind: str, names: list[str], used: dict[Versioned, set[str]], strata: list[Stratum], *, is_suite: bool
) -> AuditFinding:
    order = Order.of(strata)
    spans = {action: order.span(s for s in strata if s.action == action) for action in used}

    def of_provider(action: Versioned) -> set[str]:
        return {name for other in used if other.name == action.name for name in used[other]}

    def severity(first: Versioned, second: Versioned) -> Severity:
        together = spans[first][0] <= spans[second][1] and spans[second][0] <= spans[first][1]
        if used[first] & used[second]:
            return Severity.INFO
        if together or is_suite or not order.by_time:
            return Severity.ERROR
        return Severity.INFO if of_provider(first) & of_provider(second) else Severity.WARNING

    pairs = [(severity(*pair), *pair) for pair in combinations(sorted(used, key=Versioned.sort_key), 2)]
    evidence = {"instrument": kind, "versions": {str(action): sorted(own) for action, own in used.items()}}
    for worst, first, second in sorted(pairs, key=lambda pair: pair[0].rank):
        if worst is not Severity.INFO:
            message = (
                f"{first} and {second} share no {kind} ({listed(sorted(used[first]))} against "
                f"{listed(sorted(used[second]))}), so a difference between them may be the {kind}'s."
            )
            return AuditFinding(
                "mixed_versions", worst, message, f"Use one {kind} version for both.", evidence
            )
    message = f"The log has several {kind}s ({listed(names)}), whose records do not mix."
    fix = "gvss uses the current one; --pool-versions uses all, if they work alike."
    return AuditFinding("mixed_versions", Severity.INFO, message, fix, evidence)


def label_findings(sources: dict[str, int]) -> list[AuditFinding]:
    own = sum(n for name, n in sources.items() if name not in INDEPENDENT_LABEL_SOURCES)
    total = sum(sources.values())
    if not own:
        return []
    return [
        AuditFinding(
            "self_labels",
            Severity.ERROR if own == total else Severity.WARNING,
            f"{own:,} of {total:,} diagnostic labels came from the model or evaluator that they would judge, "
            "and count as no evidence.",
            "Label by injection, a benchmark, an ablation or a person, and say so in `label_source`.",
            {"label_sources": sources},
        )
    ]
