from collections.abc import Sequence

from gvss_cli.core.names import Versioned
from gvss_cli.core.own_units import OwnUnits
from gvss_cli.core.question import Traffic
from gvss_cli.core.results import Json, Verdict, worst_verdict
from gvss_cli.core.text import counted, listed
from gvss_cli.ope.policies import LOGGED
from gvss_cli.policy.values import JudgedPolicy
from gvss_cli.render import figures
from gvss_cli.render.page import Block, Cell, Column, Details, Page, Table, Tone, Toned, cut, numeric
from gvss_cli.render.signals import Signals

_REASONS_SHOWN = 6


def ope_page(values: Sequence[JudgedPolicy], parameters: Json, required_gain: float | None) -> Page:
    sign = 1 if OwnUnits.of(parameters["utility"]).less_is_better else -1
    ranked = sorted(values, key=lambda value: (value.estimate is None, sign * (value.estimate or 0)))
    answered = [value for value in ranked if value.estimate is not None]
    unanswered = [value for value in ranked if value.estimate is None]
    breaking = [value for value in ranked if value.breaches]
    within_limits = [value for value in answered if value not in breaking]
    blocks: list[Block] = [*_values(ranked, parameters)]
    if answered and parameters["traffic"] is not Traffic.SUITE:
        blocks.append(Details([_estimators(answered)]))
    by_reason: dict[str | None, list[str]] = {}
    for value in unanswered:
        by_reason.setdefault(value.reason, []).append(value.policy)
    reasons = [f"No estimate for {listed(names)}: {reason}." for reason, names in by_reason.items()]
    blocks += cut([Toned(reason, Tone.UNSURE) for reason in reasons], _REASONS_SHOWN)
    blocks += cut([Toned(_breach(value), Tone.BAD) for value in breaking], _REASONS_SHOWN)
    steps = list(dict.fromkeys(value.next_step for value in unanswered if value.next_step))
    if required_gain is not None:
        answer = _gate_answer(ranked, required_gain)
        steps = steps if answer[1] is Tone.UNSURE else []
        if doubted := [value for value in values if value.finding.cause]:
            blocks += cut(
                [Toned(f"{v.policy} {v.finding.reason}.", Tone.UNSURE) for v in doubted], _REASONS_SHOWN
            )
            steps = list(dict.fromkeys(filter(None, (value.finding.next_step for value in doubted))))
        if not steps and answer[1] is Tone.UNSURE:
            steps = ["Log more requests, with more exploration where the policy differs from the router."]
    elif breaking and all(value.policy == LOGGED for value in within_limits):
        answer = "No policy with an estimate keeps to the limits on cost and latency.", Tone.UNSURE
    else:
        answer = _answer(within_limits, unanswered, parameters)
    return Page(*answer, blocks, steps[:_REASONS_SHOWN], values)


def rival_of(value: JudgedPolicy) -> str:
    return f"the live policy ({value.baseline})" if value.baseline else "the logged policy"


def _breach(value: JudgedPolicy) -> str:
    first = value.breaches[0]
    others = f" (and {len(value.breaches) - 1:,} more)" if len(value.breaches) > 1 else ""
    where = f"{Versioned(first.provider, first.provider_version)} in {first.task_cell}"
    return f"{value.policy} is ruled out for using {where}{others}: {first.reason}."


def _values(ranked: Sequence[JudgedPolicy], parameters: Json) -> list[Block]:
    axis = figures.span(value.interval for value in ranked)
    n = max(value.n for value in ranked)
    is_suite = parameters["traffic"] is Traffic.SUITE
    population = counted(n, "suite prompt" if is_suite else f"{parameters['traffic']} request")
    if unit := parameters.get("unit"):
        population = f"{counted(n, 'value')} of {unit}, each counted once"
    method = parameters["method"] if any(v.approximate for v in ranked) else parameters["method"].exact
    asked = parameters | {"method": method, "unit": None}
    has_costs = any(value.cost is not None for value in ranked)
    fall = " A gain is a fall." * OwnUnits.of(parameters["utility"]).less_is_better
    table = Table(
        [
            "Policy",
            *numeric("Estimate", "Interval"),
            Column("", drawing=True),
            *numeric("Gain", "Gain interval"),
            *numeric("Cost of 1,000") * has_costs,
            *numeric("Eff. n", detail=True),
        ],
        [
            [
                value.policy,
                figures.number(value.estimate) if value.estimate is not None else Toned("none", Tone.UNSURE),
                figures.interval(value.interval),
                figures.bar(value.interval, value.estimate, axis),
                _gain(value),
                "" if value.policy == LOGGED else figures.interval(value.gain.interval, signed=True),
                *[figures.NOT_IDENTIFIED if value.cost is None else figures.dollars(1000 * value.cost)]
                * has_costs,
                figures.count(value.effective_n),
            ]
            for value in ranked
        ],
        title=f"Mean {parameters['metric']} on {population}",
        caption=f"{figures.guarantee(asked, together=False)} Gain is over {rival_of(ranked[0])}; * marks a proven "
        f"one.{fall}",
    )
    return [table, figures.method_details(asked)]


def _gain(value: JudgedPolicy) -> Cell:
    low, high = value.gain.interval
    text = "" if value.policy == LOGGED else figures.number(value.gain.estimate, signed=True)
    if value.gain.estimate is not None and (low > 0 or high < 0):
        return Toned(f"*{text}", Tone.GOOD if low > 0 else Tone.BAD)
    return text


def _estimators(answered: Sequence[JudgedPolicy]) -> Table:
    is_normal = any(value.approximate for value in answered)
    used = "SNIPS where its interval is normal" if is_normal else "DR (doubly robust)"
    return Table(
        ["Policy", *numeric("Raw mean", "IPS", "SNIPS", "Direct", "DR")],
        [[v.policy, *map(figures.number, [v.raw_mean, *vars(v.estimators).values()])] for v in answered],
        title="By estimator",
        caption=f"The raw mean ignores how the router chose. The estimate above is {used}.",
    )


def _answer(
    answered: list[JudgedPolicy], unanswered: list[JudgedPolicy], parameters: Json
) -> tuple[str, Tone]:
    """`answered` has the best first."""
    falls = OwnUnits.of(parameters["utility"]).less_is_better
    earn, earned = (
        (f"{verb} a mean {parameters['metric']} of" for verb in ("have", "had"))
        if falls
        else ("earn", "earned")
    )
    others = [value for value in answered if value.policy != LOGGED]
    if unanswered and not others:
        names = listed(value.policy for value in unanswered)
        return f"These records cannot say what {names} would earn, beyond the bounds shown.", Tone.UNSURE
    if not others:
        return f"The logged policy {earned} {_with_interval(answered[0])}.", Tone.PLAIN
    best = max(others, key=lambda value: value.gain.interval[0] > 0)
    low, high = best.gain.interval
    if best.gain.estimate is None or low <= 0 <= high:
        verdict, tone = "which is not proven better or worse than the logged policy", Tone.PLAIN
    else:
        side, tone = "more" if (low > 0) != falls else "less", Tone.GOOD if low > 0 else Tone.PLAIN
        verdict = f"{figures.number(abs(best.gain.estimate))} {side} than the logged policy"
    if unanswered:
        verdict += f"; {counted(len(unanswered), 'other policy', 'other policies')} cannot be estimated"
    answer = f"{_label(best)} would {earn} {_with_interval(best)}, {verdict}."
    logged = next((value.cost for value in answered if value.policy == LOGGED), None)
    if best.cost is not None and parameters["metric"] != "cost":
        answer += f" It costs {figures.dollars(1000 * best.cost)} for 1,000 requests"
        answer += "." if logged is None else f", against {figures.dollars(1000 * logged)}."
    return answer, tone


def _gate_answer(values: Sequence[JudgedPolicy], required: float) -> tuple[str, Tone]:
    verdict = worst_verdict(value.verdict for value in values)
    deciding = [value for value in values if value.verdict is verdict]
    names, is_one = listed(value.policy for value in deciding), len(deciding) == 1
    claim = {
        Verdict.PASS: f"{names} {'gains' if is_one else 'each gain'}",
        Verdict.FAIL: f"{names} {'does' if is_one else 'do'} not gain",
        Verdict.INCONCLUSIVE: f"these records cannot tell whether {names} would gain",
    }[verdict]
    ending = ""
    if any(value.breaches for value in deciding):
        ending = " within the limits on cost and latency"
    elif any(value.approximate for value in deciding):
        ending = ", by an approximate interval"
    answer = f"{verdict.upper()}: {claim} at least {required:g} over {rival_of(deciding[0])}{ending}."
    return answer, figures.VERDICT_TONES[verdict]


def _with_interval(value: JudgedPolicy) -> str:
    return f"{figures.number(value.estimate)} {figures.interval(value.interval)}"


def _label(value: JudgedPolicy) -> str:
    """A bare provider's name with the version that it meant."""
    if value.policy.startswith("always:") and Versioned.parse(value.providers[0]).version:
        return f"always:{value.providers[0]}"
    return value.policy


def ope_signals(values: Sequence[JudgedPolicy], required_gain: float | None) -> Signals:
    signals = Signals()
    for value in values:
        verdict = Verdict.INCONCLUSIVE if value.estimate is None else Verdict.PASS
        if required_gain is not None:
            verdict = value.verdict
        message = f"The gain is in {figures.interval(value.gain.interval, signed=True)}."
        if value.reason and verdict is Verdict.INCONCLUSIVE:
            message = value.reason
        signals.check("policies", value.policy, verdict, message)
        labels = {"policy": value.policy}
        signals.estimate("policy_value", "What the policy would earn", value, labels)
        signals.estimate("policy_gain", "Its gain over the logged policy", value.gain, labels)
        signals.gauge("policy_supported", "1 if the log supports the policy.", int(value.supported), labels)
        signals.gauge("policy_effective_records", "The effective sample size.", value.effective_n, labels)
    return signals
