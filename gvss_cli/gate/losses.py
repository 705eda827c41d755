"""Gives the prompts that lost most their text and their images."""

from dataclasses import replace

from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Traffic
from gvss_cli.evidence.gate.prompt_pairs import LostPrompt
from gvss_cli.evidence.outputs import telling_outputs
from gvss_cli.evidence.selection.survey import Survey
from gvss_cli.gate.results import Comparison


def with_outputs(found: Comparison, survey: Survey, pair: tuple[Versioned, Versioned]) -> Comparison:
    every = [*found.worst_prompts, *(lost for part in found.slices for lost in part.worst_prompts)]
    keys = list(dict.fromkeys((lost.task_cell, lost.prompt_id) for lost in every))
    outputs = telling_outputs(survey, pair, keys, is_live=found.traffic is not Traffic.SUITE)

    def told(lost: LostPrompt) -> LostPrompt:
        if not (own := outputs.get((lost.task_cell, lost.prompt_id))):
            return lost
        images = {"baseline_image": own.baseline.image, "candidate_image": own.candidate.image}
        return replace(lost, prompt=own.prompt or lost.prompt, outputs=own, **images)  # type: ignore[arg-type]

    slices = [replace(part, worst_prompts=list(map(told, part.worst_prompts))) for part in found.slices]
    return replace(found, worst_prompts=list(map(told, found.worst_prompts)), slices=slices)
