from dataclasses import replace
from pathlib import Path
from typing import Annotated, Unpack

from gvss_cli.api import values
from gvss_cli.api.operation import Option, operation
from gvss_cli.api.options import LimitOptions, QuestionOptions, SavedIn
from gvss_cli.api.result import Savable
from gvss_cli.api.workspace import Workspace
from gvss_cli.capability.limits import eligibility
from gvss_cli.core.errors import Exit, UsageError
from gvss_cli.core.own_units import OwnUnits
from gvss_cli.core.results import EXIT_CODES, Notes, Verdict, worst_finding
from gvss_cli.ope.policies import default_policies
from gvss_cli.ope.results import Estimators, Gain
from gvss_cli.policy.baseline import baseline_of
from gvss_cli.policy.values import JudgedPolicy, judge_policies
from gvss_cli.render.pages.ope import ope_page, ope_signals

_POLICY_HELP = (
    "logged, uniform, always:PROVIDER, column:FIELD, a fitted policy's id or name, or a JSON or TOML file of providers "
    "by cell; repeatable. By default logged, uniform and each provider."
)
_GAIN_HELP = (
    "Exit 0 only if each named policy is proven to gain this much; for a metric, this share of its range."
)


class OpeOptions(LimitOptions, QuestionOptions):
    pass


class OpeResult(Savable):
    KIND = "ope"
    policies: list[JudgedPolicy]
    # With `require_gain`.
    verdict: Verdict | None


@operation
def ope(
    store: Workspace,
    *,
    policy: Annotated[values.Names | Path | None, Option(_POLICY_HELP, "POLICY")] = None,
    require_gain: Annotated[float | None, Option(_GAIN_HELP, "GAIN", least=-1e12, most=1e12)] = None,
    out: SavedIn = None,
    **options: Unpack[OpeOptions],
) -> OpeResult:
    """What would another routing policy earn?"""
    if require_gain is not None and not policy:
        raise UsageError("bad_option", "--require-gain judges a router. Name it with --policy.")
    scoring = store.scoring(options)
    inquiry = store.inquiry({**options, "newest_pictures": True}, may_approximate=True)
    selection = inquiry.select(scoring, by_cell=False)
    limits = inquiry.settings.routing_limits(options.get("max_cost"))
    names = list(dict.fromkeys(values.names(policy) or default_policies(selection.actions)))
    if require_gain is None:
        judged = judge_policies(inquiry, selection, names, limits)
    else:
        from gvss_cli.policy.present_gain import judge_gains

        baseline = baseline_of(inquiry, selection, eligibility(selection, limits, Notes()))
        judged = judge_gains(inquiry, selection, names, limits, require_gain, baseline)
    units = OwnUnits.of(selection.reward.definition)
    judged = [_in_own_units(value, units) for value in judged]
    required = None if require_gain is None else units.gain(require_gain)
    parameters = inquiry.parameters(selection) | {
        "approximate": any(value.approximate for value in judged),
        "floor": inquiry.settings.routing.floor,
        "require_gain": require_gain,
        **limits.parameters(),
    }
    answered = [value.estimate is not None for value in judged]
    can_reweight = selection.is_suite or selection.has_propensities
    is_answered = all(answered) if policy else can_reweight and any(answered)
    verdict, exit_code = None, Exit.OK if is_answered else Exit.NO_ANSWER
    if require_gain is not None:
        verdict = worst_finding(value.finding for value in judged).kind.verdict
        exit_code = EXIT_CODES[verdict]
    return OpeResult.of(
        ope_page(judged, parameters, required),
        inquiry.commit,
        parameters,
        inquiry.notes,
        exit_code=exit_code,
        signals=ope_signals(judged, require_gain),
        policies=judged,
        verdict=verdict,
    ).saved(out)


def _in_own_units(judged: JudgedPolicy, units: OwnUnits) -> JudgedPolicy:
    def value(score: float | None) -> float | None:
        return None if score is None else units.value(score)

    gain, width = judged.gain, judged.width_with_floor
    low, high = map(units.gain, gain.interval)
    return replace(
        judged,
        estimate=value(judged.estimate),
        interval=units.interval(judged.interval),
        estimators=Estimators(*map(value, vars(judged.estimators).values())),
        raw_mean=value(judged.raw_mean),
        gain=Gain(gain.estimate and units.gain(gain.estimate), (low, high)),
        width_with_floor=width and units.gain(width),
    )
