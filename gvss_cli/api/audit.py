from typing import Annotated, Literal, Unpack

from gvss_cli.api.operation import Option, ignore, operation
from gvss_cli.api.options import IntervalOptions, QuestionOptions, RewardOptions
from gvss_cli.api.result import Result
from gvss_cli.api.workspace import Workspace
from gvss_cli.audit import run
from gvss_cli.audit.results import Audit, Severity
from gvss_cli.audit.run import label_findings
from gvss_cli.core.errors import Exit
from gvss_cli.evidence.contents import label_sources
from gvss_cli.render.pages.audit import audit_page, audit_signals


class AuditResult(Result, Audit):
    KIND = "audit"


@operation
def audit(
    store: Workspace,
    *,
    fail_on: Annotated[
        Literal["error", "warning"], Option("Exit 1 on an error, or on a warning too.", "SEVERITY")
    ] = "error",
    **options: Unpack[QuestionOptions],
) -> AuditResult:
    """Can these logs be trusted for comparing providers?"""
    scoring, inquiry, severity = store.scoring(options), store.inquiry(options), Severity(fail_on)
    if inquiry.records.count("injection") and not inquiry.records.count("routing"):
        ignore(
            inquiry.notes, options, RewardOptions, IntervalOptions, when="on an audit of injection records"
        )
        found = Audit(
            label_findings(label_sources(inquiry.records, inquiry.filters)),
            parameters=inquiry.filters.parameters(),
        )
    else:
        found = run.audit(
            inquiry.select(scoring, by_cell=False), inquiry.settings, inquiry.confidence, inquiry.notes
        )
    return AuditResult.of(
        audit_page(found),
        inquiry.commit,
        found.parameters | {"fail_on": fail_on},
        inquiry.notes,
        exit_code=Exit.FINDING if found.fails(severity) else Exit.OK,
        signals=audit_signals(found, severity),
        **vars(found),
    )
