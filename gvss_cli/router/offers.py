"""From a policy's probabilities to those that one request is drawn from."""

import hashlib
import math
from bisect import bisect
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from unicodedata import normalize

from gvss_cli.core.errors import Exit, GvssError, UsageError
from gvss_cli.core.names import Versioned
from gvss_cli.core.text import listed
from gvss_cli.router import rows

Shares = dict[Versioned, float]
# By runner, the time left on a sticky user's clock after a job's attempts so far; see `draw_for`.
Clocks = dict[str, float]


class NoProviderError(GvssError):
    """Every provider is unavailable, or has already failed this job."""

    exit_code = Exit.NO_ANSWER


def version_named(name: object) -> Versioned:
    provider, version = Versioned.parse(normalize("NFC", rows.text(name)))
    named = Versioned(provider.strip(), version and version.strip())
    if not all(part is None or rows.is_name(part) for part in named):
        raise UsageError("bad_name", f"'{name}' is not a name. Write NAME or NAME@VERSION.")
    return named


@dataclass(frozen=True)
class Lineup:
    """What the service can call. With no `providers`, that is whatever the policy names."""

    providers: Sequence[Versioned]
    canaries: Mapping[Versioned, float]

    @classmethod
    def of(cls, providers: Iterable[str], canary: Mapping[str, float]) -> "Lineup":
        if not isinstance(canary, Mapping):
            raise UsageError("bad_option", "Give each canary its share, as in canary={'flux@1.2': 0.1}.")
        canaries = {
            version_named(name): rows.number(f"The share of the canary {name}", share, most=1)
            for name, share in canary.items()
        }
        named = dict.fromkeys(map(version_named, [providers] if isinstance(providers, str) else providers))
        lineup = cls([version for version in named if version not in canaries], canaries)
        for version in canaries:
            if version.version is None or (named and all(p.name != version.name for p in lineup.providers)):
                raise UsageError(
                    "bad_option",
                    f"The canary {version} must be another version of one of the providers, written NAME@VERSION.",
                )
            if lineup._canary_share(version.name) > 1 + 1e-9:
                raise UsageError(
                    "bad_option", f"The shares of {version.name}'s canaries add up to more than 1."
                )
        return lineup

    def shares(self, wanted: Shares) -> Shares:
        """A version that the service no longer has leaves its share to the one that it has."""
        shares: Shares = {}
        for version, share in wanted.items():
            heirs = self.heirs(version)
            for heir in heirs:
                shares[heir] = shares.get(heir, 0.0) + share / len(heirs)
        return self._with_canaries(shares)

    def heirs(self, version: Versioned) -> list[Versioned]:
        if not self.providers or version in self.providers:
            return [version]
        if Versioned(version.name) in self.providers:
            return [Versioned(version.name) if version in self.canaries else version]
        return [provider for provider in self.providers if provider.name == version.name]

    def even_shares(self, of_policy: Iterable[Versioned]) -> Shares:
        """Over all that can be called, under the names that `shares` gives them."""
        known = [heir for version in of_policy for heir in self.heirs(version)]
        others = [provider for provider in self.providers if not any(provider.covers(v) for v in known)]
        return self._with_canaries(dict.fromkeys([*known, *others], 1.0))

    def by_name(self, shares: Shares) -> Shares:
        """Sums the shares of a provider's versions, where the service names that provider with no version."""
        whole: Shares = {}
        for version, share in shares.items():
            name = bare if (bare := Versioned(version.name)) in self.providers else version
            whole[name] = whole.get(name, 0.0) + share
        return whole

    def _canary_share(self, provider: str) -> float:
        return sum(share for version, share in self.canaries.items() if version.name == provider)

    def _with_canaries(self, shares: Shares) -> Shares:
        split = {v: share * max(1 - self._canary_share(v.name), 0) for v, share in shares.items()}
        for canary, part in self.canaries.items():
            if whole := sum(share for version, share in shares.items() if version.name == canary.name):
                split[canary] = split.get(canary, 0.0) + part * whole
        return split


def eligible(
    versions: Iterable[Versioned], available: Sequence[Versioned] | None, failed: Sequence[Versioned]
) -> list[Versioned]:
    """A retry goes to another provider or, if there is none, to another version."""
    up = [v for v in versions if available is None or any(name.covers(v) for name in available)]
    others = [version for version in up if all(version.name != other.name for other in failed)]
    if found := others or [version for version in up if version not in failed]:
        return found
    if up:
        raise NoProviderError("no_provider", f"Every available provider has failed this job: {listed(up)}.")
    raise NoProviderError("no_provider", f"None of the providers is available: {listed(versions)}.")


class Offer:
    """The final probabilities. Each draw and each logged row comes from these same numbers."""

    def __init__(self, shares: Shares, policy_version: str) -> None:
        self.versions = sorted((v for v, share in shares.items() if share > 0), key=Versioned.sort_key)
        total = math.fsum(shares.values())
        # A policy's own numbers sum to 1 but for rounding, and are then kept as they are.
        total = 1.0 if abs(total - 1) < 1e-12 else total
        self.chances = [min(shares[version] / total, 1.0) for version in self.versions]
        self.probabilities = dict(zip(map(str, self.versions), self.chances, strict=True))
        self.policy_version = policy_version
        self.members = [
            rows.members(
                provider=version.name,
                provider_version=version.version,
                propensity=chance,
                probabilities=self.probabilities,
                policy_version=policy_version,
            )
            for version, chance in zip(self.versions, self.chances, strict=True)
        ]
        self._edges = list(accumulate(self.chances))[:-1]
        self._places: dict[str, list[int]] = {}
        for place, version in enumerate(self.versions):
            self._places.setdefault(version.name, []).append(place)
        self._totals = {name: sum(self.chances[p] for p in places) for name, places in self._places.items()}

    def draw(self, uniform: float) -> int:
        return bisect(self._edges, uniform)

    def draw_for(self, user: str, clocks: Clocks) -> int:
        """A race of exponential clocks, which each runner wins with exactly its probability.

        A user's clocks start the same for every job, so new probabilities move few users, and an outage moves only
        its own. Providers race first and then the winner's versions, so a canary or an upgrade moves nobody else.
        """
        places = self._places[_race(user, self._totals, clocks)]
        if len(places) == 1:
            return places[0]
        runners = {f"version {self.versions[place]}": place for place in places}
        return runners[_race(user, {runner: self.chances[p] for runner, p in runners.items()}, clocks)]


def _race(user: str, rates: Mapping[str, float], clocks: Clocks) -> str:
    """Returns the runner whose clock ends first, and takes the elapsed time off `clocks`.

    Exponential clocks have no memory, so a loser's remaining time is as good as a new draw. A retry's probabilities are
    therefore exact, even if its runners or their rates differ from the attempt before.
    """
    left = {runner: clocks[runner] if runner in clocks else _clock(user, runner) for runner in rates}
    winner = min(rates, key=lambda runner: left[runner] / rates[runner])
    elapsed = left[winner] / rates[winner]
    clocks.update({runner: left[runner] - elapsed * rate for runner, rate in rates.items()})
    clocks[winner] = _clock(user, f"{winner} after {left[winner]:.9f}")
    return winner


def _clock(user: str, runner: str) -> float:
    digest = hashlib.blake2b(f"{runner}\0{user}".encode(errors="replace"), digest_size=6).digest()
    return -math.log((int.from_bytes(digest) + 0.5) / 2**48)
