"""Where a command that compares models finds their records: in files, or in the store."""

import os
from collections.abc import Mapping, Sequence
from typing import Annotated, NamedTuple, cast

from gvss_cli.api import values
from gvss_cli.api.mapping_options import MappingOptions, mapping_of
from gvss_cli.api.operation import Option, given, ignore
from gvss_cli.api.workspace import Given, Workspace
from gvss_cli.core.errors import InputError, UsageError
from gvss_cli.core.results import Notes
from gvss_cli.core.text import listed
from gvss_cli.ingest.frames import Source
from gvss_cli.models.contract import Inquiry
from gvss_cli.models.registry import Registry
from gvss_cli.store.records import Records

_FILES_HELP = "Scores with a row or a column for each model, or a file for each; repeatable. Needs no store."
ModelFiles = Annotated[Source | Sequence[Source] | None, Option(_FILES_HELP, "FILE")]


class Compared(NamedTuple):
    records: Records
    # The names of the files that were read: two runs, one file of both, or none.
    files: tuple[str, ...] = ()
    # Whether the versions are two columns of one file.
    is_wide: bool = False


def compared_records(
    store: Workspace, names: Sequence[str], files: Sequence[Source], options: Given, notes: Notes
) -> Compared:
    """`files` are two runs, or one file in which `names` tell them apart, or none."""
    if not files:
        if given(options, MappingOptions):
            raise UsageError(
                "bad_option", "The options for reading files need --file, or --baseline and --candidate."
            )
        try:
            return Compared(store.records(options))
        except InputError as error:
            if error.code != "no_store" or not names or not all(map(os.path.isfile, names)):
                raise
            advice = "To compare two files, name them with --baseline FILE --candidate FILE."
            raise InputError(error.code, f"{error.message} {advice}") from None
    from gvss_cli.ingest.loose_files import records_from_file, records_from_files

    ignore(notes, options, "as_of", when="on two files" if len(files) == 2 else "on a file")
    settings = store.settings_with(options)
    mapping = mapping_of(cast(MappingOptions, options), settings)
    if len(files) == 2:
        records, labels = records_from_files(files[0], files[1], mapping, notes)
        return Compared(records.under(settings), labels)
    records, label, is_wide = records_from_file(files[0], (names[0], names[1]), mapping, notes)
    return Compared(records.under(settings), (label,), is_wide)


def inquiry_into_models(
    store: Workspace, file: Source | Sequence[Source] | None, options: Given, names: Sequence[str] = ()
) -> Inquiry:
    """The records of any number of models: those of `--file`, else the store's. `names` pick a sheet's columns."""
    options = {**options, "newest_pictures": True}
    if file is None or (isinstance(file, Sequence) and not file):
        if given(options, MappingOptions):
            raise UsageError("bad_option", "The options for reading files need --file.")
        return store.inquiry(options)
    from gvss_cli.ingest.loose_files import records_of_models

    settings, notes, filters = store.settings_with(options), store.new_notes(), store.filters(options)
    ignore(notes, options, "as_of", when="on a file")
    # A list of dicts is one table.
    is_several = isinstance(file, list | tuple) and not isinstance(file[0], Mapping)
    sources = cast(Sequence[Source], file if is_several else [file])
    fields = [name for name, _ in filters.where] + values.names(settings.unit)
    fields += [name for option in ("by", "metric") for name in values.names(options.get(option))]
    mapping = mapping_of(cast(MappingOptions, options), settings)
    records, columns = records_of_models(sources, names, fields, mapping, notes)
    if columns and (options.get("metric") or ("utility" if settings.utility else "reward")) != "reward":
        raise UsageError(
            "bad_option",
            f"{listed(columns)} were read as models' scores, and a row's other columns are the same for each. "
            "Use --metric reward, or name the model in a column called provider.",
        )
    confidence, records = store.confidence(options), records.under(settings)
    return Inquiry(records, Registry.at(records.snapshot), settings, filters, confidence, notes)
