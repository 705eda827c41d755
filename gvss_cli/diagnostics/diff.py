"""Which rows differ between two diagnostic artifacts. This describes the files; `drift-test` tests them."""

from dataclasses import dataclass

from gvss_cli.core.artifacts import DiagnosticArtifact, RowEstimate
from gvss_cli.evidence.injections.rows import AboutRow, Identification, Row, saved_rows, vector
from gvss_cli.stats.categorical import total_variation

_ABSENT: RowEstimate = {"n": 0, "estimate": None, "interval": {}, "identification": "unidentified"}


@dataclass(frozen=True)
class RowDiff(AboutRow):
    old_n: float
    new_n: float
    old_identification: Identification
    new_identification: Identification
    old_estimate: dict[str, float] | None
    new_estimate: dict[str, float] | None
    # The total-variation distance between the two estimates, and whether some category's intervals are apart.
    tv: float | None
    separated: bool


def diff_rows(old: DiagnosticArtifact, new: DiagnosticArtifact) -> list[RowDiff]:
    """The rows whose evidence, estimate or status differs, the furthest moved first."""
    before, after = saved_rows(old), saved_rows(new)
    rows = [_diff(row, before.get(row, _ABSENT), after.get(row, _ABSENT)) for row in before | after]
    moved = [r for r in rows if r.tv or (r.old_n, r.old_identification) != (r.new_n, r.new_identification)]
    return sorted(moved, key=lambda row: (not row.separated, -(row.tv or 0)))


def _diff(row: Row, old: RowEstimate, new: RowEstimate) -> RowDiff:
    tv = None
    if old["estimate"] and new["estimate"]:
        names = list(old["estimate"] | new["estimate"])
        tv = float(total_variation(vector(new["estimate"], names) - vector(old["estimate"], names)))
    separated = any(
        low > new["interval"][name][1] or high < new["interval"][name][0]
        for name, (low, high) in old["interval"].items()
        if name in new["interval"]
    )
    statuses = Identification(old["identification"]), Identification(new["identification"])
    return RowDiff(*row, old["n"], new["n"], *statuses, old["estimate"], new["estimate"], tv, separated)
