"""Diagnostic evidence by action and state, and a model's T and Q with their holes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from gvss_cli.core.artifacts import DiagnosticArtifact, SavedRow
from gvss_cli.core.text import counted
from gvss_cli.diagnostics.coverage import CoverageRow
from gvss_cli.evidence.injections.keys import key_label
from gvss_cli.evidence.injections.rows import OBSERVATION, TRANSITION, Identification
from gvss_cli.render import figures
from gvss_cli.render.page import Toned
from gvss_cli.render.report.heat_maps import HeatMap, Row, Tile, count_range, count_tile, shade

MOST_ACTIONS, MOST_NAMES = 12, 16
_TITLES = {
    OBSERVATION: "Q: what is reported (across), by the state after the action (down)",
    TRANSITION: "T: the next state (across), by the state before the action (down)",
}
_BASES = {Identification.TRANSFERRED: "borrowed", Identification.LATENT: "inferred"}


@dataclass(frozen=True)
class Kernels:
    """Under each table's title, one small map for each action."""

    template: ClassVar[str] = "kernels.html"
    title: str
    model_id: str
    status: Toned
    tables: dict[str, list[HeatMap]]
    is_cut: bool
    is_synthetic: bool


def evidence_map(rows: Sequence[CoverageRow]) -> HeatMap:
    """Of the newest version key, which is the one that `coverage` speaks of."""
    newest = [row for row in rows if row.version == rows[-1].version]
    least, most = count_range([row.n for row in newest])
    by_state: dict[str, list[Tile]] = {}
    for row in newest:
        by_state.setdefault(row.state, []).append(count_tile(row.n, least, most))
    older = len({row.version for row in rows}) - 1
    return HeatMap(
        f"Labelled samples of {newest[0].version}",
        "Each action (across) in each state (down). Only independent labels count.",
        list(dict.fromkeys(row.action for row in newest)),
        [Row(state, tiles) for state, tiles in by_state.items()],
        (figures.count(least), figures.count(most)),
        [counted(older, "other version")] if older else [],
    )


def kernels(artifact: DiagnosticArtifact, status: Toned) -> Kernels:
    states, actions, reports = artifact["states"], artifact["actions"], artifact["reports"]
    tables = {}
    for table, names in ((OBSERVATION, reports[:MOST_NAMES]), (TRANSITION, states[:MOST_NAMES])):
        by_action: dict[str, list[Row]] = {}
        for saved in artifact["observation_rows" if table == OBSERVATION else "transition_rows"]:
            if saved["action"] in actions[:MOST_ACTIONS] and saved["state"] in states[:MOST_NAMES]:
                by_action.setdefault(saved["action"], []).append(_row(saved, names))
        if by_action:
            tables[_TITLES[table]] = [HeatMap(action, "", names, rows) for action, rows in by_action.items()]
    is_cut = len(actions) > MOST_ACTIONS or max(len(states), len(reports)) > MOST_NAMES
    key = artifact["version_key"]
    return Kernels(key_label(key), artifact["id"], status, tables, is_cut, key["evidence"] == "synthetic")


def _row(saved: SavedRow, names: Sequence[str]) -> Row:
    """The last tile says what the row rests on."""
    if not saved["estimate"]:
        return Row(saved["state"], [Tile("no evidence")])
    shares = [saved["estimate"].get(name, 0.0) for name in names]
    tiles = [Tile(_per_cent(share), shade(share, 0, 1)) for share in shares]
    basis = _BASES.get(Identification(saved["identification"]), figures.count(saved["n"]))
    return Row(saved["state"], [*tiles, Tile(basis)])


def _per_cent(share: float) -> str:
    return "<1" if 0 < share < 0.005 else ">99" if 0.995 <= share < 1 else f"{100 * share:.0f}"
