import shlex
from collections.abc import Sequence
from dataclasses import replace

from gvss_cli.core.artifacts import PolicyArtifact
from gvss_cli.core.results import Verdict
from gvss_cli.core.text import counted
from gvss_cli.models.registry import Fitted
from gvss_cli.policy.values import JudgedPolicy
from gvss_cli.render import figures
from gvss_cli.render.page import Column, Page, Table, Tone, Toned, numeric
from gvss_cli.render.pages.models import described
from gvss_cli.render.pages.ope import rival_of
from gvss_cli.render.pages.policy import policy_tables


def fit_page(
    models: Sequence[Fitted], policy: PolicyArtifact | None = None, cost: float | None = None
) -> Page:
    table = Table(
        [Column("Model", whole=True), "Of", *numeric("Records"), ""],
        [
            [
                model.id,
                described(model.name, model.version_key),
                figures.count(model.records),
                Toned("new", Tone.GOOD) if model.is_new else Toned("unchanged", Tone.FAINT),
            ]
            for model in models
        ],
    )
    new = [model for model in models if model.is_new]
    answer = f"Wrote {counted(len(new), 'new model')}." if new else "Nothing has changed since the last fit."
    steps = [f"gvss models show {new[-1].id}"] if new else []
    if policy:
        steps = [f"gvss route --cell {shlex.quote(next(iter(policy['probabilities'])))}"]
        if policy["parameters"]["holdout"]:
            steps.append(f"gvss ope --policy {policy['id']}")
    price = [] if cost is None else [f"The policy would cost about {cost:.3g} a request."]
    blocks = [*(policy_tables(policy) if policy else ()), table, *price]
    return Page(answer, blocks=blocks, next_steps=steps, records=models)


def release_page(
    page: Page,
    policy: PolicyArtifact,
    judged: JudgedPolicy | None,
    required: float | None,
    target: str | None,
    is_out: bool,
) -> Page:
    """A policy's page, with what came of --require-gain and --publish."""
    fate = ""
    if target:
        fate = f"Published {policy['id']} to {target}." if is_out else f"{target} is left as it was."
    if judged is None or required is None:
        tone = Tone.GOOD if is_out else Tone.BAD
        return replace(page, answer=fate, tone=tone, next_steps=[]) if fate else page
    verdict, (low, high) = judged.verdict, judged.gain.interval
    ends = (figures.number(end, signed=True) for end in (low, high))
    blocks = [
        *page.blocks,
        f"On the held-back records, its gain over {rival_of(judged)} is between {' and '.join(ends)}.",
        *([Toned(f"There is no estimate: {judged.reason}.", Tone.UNSURE)] if judged.reason else []),
        *(Toned(f"It breaks a limit in {b.task_cell}: {b.reason}.", Tone.BAD) for b in judged.breaches[:1]),
    ]
    if step := policy["parameters"].get("step"):
        blocks.append(
            f"That is not yet proven of the whole fit, so this policy goes {step:.0%} of the way to it."
        )
    amount = f"gains at least {required:g}" if required >= 0 else f"loses no more than {-required:g}"
    claim = {
        Verdict.PASS: f"the policy {amount}",
        Verdict.FAIL: "the policy breaks a limit" if judged.breaches else f"its gain is below {required:g}",
        Verdict.INCONCLUSIVE: f"these records cannot tell whether the policy {amount}",
    }[verdict]
    steps = []
    if verdict is Verdict.INCONCLUSIVE:
        steps = [judged.finding.next_step or "Fit again when more requests are logged."]
    if judged.finding.cause:
        claim += f", since it {judged.finding.reason}"
    answer = f"{verdict.upper()}: {claim}. {fate}".rstrip()
    return replace(page, answer=answer, tone=figures.VERDICT_TONES[verdict], blocks=blocks, next_steps=steps)
