"""What a saving is measured from: a model, or the router that is live."""

from collections.abc import Mapping, Sequence

import numpy as np

from gvss_cli.capability.limits import Eligibility
from gvss_cli.core.artifacts import SavedReference
from gvss_cli.core.errors import NoEvidenceError
from gvss_cli.core.names import Versioned
from gvss_cli.core.table_files import ANY_CELL
from gvss_cli.evidence.savings.trials import Trials
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.models.contract import Inquiry
from gvss_cli.policy.baseline import baseline_of
from gvss_cli.stats.histogram import Floats, ratio

LOGGED_ROUTER = "the logged router"


def of_model(model: Versioned) -> SavedReference:
    return {"name": str(model), "shares": {ANY_CELL: {str(model): 1.0}}, "lead": None}


def of_live_policy(inquiry: Inquiry, selection: Selection) -> SavedReference | None:
    """None unless the log shows the live policy's table."""
    baseline = baseline_of(inquiry, selection, Eligibility())
    rows = {cell: row for cell, row in baseline.table.items() if row} if baseline else {}
    shares = {cell: {str(model): share for model, share in row.items()} for cell, row in rows.items()}
    return {"name": LOGGED_ROUTER, "shares": shares, "lead": None} if shares else None


def of_choices(trials: Trials) -> SavedReference:
    """The router's shares by cell. If its propensities vary within a cell, `lead` is 0 until it is measured."""
    counts = trials.by_cell(trials.served)
    means = ratio(trials.by_cell(trials.served * trials.chance), counts)
    is_table = np.allclose(means[trials.cell][trials.served], trials.chance[trials.served])
    rows = {
        cell: row for cell, row in zip(trials.cells, means if is_table else counts, strict=True) if row.any()
    }
    shares = {cell: named(trials.models, row / row.sum()) for cell, row in rows.items()}
    return {"name": LOGGED_ROUTER, "shares": shares, "lead": None if is_table else 0.0}


def named(models: Sequence[Versioned], shares: Floats) -> dict[str, float]:
    return {str(model): share for model, share in zip(models, shares.tolist(), strict=True) if share > 0}


def as_table(
    shares: Mapping[str, Mapping[str, float]], cells: Sequence[str], models: Sequence[Versioned]
) -> Floats:
    """By cell and model. A version that is gone leaves its share to its provider's current one."""
    columns = {Versioned(model.name): column for column, model in enumerate(models)}
    columns |= {model: column for column, model in enumerate(models)}
    rows = {cell: np.zeros(len(models)) for cell in shares}
    for cell, row in shares.items():
        for name, share in row.items():
            model = Versioned.parse(name)
            if (column := columns.get(model, columns.get(Versioned(model.name)))) is None:
                raise NoEvidenceError(
                    "no_reference",
                    f"The reference routes to {name}, which has no current records here. Add some, or start "
                    "from another reference with --against NAME.",
                )
            rows[cell][column] += share
    other = rows.get(ANY_CELL, np.mean(list(rows.values()), axis=0))
    return np.array([rows.get(cell, other) for cell in cells])
