"""Prints the command reference from the commands' own declarations. `make docs` saves it."""

from collections.abc import Iterator
from typing import Any

import typer

from gvss_cli.cli.app import build_app

_SHARED = ("Common", "Which records", "Which reward", "Intervals", "CI and cron")
_INTRODUCTION = """# Command reference

`make docs` writes this page from the commands' own help. [Conventions and settings](settings.md) has the exit codes
and output formats, and `gvss schema COMMAND` the JSON keys."""


def reference() -> str:
    shared: dict[str, dict[str, str]] = {panel: {} for panel in _SHARED}
    sections = [
        _section(name, command, shared) for name, command in _commands(typer.main.get_command(build_app()))
    ]
    groups = [f"### {panel}\n\n{_table(list(rows.values()))}" for panel, rows in shared.items()]
    return "\n\n".join([_INTRODUCTION, *sections, "## Shared options", *groups]) + "\n"


def _commands(group: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, command in sorted(group.commands.items()):
        if hasattr(command, "commands"):
            yield from _commands(command, f"{name} ")
        else:
            yield prefix + name, command


def _section(name: str, command: Any, shared: dict[str, dict[str, str]]) -> str:
    own, panels = [], {}
    for parameter in command.params:
        panel = parameter.rich_help_panel
        if panel in shared:
            shared[panel].setdefault(parameter.name, _row(parameter))
            panels[panel] = f"[{panel}](#{panel.lower().replace(' ', '-')})"
        else:
            own.append(_row(parameter))
    example = f"```sh\n{command.epilog.removeprefix('Example: ')}\n```"
    parts = [f"## gvss {name}", command.help, example, _table(own), f"Also: {', '.join(panels.values())}."]
    return "\n\n".join(filter(None, parts))


def _row(parameter: Any) -> str:
    flag = parameter.opts[0] if parameter.opts[0].startswith("-") else ""
    usage = f"{flag} {parameter.metavar or ''}".strip() or parameter.name.upper()
    return "| " + " | ".join(text.replace("|", "\\|") for text in (f"`{usage}`", parameter.help or "")) + " |"


def _table(rows: list[str]) -> str:
    return "\n".join(["| Option | Meaning |", "|---|---|", *rows]) if rows else ""


if __name__ == "__main__":
    print(reference(), end="")
