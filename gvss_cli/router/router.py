"""Choose a provider, and log the choice so that gvss can learn from it."""

import math
import random
import time
from asyncio import CancelledError
from collections.abc import Callable, Iterable, Mapping
from os import urandom
from pathlib import Path
from typing import TypedDict, Unpack
from unicodedata import normalize

from gvss_cli.core.cell_rules import OTHER, CellRules
from gvss_cli.core.errors import GvssError, UsageError
from gvss_cli.core.names import Versioned
from gvss_cli.core.settings import load_settings
from gvss_cli.core.word_rule import POLICY_CELL
from gvss_cli.router import rows
from gvss_cli.router.choice import Choice, Job
from gvss_cli.router.known_names import (
    LONGEST,
    MOST_CELLS,
    KnownNames,
    field_members,
    metric_members,
)
from gvss_cli.router.offers import Lineup
from gvss_cli.router.policy import NO_POLICY, Policy, no_providers
from gvss_cli.router.policy_source import PolicySource
from gvss_cli.router.rows import number, quoted, text
from gvss_cli.router.service import Place, Service

_ONE_CELL = "all"


class Request(TypedDict, total=False):
    """The keywords of `choose`."""

    prompt: str | None
    user_id: object
    available: Iterable[str] | None
    retry_of: Choice | None
    fields: Mapping[str, object] | None


class Router(Service[Policy]):
    """One for the whole service: threads, tasks and forked workers may share it.

    `log` is a folder for `gvss ingest`, and `policy` is the file that `--publish` writes.
    `canary` gives a new version a share of its provider's traffic, as in {"flux@1.2": 0.1}.
    `config` names a gvss.toml whose rules put a prompt in a cell. `seed` and `clock` are for simulations.
    """

    def __init__(
        self,
        log: Place,
        policy: Place | None = None,
        providers: Iterable[str] | None = None,
        *,
        sticky: bool = False,
        canary: Mapping[str, float] | None = None,
        log_prompts: bool = False,
        config: Place | None = None,
        encoder_version: str | None = None,
        reload_every: float | None = None,
        seed: int | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._lineup = lineup = Lineup.of(providers or (), canary or {})
        self._rules = load_settings(Path(config)).cells if config else CellRules()
        every = None if reload_every is None else number("reload_every", reload_every)
        source = PolicySource(policy, lineup, every)
        # With neither, it can still log feedback.
        if policy and not lineup.providers and source.current().version == NO_POLICY:
            raise no_providers(source.error)
        self._sticky, self._log_prompts, self._encoder_version = sticky, log_prompts, text(encoder_version)
        self._seeded = None if seed is None else random.Random(seed)
        super().__init__(log, source, clock)
        self._cells = KnownNames(Path(log), "cells", MOST_CELLS)

    def choose(
        self,
        cell: str | None = None,
        *,
        prompt: str | None = None,
        user_id: object = None,
        available: Iterable[str] | None = None,
        retry_of: Choice | None = None,
        fields: Mapping[str, object] | None = None,
    ) -> Choice:
        """Draw a provider, and log the choice at once. Raises NoProviderError if there is none to draw.

        A retry is of the same request as `retry_of`, so only `available` is read anew. `fields` are logged too.
        """
        policy = self._source.current()
        names = None if available is None else _names(available)
        if retry_of is None:
            job = self._job(policy, text(cell), prompt, text(user_id), names, fields)
        else:
            job = retry_of._job if names is None else retry_of._job._replace(available=names)
        return self._drawn(policy, job, retry_of)

    def attempt(self, cell: str | None = None, **request: Unpack[Request]) -> "Attempt":
        """`choose`, for a `with` block that is timed. An exception is logged as a failure, and raised."""
        return Attempt(self, lambda: self.choose(cell, **request))

    def record(
        self,
        choice: Choice | str,
        *,
        reward: float | None = None,
        cost: float | None = None,
        latency: float | None = None,
        failure_status: object = None,
        accepted: bool | None = None,
        quality_metrics: Mapping[str, float | None] | None = None,
        evaluator: str | None = None,
        evaluator_version: str | None = None,
    ) -> None:
        """What came of the call. It may be given in parts, and a later value replaces an earlier one."""
        members = self._scores(reward, accepted, quality_metrics, evaluator, evaluator_version)
        if cost is not None:
            members += f',"cost":{number("cost", cost)!r}'
        if latency is not None:
            members += f',"latency":{number("latency", latency)!r}'
        if status := _status(failure_status):
            members += f',"failure_status":{quoted(status)}'
        if members:
            self._write_outcome(choice, members)
        if isinstance(choice, Choice):
            choice._has_latency |= latency is not None
            choice._has_status |= bool(status)

    def feedback(
        self,
        id: Choice | str,
        *,
        reward: float | None = None,
        accepted: bool | None = None,
        quality_metrics: Mapping[str, float | None] | None = None,
        evaluator: str | None = None,
        evaluator_version: str | None = None,
        rater: object = None,
        event: str | None = None,
    ) -> None:
        """A score, or an event such as a download, that comes later, in any process."""
        if reward is None and accepted is None and not quality_metrics and not text(event):
            raise UsageError("bad_value", "Feedback needs a reward, accepted, quality_metrics or an event.")
        members = self._scores(reward, accepted, quality_metrics, evaluator, evaluator_version)
        self._write_outcome(id, members + rows.members(rater=text(rater) or None, event=text(event) or None))

    def _drawn(self, policy: Policy, job: Job, retry_of: Choice | None) -> Choice:
        failed = retry_of._tried if retry_of else _NOBODY
        offer = policy.offer(job, failed)
        # The system's randomness has no state for a fork or a restored snapshot to repeat.
        noise = urandom(22)
        if job.sticks_to:
            clocks = dict(job.clocks or {})
            place, job = offer.draw_for(job.sticks_to, clocks), job._replace(clocks=clocks)
        else:
            place = offer.draw(self._seeded.random() if self._seeded else int.from_bytes(noise[16:]) / 2**48)
        own = noise[:16].hex()
        lineage = retry_of.lineage_id if retry_of else own
        self._write(
            own,
            f'{offer.members[place]}{job.fields}{job.members},"lineage_id":"{lineage}","attempt":{len(failed) + 1}',
        )
        provider, version = offer.versions[place]
        chance, chances = offer.chances[place], offer.probabilities.copy()
        return Choice(own, provider, version, chance, chances, offer.policy_version, lineage, job, failed)

    def _choose_deployment(self, cell: str | None = None, **request: Unpack[Request]) -> Choice:
        """`choose`, for a gateway."""
        policy = self._source.current()
        return self._drawn(policy, self._gateway_job(policy, cell, request), request.get("retry_of"))

    def _log_unchosen(
        self, served: Versioned, cell: str | None = None, *, attempt: int = 1, **request: Unpack[Request]
    ) -> Choice:
        """A call that something else sent to `served`. Its row has no propensity."""
        own = lineage = urandom(16).hex()
        job, failed = self._gateway_job(self._source.current(), cell, request), _NOBODY
        if earlier := request.get("retry_of"):
            failed, lineage, attempt = earlier._tried, earlier.lineage_id, earlier.attempt + 1
        provider = rows.members(provider=served.name, provider_version=served.version)
        self._write(
            own, provider + job.fields + job.members + rows.members(lineage_id=lineage, attempt=attempt)
        )
        return Choice(own, *served, math.nan, {}, "", lineage, job, failed)

    def _gateway_job(self, policy: Policy, cell: str | None, request: Request) -> Job:
        """A fallback may go to another group or size, so each attempt has its own fields."""
        names, fields = _names(request.get("available") or ()), request.get("fields")
        if earlier := request.get("retry_of"):
            return earlier._job._replace(available=names, fields=field_members(fields, self._keys))
        job = self._job(
            policy, text(cell), request.get("prompt"), text(request.get("user_id")), names, fields
        )
        return job._replace(is_by_name=True)

    def _job(
        self,
        policy: Policy,
        cell: str,
        prompt: str | None,
        user: str,
        available: frozenset[str] | None,
        fields: Mapping[str, object] | None,
    ) -> Job:
        extra, members = field_members(fields, self._keys), ""
        rules = self._rules or policy.rules
        if cell or not rules:
            if not cell and prompt and policy.needs_cells and not self._log_prompts:
                self._reports.warn(
                    "no_rules",
                    "There are no rules to put a prompt in a cell, so every request is in one. Add [[cells]] to "
                    "gvss.toml, and give the router config='gvss.toml'.",
                )
            given = cell or _ONE_CELL
            cell = policy_cell = self._listed(given, policy, rules) or OTHER
            if cell == OTHER != given:
                members = f',"{rows.UNLISTED_CELL}":{quoted(given)}'
            encoder = self._encoder_of(cell, policy, rules)
        else:
            known = {"user_id": user, **(fields or {})}
            cell = policy_cell = rules.cell_of(prompt, known)
            encoder = rules.version
            if policy.rules and policy.rules.version != encoder:
                policy_cell = policy.rules.cell_of(prompt, known)
        if policy.words and prompt and (routed := policy.words.cell_of(policy_cell, str(prompt))):
            policy_cell, members = routed, f'{members},"{POLICY_CELL}":{quoted(routed)}'
        elif policy.words:
            self._reports.warn(
                "no_prompt",
                f"{policy.version} routes by a prompt's words. A request with no prompt saves next to nothing.",
            )
        members += f',"task_cell":{quoted(cell)}'
        if encoder:
            members += f',"encoder_version":{quoted(encoder)}'
        if user:
            members += f',"user_id":{quoted(user)}' + (',"sticky":true' if self._sticky else "")
        if prompt and self._log_prompts:
            members += f',"prompt":{quoted(str(prompt))}'
        return Job(cell, policy_cell, user if self._sticky else "", available, extra, members)

    def _listed(self, given: str, policy: Policy, rules: CellRules) -> str | None:
        """The cell in the Unicode form in which ingest stores it; None if a store might not take it."""
        cell = normalize("NFC", given) if len(given) <= LONGEST else given
        if cell == _ONE_CELL or policy.has_cell(cell) or (rules and cell in rules.names):
            return cell
        return cell if not cell.startswith(rows.JSON_STARTS) and self._cells.admits(cell) else None

    def _encoder_of(self, cell: str, policy: Policy, rules: CellRules) -> str | None:
        """Of a cell that the caller gave."""
        if self._encoder_version:
            return self._encoder_version
        if rules:
            return rules.version if cell in rules.names else None
        return policy.encoder_version

    def _scores(
        self,
        reward: float | None,
        accepted: bool | None,
        metrics: Mapping[str, float | None] | None,
        evaluator: str | None,
        version: str | None,
    ) -> str:
        members = "" if reward is None else f',"reward":{number("reward", reward, 0, 1)!r}'
        if accepted is None and metrics is None and evaluator is None and version is None:
            return members
        if evaluator and not version:
            evaluator, version = Versioned.parse(str(evaluator))
        return (
            members
            + metric_members(metrics, self._keys)
            + rows.members(
                accepted=rows.flag("accepted", accepted),
                evaluator=text(evaluator) or None,
                evaluator_version=text(version) or None,
            )
        )

    def _write_outcome(self, choice: Choice | str, members: str) -> None:
        request = choice.id if isinstance(choice, Choice) else text(choice)
        if not rows.is_name(request):
            raise UsageError("bad_value", f"Give the choice or its id, not {choice!r}.")
        self._write(urandom(16).hex(), f',"routing_id":{quoted(request)}{members}')

    def _write(self, own_id: str, members: str) -> None:
        now = rows.timestamp(self._clock())
        self._log.writer.append(rows.line(f'"id":"{own_id}","time":"{now}"{members}'), now[:10])


class Attempt:
    """For `with` or `async with`. The choice is made on entering."""

    def __init__(self, router: Router, choose: Callable[[], Choice]) -> None:
        self._router, self._choose = router, choose

    def __enter__(self) -> Choice:
        self._choice, self._start = self._choose(), time.perf_counter()
        return self._choice

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        choice, latency = self._choice, time.perf_counter() - self._start
        # A deadline cancels its task. A shutdown, or a value that gvss refused, is not the provider's doing.
        has_failed = isinstance(error, Exception | CancelledError) and not isinstance(error, GvssError)
        if has_failed or error is None:
            self._router.record(
                choice,
                latency=None if choice._has_latency else latency,
                failure_status=error if not choice._has_status else None,
            )

    async def __aenter__(self) -> Choice:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.__exit__(kind, error, traceback)


_NOBODY: tuple[Versioned, ...] = ()


def _names(available: Iterable[str]) -> frozenset[str]:
    if isinstance(available, str):
        return frozenset([available])
    if isinstance(available, Mapping):
        return frozenset(name for name, is_up in available.items() if is_up)
    return frozenset(available)


def _status(failure: object) -> str:
    """An exception's message may hold a prompt or a key, so only its class is logged."""
    return type(failure).__name__ if isinstance(failure, BaseException) else text(failure)
