"""Applies the chosen evaluator, and the rule for unknown rewards, to the selected records."""

from gvss_cli.core.errors import NoEvidenceError
from gvss_cli.core.event_settings import EVENTS, EXAMPLE
from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Missing, Traffic
from gvss_cli.core.results import Notes
from gvss_cli.core.text import counted, listed
from gvss_cli.evidence.selection import instruments, weights
from gvss_cli.evidence.selection.survey import Order, Stratum, Survey
from gvss_cli.evidence.selection.unit import Unit
from gvss_cli.store.events import EventRewards, event_names
from gvss_cli.store.fields import keys_of
from gvss_cli.store.schema import EXTRA, OUTCOME, ROUTING
from gvss_cli.store.sql_text import all_of
from gvss_cli.store.views import has_sparse_outcomes, stored_view


def unknown_reward_advice(survey: Survey, strata: list[Stratum]) -> str:
    events = survey.records.events
    if events and survey.by_events and any(stratum.traffic in events.traffic for stratum in strata):
        return (
            "A request with no event gets `otherwise` only if it has an id and a time, and the ingested events "
            f"reach {events.settings.within} past that time. Ingest later events, or read the requests with "
            "--map id=COLUMN --map time=COLUMN."
        )
    if not any(stratum.evaluator for stratum in survey.strata):
        if events and not events.traffic:
            return f"No event counts. {_unknown_names(events) or _uncounted(events)}"
        if not events and (names := event_names(survey.records)):
            return f"Give the logged events ({listed(names)}) their worth in gvss.toml, as in {EXAMPLE}."
        unread = keys_of(survey.records.snapshot, ROUTING, EXTRA)
        mapping = (
            f" If a column holds them, read it with --map reward=COLUMN: {listed(unread, most=12)}."
            * bool(unread)
        )
        return f"No record has a score. Log `reward`, or send it later as an outcome record.{mapping}"
    if survey.scoring.missing is Missing.RANDOM:
        return (
            "--missing random needs scores in every cell, and for the same share of each version's calls. Log "
            "failure_status on calls that failed, or rating_probability if scores are sampled."
        )
    if all(stratum.traffic == Traffic.SUITE for stratum in strata):
        return "Fill in the blank scores, or use --missing random if they are blank by chance."
    return (
        f"{_wait(survey)} if scores come late, log rating_probability if they are sampled, "
        "or use --missing random if the scored calls are typical."
    )


def warn_of_events(survey: Survey, strata: list[Stratum], notes: Notes) -> None:
    records, events = survey.records, survey.records.events
    is_used = survey.by_events and any(s.evaluator and s.evaluator.name == EVENTS for s in strata)
    if not events or (events.traffic and not is_used):
        return
    if unknown := _unknown_names(events):
        worth, otherwise = events.settings.worth, events.settings.otherwise
        if is_used and all(worth.get(name, otherwise) == otherwise for name in events.names):
            raise NoEvidenceError("unknown_events", f"{unknown} So every request would score {otherwise:g}.")
        notes.warn("unknown_events", unknown)
    if 2 * (events.unmatched + events.late + events.early) > sum(
        events.names.get(name, 0) for name in events.settings.worth
    ):
        notes.warn("events_not_counted", _uncounted(events))
    own = f"FROM {stored_view(ROUTING)} WHERE reward IS NOT NULL AND traffic IS DISTINCT FROM 'suite' LIMIT 1"
    if is_used and (records.has(OUTCOME, "reward") or records.rows_once(own)):
        notes.warn(
            "other_evaluators",
            "Rewards come from [events], and not from the logged scores. To use those, name their evaluator with "
            "--evaluator, or remove [events] from gvss.toml.",
        )


def _unknown_names(events: EventRewards) -> str:
    """A sentence on the names in [events] that may be misspelt, or an empty one."""
    absent = [name for name in events.settings.worth if name not in events.names]
    others = [name for name in events.names if name not in events.settings.worth]
    if not (absent and others):
        return ""
    return f"[events] names {listed(absent)}, which no outcome has, and gives no reward to {listed(others)}."


def _uncounted(events: EventRewards) -> str:
    early = f" {events.early:,} are dated before their request." if events.early else ""
    return (
        f"Of the events with a reward, {events.unmatched:,} match no request's id, and {events.late:,} came more "
        f"than {events.settings.within} after their request.{early} Check the ids, the time zones and `within`."
    )


def _wait(survey: Survey) -> str:
    is_given = survey.scoring.settled_before and not survey.scoring.is_settle_default
    return "Wait longer" if is_given else "Use --settle 48h"


class ScoreWeights:
    def __init__(
        self,
        survey: Survey,
        strata: list[Stratum],
        evaluators: list[Versioned],
        suite: bool,
        rescored: bool,
        unit: Unit | None,
    ) -> None:
        self.strata, self._unit = strata, unit
        self._survey, self._evaluators, self._suite, self._rescored = survey, evaluators, suite, rescored
        self._foreign = [s for s in strata if s.evaluator and s.evaluator not in evaluators]

    def relation(self, scope: str, notes: Notes) -> tuple[str, bool, bool, bool]:
        """The relation with `weight`, and the three flags of a Selection."""
        survey, at_random = self._survey, self._survey.scoring.missing is Missing.RANDOM
        is_foreign = "false"
        if self._foreign:
            self._warn_of_other_evaluators(notes)
            is_foreign = f"(_evaluated AND NOT {instruments.evaluator_sql(self._evaluators)})"
            scope = (
                scope if self._suite else f"{scope} AND {self._evaluators_period(scope, is_foreign, notes)}"
            )
        scored = f"""(
            SELECT * REPLACE (CASE WHEN {is_foreign} THEN NULL ELSE score END AS score)
            FROM {survey.relation} WHERE {scope}
        )"""
        explained = weights.sampled_actions(self.strata, self._evaluators)
        sampled = sorted((action for action in explained if explained[action]), key=Versioned.sort_key)
        if survey.scoring.is_sample:
            notes.exclude("unscored", sum(s.unscored for s in self.strata))
            return weights.sample_sql(scored, sampled), True, True, False
        unexplained = [stratum for stratum in self.strata if stratum.action not in sampled]
        unscored = sum(stratum.unscored for stratum in unexplained)
        foreign = sum(s.n for s in self._foreign if s.action not in sampled)
        # Evaluators named on the requests split the traffic, so one's records can stand for another's. An evaluator
        # that scores later may have picked its records, so they cannot.
        stands_in = bool(unscored + foreign) if at_random else bool(foreign) and not self._rescored
        unknown, skipped, table, relation = unscored + foreign, 0, None, scored
        if stands_in:
            stood_for = "true" if at_random else is_foreign
            excess = weights.excess_blanks_sql(survey, scored, unexplained, self._evaluators, self._unit)
            relation = f"(SELECT *, {stood_for} AND NOT {excess or 'false'} AS _stood_for FROM {scored})"
            totals = None if excess else self.totals(scope)
            table = survey.records.table(weights.stand_in_sql(totals or relation, is_summed=bool(totals)))
        is_marked = (
            bool(sampled) and not (at_random or self._foreign) and weights.marks_the_sample(survey, scored)
        )
        weighted = weights.weighted_sql(relation, sampled, table, is_marked=is_marked)
        if table and not sampled:
            unknown, skipped = survey.records.rows(weights.stood_for_sql(table))[0]
            if not unknown and has_sparse_outcomes(survey.records.snapshot):
                weighted = weights.scored_apart_sql(relation, table)
        elif sampled or foreign:
            counts = f"SELECT count_if(score IS NULL AND weight > 0), count_if(weight = 0) FROM {weighted}"
            unknown, skipped = survey.records.rows(counts)[0]
        notes.exclude("unscored" if at_random or sampled else "other_evaluator", skipped or 0)
        self._warn_of_unscored(notes, unknown or 0, explained)
        return weighted, bool(sampled) or stands_in, bool(sampled) or (at_random and stands_in), bool(unknown)

    def totals(self, scope: str) -> str | None:
        """The survey's totals by cell, or None if another evaluator's scores were set aside since."""
        is_whole = self._survey.by_cell and not self._foreign
        return f"(FROM {self._survey.totals} WHERE {scope})" if is_whole else None

    def _evaluators_period(self, scope: str, is_foreign: str, notes: Notes) -> str:
        """SQL for the period in which the evaluator ran. Failures outside it belong with another's records."""
        order = Order.of(self.strata)
        own = [stratum for stratum in self.strata if stratum.evaluator in self._evaluators]
        if not own:
            return "true"
        (first, last), (other_first, other_last) = order.span(own), order.span(self._foreign)
        period = all_of(
            [f"{order.sql} >= {first}"] * (other_first < first)
            + [f"{order.sql} <= {last}"] * (other_last > last)
        )
        rows = self._survey.records.rows(f"""
            SELECT provider, provider_version, count_if(NOT ({period})), count_if({period})
            FROM {self._survey.relation} WHERE {scope} GROUP BY ALL
        """)
        notes.exclude("other_evaluator", sum(row[2] for row in rows))
        remaining = {Versioned(*row[:2]) for row in rows if row[3]}
        self.strata = [stratum for stratum in self.strata if stratum.action in remaining]
        return period

    def _warn_of_other_evaluators(self, notes: Notes) -> None:
        others = sorted({instruments.evaluator_label(s.evaluator) for s in self._foreign if s.evaluator})
        used = listed(map(instruments.evaluator_label, self._evaluators))
        notes.warn(
            "other_evaluators",
            f"Scores come from the evaluator {used}, and not from {listed(others)}. Choose with --evaluator, "
            "or use --pool-versions if they score alike.",
        )

    def _warn_of_unscored(self, notes: Notes, unknown: int, explained: dict[Versioned, bool]) -> None:
        at_random = self._survey.scoring.missing is Missing.RANDOM
        if at_random:
            notes.warn(
                "missing_at_random",
                "Under --missing random, the answer assumes that the scored calls are a random share of those "
                "that worked, within each cell and version.",
            )
        if doubted := sorted(str(action) for action in explained if not explained[action]):
            notes.warn(
                "rating_probability_unused",
                f"rating_probability is not used for {listed(doubted)}: some scored records lack it, or it "
                f"does not match the share that was scored. {_wait(self._survey)} if scores are still arriving.",
            )
        if unknown:
            ways_out = unknown_reward_advice(self._survey, self.strata)
            notes.warn(
                "unknown_rewards",
                f"The {self._survey.reward.name} is unknown in {counted(unknown, 'record')}, and counts as the "
                f"worst case for each bound; more such records will not narrow that. {ways_out}",
            )
