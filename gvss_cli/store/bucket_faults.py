"""obstore's errors as messages. Their own text is never shown, since it can quote keys and signed URLs."""

import re
from typing import NamedTuple

from gvss_cli.core.errors import InputError
from gvss_cli.core.locations import BucketUrl

UNREACHABLE, NO_CONDITION = "bucket_unreachable", "no_conditional_put"


class _Service(NamedTuple):
    keys: str
    address: str


_SERVICES = {
    "s3": _Service(
        "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE", "AWS_ENDPOINT_URL and AWS_REGION"
    ),
    "gs": _Service("GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_BASE_URL"),
    "az": _Service("AZURE_STORAGE_ACCOUNT_NAME and AZURE_STORAGE_ACCOUNT_KEY", "AZURE_STORAGE_ENDPOINT"),
}
_NO_BUCKET = re.compile(r"NoSuchBucket|ContainerNotFound|InvalidBucketName|specified bucket does not exist")
_TIMED_OUT = re.compile(r"timed ?out|kind: Timeout", re.IGNORECASE)
_NO_KEYS = re.compile(r"/latest/api/token|computeMetadata|/metadata/identity|token request|[Cc]redential")


def fault_of(error: Exception, url: BucketUrl) -> Exception:
    """A FileNotFoundError or FileExistsError where that is all that is wrong, or else an InputError."""
    text, service = str(error), _SERVICES[url.scheme]
    status = int(found[1]) if (found := re.search(r"status code: (\d{3})", text)) else None
    code = found[1] if (found := re.search(r"<Code>([A-Za-z]{1,60})</Code>", text)) else status
    kind = type(error).__name__
    if _NO_BUCKET.search(text):
        return InputError(
            "no_bucket",
            f"There is no bucket '{url.bucket}'. Check its name and {service.address}, or create it: gvss does not.",
        )
    if isinstance(error, FileNotFoundError):
        return FileNotFoundError(2, "No such object", str(url))
    if kind in ("AlreadyExistsError", "PreconditionError"):
        return FileExistsError(17, "The object exists", str(url))
    if status == 501 or kind in ("NotSupportedError", "NotImplementedError"):
        return no_condition(url)
    if status in (401, 403) or kind in ("PermissionDeniedError", "UnauthenticatedError"):
        return InputError(
            "bucket_denied",
            f"Access to {url} was refused ({code or 'not allowed'}). Check {service.keys}, and that they allow "
            "listing, reading and, to change a store, writing and deleting.",
        )
    if "redirect" in text or (status and status < 500 and status not in (408, 429)):
        return InputError(
            "bucket_refused",
            f"The request for {url} was refused ({code or 'redirected'}). Check {service.address}, and the keys: "
            f"{service.keys}.",
        )
    if _NO_KEYS.search(text.replace(url.key or "\0", "")) or not (
        status or "HTTP error" in text or "body" in text
    ):
        return InputError("bucket_denied", f"No usable credentials for {url} were found. Set {service.keys}.")
    return InputError(
        UNREACHABLE,
        f"Cannot reach {url} ({code or ('timed out' if _TIMED_OUT.search(text) else 'no connection')}). "
        f"Check the network and {service.address}, and try again.",
    )


def no_condition(url: BucketUrl) -> InputError:
    return InputError(
        NO_CONDITION,
        f"The service of bucket '{url.bucket}' does not honour conditional writes (If-None-Match), so two writers "
        "could overwrite each other's commits. gvss only reads there. Upgrade the service, or use another.",
    )
