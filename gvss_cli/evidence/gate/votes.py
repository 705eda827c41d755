"""Side-by-side votes as evidence like any other: each gives both versions a score on its prompt."""

import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches
from math import sqrt
from typing import NamedTuple

import numpy as np

from gvss_cli.core.errors import InputError, NoEvidenceError, UsageError, suggest
from gvss_cli.core.names import Pair
from gvss_cli.core.privacy import is_private
from gvss_cli.core.question import Filters
from gvss_cli.core.results import Cause, Notes
from gvss_cli.core.text import counted, listed
from gvss_cli.core.votes import (
    EVEN,
    HASH_A,
    HASH_B,
    MODEL_A,
    MODEL_B,
    VOTED_AT,
    VOTERS,
    VOTES,
    WINNER,
    Agreement,
    Scale,
    VoterRate,
    Votes,
    is_no_vote,
    is_number,
    left_shares,
    name_key,
    numbered_sides,
)
from gvss_cli.evidence.gate.doubts import Doubt
from gvss_cli.evidence.gate.vote_rows import shared_prompt_column, vote_rows
from gvss_cli.evidence.outputs import IMAGE, runs_sql
from gvss_cli.evidence.prompt_text import prompt_sql
from gvss_cli.evidence.selection.reward import FAILED, Reward
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.evidence.selection.survey import Survey, action_sql
from gvss_cli.ingest.batch import query
from gvss_cli.stats.sampling_checks import side_effect
from gvss_cli.store.fields import extra_sql, keys_of
from gvss_cli.store.records import Records
from gvss_cli.store.schema import EXTRA, FIELDS, ROUTING, loose, spelled_like
from gvss_cli.store.sql_text import literal
from gvss_cli.store.views import stored_view

# The most that one side is taken to add to a win rate, where the votes cannot show how much it does.
_SIDES_ADVANTAGE = 0.1
# How often voters who favour neither side are said to favour one.
_FALSE_ALARMS = 0.01
# A cell with no vote was passed over if more than this many were due there.
_VOTES_DUE = 7
_VOTERS_LISTED = 50
# Weights are evened out by voter and by side in turn, this many times.
_ROUNDS = 3

# Two versions' own records, from which votes get their prompts' cells, text and images.
Runs = tuple[Survey, Pair]


class _VoteShare(Reward):
    """Each version scores its share of a vote, so half of their difference is the win rate less one half."""

    def value(self, score: float) -> float:
        return float(score)


VOTE_SHARE = _VoteShare(VOTES, from_evaluator=False, scale=0.5)


class VotedPictures(NamedTuple):
    """Two pictures that were voted on, with the models as the votes spell them."""

    prompt_id: str
    left: str
    right: str
    left_hash: str
    right_hash: str


class VoteFiles:
    """Each record is a vote."""

    def __init__(self, records: Records, label: str, scale: Scale | None = None) -> None:
        self.records, self._label, self._scale = records, label, scale
        if not records.count(ROUTING):
            raise NoEvidenceError("no_votes", f"{label} holds no votes.")
        self._extras = keys_of(records.snapshot, ROUTING, EXTRA)
        self._votes = vote_rows(records, label)
        self._kinds = records.rows(f"""
            SELECT _left, _right, _winner, count(*), min(_record), min(_record) FILTER (prompt_id IS NULL),
                   count(prompt_id)
            FROM {self._votes} GROUP BY ALL ORDER BY 5, 1, 2
        """)
        self._is_outdated = "false"
        self.has_prompts = any(kind[-1] for kind in self._kinds)
        self.models = sorted({name for kind in self._kinds for name in kind[:2] if name})

    def spellings(self, names: Sequence[Sequence[str]]) -> list[list[str]]:
        """How the votes spell the baseline and the candidate, each of which may go by several names."""
        if len(names) != 2:
            raise UsageError(
                "bad_option",
                f"--votes needs two names, baseline first. The votes are on {listed(self.models)}.",
            )
        found = list(map(self._required, names))
        if set(found[0]) & set(found[1]):
            raise UsageError(
                "same_version", f"Both names mean {found[0][0]}. Name two versions, baseline first."
            )
        return found

    def pictures(self) -> list[VotedPictures]:
        """Those that the votes name by their hashes, as votes from the voting page do."""
        rows = self.records.rows(f"""
            SELECT DISTINCT prompt_id, _left, _right, _left_hash, _right_hash FROM {self._votes}
            WHERE prompt_id IS NOT NULL AND _left_hash IS NOT NULL AND _right_hash IS NOT NULL ORDER BY ALL
        """)
        return [VotedPictures(*row) for row in rows]

    def leave_out(self, outdated: Sequence[VotedPictures]) -> None:
        """Votes on these pictures will not count."""
        rows = ", ".join(f"({', '.join(map(literal, row))})" for row in outdated)
        self._is_outdated = f"(prompt_id, _left, _right, _left_hash, _right_hash) IN ({rows})"

    def among(self, names: Sequence[str], notes: Notes) -> tuple[list[str], str]:
        """These models, or with no names all of them; and a table in `records` of the votes between any two.

        The table has the routing fields; `_first` and `_second`, the places in the list of the models on the left
        and the right; `_share`, the first's share of the vote; and `_voter`.
        """
        uses = Counter[str]()
        for left, right, _, count, *_ in self._kinds:
            uses[left] += count
            uses[right] += count
        commonest = {
            spelling: min(own, key=lambda name: (-uses[name], name))
            for own in (self._required([name]) for name in names or self.models)
            for spelling in own
        }
        models = list(dict.fromkeys(commonest.values()))
        places = {spelling: models.index(model) for spelling, model in commonest.items()}
        return models, self._counted(self._shares(places, notes), notes)

    def as_scores(
        self, names: list[list[str]], pair: Pair, runs: Runs | None, fields: Sequence[str], notes: Notes
    ) -> Records:
        """The votes on the pair, as a record for each version. Of the votes' own columns, they keep `fields`."""
        self._note_near_names(names[0], names[1], notes)
        roles = dict.fromkeys(names[0], 0) | dict.fromkeys(names[1], 1)
        records, between = self.records, f"{names[0][0]} and {names[1][0]}"
        votes = f"""(
            SELECT * REPLACE (CASE WHEN _first = 1 THEN _share ELSE 1 - _share END AS _share),
                   _first AS _is_left
            FROM {self._counted(self._shares(roles, notes, between), notes)}
        )"""
        own = {
            spelled[0]: extra_sql(spelled) for name in fields if (spelled := spelled_like(name, self._extras))
        }
        own = {name: sql for name, sql in own.items() if loose(name) != "prompt"}
        source = f"{votes}, (VALUES (0), (1)) sides(_side)"
        cell = "task_cell"
        context = "NULL"
        prompt = "_prompt"
        keys: dict[str, set[str]] = {}
        if runs:
            known, carried = self._facts_of(runs, votes, [*own, "prompt", IMAGE], notes)
            # Each vote goes with one record of its prompt: of the same cell and version, where there is one.
            source = f"""(
                FROM (FROM {source}) LEFT JOIN {known} USING (prompt_id)
                QUALIFY row_number() OVER (
                    PARTITION BY _seq, _side ORDER BY _cell = task_cell DESC, _cell, _is_new = _side DESC, _place
                ) = 1
            )"""
            cell = "coalesce(nullif(_cell, 'all'), task_cell)"
            context = "_context"
            prompt = "coalesce(_text, _prompt)"
            own |= {name: f"_field{index}" for index, name in enumerate(carried)}
            keys["task_context"] = set(keys_of(runs[0].records.snapshot, ROUTING, "task_context"))
        if prompt_sql(records) or (runs and prompt_sql(runs[0].records)):
            own["prompt"] = prompt
        provider, version = (
            f"[{literal(old)}, {literal(new)}]::VARCHAR[]" for old, new in zip(*pair, strict=True)
        )
        extra = f"MAP([{', '.join(map(literal, own))}], [{', '.join(own.values())}])::MAP(VARCHAR, VARCHAR)"
        scores = f"""
            SELECT * REPLACE (
                ({provider})[_side + 1] AS provider, ({version})[_side + 1] AS provider_version, 'suite' AS traffic,
                abs(1 - _side - _share) AS reward, {cell} AS task_cell, {extra} AS {EXTRA},
                {context}::VARCHAR AS task_context, NULL::VARCHAR AS failure_status, 2 * _seq + _side AS _seq
            ) FROM {source}"""
        return records.recast(
            scores, {"provider", "provider_version", "prompt_id", "reward"}, keys | {EXTRA: set(own)}
        )

    def unread_fields(self) -> list[str]:
        """The votes' own columns that `as_scores` left out, but for those that make a vote."""
        read = keys_of(self.records.snapshot, ROUTING, EXTRA)
        taken = set(map(loose, (*read, MODEL_A, MODEL_B, WINNER, *VOTERS, VOTED_AT, HASH_A, HASH_B)))
        return [name for name in self._extras if loose(name) not in taken]

    def _required(self, aliases: Sequence[str]) -> list[str]:
        if found := [spelling for name in aliases for spelling in self._spellings_of(name)]:
            return found
        advice = suggest(aliases[0], self.models)
        raise NoEvidenceError("no_votes", f"No vote in {self._label} is on '{aliases[0]}'. {advice}")

    def _spellings_of(self, name: str) -> list[str]:
        """However it was typed, the nearest first. A provider stands for its version, if the votes have only one."""
        key = name_key(name)
        is_told_apart = any(a != b and name_key(a) == key == name_key(b) for a, b, *_ in self._kinds)
        if name in self.models and is_told_apart:
            return [name]
        found = [model for model in self.models if name_key(model) == key]
        versions = [model for model in self.models if name_key(model).startswith(f"{key}@")]
        found = found or (versions if len(set(map(name_key, versions))) == 1 else [])
        return sorted(found, key=lambda model: (model != name, len(model)))

    def _shares(self, names: Mapping[str, int], notes: Notes, between: str = "two models") -> str:
        """For each way in which a vote is written: its models' numbers in `names`, and the left one's share."""
        numbered, shares = numbered_sides({winner for _, _, winner, *_ in self._kinds}), []
        for left, right, winner, count, first, unnamed, _ in self._kinds:
            if is_no_vote(winner):
                notes.exclude("no_vote", count)
            elif not (left and right):
                raise self._bad_vote(first, f"{MODEL_B if left else MODEL_A} is empty. Name both models")
            elif left not in names or right not in names or names[left] == names[right]:
                notes.exclude("not_compared", count)
            elif unnamed is not None and self.has_prompts:
                raise self._bad_vote(unnamed, "prompt_id is missing. Give it, as the other votes do")
            elif not (readings := left_shares(winner, left, right, numbered, self._scale)):
                raise self._bad_vote(
                    first, f"the winner '{winner[:60]}' is not clear. {self._how_to_write(winner)}"
                )
            elif len(readings) > 1:
                fix = "Write left or right, or give the models longer names"
                raise self._bad_vote(first, f"the winner '{winner}' is a model's name, and a vote too. {fix}")
            else:
                row = left, right, winner, names[left], names[right], readings.pop()
                shares.append(f"({', '.join(map(literal, row))})")
        if not shares:
            raise NoEvidenceError("no_votes", f"{self._label} has no vote between {between}.")
        return f"(VALUES {', '.join(shares)}) read(_left, _right, _winner, _first, _second, _share)"

    def _how_to_write(self, winner: str) -> str:
        if not is_number(winner):
            return "Write a, b, tie or the winner's name, or leave it empty"
        if self._scale:
            return f"It is outside --range. If it means no vote, add --recode {WINNER}={winner}:skip"
        return (
            f"If it is a share of a win, add --range A:B, where A is a win for {MODEL_A} and B a win for {MODEL_B}, "
            "such as 1:2. Otherwise write a, b, tie or the winner's name"
        )

    def _note_near_names(self, old: list[str], new: list[str], notes: Notes) -> None:
        """A slip of the pen cannot be told from another model's name, so such votes are left out, and named."""
        counts = Counter[tuple[str, str]]()
        for left, right, _, count, *_ in self._kinds:
            for own, other in ((old, new), (new, old)):
                for name, rival in ((left, right), (right, left)):
                    if rival in other and name not in (*old, *new):
                        counts[name, own[0]] += count
        near = [key for key in counts if get_close_matches(name_key(key[0]), [name_key(key[1])])]
        if near := sorted(near, key=counts.__getitem__):
            votes = listed(f"{counted(counts[key], 'vote')} on '{key[0]}'" for key in near)
            slip, meant = near[0]
            fixes = " ".join(
                "--recode " + shlex.quote(f"{side}={slip}:{meant}") for side in (MODEL_A, MODEL_B)
            )
            notes.warn(
                "possible_misspelling",
                f"Left out, though the name is like one of the two compared: {votes}. If '{slip}' is "
                f"{meant}, correct it, or add {fixes}.",
            )

    def _note_lack_of_prompts(self, notes: Notes) -> None:
        if column := shared_prompt_column(self.records):
            raise InputError(
                "bad_vote",
                f"{self._label} has no prompt_id, and its votes share values of `{column}`. If that is the prompt, "
                f"add --map {shlex.quote(f'prompt_id={column}')}. If not, add --drop {shlex.quote(column)}.",
            )
        notes.warn(
            "no_prompt_ids",
            "The votes name no prompt, so each counts as a prompt of its own. If some share one, the interval is too "
            "narrow: read it with --map prompt_id=COLUMN.",
        )

    def _counted(self, shares: str, notes: Notes) -> str:
        """A file that begins with all of another adds only what is new. A named voter's last vote counts."""
        if not self.has_prompts:
            self._note_lack_of_prompts(notes)
        records = self.records
        placed = records.table(f"""
            SELECT * REPLACE (coalesce(prompt_id, 'vote ' || row_number() OVER (ORDER BY _seq)) AS prompt_id),
                   sum(hash(coalesce(prompt_id, _row::VARCHAR), task_cell, time, {EXTRA}))
                       OVER (PARTITION BY _source ORDER BY _seq) AS _digest,
                   count(*) OVER (PARTITION BY _source) AS _rows
            FROM (
                SELECT *, row_number() OVER (PARTITION BY _source ORDER BY _seq) AS _row
                FROM {self._votes} JOIN (SELECT _seq AS _record, _source FROM {stored_view(ROUTING)}) USING (_record)
            )
        """)
        read = f"(FROM {placed} JOIN {shares} USING (_left, _right, _winner))"
        notes.exclude(
            "other_pictures", records.rows(f"SELECT count(*) FROM {read} WHERE {self._is_outdated}")[0][0]
        )
        cast = f"(FROM {read} WHERE ({self._is_outdated}) IS NOT true)"
        votes = records.table(f"""
            SELECT * EXCLUDE (_repeated) FROM {cast} LEFT JOIN (
                SELECT later._source, max(_row) AS _repeated
                FROM {placed} later JOIN {placed} whole USING (_row, _digest)
                WHERE _row = whole._rows AND (whole._rows, whole._source) < (later._rows, later._source) GROUP BY 1
            ) USING (_source)
            WHERE _row > coalesce(_repeated, 0)
            QUALIFY _voter IS NULL OR 1 = row_number() OVER (
                PARTITION BY _voter, task_cell, prompt_id, _first, _second ORDER BY _voted_at DESC NULLS LAST, _seq DESC
            )
        """)
        notes.exclude(
            "duplicate", records.rows(f"SELECT count(*) - (SELECT count(*) FROM {votes}) FROM {cast}")[0][0]
        )
        return votes

    def _facts_of(self, runs: Runs, votes: str, taken: list[str], notes: Notes) -> tuple[str, list[str]]:
        """A table of what the runs say of each prompt that has a vote, and the names of its further fields."""
        records, (baseline, candidate) = runs[0].records, runs[1]
        extras = keys_of(records.snapshot, ROUTING, EXTRA)
        carried = sorted({spelled_like(name, extras)[0] for name in extras if not spelled_like(name, taken)})
        slots = "".join(
            f", {extra_sql(spelled_like(name, extras))} AS _field{i}" for i, name in enumerate(carried)
        )
        voted = self.records.relation(f"SELECT DISTINCT prompt_id FROM {votes}").to_arrow_table()
        facts = f"""
            SELECT prompt_id, task_cell AS _cell, {prompt_sql(records) or "NULL::VARCHAR"} AS _text, _seq AS _place,
                   task_context AS _context, {action_sql(candidate)}::INT AS _is_new {slots}
            FROM {runs_sql(*runs)} SEMI JOIN batch USING (prompt_id)
            QUALIFY row_number() OVER (PARTITION BY prompt_id, _cell, _is_new ORDER BY _seq) = 1"""
        self.records.connection.register("_facts", query(records, voted, facts))
        sql = f"SELECT DISTINCT prompt_id FROM {votes} ANTI JOIN _facts USING (prompt_id) ORDER BY 1"
        if self.has_prompts and (unknown := [prompt for (prompt,) in self.records.rows(sql)]):
            notes.warn(
                "unknown_prompts",
                f"The records of {baseline} and {candidate} lack {counted(len(unknown), 'prompt')} of the votes, such "
                f"as {listed(unknown[:3])}. Those votes count, but check that they are on these runs.",
            )
        return "_facts", carried

    def _bad_vote(self, place: int, fault: str) -> InputError:
        ((source, line),) = self.records.rows(
            f"SELECT _source, _line FROM {stored_view(ROUTING)} WHERE _seq = {place}"
        )
        files = {source.number: source.path for source in self.records.snapshot.sources}
        return InputError("bad_vote", f"{files.get(source) or self._label}, line {line}: {fault}.")


def weighed_votes(selection: Selection, pair: Pair, margin: float) -> tuple[Selection, Votes, list[Doubt]]:
    """Each prompt counts once; then each voter weighs the same, and each side. `margin` is on the win rate."""
    records, own = selection.records, f"(FROM {selection.relation} WHERE {action_sql(pair[1])})"
    unit = selection.unit and replace(selection.unit, splits_prompts=True)
    ((wins, ties, losses, voters),) = records.rows(f"""
        SELECT count_if(reward > {EVEN}), count_if(reward = {EVEN}), count_if(reward < {EVEN}),
               CASE WHEN count(_voter) THEN count(DISTINCT coalesce(_voter, '')) END FROM {own}
    """)
    sums = ", ".join(
        f"coalesce(sum({term}) FILTER (_is_left = {side}), 0)::DOUBLE"
        for term in ("1", "reward")
        for side in (1, 0)
    )
    by_prompt = np.array(
        [*records.arrays(f"SELECT {sums} FROM {own} GROUP BY task_cell, prompt_id").values()]
    )
    counts, prompts = by_prompt[:2].sum(axis=1), by_prompt.shape[1]
    # Evening out the sides throws away votes of the commoner one. With very few on the other, that costs too much.
    lean = float(abs(counts[0] - counts[1]) / counts.sum())
    is_even = lean < 1 and 1 / sqrt((1 - lean) * prompts) - 1 / sqrt(prompts) <= _SIDES_ADVANTAGE * lean
    prompt = "provider, provider_version, task_cell, prompt_id" + (f", {unit.sql}" if unit else "")
    # As units, voters count once in any case.
    evened = ["_voter"] if voters and not (unit and loose(unit.name) in map(loose, VOTERS)) else []
    evened += ["_is_left"] if is_even else []
    steps = [f"1 / count(*) OVER (PARTITION BY {prompt})"]
    steps += [
        f"weight / sum(weight) OVER (PARTITION BY provider, provider_version, {key})" for key in evened
    ] * _ROUNDS
    # A prompt weighs as much as its heaviest record, and the lightest prompt weighs 1.
    steps += [f"weight / max(weight) OVER (PARTITION BY {prompt}) * sum(weight) OVER (PARTITION BY {prompt})"]
    steps += ["weight / min(weight) OVER ()"]
    relation = selection.relation
    for step in steps:
        relation = f"(SELECT * REPLACE ({step} AS weight) FROM {relation})"
    weighed = replace(selection, relation=records.table(f"FROM {relation}"), unit=unit)
    doubts = list(_doubts_of_sides(by_prompt, 0.0 if is_even else lean, margin, str(pair[1])))
    tally = Votes(wins, ties, losses, voters)
    if voters:
        tally = replace(tally, by_voter=_rates(records, own), agreement=_agreement(records, own))
    return weighed, tally, doubts


def _rates(records: Records, votes: str) -> list[VoterRate]:
    rows = records.rows(f"""
        SELECT coalesce(_voter, '(no name)'), count_if(reward > {EVEN}), count_if(reward = {EVEN}),
               count_if(reward < {EVEN}), avg(reward)
        FROM {votes} GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT {_VOTERS_LISTED}
    """)
    # Results are passed on, so an e-mail address or an account's id stays out of them.
    return [
        VoterRate(f"(voter {place})" if is_private("", [name]) else name, *tally)
        for place, (name, *tally) in enumerate(rows, 1)
    ]


def _agreement(records: Records, votes: str) -> Agreement | None:
    """Krippendorff's alpha for the answers win, tie and loss. It allows for voters who skip prompts."""
    rows = records.rows(f"""
        SELECT sum(same), sum(same * (same - 1) / (voters - 1)), sum(same / voters) FROM (
            SELECT answer, count(*) AS same, sum(count(*)) OVER (PARTITION BY task_cell, prompt_id) AS voters FROM (
                SELECT task_cell, prompt_id, sign(avg(reward) - {EVEN}) AS answer
                FROM {votes} WHERE _voter IS NOT NULL GROUP BY task_cell, prompt_id, _voter
            ) GROUP BY task_cell, prompt_id, answer
        ) WHERE voters > 1 GROUP BY answer
    """)
    if not rows:
        return None
    counts, agreeing, prompts = np.array(rows, float).T
    total = counts.sum()
    share, by_chance = float(agreeing.sum() / total), float(counts @ (counts - 1) / (total * (total - 1)))
    alpha = (share - by_chance) / (1 - by_chance) if len(rows) > 1 else None
    return Agreement(round(prompts.sum()), share, by_chance, alpha)


def _doubts_of_sides(by_prompt: np.ndarray, lean: float, margin: float, candidate: str) -> Iterator[Doubt]:
    """Differences of scores are twice those of the win rate."""
    on_left, on_right = by_prompt[:2].sum(axis=1)
    if lean:
        side, share = MODEL_A if on_left > on_right else MODEL_B, (1 + lean) / 2
        reason = f"{candidate} is {side} in {share:.0%} of the votes, and a liking for that side would look the same"
        most = 2 * _SIDES_ADVANTAGE * lean
        yield Doubt(
            Cause.SIDES, reason, "Draw the sides at random, as 'gvss review' does.", bias=(most, most)
        )
    effect, chance = side_effect(by_prompt[:2], by_prompt[2:])
    if on_left and on_right and chance < _FALSE_ALARMS:
        # Votes that go by the side draw the rate toward a half, so a loss looks that much smaller.
        hidden = 2 * margin * abs(effect) / max(1 - abs(effect), margin / 2, 1e-9)
        side = "left" if effect > 0 else "right"
        reason = f"about {abs(effect):.0%} of the votes go to the {side} side whatever it shows"
        yield Doubt(Cause.SIDES, reason, "Check how the votes were collected.", bias=(hidden, 0.0))


def unvoted_prompts(runs: Runs, votes: Selection) -> Iterator[Doubt]:
    """Votes cannot stand for prompts on which only one version had an image, unless they have their share of those."""
    survey, pair = runs
    is_suite = set(pair) <= {stratum.action for stratum in survey.kept if stratum.traffic == "suite"}
    old, new = map(action_sql, pair)
    voted = votes.records.relation(f"SELECT DISTINCT prompt_id FROM {votes.relation}").to_arrow_table()
    sql = f"""
        SELECT avg(share_lost) - coalesce(avg(lost) FILTER (is_voted), 0) AS gap,
               2 * stddev_pop(lost) FILTER (is_voted) / sqrt(count_if(is_voted)) AS by_chance
        FROM (
            SELECT bool_or(prompt_id IN (SELECT prompt_id FROM batch)) AS is_voted,
                   bool_or({old} AND NOT {FAILED})::INT - bool_or({new} AND NOT {FAILED})::INT AS lost,
                   coalesce(avg({FAILED}::INT) FILTER ({new}), 1) - avg({FAILED}::INT) FILTER ({old}) AS share_lost
            FROM {runs_sql(survey, pair)} GROUP BY prompt_id HAVING bool_or({old}) AND ({is_suite} OR bool_or({new}))
        )"""
    lost, by_chance = (column[0].as_py() or 0.0 for column in query(survey.records, voted, sql).columns)
    # A cell may lack votes by chance only if few were due there.
    by_cell = f"""
        SELECT coalesce(sum(n) FILTER (voted = 0 AND n * rate > {_VOTES_DUE}) / sum(n), 0) FROM (
            SELECT count(DISTINCT prompt_id) AS n, count_if(prompt_id IN (SELECT prompt_id FROM batch)) AS voted,
                   (SELECT count(*) FROM batch) / sum(count(DISTINCT prompt_id)) OVER () AS rate
            FROM {runs_sql(survey, pair)} GROUP BY task_cell
        ) HAVING sum(voted) > 0"""
    for unvoted in filter(None, query(survey.records, voted, by_cell).column(0).to_pylist()):
        reason, remedy = (
            f"{unvoted:.0%} of the prompts are in cells that got no vote",
            "Draw the prompts at random.",
        )
        yield Doubt(Cause.NOT_RANDOM, reason, remedy, bias=(unvoted, unvoted))
    if abs(lost) > by_chance:
        lacking = pair[lost > 0]
        reason = f"{lacking} has no image for {abs(lost):.1%} more of the prompts, and the votes say nothing of those"
        remedy = f"Run {lacking} on the prompts that it lacks or failed, and vote on a new sample."
        yield Doubt(Cause.MISSING_PROMPTS, reason, remedy, bias=(max(lost, 0), max(-lost, 0)))


def run_filters(runs: Records, filters: Filters) -> Filters:
    """Those that the versions' own records can answer. Times are the votes' own."""
    return Filters(where=_known(runs, filters), pool_versions=filters.pool_versions, newest_pictures=True)


def vote_filters(votes: Records, filters: Filters, of_runs: Filters) -> Filters:
    """All but those that have chosen the runs' records, unless the votes' own columns can answer them too."""
    known = [item for item in _known(votes, filters) if not loose(item[0]).startswith("provider")]
    where = tuple(item for item in filters.where if item in known or item not in of_runs.where)
    return replace(filters, where=where, pool_versions=False)


def _known(records: Records, filters: Filters) -> tuple[tuple[str, str], ...]:
    def has(name: str) -> bool:
        with suppress(UsageError):
            column = records.field_sql(ROUTING, name)
            return column not in FIELDS[ROUTING] or records.has(ROUTING, column)
        return False

    return tuple(item for item in filters.where if has(item[0]))
