"""Commands in real processes, forked from one that has done the imports."""

import contextlib
import io
import json
import multiprocessing
import os
import resource
import signal
import sys

from gvss_cli.cli.main import run
from gvss_cli.store.bucket import Bucket
from gvss_cli.store.snapshot import read_snapshot

CONTEXT = multiprocessing.get_context("forkserver")
_PRELOADED = (
    "cli.main api.ingest api.upkeep api.sql "
    "ingest.pipeline store.compaction store.purging store.user_sql render.pages.ingest render.pages.upkeep"
)
# Each child imports the main module again, which is pytest's. DuckDB imports the next three if they are there.
CONTEXT.set_forkserver_preload(
    [
        "pytest",
        "pyarrow.dataset",
        "numpy.ma",
        "pydantic.main",
        *(f"gvss_cli.{name}" for name in _PRELOADED.split()),
    ]
)

_CHANGES = ("os.link", "os.remove", "os.rename", "shutil.copyfile")


def start(target, *arguments):
    process = CONTEXT.Process(target=_with_environment, args=(dict(os.environ), target, arguments))
    process.start()
    return process


def _with_environment(variables, target, arguments):
    """A child would have the variables that were set when the first one started."""
    os.environ.clear()
    os.environ.update(variables)
    target(*arguments)


def exit_code(process):
    process.join(120)
    if process.is_alive():
        process.kill()
    return process.exitcode


def gvss_json(*arguments):
    """Run a command in this process, which ends with the command's exit code unless that is 0."""
    with contextlib.redirect_stdout(io.StringIO()) as out:
        code = run([*map(str, arguments), "--format", "json"])
    if code:
        sys.exit(int(code))
    return json.loads(out.getvalue())


def run_all(barrier, commands, results):
    barrier.wait()
    results.put([gvss_json(*command) for command in commands])


def repeat_until(barrier, done, command, results):
    barrier.wait()
    seen = [gvss_json(*command)]
    while not done.wait(0.3):
        seen.append(gvss_json(*command))
    results.put(seen)


def commit_often(barrier, store, times, results):
    """The same change from every writer, so that only the protocol tells their entries apart."""
    snapshot, own = read_snapshot(store), []
    barrier.wait()
    while len(own) < times:
        own += [snapshot.commit] if snapshot.try_commit({"operation": "purge", "purged": []}) else []
    results.put(own)


def die_at_step(step, store, arguments):
    """Be killed just before the `step`th change to the store's files, or sync of one."""
    os.environ["TMPDIR"] = os.getcwd()  # noqa: PTH109
    steps = iter(range(step))

    def count():
        if next(steps, None) is None:
            os.kill(os.getpid(), signal.SIGKILL)

    def audit(event, details):
        if event in _CHANGES and any(str(detail).startswith(store) for detail in details[:2]):
            count()

    def counted(call):
        return lambda *arguments: (count(), call(*arguments))[1]

    if "://" in store:
        for name in ("put", "put_new", "copy_in", "delete"):
            setattr(Bucket, name, counted(getattr(Bucket, name)))
    else:
        os.fsync = counted(os.fsync)
    sys.addaudithook(audit)
    gvss_json(*arguments, "--store", store)


def with_files_limited_to(size, arguments, results):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
    with contextlib.redirect_stderr(io.StringIO()) as errors:
        results.put((int(run(arguments)), errors.getvalue()))
