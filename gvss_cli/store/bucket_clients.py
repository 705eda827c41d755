"""obstore's clients, with the usual credentials, and with limits on how long a request may hang."""

import os
import re
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gvss_cli.core.errors import InputError, UsageError, extra
from gvss_cli.core.locations import BucketUrl

if TYPE_CHECKING:
    from obstore.store import AzureStore, GCSStore, S3Store

    Client = S3Store | GCSStore | AzureStore

_SILENT_SECONDS = 10
_UPLOAD_SECONDS = 300
_PREFIXES = {"s3": "AWS_", "gs": "GOOGLE_", "az": "AZURE_"}
_ADDRESSES = ("_ENDPOINT", "_ENDPOINT_URL", "_ENDPOINT_URL_S3", "_BASE_URL")
_WORDS = ("_ACCESS_KEY_ID", "_ACCESS_KEY", "_ACCOUNT_KEY", "_ACCOUNT_NAME", "_TOKEN", "_REGION")


def client_for(url: BucketUrl, *, uploads: bool = False) -> "Client":
    """A client that `uploads` waits longer, since a service says nothing until it has the whole body."""
    settings = frozenset(item for item in os.environ.items() if item[0].startswith(_PREFIXES[url.scheme]))
    if _first_user() != os.getpid():
        raise UsageError(
            "forked",
            "A bucket cannot be used in a process that was forked after its parent used one: obstore would hang. "
            "Start workers with multiprocessing's 'spawn'.",
        )
    try:
        return _client(url.scheme, url.bucket, uploads, settings)
    except ImportError:
        raise UsageError("missing_extra", f"{url} is in a bucket, which needs {extra('cloud')}") from None


@cache
def _first_user() -> int:
    return os.getpid()


@lru_cache(maxsize=16)
def _client(scheme: str, bucket: str, uploads: bool, settings: frozenset[tuple[str, str]]) -> "Client":
    """A client serves for as long as its settings stay the same."""
    from obstore import store

    _check_settings(settings)
    waits = (
        {"timeout": f"{_UPLOAD_SECONDS}s"}
        if uploads
        else {"timeout": "1d", "read_timeout": f"{_SILENT_SECONDS}s"}
    )
    options: dict[str, Any] = {
        # Only an endpoint that the user names can be http.
        "client_options": {"allow_http": True, "connect_timeout": "4s", **waits},
        "retry_config": {
            "max_retries": 2,
            "retry_timeout": timedelta(seconds=_UPLOAD_SECONDS if uploads else 3),
        },
    }
    if scheme == "s3":
        return store.S3Store(bucket, **options, **_aws_profile())
    return store.GCSStore(bucket, **options) if scheme == "gs" else store.AzureStore(bucket, **options)


def _check_settings(settings: frozenset[tuple[str, str]]) -> None:
    """obstore crashes on these mistakes."""
    for name, value in sorted(settings):
        if name.endswith(_ADDRESSES) and not re.fullmatch(
            r"https?://[\w.\[\]:-]+(/[\w./-]*)?", value, re.ASCII
        ):
            raise UsageError(
                "bad_setting", f"{name} must be an address such as https://HOST:PORT, or be unset."
            )
        if name.endswith(_WORDS) and not re.fullmatch(r"[!-~]*", value):
            raise UsageError(
                "bad_setting", f"{name} holds a space, a line break or a stray character. Set it again."
            )


def _aws_profile() -> dict[str, Any]:
    """obstore knows keys in the environment, and roles. What `aws configure` saved takes botocore."""
    files = [
        os.environ.get("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"),
        os.environ.get("AWS_CONFIG_FILE", "~/.aws/config"),
    ]
    if os.environ.keys() & {"AWS_ACCESS_KEY_ID", "AWS_SKIP_SIGNATURE"} or not (
        "AWS_PROFILE" in os.environ or any(Path(file).expanduser().exists() for file in files)
    ):
        return {}
    from botocore.exceptions import BotoCoreError, ClientError  # type: ignore[import-untyped, unused-ignore]
    from botocore.session import Session  # type: ignore[import-untyped, unused-ignore]

    def keys() -> dict[str, Any]:
        key, secret, token = credentials.get_frozen_credentials()[:3]
        expiry = datetime.now(UTC) + timedelta(minutes=10)
        return {"access_key_id": key, "secret_access_key": secret, "token": token, "expires_at": expiry}

    try:
        session = Session()
        profile, credentials = session.get_scoped_config(), session.get_credentials()
        cause = "" if credentials and keys() else "it has no keys"
    except (BotoCoreError, ClientError) as error:
        cause = type(error).__name__
    if cause:
        raise InputError(
            "bucket_denied",
            f"The AWS profile cannot be used ({cause}). Check AWS_PROFILE, log in again, or set "
            "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.",
        )
    found: dict[str, Any] = {"credential_provider": keys}
    for option, key, variables in (
        ("region", "region", {"AWS_REGION", "AWS_DEFAULT_REGION"}),
        ("endpoint", "endpoint_url", {"AWS_ENDPOINT", "AWS_ENDPOINT_URL"}),
    ):
        if key in profile and not variables & os.environ.keys():
            found[option] = profile[key]
    return found
