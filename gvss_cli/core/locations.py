"""Where something is kept: a path on this machine, or a URL in a bucket."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from gvss_cli.core.errors import UsageError

_SCHEMES = {"s3": "s3", "s3a": "s3", "gs": "gs", "gcs": "gs", "az": "az", "azure": "az"}
# pathlib, and so the command line, turns s3://logs into s3:/logs. One letter before the colon is a drive.
_URL = re.compile(r"([a-z][a-z0-9+]+):(?://?|$)([^/]*)(.*)", re.IGNORECASE | re.DOTALL)
_QUERY = re.compile(r"\?\w[\w-]*=")


@dataclass(frozen=True)
class BucketUrl:
    scheme: str
    bucket: str
    key: str = ""

    def __str__(self) -> str:
        return f"{self.scheme}://{self.bucket}/{self.key}".removesuffix("/")

    def __truediv__(self, name: str) -> "BucketUrl":
        return replace(self, key=f"{self.key}/{name}".strip("/"))

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    @property
    def parent(self) -> "BucketUrl":
        return replace(self, key=self.key.rpartition("/")[0])


Location = Path | BucketUrl


def is_url(given: str | os.PathLike[str]) -> bool:
    return bool(_URL.fullmatch(os.fspath(given).strip()))


def located(given: str | os.PathLike[str] | BucketUrl) -> Location:
    """A URL is never taken for a path. One that is refused is not repeated, since it may hold a key."""
    if isinstance(given, BucketUrl):
        return given
    if not (url := _URL.fullmatch(os.fspath(given).strip())):
        return Path(given)
    scheme, bucket, parts = url[1].lower(), url[2], [part for part in url[3].split("/") if part]
    if scheme not in _SCHEMES:
        raise UsageError(
            "bad_url",
            f"gvss cannot open {scheme}:// URLs. Give a path, or a URL that starts with s3://, gs:// or az://.",
        )
    if not re.fullmatch(r"[\w.-]+", bucket, re.ASCII) or _QUERY.search(url[3]) or {".", ".."} & {*parts}:
        raise UsageError(
            "bad_url",
            f"Write the URL as {scheme}://BUCKET/PREFIX, with no key, port, query or '..' in it. Keys and the "
            "service's address come from the environment.",
        )
    return BucketUrl(_SCHEMES[scheme], bucket, "/".join(parts))


def path_or_url(location: Location) -> Path | str:
    """A location as the API gives it to its callers."""
    return location if isinstance(location, Path) else str(location)
