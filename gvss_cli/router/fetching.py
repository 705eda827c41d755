"""A policy in a bucket, read by a process of its own.

obstore hangs in a worker that was forked after its first use, as under gunicorn --preload.
"""

import json
import os
import subprocess
import sys

from gvss_cli.core.errors import GvssError, InputError

_NOT_THERE, _FAULT = 10, 11
_SECONDS = 60


def fetched(url: str) -> bytes:
    """Raises FileNotFoundError if nothing is there, and a GvssError if the bucket cannot be read."""
    line, environment = [sys.executable, "-m", __name__, url], {"PYTHONPATH": os.pathsep.join(sys.path)}
    try:
        done = subprocess.run(
            line,
            env=os.environ | environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise InputError("bucket_unreachable", f"Cannot reach {url} (timed out).") from None
    if done.returncode == _NOT_THERE:
        raise FileNotFoundError(url)
    if done.returncode == _FAULT:
        raise InputError(*json.loads(done.stdout))
    if done.returncode:
        raise InputError(
            "cannot_read", f"Cannot fetch {url}: {sys.executable} exited with {done.returncode}."
        )
    return done.stdout


def _fetch(url: str) -> int:
    from gvss_cli.store.storage import read_published

    try:
        sys.stdout.buffer.write(read_published(url))
    except FileNotFoundError:
        return _NOT_THERE
    except GvssError as error:
        json.dump([error.code, error.message], sys.stdout)
        return _FAULT
    return 0


if __name__ == "__main__":
    sys.exit(_fetch(sys.argv[1]))
