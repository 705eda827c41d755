"""Posts a result that needs attention to a chat's incoming webhook."""

import json
import re
import threading
import time
import urllib.error
import urllib.request
from email.utils import mktime_tz, parsedate_tz
from http.client import HTTPException
from typing import Any, NamedTuple

from gvss_cli.api.result import Result
from gvss_cli.core.errors import Exit, InputError
from gvss_cli.render.ci import slack_message

TIMEOUT_SECONDS = 10.0
# The pauses before each new try, where a busy server names none. No more than PATIENCE_SECONDS are waited in all.
PAUSES = (1.0, 2.0, 4.0, 8.0)
PATIENCE_SECONDS = 120.0


class _Fault(NamedTuple):
    reason: str
    # The server is busy, and may have said for how many seconds.
    is_passing: bool = False
    wait: float | None = None


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirected post would go on as a GET with no body, and look like a success."""

    def redirect_request(self, *arguments: Any, **keywords: Any) -> None:
        return None


def post_if_needed(url: str, command: str, result: Result) -> None:
    """The URL is a secret, so no message repeats it."""
    url = url.strip()
    if not url.lower().startswith(("https://", "http://")):
        raise _not_posted("its URL must begin with https:// or http://")
    if result.exit_code is Exit.OK and not result.needs_attention:
        return
    warnings = [notice.message for notice in result.warnings]
    body = json.dumps(slack_message(command, result.exit_code, result.page, warnings)).encode()
    pauses, waited = iter(PAUSES), 0.0
    while fault := _fault_in_time(url, body):
        if not fault.is_passing or (pause := next(pauses, None)) is None:
            raise _not_posted(fault.reason)
        pause = pause if fault.wait is None else fault.wait
        if (waited := waited + pause) > PATIENCE_SECONDS:
            raise _not_posted(f"{fault.reason}, and asked for a wait of {pause:,.0f} seconds")
        time.sleep(pause)


def _fault_in_time(url: str, body: bytes) -> _Fault | None:
    """A socket's timeout starts afresh with each byte, and does not cover looking up the host."""
    faults: list[_Fault | None] = []
    sender = threading.Thread(target=lambda: faults.append(_fault_in_posting(url, body)), daemon=True)
    sender.start()
    sender.join(TIMEOUT_SECONDS)
    return faults[0] if faults else _Fault(f"it gave no answer in {TIMEOUT_SECONDS:g} seconds")


def _fault_in_posting(url: str, body: bytes) -> _Fault | None:
    try:
        request = urllib.request.Request(
            url, body, {"Content-Type": "application/json", "User-Agent": "gvss"}
        )
        urllib.request.build_opener(_NoRedirects).open(request, timeout=2 * TIMEOUT_SECONDS).close()
    except urllib.error.HTTPError as error:
        is_passing, wait = error.code == 429 or error.code >= 500, error.headers.get("Retry-After", "")
        return _Fault(f"it answered with the status {error.code}", is_passing, _seconds(wait.strip()))
    except OSError as error:
        cause = getattr(error, "reason", error)
        return _Fault(f"it cannot be reached ({getattr(cause, 'strerror', None) or type(cause).__name__})")
    except (ValueError, HTTPException):
        return _Fault("its URL is malformed, or it does not speak HTTP")
    return None


def _seconds(retry_after: str) -> float | None:
    """The header is a number of seconds, or a date."""
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", retry_after):
        return float(retry_after)
    date = parsedate_tz(retry_after)
    return max(mktime_tz(date) - time.time(), 0) if date else None


def _not_posted(reason: str) -> InputError:
    return InputError("webhook_failed", f"Nothing was posted to the webhook: {reason}.")
