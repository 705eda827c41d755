"""The help starts where a new user does."""

import re

import pytest

from gvss_cli.api.operation import flag
from gvss_cli.cli.catalogue import COMMANDS


def test_it_opens_with_the_main_commands_and_ends_with_upkeep(gvss):
    names = re.findall(r"^│ ([a-z][\w-]*) ", gvss("--help", code=0).out, re.M)
    assert names[:4] == ["run", "drift-test", "rank", "savings"] and names[-1] == "repair"


@pytest.mark.parametrize("name", [name for name, command in COMMANDS.items() if command.common])
def test_the_common_options_come_first(gvss, name):
    shown, common = (
        re.findall(r"^│[ *]+(--[\w-]+)", gvss(name, "--help", code=0).out, re.M),
        COMMANDS[name].common,
    )
    assert shown[: len(common)] == list(map(flag, common))
