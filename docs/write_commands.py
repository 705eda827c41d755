"""Prints the command reference from the commands' own declarations. `make docs` saves it."""

import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import typer

from gvss_cli.cli.app import build_app

# Each group's title, by the title of its panel in the help.
_GROUPS = {
    "Common": "Common",
    "Which records": "Records",
    "Which reward": "Rewards",
    "Intervals": "Intervals",
    "Reading files": "Files",
    "CI and cron": "CI",
}
_OTHER = "Others"
_INDENT, _WIDTH = 32, 110
_INTRODUCTION = """# Command reference

`make docs` writes this page from the help. Each command has an example, its own options, and the
[shared options](#shared-options) that it takes. Every command takes the [common](#common) ones."""


class Option(NamedTuple):
    flag: str
    usage: str
    meaning: str


def reference() -> str:
    commands = dict(commands_of(typer.main.get_command(build_app())))
    groups = _shared_groups([parameter for command in commands.values() for parameter in command.params])
    sections = [_section(name, command, groups) for name, command in commands.items()]
    shared = [f"### {title}\n\n{_block(map(_described, group))}" for title, group in groups.items()]
    return "\n\n".join([_INTRODUCTION, *sections, "## Shared options", *shared]) + "\n"


def commands_of(group: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, command in sorted(group.commands.items()):
        if hasattr(command, "commands"):
            yield from commands_of(command, f"{name} ")
        else:
            yield prefix + name, command


def _option(parameter: Any) -> Option:
    """An argument has no flag."""
    flag = parameter.opts[0] if parameter.opts[0].startswith("-") else ""
    usage = f"{flag} {parameter.metavar or ''}".strip() or parameter.name.upper()
    return Option(flag, usage, parameter.help or "")


def _shared_groups(parameters: list[Any]) -> dict[str, list[Option]]:
    """The options that several commands take. A flag with several meanings is shared only in its commonest."""
    uses = Counter(map(_option, parameters))
    commonest: dict[str, Option] = {}
    for option, count in uses.most_common():
        if option.flag and count > 1:
            commonest.setdefault(option.flag, option)
    # A command's help may show an option first, outside its usual panel, so any one use in the panel counts.
    panels = {_option(p): _GROUPS[p.rich_help_panel] for p in parameters if p.rich_help_panel in _GROUPS}
    groups: dict[str, list[Option]] = {title: [] for title in [*_GROUPS.values(), _OTHER]}
    for option in sorted(commonest.values()):
        groups[panels.get(option, _OTHER)].append(option)
    return groups


def _section(name: str, command: Any, groups: dict[str, list[Option]]) -> str:
    options = [*map(_option, command.params)]
    whole = {title: group for title, group in groups.items() if set(group) <= set(options)}
    rest = [option for option in options if not any(option in group for group in whole.values())]
    single = [option for option in rest if any(option in group for group in groups.values())]
    shared = [f"`{option.flag}`" for option in single]
    shared += [f"[{title}](#{title.lower()})" for title in whole if title != "Common"]
    arguments_first = sorted(rest, key=lambda option: bool(option.flag))
    own = [_described(option) for option in arguments_first if option not in single]
    example = command.epilog.removeprefix("Example: ")
    parts = [f"## {name}", command.help, _block([example, *own])]
    if shared:
        parts.append(f"Shared: {', '.join(shared)}.")
    return "\n\n".join(parts)


def _described(option: Option) -> str:
    start = f"  {option.usage}  ".ljust(_INDENT)
    return textwrap.fill(
        option.meaning, _WIDTH, initial_indent=start, subsequent_indent=" " * _INDENT, break_on_hyphens=False
    )


def _block(lines: Iterable[str]) -> str:
    return "\n".join(["```text", *lines, "```"])


if __name__ == "__main__":
    print(reference(), end="")
