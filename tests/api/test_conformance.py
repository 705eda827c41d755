"""Each method answers exactly as its command does, and does nothing else."""

import gc
import inspect
import json
import pickle
import shutil
import signal
from contextlib import chdir
from dataclasses import FrozenInstanceError
from pathlib import Path

import pytest

import gvss as library
from gvss_cli.cli.catalogue import COMMANDS as CATALOGUE
from tests.cli.every_command import COMMANDS, arguments

# These differ from one run to the next.
VOLATILE = {"route": ("id", "time", "provider", "propensity"), "compact": ("bytes_after",)}


def method_of(store, name):
    for word in name.split():
        store = getattr(store, word.replace("-", "_"))
    return store


def call(store, words):
    """A command line as a Python call."""
    length = 2 if words[0] == "models" else 1
    positional, keywords, rest = [], {}, iter(words[length:])
    for word in rest:
        if not word.startswith("--"):
            positional.append(word)
            continue
        value = True if word in ("--scan", "--dry-run") else next(rest)
        keywords[word[2:].replace("-", "_")] = int(value) if str(value).isdigit() else value
    return method_of(store, " ".join(words[:length]))(*positional, **keywords)


def state():
    return Path.cwd(), gc.get_threshold(), gc.isenabled(), signal.getsignal(signal.SIGINT)


@pytest.mark.slow
@pytest.mark.parametrize("line", COMMANDS)
@pytest.mark.parametrize("size", ["one-record", "full"])
def test_a_method_gives_its_commands_json(gvss, stores, is_silent, line, size):
    folder, models = stores[size]
    words = arguments(line, models)
    with chdir(shutil.copytree(folder, "command")):
        printed = gvss(*words, "--format", "json")
    with chdir(shutil.copytree(folder, "method")):
        before = state()
        try:
            result = call(library.open(), words)
        except library.GvssError as error:
            assert (error.exit_code, error.message) == (printed.code, printed.json["error"]["message"])
            assert pickle.loads(pickle.dumps(error)).code == printed.json["error"]["code"]
            return
        assert state() == before and is_silent()
    ours, theirs = json.loads(json.dumps(result.to_dict(), allow_nan=False)), printed.json
    for key in VOLATILE.get(words[0], ()):
        assert (key in ours) == (key in theirs)
        ours[key] = theirs[key] = None
    assert ours == theirs and result.exit_code == printed.code
    assert result.to_arrow().num_rows == len(result.to_rows()) and repr(result)
    assert result.verbatim or result.page.answer.split()[0] in result._repr_html_()
    with pytest.raises(FrozenInstanceError):
        result.commit = 0


@pytest.fixture
def is_silent(capsys):
    """Whether nothing has been printed since the last command."""
    return lambda: not any(capsys.readouterr())


@pytest.mark.parametrize("name", sorted(CATALOGUE.keys() - {"demo"}))
def test_each_command_is_a_method_with_its_summary(gvss, name):
    method = method_of(library.open(), name)
    assert inspect.getdoc(method).startswith(CATALOGUE[name].summary)
    assert "options" not in inspect.signature(method).parameters
