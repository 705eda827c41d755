"""Fixtures shared by all tests: the real command, run in an empty folder."""

import gc
import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest

# As in the command itself, where idle BLAS threads only spin. It must be set before numpy is imported.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from gvss_cli.cli.main import run
from gvss_cli.cli.parsing import Call
from tests import databases
from tests.cli.every_command import build_store, full_log

REAL_DATA = Path(__file__).parents[2] / "shared" / "real"

databases.reuse()


def pytest_collection_finish():
    """Modules and collected tests are never garbage, so the collector need not go through them again."""
    gc.freeze()


def _refuse(constant):
    raise AssertionError(f"{constant} is not strict JSON")


@dataclass
class Run:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=_refuse)

    @property
    def warnings(self):
        return [warning["code"] for warning in self.json["warnings"]]


class Gvss:
    def __init__(self, capsys):
        self._capsys = capsys
        self._files = 0

    def __call__(self, *arguments, code=None):
        """Run a command line. It must not crash, and must exit with `code` if that is given."""
        self._capsys.readouterr()
        result = Run(run([str(argument) for argument in arguments]), *self._capsys.readouterr())
        assert result.code != 5, result.err
        assert code is None or result.code == code, result.out + result.err
        return result

    def json(self, *arguments, code=0):
        return self(*arguments, "--format", "json", code=code).json

    def write(self, records, name=None):
        """Save records as JSON Lines."""
        self._files += 1
        path = Path(name or f"records-{self._files}.jsonl")
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
        return path

    def ingest(self, records, *options):
        return self.json("ingest", self.write(records), *options)

    def configure(self, text):
        Path("gvss.toml").write_text(text)


@pytest.fixture
def gvss(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name in [*(name for name in os.environ if name.startswith("GVSS_")), "FORCE_COLOR", "NO_COLOR"]:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("COLUMNS", "80")
    return Gvss(capsys)


@pytest.fixture
def kept_results(monkeypatch):
    """Each command's result is worked out once and then only shown again, until this dict is cleared.

    It is for tests that look at one result in several formats.
    """
    results, run_command = {}, Call.run

    def run_once(call, values):
        function = call.function

        def remembered(store, *arguments, **options):
            key = call.name, repr((arguments, options | {"progress": None}))
            if key not in results:
                results[key] = function(store, *arguments, **options)
            return results[key]

        call.function = remembered
        return run_command(call, values)

    monkeypatch.setattr(Call, "run", run_once)
    return results


@pytest.fixture(scope="session")
def stores(tmp_path_factory):
    """By name, a folder with a store and the ids of its models. Copy one before changing it."""
    logs = {"missing": [], "one-record": [{"provider": "atlas", "reward": 1}], "full": full_log()}
    folders = {name: tmp_path_factory.mktemp(name) for name in logs}
    return {name: (folder, build_store(folder, logs[name])) for name, folder in folders.items()}


@pytest.fixture
def real():
    """The folder of public data sets, which is not part of the project."""
    if not REAL_DATA.is_dir():
        pytest.skip("the public data sets are not here")
    return REAL_DATA
