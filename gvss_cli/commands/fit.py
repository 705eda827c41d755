from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from gvss_cli.commands.support.both_kinds import from_both_kinds
from gvss_cli.commands.support.declare import Panel, command
from gvss_cli.commands.support.diagnostic_options import DiagnosticFitOptions
from gvss_cli.commands.support.options import (
    CommonOptions,
    IntervalOptions,
    RecordOptions,
    RewardOptions,
    option,
)
from gvss_cli.commands.support.policy_options import CandidateOptions, LimitOptions, PolicyOptions
from gvss_cli.commands.support.reply import Reply
from gvss_cli.core.errors import NoEvidenceError, UsageError
from gvss_cli.core.results import Notes

app = typer.Typer()


class ModelKind(StrEnum):
    DIAGNOSTIC = "diagnostic"
    CAPABILITY = "capability"
    POLICY = "policy"


@command(app, "fit", Panel.MODELS, example="gvss fit capability --since 30d")
def fit(
    common: CommonOptions,
    which: RecordOptions,
    reward: RewardOptions,
    intervals: IntervalOptions,
    diagnostic: DiagnosticFitOptions,
    policy: PolicyOptions,
    candidates: CandidateOptions,
    limits: LimitOptions,
    kind: Annotated[
        ModelKind | None,
        typer.Argument(help="diagnostic, capability or policy; by default the first two.", metavar="KIND"),
    ] = None,
    name: Annotated[
        str | None, option("The lineage to extend; by default the provider's.", "NAME", None, "--name")
    ] = None,
    out: Annotated[Path | None, option("Also write copies of the artifacts here.", "DIR")] = None,
) -> Reply:
    """Fit models, and keep them as immutable, hashed artifacts."""
    if kind is not ModelKind.POLICY and (policy != PolicyOptions() or candidates != CandidateOptions()):
        raise UsageError("bad_option", "Those options belong to a policy. Run 'gvss fit policy' with them.")
    if kind in (ModelKind.CAPABILITY, ModelKind.POLICY) and diagnostic != DiagnosticFitOptions(
        seed=diagnostic.seed
    ):
        raise UsageError(
            "bad_option",
            f"Those options belong to a diagnostic model. To fit a {kind} on recent records, use --since.",
        )

    from gvss_cli.lifecycle.capability import fit_capability
    from gvss_cli.lifecycle.contract import Inquiry
    from gvss_cli.lifecycle.diagnostic import fit_diagnostic
    from gvss_cli.lifecycle.registry import Registry
    from gvss_cli.render.pages.fit import fit_page

    settings, notes = common.settings, Notes()
    confidence, records = intervals.confidence(settings), common.open_records(which.as_of)
    inquiry = Inquiry(
        records, Registry(common.store_path, copies=out), settings, which.filters, confidence, notes
    )
    needed = "injection" if kind is ModelKind.DIAGNOSTIC else "routing"
    if kind and not records.count(needed):
        raise NoEvidenceError(
            "no_records", f"A {kind} model needs {needed} records, and there are none. Ingest some."
        )
    parameters = which.filters.parameters() | vars(confidence) | {"kind": kind}
    if kind is ModelKind.POLICY:
        from gvss_cli.lifecycle.policy import fit_policy

        fitted = fit_policy(inquiry, reward.scoring, policy.request(candidates, limits), name)
        page = fit_page([fitted], inquiry.registry.load(fitted.id))
        return Reply("fit", {"models": [fitted]}, page, records.commit, parameters, notes)
    capability, diagnostics = from_both_kinds(
        records,
        which.filters,
        notes,
        lambda: (
            fit_capability(inquiry, reward.scoring, name, limits.max_cost)
            if kind in (None, ModelKind.CAPABILITY)
            else []
        ),
        lambda: (
            fit_diagnostic(inquiry, diagnostic.fit_parameters(), name)
            if kind in (None, ModelKind.DIAGNOSTIC)
            else []
        ),
    )
    models = [*diagnostics, *capability]
    return Reply("fit", {"models": models}, fit_page(models), records.commit, parameters, notes)
