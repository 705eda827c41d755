from typing import Annotated

import typer

from gvss_cli.commands.support.ci_files import CiOptions
from gvss_cli.commands.support.declare import Panel, command
from gvss_cli.commands.support.options import (
    CommonOptions,
    IntervalOptions,
    RecordOptions,
    RewardOptions,
    option,
    within,
)
from gvss_cli.commands.support.policy_options import LimitOptions
from gvss_cli.commands.support.reply import Reply
from gvss_cli.commands.support.saving import OutOption, saved
from gvss_cli.core.errors import Exit, UsageError
from gvss_cli.core.results import EXIT_CODES, Notes, worst_verdict

app = typer.Typer()

_POLICY_HELP = (
    "logged, uniform, always:PROVIDER, column:FIELD, a fitted policy's id or name, or a JSON or TOML file of providers "
    "by cell; repeatable. By default logged, uniform and each provider."
)


@command(app, "ope", Panel.ROUTING, example="gvss ope --policy always:flux --policy new-router.json")
def ope(
    common: CommonOptions,
    which: RecordOptions,
    reward: RewardOptions,
    intervals: IntervalOptions,
    limits: LimitOptions,
    ci: CiOptions,
    policy: Annotated[list[str] | None, option(_POLICY_HELP, "POLICY", None, "--policy")] = None,
    require_gain: Annotated[
        float | None, option("Exit 0 only if each named policy is proven to gain this much.", "GAIN")
    ] = None,
    out: OutOption = None,
) -> Reply:
    """What would another routing policy earn?"""
    within(require_gain, 0, "--require-gain", -1e12, 1e12)
    if require_gain is not None and not policy:
        raise UsageError("bad_option", "--require-gain judges a router. Name it with --policy.")

    from gvss_cli.lifecycle.contract import Inquiry
    from gvss_cli.lifecycle.policy_values import judge_policies
    from gvss_cli.lifecycle.present_gain import held_since_last_change
    from gvss_cli.lifecycle.registry import Registry
    from gvss_cli.render.monitors.ope import ope_signals
    from gvss_cli.render.pages.ope import ope_page
    from gvss_cli.routing.choice.limits import Caps
    from gvss_cli.routing.ope.policies import default_policies
    from gvss_cli.store.selection.select import select, survey_routing

    settings, notes = common.settings, Notes()
    confidence, records = (
        intervals.confidence(settings, may_approximate=True),
        common.open_records(which.as_of),
    )
    selection = select(survey_routing(records, settings, which.filters, reward.scoring), notes)
    names = list(dict.fromkeys(policy or default_policies(selection.actions)))
    inquiry = Inquiry(records, Registry(common.store_path), settings, which.filters, confidence, notes)
    caps = Caps.of(settings, limits.max_cost)
    values = judge_policies(inquiry, selection, names, caps)

    if policy:
        is_answered = all(value.estimate is not None for value in values)
    else:
        can_reweight = selection.is_suite or selection.has_propensities
        is_answered = can_reweight and any(value.estimate is not None for value in values)
    parameters = selection.parameters() | {
        "alpha": confidence.alpha,
        "method": confidence.method_for(fixed_size=selection.is_suite),
        "approximate": any(value.approximate for value in values),
        "floor": settings.routing.floor,
        "require_gain": require_gain,
        **caps.parameters(),
    }
    verdict, exit_code = None, Exit.OK if is_answered else Exit.NO_ANSWER
    if require_gain is not None:
        values = held_since_last_change(
            inquiry, selection, dict(zip(names, values, strict=True)), require_gain
        )
        verdict = worst_verdict(value.verdict_on_gain(require_gain) for value in values)
        exit_code = EXIT_CODES[verdict]
    result, page = {"policies": values, "verdict": verdict}, ope_page(values, parameters, require_gain)
    signals = ope_signals(values, require_gain)
    return saved(
        Reply("ope", result, page, records.commit, parameters, notes, exit_code, signals=signals), out
    )
