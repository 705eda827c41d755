"""Folders of pictures as suite runs. Files with the same name are for the same prompt."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from gvss_cli.core.errors import InputError, UsageError
from gvss_cli.core.names import Versioned
from gvss_cli.core.results import Json
from gvss_cli.evidence.outputs import Output
from gvss_cli.ingest.frames import Source
from gvss_cli.ingest.values import NO_KEY, NULL_MARKERS
from gvss_cli.review.pictures import Pictures, in_threads

_PICTURES = (".png", ".jpg", ".jpeg", ".webp", ".avif", ".gif", ".bmp", ".tif", ".tiff")
_TEXT_LOGS = (".jsonl", ".ndjson", ".json", ".csv", ".tsv")
_PACKED_LOGS = (".parquet", ".gz", ".zst", ".xlsx", ".xls", ".ods", ".eval")


def folder_runs(sources: Sequence[Source]) -> dict[str, list[Json]]:
    """By the name of its model, the records of each folder. Empty unless the sources are folders of pictures."""
    folders = [Path(source) for source in sources if isinstance(source, str | os.PathLike)]
    files = [_pictures_in(folder) for folder in folders]
    if not any(files):
        return {}
    if len(folders) < len(sources) or not all(files):
        other = next((folder for folder, own in zip(folders, files, strict=True) if not own), "The other")
        raise InputError(
            "no_such_file",
            f"{other} is not a folder of pictures. Give each model such a folder, or each a log.",
        )
    whole = [folder.absolute() for folder in map(Path, map(os.path.normpath, folders))]
    if len({folder.resolve() for folder in whole}) < len(whole):
        raise UsageError("same_version", "One folder is named twice. Give each model its own.")
    names = [folder.name for folder in whole]
    if len(set(names)) < len(names):
        names = [folder.relative_to(os.path.commonpath(whole)).as_posix() for folder in whole]
    return {
        str(Versioned.parse(name)): list(in_threads(partial(_record, name, folder), own))
        for name, folder, own in zip(names, folders, files, strict=True)
    }


def _pictures_in(folder: Path) -> list[Path]:
    """Empty where the folder also has a log of its pictures, since that says more of them."""
    files = [
        file
        for file in sorted(folder.rglob("*"))
        if file.is_file() and not any(part.startswith((".", "__")) for part in file.relative_to(folder).parts)
    ]
    pictures = [file for file in files if file.suffix.lower() in _PICTURES]
    stems = {file.with_suffix("") for file in pictures}

    def is_their_log(file: Path) -> bool:
        if file.suffix.lower() not in _TEXT_LOGS:
            return file.suffix.lower() in _PACKED_LOGS
        with file.open(encoding="utf-8", errors="replace") as log:
            beginning = log.read(1 << 16)
        return any(picture.name in beginning for picture in pictures)

    return [] if any(is_their_log(file) for file in files if file.with_suffix("") not in stems) else pictures


def _record(model: str, folder: Path, file: Path) -> Json:
    """Its prompt is the text file of the same name, if there is one."""
    name, text = file.relative_to(folder).with_suffix("").as_posix(), file.with_suffix(".txt")
    if (readable := str(file).encode(errors="replace").decode()) != str(file):
        raise InputError("cannot_read", f"The name of {readable} is not UTF-8 text. Rename the file.")
    # A name that would be read as no id, such as NA, is written as a file's.
    name += ".*" if name.strip() in (*NO_KEY, *NULL_MARKERS, "NaN", "nan") else ""
    provider, version = Versioned.parse(model)
    record = {"provider": provider, "provider_version": version, "traffic": "suite", "prompt_id": name}
    if text.is_file():
        content = text.read_bytes()
        encoding = "utf-16" if content.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
        record["prompt"] = content.decode(encoding, errors="replace")
    # A broken file is what the model made, so people's votes must count it.
    if Pictures(None).located(Output(str(file))).absence:
        record["failure_status"] = "not_an_image"
    return record | {"image": str(file)}
