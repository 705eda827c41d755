"""The results of GenEval's evaluate_images.py: one line for each image. They name no model."""

from collections.abc import Iterator

from gvss_cli.core.results import Json
from gvss_cli.ingest.importers import entries
from gvss_cli.ingest.importers.entries import Entry
from gvss_cli.ingest.mapping import Mapping


def read(image: Json, mapping: Mapping) -> Iterator[Entry]:
    is_correct = image["correct"]
    fields = {
        "task_cell": image["tag"],
        "prompt_id": entries.prompt_id(image["prompt"]),
        "prompt": image["prompt"],
        "reward": int(is_correct) if isinstance(is_correct, bool) else is_correct,
        "image": image.get("filename"),
    }
    yield entries.suite_record(fields, image, mapping)
