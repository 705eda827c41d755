from collections.abc import Sequence

from gvss_cli.core.text import counted
from gvss_cli.lifecycle.registry import Fitted
from gvss_cli.render import figures
from gvss_cli.render.page import Column, Page, Table, Tone, Toned, numeric
from gvss_cli.render.pages.models import described


def fit_page(models: Sequence[Fitted]) -> Page:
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
    return Page(answer, blocks=[table], next_steps=steps, records=models)
