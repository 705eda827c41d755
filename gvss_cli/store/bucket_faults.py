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
_NO_KEYS = re.compile(
    r"/latest/api/token|computeMetadata|/metadata/identity|token request|"
    r"Missing(Account|AccessKey|SecretAccessKey)"
)
# Faults that no request shows, each with its code and what to say.
_IN_THE_SETUP = {
    r"unknown variant `(external_account|impersonated)": (
        "bucket_denied",
        "GOOGLE_APPLICATION_CREDENTIALS holds keyless credentials, which the library obstore cannot read. For {url}, "
        "use a service account's key, or the role of a machine in Google Cloud.",
    ),
    r"source: (Open|Decode)Credentials": (
        "bucket_denied",
        "The file of credentials for {url} is missing or malformed. Check {keys}.",
    ),
    r"^Could not parse path": (
        "bucket_refused",
        "{url} is not a name that a bucket allows. Look for // or .. in it.",
    ),
}


def fault_of(error: Exception, url: BucketUrl) -> Exception:
    """A FileNotFoundError or FileExistsError where that is all that is wrong, or else an InputError."""
    text, service = str(error), _SERVICES[url.scheme]
    status = int(found[1]) if (found := re.search(r"status code: (\d{3})", text)) else None
    code = found[1] if (found := re.search(r"(?:<Code>|\(code: )([A-Za-z]{1,60})[<)]", text)) else status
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
    for pattern, (name, message) in _IN_THE_SETUP.items():
        if re.search(pattern, text):
            return InputError(name, message.format(url=url, keys=service.keys))
    if "DeleteFailed" in text and code == "AccessDenied":
        return InputError(
            "bucket_denied",
            f"These keys have no right to delete {url}. Allow that, or purge with other keys.",
        )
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
    if _NO_KEYS.search(text.replace(url.key or "\0", "")):
        return InputError("bucket_denied", f"No usable credentials for {url} were found. Set {service.keys}.")
    if not (status or "HTTP error" in text or "body" in text or code in ("InternalError", "SlowDown")):
        cause = found[1] if (found := re.search(r"source: ([A-Za-z]{1,60})", text)) else kind
        return InputError(
            "bucket_refused",
            f"The request for {url} failed ({code or cause}). Check {service.address}, and the keys: {service.keys}.",
        )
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
