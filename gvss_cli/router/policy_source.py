"""A published policy, read again when it changes."""

import os
import threading
import time
from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Generic, NamedTuple, Protocol, TypeVar, cast

from gvss_cli.core.errors import GvssError, InputError
from gvss_cli.core.locations import is_url, located
from gvss_cli.core.results import Json
from gvss_cli.core.sealing import parse_artifact
from gvss_cli.router.fetching import fetched
from gvss_cli.router.offers import Lineup
from gvss_cli.router.policy import Policy
from gvss_cli.router.reports import logger

if TYPE_CHECKING:
    from gvss_cli.core.artifacts import PolicyArtifact

_FILE_SECONDS, _BUCKET_SECONDS = 1.0, 60.0


class _Versioned(Protocol):
    @property
    def version(self) -> str: ...


AnyPolicy = TypeVar("AnyPolicy", bound=_Versioned)


class _Held(NamedTuple, Generic[AnyPolicy]):
    """Replaced as one, so that threads which reload together cannot leave it half of each."""

    policy: AnyPolicy
    read_from: bytes | None = None
    error: str | None = None


class Published(ABC, Generic[AnyPolicy]):
    """Keeps the last good policy through anything that happens to the file or the object."""

    # For messages: what is done by the policy, and the command that writes one.
    DOING: str
    COMMAND: str

    def __init__(self, place: str | os.PathLike[str] | None, first: AnyPolicy, every: float | None) -> None:
        self._is_remote = bool(place and is_url(place))
        self._place = place and str(located(place) if self._is_remote else Path(place).absolute())
        usual = _BUCKET_SECONDS if self._is_remote else _FILE_SECONDS
        self._every = usual if every is None else every
        self._held, self._due = _Held(first), 0.0
        self._fetching = threading.Thread()
        self.reload(is_first=True)

    @property
    def error(self) -> str | None:
        return self._held.error

    def current(self) -> AnyPolicy:
        if time.monotonic() >= self._due:
            if self._is_remote:
                self._reload_aside()
            else:
                self.reload()
        return self._held.policy

    def reload(self, *, is_first: bool = False) -> None:
        self._due = time.monotonic() + self._every
        if not self._place:
            return
        held = self._held
        try:
            data = self._read(self._place)
            policy = held.policy if data == held.read_from else self._parsed(data)
        except FileNotFoundError:
            # Before the first fit there is none, and that is no fault.
            self._keep(f"{self._place} is gone." if held.read_from else None)
        except OSError as error:
            self._keep(f"Cannot read {self._place}: {error.strerror or error}.")
        except GvssError as error:
            if is_first and error.code == "missing_extra":
                raise
            self._keep(error.message)
        else:
            self._held = _Held(policy, data)
            if policy.version != held.policy.version:
                logger.info("%s by %s.", self.DOING, policy.version)

    def _reload_aside(self) -> None:
        """No request waits for the network."""
        self._due = time.monotonic() + self._every
        if not self._fetching.is_alive():
            self._fetching = fetching = threading.Thread(target=self.reload, name="gvss-policy", daemon=True)
            try:
                fetching.start()
            except RuntimeError as error:
                self._keep(f"Cannot fetch {self._place}: {error}.")

    def _read(self, place: str) -> bytes:
        return fetched(place) if self._is_remote else Path(place).read_bytes()

    @abstractmethod
    def _policy_of(self, artifact: Json) -> AnyPolicy: ...

    def _parsed(self, data: bytes) -> AnyPolicy:
        artifact = parse_artifact(data, self._place)
        try:
            return self._policy_of(artifact)
        except (AttributeError, KeyError, TypeError, ValueError):
            raise InputError(
                "not_a_policy", f"{self._place} is not a policy. '{self.COMMAND}' writes one."
            ) from None

    def _keep(self, error: str | None) -> None:
        held = self._held
        if error and error != held.error:
            logger.warning("%s Still %s by %s.", error, self.DOING.lower(), held.policy.version)
        self._held = held._replace(error=error)


class PolicySource(Published[Policy]):
    """A router's."""

    DOING, COMMAND = "Routing", "gvss fit policy --publish"

    def __init__(self, place: str | os.PathLike[str] | None, lineup: Lineup, every: float | None) -> None:
        self._lineup = lineup
        super().__init__(place, Policy(lineup), every)

    def _policy_of(self, artifact: Json) -> Policy:
        try:
            policy = Policy(self._lineup, cast("PolicyArtifact", artifact))
        except ImportError as error:
            raise InputError(
                "missing_package", f"The cell rules of {self._place} need google-re2: {error}."
            ) from None
        policy.warn_of_differences()
        return policy
