"""What every function of the API returns."""

import io
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, Self, dataclass_transform

from gvss_cli import __version__
from gvss_cli.api.options import FileOption
from gvss_cli.core.errors import Exit, GvssError, InputError
from gvss_cli.core.results import Json, Notes, Notice, plain
from gvss_cli.core.sealing import artifact_id, sealed, write_artifact
from gvss_cli.render.page import Page, printable
from gvss_cli.render.signals import Signals

if TYPE_CHECKING:
    import pyarrow

# The metadata of a field that the JSON has only when it is not None.
SOMETIMES = MappingProxyType({"sometimes": True})
_ENVELOPE = ("commit", "parameters", "excluded", "warnings")


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(field,))
class _Frozen:
    """Makes every subclass a frozen dataclass with keyword fields, which keeps the `__repr__` that it inherits."""

    def __init_subclass__(cls) -> None:
        dataclass(cls, frozen=True, kw_only=True, repr=False)


class Result(_Frozen):
    """Its fields are the keys of the command's JSON, but for those declared with `repr=False`."""

    KIND: ClassVar[str]
    # It rises when a key is removed, or changes its meaning.
    SCHEMA_VERSION: ClassVar[int] = 1
    # Stored values are given whole; computed ones are rounded.
    IS_EXACT: ClassVar[bool] = False

    commit: int | None
    parameters: Json
    excluded: dict[str, int]
    warnings: list[Notice]
    exit_code: Exit = field(default=Exit.OK, repr=False)
    page: Page = field(repr=False, compare=False)
    signals: Signals = field(default_factory=Signals, repr=False, compare=False)
    # Text in a format of its own, which is printed in place of the page.
    verbatim: str | None = field(default=None, repr=False)
    # Shown under --quiet although the exit code is 0.
    needs_attention: bool = field(default=False, repr=False)

    @classmethod
    def of(
        cls,
        page: Page,
        commit: int | None = None,
        parameters: Json | None = None,
        notes: Notes | None = None,
        /,
        **own: Any,
    ) -> Self:
        notes = notes or Notes()
        envelope = (commit, parameters or {}, dict(sorted(notes.excluded.items())), list(notes.warnings))
        own.update(zip(_ENVELOPE, envelope, strict=True))
        return cls(page=page, **own)

    def to_dict(self) -> Json:
        """Exactly what the command prints with --format json."""
        envelope = {"schema": f"gvss.{self.KIND}/{self.SCHEMA_VERSION}"} | {
            name: getattr(self, name) for name in _ENVELOPE
        }
        own = {
            item.name: value
            for item in fields(self)
            if item.repr and item.name not in envelope
            if (value := getattr(self, item.name)) is not None or item.metadata != SOMETIMES
        }
        document: Json = plain(envelope) | plain(own, exact=self.IS_EXACT)
        return document

    def to_rows(self) -> list[Json]:
        """The main table, as JSON values."""
        rows: list[Json] = plain(list(self.page.records), exact=self.IS_EXACT)
        return rows

    def to_arrow(self) -> "pyarrow.Table":
        """The main table, with the columns of --format csv. Names and versions are always text."""
        from gvss_cli.render.arrow import arrow_table
        from gvss_cli.render.spreadsheet import flat_table

        return arrow_table(*flat_table(self.to_rows()))

    def write(
        self,
        *,
        junit: FileOption | None = None,
        summary: FileOption | None = None,
        prometheus: FileOption | None = None,
        webhook: str | None = None,
    ) -> None:
        """Does for a CI server, a monitor or a chat what --junit, --summary, --prometheus and --webhook do."""
        from gvss_cli.api.ci_files import write_ci_files
        from gvss_cli.api.webhook import post_if_needed

        faults = write_ci_files(self.KIND, self, junit, summary, prometheus)
        if webhook:
            post_if_needed(webhook, self.KIND, self)
        for fault in faults:
            raise fault

    def with_details(self) -> Self:
        """The same result, shown as --details shows it: with its methods, and with no list cut."""
        return replace(self, page=replace(self.page, has_details=True))

    def warned(self, *notices: Notice) -> Self:
        return replace(self, warnings=[*self.warnings, *notices]) if notices else self

    def despite(self, fault: GvssError) -> Self:
        """A file that cannot be written changes the exit code, and the answer is still given."""
        return replace(self.warned(Notice(fault.code, fault.message)), exit_code=fault.exit_code)

    def __repr__(self) -> str:
        from gvss_cli.render.terminal import terminal_text

        warnings = "".join(f"warning: {printable(notice.message)}\n" for notice in self.warnings)
        return (warnings + (self.verbatim or terminal_text(self.page, io.StringIO(), colour=False))).rstrip()

    def _repr_html_(self) -> str | None:
        from gvss_cli.render.notebook import notebook_html

        return (
            None if self.verbatim else notebook_html(self.page, [notice.message for notice in self.warnings])
        )


class Savable(Result):
    """A result that `out` can save as an artifact. The fields below are set only once it is saved."""

    id: str | None = field(default=None, metadata=SOMETIMES)
    kind: str | None = field(default=None, metadata=SOMETIMES)
    gvss_version: str | None = field(default=None, metadata=SOMETIMES)
    provenance_hash: str | None = field(default=None, metadata=SOMETIMES)
    saved_to: Path | None = field(default=None, repr=False)

    def saved(self, folder: FileOption | None) -> Self:
        """The id comes from the content, so saving the same answer twice makes one file."""
        if folder is None:
            return self
        document = self.to_dict()
        seal: Json = {"id": artifact_id(self.KIND, document), "kind": self.KIND, "gvss_version": __version__}
        artifact = sealed(document | seal)
        try:
            path = write_artifact(artifact, Path(folder))
        except InputError as error:
            return self.despite(error)
        return replace(self, **seal, provenance_hash=artifact["provenance_hash"], saved_to=path)


@dataclass(frozen=True)
class Fault:
    code: str
    message: str


class ErrorResult(Result):
    """How the command line reports what the API raises."""

    KIND = "error"
    error: Fault
    details: Json = field(repr=False)

    @classmethod
    def from_error(cls, error: GvssError) -> Self:
        fault = Fault(error.code, error.message)
        return cls.of(Page(error.message), error=fault, details=error.details, exit_code=error.exit_code)

    def to_dict(self) -> Json:
        return super().to_dict() | {"error": plain(vars(self.error) | self.details)}
