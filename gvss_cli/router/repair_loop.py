"""Say how to mend a picture and when to stop, and log each step so that gvss can learn from it."""

import hashlib
import os
import random
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from gvss_cli.core.errors import InputError, UsageError
from gvss_cli.core.names import Versioned
from gvss_cli.core.results import Json
from gvss_cli.core.text import listed
from gvss_cli.router import rows
from gvss_cli.router.policy_source import Published
from gvss_cli.router.rows import number, quoted, text
from gvss_cli.router.service import Place, Service
from gvss_cli.store.schema import INJECTION, field_named, loose

FIRST_LOOK, PASS, FAIL, NO_SCORE = "evaluate", "pass", "fail", "no_score"
AT_RANDOM = "random"
# Ingest passes over a hidden folder without a word.
PICTURES = ".pictures"
# Besides an injection record's own: the loop's extra fields, and one that makes a row another kind of record.
_TAKEN = frozenset(
    map(loose, ("image", "prompt", "probe", "policy_version", "routing_id", rows.UNLISTED_FIELDS))
)

Report = str | bool | float | None
Image = bytes | Place | None


class _Node(NamedTuple):
    """`action` is None where the policy stops. `next` has the node that follows each report."""

    action: str | None
    next: dict[str, "_Node"]


class _Policy(NamedTuple):
    """The first node for each value of `field`, and for any other. None means that there is no policy."""

    version: str = AT_RANDOM
    field: str = ""
    situations: Mapping[str, _Node | None] = {}
    pooled: _Node | None = None


class _Source(Published[_Policy]):
    DOING, COMMAND = "Repairing", "gvss control MODEL --publish"

    def __init__(
        self, place: Place | None, actions: Iterable[str], versions: Mapping[str, str], every: float | None
    ) -> None:
        self._actions, self._versions = set(actions), versions
        super().__init__(place, _Policy(), every)

    def _policy_of(self, artifact: Json) -> _Policy:
        situations = {value: self._first_node(saved) for value, saved in artifact["situations"].items()}
        for name, own in self._versions.items():
            if (other := artifact["version_key"].get(name)) not in (None, own):
                raise InputError("other_version", f"{self._place} is for the {name} {other}, not {own}.")
        field = loose(artifact["situation"] or "")
        return _Policy(artifact["id"], field, situations, self._first_node(artifact["pooled"]))

    def _first_node(self, saved: Json | None) -> _Node | None:
        if saved is None:
            return None
        nodes = [_Node(node["action"] if node["next"] else None, {}) for node in saved["nodes"]]
        for node, own in zip(nodes, saved["nodes"], strict=True):
            node.next.update({report: nodes[place] for report, place in own["next"].items()})
        if lacking := {node.action for node in nodes[1:] if node.action} - self._actions:
            raise InputError(
                "unknown_action", f"{self._place} needs {listed(sorted(lacking))}, which this loop lacks."
            )
        return nodes[0]


class RepairLoop(Service[_Policy]):
    """One for the whole service: threads, tasks and forked workers may share it.

    `log` is a folder for `gvss ingest`, and `policy` is where `gvss control --publish` writes. With no policy,
    it tries `actions` at random until the judge passes, `tries` times at most. With one, it still treats the
    share `explore` of the pictures so. `provider` and `evaluator` are NAME@VERSION. A score passes from
    `threshold` up. `seed` and `clock` are for simulations.
    """

    def __init__(
        self,
        log: Place,
        policy: Place | None = None,
        actions: Iterable[str] = ("resample",),
        *,
        provider: str | None = None,
        evaluator: str | None = None,
        threshold: float = 0.5,
        tries: int = 3,
        explore: float = 0.05,
        reload_every: float | None = None,
        seed: int | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._actions = list(dict.fromkeys([actions] if isinstance(actions, str) else actions))
        if not self._actions or not all(map(_is_action, self._actions)):
            raise UsageError(
                "bad_option", f"actions must be names such as 'resample', and are {self._actions}."
            )
        versions: dict[str, str] = {}
        for field, given in (("provider", provider), ("evaluator", evaluator)):
            name, version = Versioned.parse(text(given)) if given else (None, None)
            versions |= {key: value for key, value in ((field, name), (f"{field}_version", version)) if value}
        self._versions = rows.members_of(versions)
        self._threshold, self._explore = (
            number("threshold", threshold, 0, 1),
            number("explore", explore, 0, 1),
        )
        self._tries = int(number("tries", tries))
        every = None if reload_every is None else number("reload_every", reload_every)
        super().__init__(log, _Source(policy, self._actions, versions, every), clock)
        # The system's randomness has no state for a fork or a restored snapshot to repeat.
        self._random = random.SystemRandom() if seed is None else random.Random(seed)
        self._pictures = Path(log).absolute() / PICTURES

    def start(
        self,
        report: Report,
        *,
        image: Image = None,
        cost: float | None = None,
        prompt: str | None = None,
        fields: Mapping[str, object] | None = None,
    ) -> "Episode":
        """Log the first picture and the judge's report on it. The episode's `action` says what to do next.

        A report is a score, True or False, a name such as "blurry", or None if the judge failed. An image is a
        URL, a path, or bytes, which are saved beside the log. `fields` are logged, and may name the situation.
        """
        policy, members = self._source.current(), self._versions
        node = policy.pooled
        if fields:
            values = {name: text(value) for name, value in fields.items() if value is not None}
            by_name = {_checked_name(name): value for name, value in values.items()}
            if len(by_name) < len(values):
                raise UsageError(
                    "bad_value", f"Two of the fields differ only in case or spacing: {listed(values)}."
                )
            node = policy.situations.get(by_name.get(policy.field, ""), node)
            kept, rest = self._keys.divided(values)
            members += rows.members_of(kept | ({rows.UNLISTED_FIELDS: rows.to_json(rest)} if rest else {}))
        if node and self._random.random() < self._explore:
            node = None
        members += f',"policy_version":{quoted(policy.version if node else AT_RANDOM)}'
        if prompt:
            members += f',"prompt":{quoted(str(prompt))}'
        episode = Episode(self, node, members)
        episode.record(report, image=image, cost=cost)
        return episode

    def _named(self, report: Report) -> str:
        if report is None:
            return NO_SCORE
        if isinstance(report, bool):
            return PASS if report else FAIL
        if not isinstance(report, str):
            return PASS if number("A score", report, 0, 1) >= self._threshold else FAIL
        if not rows.is_name(name := report.strip()):
            raise UsageError("bad_value", f"{report!r} cannot name a report. Give None if there is none.")
        return name

    def _address(self, image: bytes | Place) -> str | None:
        if isinstance(image, str | os.PathLike):
            address = os.fspath(image)
            is_path = "://" not in address and not address.startswith(("data:", "sha256:"))
            return os.path.abspath(address) if is_path else address  # noqa: PTH100 (it is on the path of each step)
        if not isinstance(image, bytes | bytearray | memoryview):
            raise UsageError(
                "bad_value", f"image must be bytes, a path or a URL, not {type(image).__name__}."
            )
        name, partial = hashlib.sha256(image).hexdigest(), self._pictures / f"{os.urandom(8).hex()}.tmp"
        try:
            self._pictures.mkdir(parents=True, exist_ok=True)
            partial.write_bytes(image)
            partial.replace(self._pictures / name)
        except OSError as error:
            with suppress(OSError):
                partial.unlink()
            self._reports.warn("picture", f"Cannot save a picture in {self._pictures}: {error.strerror}.")
            return None
        return f"{PICTURES}/{name}"


class Episode:
    """The repairs of one picture. It keeps the policy that it began with.

    `action` is what to do next, or None to stop and use the last picture. `report` is that picture's.
    """

    __slots__ = ("_loop", "_members", "_node", "action", "id", "report", "steps")

    def __init__(self, loop: RepairLoop, node: _Node | None, members: str) -> None:
        self.id, self.steps, self.report = os.urandom(16).hex(), 0, NO_SCORE
        self.action: str | None = FIRST_LOOK
        self._loop, self._node = loop, node
        self._members = f',"episode_id":"{self.id}","fixture_id":"{self.id}"{members}'

    def record(self, report: Report, *, image: Image = None, cost: float | None = None) -> None:
        """Log what came of `action`, and choose the next. `cost` is the whole step's, with the judge's part."""
        if self.action is None:
            raise UsageError("episode_over", "This episode has stopped. Begin another with start().")
        loop = self._loop
        report = loop._named(report)
        members = f',"step":{self.steps},"action":{quoted(self.action)},"report":{quoted(report)}'
        members += ',"probe":false' if self.steps else ',"probe":true'
        if cost is not None:
            members += f',"cost":{number("cost", cost)!r}'
        if image is not None and (address := loop._address(image)):
            members += f',"image":{quoted(address)}'
        now = rows.timestamp(loop._clock())
        line = rows.line(f'"id":"{self.id}-{self.steps}","time":"{now}"{members}{self._members}')
        loop._log.writer.append(line, now[:10])
        # After a report that the policy has never seen, the episode goes on at random.
        self._node = self._node and self._node.next.get(report)
        if self._node:
            self.action = self._node.action
        else:
            is_over = report == PASS or self.steps >= loop._tries
            self.action = None if is_over else loop._random.choice(loop._actions)
        self.report, self.steps = report, self.steps + 1


def _is_action(name: object) -> bool:
    return isinstance(name, str) and name == name.strip() and name != "stop" and rows.is_name(name)


@lru_cache(maxsize=1024)
def _checked_name(name: str) -> str:
    if not isinstance(name, str) or not loose(name):
        raise UsageError("bad_value", f"A field's name must be text, and {name!r} is not.")
    if field_named(INJECTION, name.partition(".")[0]) or loose(name) in _TAKEN:
        raise UsageError(
            "bad_value", f"The field '{name}' has a meaning in a gvss log. Give yours another name."
        )
    return loose(name)
