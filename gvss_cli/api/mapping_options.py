"""The options that say how to read a file, for `ingest` and for `drift-test` on files."""

from collections import abc
from enum import StrEnum
from typing import Annotated, Literal, TypedDict, TypeVar

from gvss_cli.api import values
from gvss_cli.api.operation import Option
from gvss_cli.core.errors import UsageError, suggest
from gvss_cli.core.names import Versioned
from gvss_cli.core.settings import Settings, SourceSettings
from gvss_cli.ingest.mapping import ANOTHER_RATING, DateOrder, DecimalMark, Kind, Mapping, Origin

_PANEL = "Reading files"
_MAP_HELP = "Read a field from this column or a.b path; repeatable. Several rewards are averaged."
Choice = TypeVar("Choice", bound=StrEnum)


class MappingOptions(TypedDict, total=False):
    map: Annotated[values.Assignments | None, Option(_MAP_HELP, "FIELD=COLUMN", _PANEL)]
    set: Annotated[
        values.Assignments | None, Option("Give every record this value; repeatable.", "FIELD=VALUE", _PANEL)
    ]
    reward_scale: Annotated[
        values.Span | None, Option("The worst and best reward in the file, such as 1:5.", "LOW:HIGH", _PANEL)
    ]
    recode: Annotated[
        values.Assignments | None,
        Option(
            "Read one value of a field as another, such as reward=C:1; repeatable.", "FIELD=FROM:TO", _PANEL
        ),
    ]
    drop: Annotated[values.Names | None, Option("Do not keep this field; repeatable.", "FIELD", _PANEL)]
    source: Annotated[str | None, Option("Use a source's saved options from gvss.toml.", "NAME", _PANEL)]
    from_: Annotated[
        Literal[
            "jsonl",
            "json",
            "csv",
            "parquet",
            "litellm",
            "otel",
            "dsjson",
            "obd",
            "replicate",
            "promptfoo",
            "inspect",
            "geneval",
            "dpg",
        ]
        | None,
        Option(
            "promptfoo, inspect, geneval, dpg, litellm, otel, dsjson, obd or replicate; or jsonl, json, csv or "
            "parquet. By default judged by the content.",
            "NAME",
            _PANEL,
        ),
    ]
    kind: Annotated[
        Literal["routing", "injection", "outcome"] | None,
        Option("routing, injection or outcome; by default judged by the fields.", "KIND", _PANEL),
    ]
    decimal: Annotated[
        Literal["point", "comma"] | None,
        Option("point or comma, where 1,234 could be either.", "MARK", _PANEL),
    ]
    dates: Annotated[
        Literal["dmy", "mdy"] | None, Option("dmy or mdy, where 03/04/2026 could be either.", "ORDER", _PANEL)
    ]
    sheet: Annotated[str | None, Option("The sheet to read, where a workbook has several.", "NAME", _PANEL)]
    records: Annotated[
        str | None, Option("Where the rows are in a JSON document, such as data.items.", "PATH", _PANEL)
    ]
    encoding: Annotated[
        str | None, Option("For text that is not UTF-8, such as windows-1252.", "NAME", _PANEL)
    ]


def mapping_of(options: MappingOptions, settings: Settings, wide: values.Names | None = None) -> Mapping:
    """The mapping of the saved source that `--source` names, if any, with the other options overruling it."""
    source = options.get("source")
    if source is not None and source not in settings.sources:
        known = suggest(source, settings.sources)
        raise UsageError("unknown_source", f"gvss.toml has no [sources.{source}]. {known}")
    saved = SourceSettings() if source is None else settings.sources[source]

    def choice(choices: type[Choice], key: str, text: str | None) -> Choice | None:
        try:
            return None if text is None else choices(text.lower())
        except ValueError:
            raise UsageError(
                "bad_config", f"'sources.{source}.{key}' cannot be '{text}'. {suggest(text or '', choices)}"
            ) from None

    columns, constants = _assignments(options.get("map"), "--map"), _assignments(options.get("set"), "--set")
    if both := sorted(columns.keys() & constants.keys()):
        raise UsageError("bad_option", f"'{both[0]}' has both --map and --set. Remove one.")
    scale = (
        values.span(named, "--reward-scale") if (named := options.get("reward_scale")) else saved.reward_scale
    )
    if scale and scale[0] == scale[1]:
        raise UsageError("bad_config", f"'sources.{source}.reward_scale' needs two different numbers.")
    recodes = {name: dict(codes) for name, codes in saved.recode.items() if codes}
    for name, codes in _recodes(options.get("recode")).items():
        recodes[name] = recodes.get(name, {}) | codes
    mapping = Mapping(
        origin=choice(Origin, "from", options.get("from_") or saved.from_),
        kind=choice(Kind, "kind", options.get("kind") or saved.kind),
        columns=saved.map | columns,
        constants={name: value for name, value in saved.set.items() if name not in columns} | constants,
        reward_scale=scale,
        dropped=(*saved.drop, *values.names(options.get("drop"))),
        decimal=choice(DecimalMark, "decimal", options.get("decimal") or saved.decimal),
        dates=choice(DateOrder, "dates", options.get("dates") or saved.dates),
        encoding=_encoding(options.get("encoding") or saved.encoding),
        sheet=options.get("sheet") or saved.sheet,
        records=options.get("records") or saved.records,
        wide=tuple(dict.fromkeys([*saved.wide, *values.names(wide)])),
        recodes=recodes,
        aliases={name: Versioned.parse(target) for name, target in settings.aliases.items()},
        is_saved=source is not None and not columns,
    )
    if mapping.wide and (mapping.gives("reward") or mapping.gives("provider_version")):
        raise UsageError(
            "bad_option", "--wide gives the reward and the version, so --map and --set cannot. Remove one."
        )
    return mapping


def _encoding(label: str | None) -> str | None:
    import codecs

    import webencodings

    if label is None or webencodings.lookup(label):
        return label
    try:
        # Python's names, such as latin-1 and utf-8-sig, are not all the web's.
        return str(webencodings.lookup(codecs.lookup(label).name.removesuffix("-sig")).name)
    except (LookupError, AttributeError, ValueError):
        raise UsageError(
            "bad_option",
            f"--encoding: '{label}' is not known. Use a name such as windows-1252, utf-16le, shift_jis or macintosh.",
        ) from None


def _recodes(given: values.Assignments | None) -> dict[str, dict[str, str]]:
    """The value to be replaced may have colons of its own. From Python, a field's codes may be a dict."""

    def written(value: object) -> str:
        return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value).strip()

    found: dict[str, dict[str, str]] = {}
    if isinstance(given, abc.Mapping):
        for name, codes in given.items():
            if isinstance(codes, abc.Mapping) and codes:
                found[name] = {written(old): written(new) for old, new in codes.items()}
        given = {name: codes for name, codes in given.items() if not isinstance(codes, abc.Mapping)}
    for name, text in values.assignments(given, "--recode"):
        old, colon, new = map(str.strip, text.rpartition(":"))
        if not colon:
            raise UsageError("bad_option", f"--recode: '{name}={text}' must look like FIELD=FROM:TO.")
        if found.setdefault(name, {}).setdefault(old, new) != new:
            raise UsageError("bad_option", f"--recode gives '{old}' in {name} two values. Keep one.")
    return found


def _assignments(given: values.Assignments | None, flag: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for name, value in dict.fromkeys(values.assignments(given, flag)):
        if name in found and (flag, name) == ("--map", "reward"):
            name = f"{ANOTHER_RATING}{2 + sum(key.startswith(ANOTHER_RATING) for key in found)}"
        if name in found:
            raise UsageError("bad_option", f"{flag} gives '{name}' twice. Keep one.")
        found[name] = value
    return found
