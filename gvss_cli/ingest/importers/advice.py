"""Warnings about what an importer made of a log."""

from collections.abc import Sequence

from gvss_cli.core.results import Notes
from gvss_cli.core.text import counted, listed
from gvss_cli.ingest.importers.otel import NO_OUTPUT_TYPE
from gvss_cli.ingest.mapping import Mapping, Origin
from gvss_cli.ingest.tally import FileTally
from gvss_cli.store.contents import Contents
from gvss_cli.store.schema import OUTCOME, ROUTING


def warn_of_imports(
    added: dict[str, Contents], tallies: Sequence[FileTally], mapping: Mapping, notes: Notes
) -> None:
    if mapping.origin is not Origin.OTEL:
        return
    if ROUTING not in added and (spans := sum(tally.skipped[NO_OUTPUT_TYPE] for tally in tallies)):
        notes.warn(
            "no_image_spans",
            f"Skipped {counted(spans, 'span')} with a model's name but no sign of an image. Set "
            "gen_ai.output.type to 'image' on such spans, or name the model under [aliases] in gvss.toml. "
            "To read these again, first 'gvss retract' this commit.",
        )
    if OUTCOME in added and added[OUTCOME].columns.isdisjoint({"reward", "accepted"}):
        names = added[OUTCOME].keys_of("quality_metrics")
        if names and "reward" not in mapping.columns:
            scale = "" if mapping.reward_scale else " --reward-scale LOW:HIGH"
            why = "The log has several evaluations" if mapping.reward_scale else "Scores have no fixed range"
            notes.warn(
                "scores_are_not_rewards",
                f"{why}, so they were kept as quality metrics: {listed(names)}. Judge by one with --metric "
                f"NAME --range LOW:HIGH, or ingest with --map reward=NAME{scale} to make it the reward.",
            )
