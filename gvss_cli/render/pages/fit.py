import shlex
from collections.abc import Sequence

from gvss_cli.core.artifacts import PolicyArtifact
from gvss_cli.core.text import counted
from gvss_cli.models.registry import Fitted
from gvss_cli.render import figures
from gvss_cli.render.page import Column, Page, Table, Tone, Toned, numeric
from gvss_cli.render.pages.models import described
from gvss_cli.render.pages.policy import policy_tables


def fit_page(models: Sequence[Fitted], policy: PolicyArtifact | None = None) -> Page:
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
        steps += [f"gvss ope --policy {policy['id']}"] * bool(policy["parameters"]["holdout"])
    return Page(
        answer, blocks=[*(policy_tables(policy) if policy else ()), table], next_steps=steps, records=models
    )
