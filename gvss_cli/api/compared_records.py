"""Where the gate and a review find two versions' records: in two files, in one, or in the store."""

import os
from collections.abc import Sequence
from typing import NamedTuple, cast

from gvss_cli.api.mapping_options import MappingOptions, mapping_of
from gvss_cli.api.operation import given, ignore
from gvss_cli.api.workspace import Given, Workspace
from gvss_cli.core.errors import InputError, UsageError
from gvss_cli.core.results import Notes
from gvss_cli.ingest.frames import Source
from gvss_cli.store.records import Records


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
        return Compared(records.cut_by(settings.cells), labels)
    records, label, is_wide = records_from_file(files[0], (names[0], names[1]), mapping, notes)
    return Compared(records.cut_by(settings.cells), (label,), is_wide)
