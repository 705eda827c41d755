from collections.abc import Callable
from dataclasses import field, replace
from pathlib import Path
from typing import Annotated, Literal, TypedDict, Unpack

from gvss_cli.api import values
from gvss_cli.api.diagnostic_options import DiagnosticFitOptions, SearchOptions, fit_parameters
from gvss_cli.api.operation import Option, given, ignore, operation
from gvss_cli.api.options import CandidateOptions, ChoiceOptions, FileOption, LimitOptions, RewardOptions
from gvss_cli.api.record_kinds import from_both_kinds
from gvss_cli.api.result import SOMETIMES, Result
from gvss_cli.api.workspace import Workspace
from gvss_cli.capability.fit import fit_capability
from gvss_cli.core.errors import Exit, GvssError, NoEvidenceError, UsageError
from gvss_cli.core.locations import located
from gvss_cli.core.question import Scoring
from gvss_cli.core.results import EXIT_CODES, Json, Verdict
from gvss_cli.core.sealing import artifact_text
from gvss_cli.models.artifact import Draft
from gvss_cli.models.contract import Inquiry
from gvss_cli.models.policy_table import Strategy
from gvss_cli.models.registry import Fitted, Registry
from gvss_cli.policy.values import JudgedPolicy
from gvss_cli.render.pages.fit import fit_page, release_page
from gvss_cli.store.models import register_publication
from gvss_cli.store.storage import publish_text

_POLICIES = "Policies"


class PolicyOptions(TypedDict, total=False):
    strategy: Annotated[
        Literal["thompson", "ucb", "greedy"] | None,
        Option("thompson (the default), ucb or greedy.", "NAME", _POLICIES),
    ]
    floor: Annotated[
        float | None,
        Option("Each provider's least probability; 0.1 shared among them by default.", "P", _POLICIES, 0, 1),
    ]
    min_samples: Annotated[
        int | None,
        Option("Explore a provider in a cell until it has this many; 30.", "N", _POLICIES, 0, 10**9),
    ]
    holdout: Annotated[
        float | None, Option("Keep this share of the records back, for ope.", "SHARE", _POLICIES, 0, 0.99)
    ]
    publish: Annotated[
        FileOption | None,
        Option("Replace this file, or this object in a bucket, with the policy.", "PATH", _POLICIES),
    ]
    replace_savings: Annotated[
        bool, Option("Let --publish replace a policy that came from gvss savings.", "", _POLICIES)
    ]
    require_gain: Annotated[
        float | None,
        Option(
            "Publish, and exit 0, only if held-back records prove this gain; --holdout is then 0.3 by default.",
            "GAIN",
            _POLICIES,
            -1e12,
            1e12,
        ),
    ]


class FitOptions(DiagnosticFitOptions, PolicyOptions, ChoiceOptions):
    pass


class FitResult(Result):
    KIND = "fit"
    models: list[Fitted]
    # With `publish`: whether the file or object was replaced.
    published: bool | None = field(default=None, metadata=SOMETIMES)
    # With `require_gain`: the policy's value on the held-back records, and the verdict on its gain.
    held_back: JudgedPolicy | None = field(default=None, metadata=SOMETIMES)
    verdict: Verdict | None = field(default=None, metadata=SOMETIMES)
    # And how much of the way from the live policy to the fit that policy goes.
    step: float | None = field(default=None, metadata=SOMETIMES)
    # What a policy would cost for a request, where costs are logged.
    cost: float | None = field(default=None, metadata=SOMETIMES)


@operation
def fit(
    store: Workspace,
    kind: Annotated[
        Literal["diagnostic", "capability", "policy"] | None,
        Option("diagnostic, capability or policy; by default the first two.", "KIND"),
    ] = None,
    *,
    name: Annotated[str | None, Option("The lineage to extend; by default the provider's.", "NAME")] = None,
    out: Annotated[FileOption | None, Option("Also write copies of the artifacts here.", "DIR")] = None,
    progress: Callable[[str], None] = lambda _text: None,
    **options: Unpack[FitOptions],
) -> FitResult:
    """Fit models, and keep them as immutable, hashed artifacts."""
    if kind != "policy" and given(options, PolicyOptions, CandidateOptions):
        raise UsageError("bad_option", "Those options belong to a policy. Run 'gvss fit policy' with them.")
    of_diagnostics = set(given(options, DiagnosticFitOptions)) - set(given(options, SearchOptions))
    if kind in ("capability", "policy") and of_diagnostics:
        raise UsageError(
            "bad_option",
            f"Those options belong to a diagnostic model. To fit a {kind} on recent records, use --since.",
        )
    scoring = store.scoring(options)
    diagnostic = fit_parameters(options, progress)
    inquiry = store.inquiry(options)
    records, notes = inquiry.records, inquiry.notes
    inquiry = replace(inquiry, registry=Registry.at(records.snapshot, copies=Path(out) if out else None))
    needed = "injection" if kind == "diagnostic" else "routing"
    if kind and not records.count(needed):
        raise NoEvidenceError(
            "no_records", f"A {kind} model needs {needed} records, and there are none. Ingest some."
        )
    if kind == "diagnostic" or not records.count("routing"):
        ignore(notes, options, RewardOptions, LimitOptions, when="on a diagnostic model")
    if not records.count("injection"):
        ignore(notes, options, DiagnosticFitOptions, when="without injection records")
    elif not options.get("latent"):
        ignore(notes, options, SearchOptions, when="without --latent")

    def capability() -> list[Fitted]:
        return [] if kind == "diagnostic" else fit_capability(inquiry, scoring, name, options.get("max_cost"))

    def diagnostics() -> list[Fitted]:
        from gvss_cli.diagnostics.fit import fit_diagnostic

        return [] if kind == "capability" else fit_diagnostic(inquiry, diagnostic, name)

    parameters = inquiry.filters.parameters() | vars(inquiry.confidence) | {"kind": kind}
    if kind == "policy":
        return _fit_and_publish(inquiry, scoring, name, options, parameters)
    of_routing, of_injections = from_both_kinds(inquiry, capability, diagnostics)
    models = [*of_injections, *of_routing]
    return FitResult.of(fit_page(models), inquiry.commit, parameters, notes, models=models)


def _fit_and_publish(
    inquiry: Inquiry, scoring: Scoring, name: str | None, options: FitOptions, parameters: Json
) -> FitResult:
    from gvss_cli.policy.published import policy_at
    from gvss_cli.policy.release import HOLDOUT, judge_release
    from gvss_cli.policy.table import Table

    place, required = options.get("publish"), options.get("require_gain")
    target = None if place is None else str(located(place))
    if not target:
        ignore(inquiry.notes, options, "replace_savings", when="without --publish")
    elif not options.get("replace_savings") and "savings" in (policy_at(target) or {}):
        raise UsageError(
            "savings_policy",
            f"{target} holds a policy from 'gvss savings', and this fit would give up its saving. Refresh it with "
            f"'gvss savings --publish {target}', or add --replace-savings.",
        )
    if required is not None:
        if options.get("holdout") == 0:
            raise UsageError("bad_option", "--require-gain needs held-back records. Give --holdout above 0.")
        options = options | {"holdout": options.get("holdout") or HOLDOUT}
    draft = _fit_policy(inquiry, scoring, name, options)
    fitted, judged, verdict, step = inquiry.registry.save(draft), None, None, None
    if required is not None:
        limits = inquiry.settings.routing_limits(options.get("max_cost"))
        release = judge_release(inquiry, scoring, fitted, draft, limits, required)
        fitted, judged, verdict, step = release.policy, release.judged, release.judged.verdict, release.step
    artifact, newest = (
        inquiry.registry.load(fitted.id, "policy"),
        inquiry.registry.newest("policy", draft.name),
    )
    if newest and newest["id"] != fitted.id:
        inquiry.notes.warn(
            "not_the_newest",
            f"This policy was fitted before, and {newest['id']} is newer. Use 'gvss route --policy {fitted.id}'.",
        )
    cost = Table.saved_in(artifact).mean_cost()
    published, fault = None if target is None else verdict in (None, Verdict.PASS), None
    if target and published:
        try:
            publish_text(target, artifact_text(artifact))
        except GvssError as error:
            published, fault = False, error
        else:
            register_publication(inquiry.registry.store, draft.name, fitted.id)
    asked = {"publish": target, "require_gain": required}
    result = FitResult.of(
        release_page(fit_page([fitted], artifact, cost), artifact, judged, required, target, bool(published)),
        inquiry.commit,
        parameters | {key: value for key, value in asked.items() if value is not None},
        inquiry.notes,
        exit_code=EXIT_CODES[verdict] if verdict else Exit.OK,
        models=[fitted],
        published=published,
        held_back=judged,
        verdict=verdict,
        step=step,
        cost=cost,
    )
    return result.despite(fault) if fault else result


def _fit_policy(inquiry: Inquiry, scoring: Scoring, name: str | None, options: FitOptions) -> Draft:
    from gvss_cli.policy.fit import PolicyRequest, check_floor, fit_policy

    floor, priors = options.get("floor"), options.get("priors")
    check_floor(floor)
    request = PolicyRequest(
        strategy=Strategy(options.get("strategy") or Strategy.THOMPSON),
        floor=floor,
        min_samples=options.get("min_samples"),
        holdout=options.get("holdout") or 0.0,
        max_cost=options.get("max_cost"),
        providers=values.providers(options.get("provider")),
        priors=Path(priors) if priors else None,
    )
    return fit_policy(inquiry, scoring, request, name)
