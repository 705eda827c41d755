"""A diagnostic model in Cassandra's .pomdp format, for outside solvers."""

import json
import re
from collections.abc import Sequence

import numpy as np

from gvss_cli.core.artifacts import DiagnosticArtifact
from gvss_cli.core.results import Notes
from gvss_cli.core.settings import ControlSettings
from gvss_cli.core.text import counted
from gvss_cli.diagnostics.kernels import STOP, Model, note_basis, require_evidence
from gvss_cli.evidence.injections.rows import TABLES
from gvss_cli.stats.histogram import Floats

_KEYWORDS = (
    "discount values states actions observations T O R uniform identity reward cost "
    "start include exclude reset"
)
_DONE = "done"


def pomdp_text(artifact: DiagnosticArtifact, settings: ControlSettings, notes: Notes) -> str:
    """The point estimates, with an action `stop` that pays the stop cost and ends in a free state, `done`."""
    model = Model.of(artifact)
    kernels, costs = model.kernels, model.costs(settings)
    require_evidence(artifact)
    note_basis(artifact, notes)
    holes = dict.fromkeys(
        model.row(table, *place) for table in TABLES for place in np.argwhere(~kernels.table(table).known)
    )
    if holes:
        notes.warn(
            "rows_filled_in",
            f"The format needs every row, so {counted(len(holes), 'row')} with no evidence got a stand-in "
            "that keeps the state or tells nothing. The file's comments list them.",
        )
    by_try = [f"{s}_after_{tries}" if tries else s for tries in model.tries for s in model.vocabulary.states]
    given = by_try, model.vocabulary.actions, model.reports
    states, actions, reports = (
        _names(names, last) for names, last in zip(given, (_DONE, STOP, _DONE), strict=True)
    )
    lines = [
        f"# gvss model {artifact['id']}: point estimates only. Rewards are minus the costs.",
        f"# Version: {json.dumps({name: value for name, value in artifact['version_key'].items() if value})}",
        "# With a horizon, give the solver these terminal values (pomdp-solve -terminal_values FILE).",
        "# Without them, an image that is still faulty when the steps run out costs nothing.",
        *(f"#   {line}" for line in terminal_values_text(artifact, settings).splitlines() if line),
        *(f"# No evidence: {json.dumps(str(row))}" for row in holes),
        *(
            f"# {new} stands for {json.dumps(old)}"
            for olds, news in zip(given, (states, actions, reports), strict=True)
            for old, new in zip(olds, news, strict=False)
            if old != new
        ),
        "discount: 1.0",
        "values: reward",
        f"states: {' '.join(states)}",
        f"actions: {' '.join(actions)}",
        f"observations: {' '.join(reports)}",
        f"start: {_numbers(np.append(model.prior({}, notes), 0))}",
    ]
    for letter, kernel in (("T", kernels.transitions), ("O", kernels.observations)):
        for action, matrix in zip(actions, _with_stop(kernel.point), strict=True):
            lines += ["", f"{letter}: {action}", *map(_numbers, matrix)]
    lines.append("")
    for action, row in zip(actions, [*costs.acting, costs.stopping], strict=True):
        lines += [f"R: {action} : {s} : * : * {_numbers(-row[k : k + 1])}" for k, s in enumerate(states[:-1])]
    return "\n".join(lines) + "\n"


def terminal_values_text(artifact: DiagnosticArtifact, settings: ControlSettings) -> str:
    """The value of each state when the steps run out, as one vector of an .alpha file: that of stopping."""
    model = Model.of(artifact)
    values = np.append(-model.costs(settings).stopping, 0)
    return f"{len(model.vocabulary.actions)}\n{_numbers(values)}\n\n"


def _with_stop(table: Floats) -> Floats:
    padded = np.pad(table, (0, 1))
    padded[-1, :, -1] = padded[:, -1, -1] = 1
    return padded


def _names(given: Sequence[str], last: str) -> list[str]:
    """Distinct identifiers that the grammar accepts, ending with `last`."""
    taken, names = {*_KEYWORDS.split(), last}, []
    for text in given:
        name = re.sub(r"^(?![A-Za-z])", "x", re.sub(r"[^A-Za-z0-9_-]", "_", text))
        while name in taken:
            name += "_"
        taken.add(name)
        names.append(name)
    return [*names, last]


def _numbers(values: Floats) -> str:
    # The grammar has no exponents, and wants a digit on both sides of the point.
    return " ".join(np.format_float_positional(value + 0.0, precision=12, trim="0") for value in values)
