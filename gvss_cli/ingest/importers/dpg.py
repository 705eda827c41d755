"""The results of DPG-Bench's compute_dpg_bench.py: a line for each grid of images, and then a summary."""

import re
from collections.abc import Iterator
from math import isclose
from statistics import fmean

from gvss_cli.core.results import Json
from gvss_cli.ingest.importers import entries
from gvss_cli.ingest.importers.entries import Entry, Refusal
from gvss_cli.ingest.mapping import Mapping

# A grid's path, a score for each of up to four images in it, and their mean.
_ROW = re.compile(r"(.+\.[A-Za-z]+)((?:, [01]\.\d+){2,5})\s*")
_SUMMARY = re.compile(r"\t|(Model|L[12] category scores|Image path|Save results to|DPG-Bench score):")


def is_row(line: str) -> bool:
    return _image_and_score(line) is not None


def read(document: Json, mapping: Mapping) -> Iterator[Entry]:
    if found := _image_and_score(document["line"]):
        image, score = found
        # The script finds a prompt's questions by this part of the file's name.
        item = re.split(r"[/\\]", image)[-1].partition(".")[0]
        fields = {"prompt_id": item, "reward": score, "image": image}
        yield entries.suite_record(fields, fields, mapping)
    elif not _SUMMARY.match(document["line"]):
        yield Refusal(
            None, "this is not a result of DPG-Bench: a path, its scores and their mean. Check --from"
        )


def _image_and_score(line: str) -> tuple[str, float] | None:
    if not (found := _ROW.fullmatch(line)):
        return None
    *scores, mean = map(float, found[2].split(",")[1:])
    return (found[1], mean) if isclose(fmean(scores), mean, abs_tol=1e-9) else None
