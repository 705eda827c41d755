"""Posts a result that needs attention to a chat's incoming webhook."""

import json
import threading
import urllib.error
import urllib.request
from http.client import HTTPException
from typing import Any

from gvss_cli.api.result import Result
from gvss_cli.core.errors import Exit, InputError
from gvss_cli.render.ci import slack_message

TIMEOUT_SECONDS = 10.0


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
    faults: list[str | None] = []
    # A socket's timeout starts afresh with each byte, and does not cover looking up the host.
    sender = threading.Thread(target=lambda: faults.append(_fault_in_posting(url, body)), daemon=True)
    sender.start()
    sender.join(TIMEOUT_SECONDS)
    if fault := faults[0] if faults else f"it gave no answer in {TIMEOUT_SECONDS:g} seconds":
        raise _not_posted(fault)


def _fault_in_posting(url: str, body: bytes) -> str | None:
    try:
        request = urllib.request.Request(
            url, body, {"Content-Type": "application/json", "User-Agent": "gvss"}
        )
        urllib.request.build_opener(_NoRedirects).open(request, timeout=2 * TIMEOUT_SECONDS).close()
    except urllib.error.HTTPError as error:
        return f"it answered with the status {error.code}"
    except OSError as error:
        cause = getattr(error, "reason", error)
        return f"it cannot be reached ({getattr(cause, 'strerror', None) or type(cause).__name__})"
    except (ValueError, HTTPException):
        return "its URL is malformed, or it does not speak HTTP"
    return None


def _not_posted(reason: str) -> InputError:
    return InputError("webhook_failed", f"Nothing was posted to the webhook: {reason}.")
