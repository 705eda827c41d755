"""The records that an answer did not use, in words. JSON has their codes, under `excluded`."""

from collections.abc import Mapping

# Other providers' records are no surprise.
_NOT_ASKED_ABOUT = "not_compared"
_REASONS = {
    _NOT_ASKED_ABOUT: "of other providers or versions",
    "after_success": "from after their job had succeeded",
    "before_change": "from before a lasting change",
    "before_events": "from before the first ingested event",
    "broken_chain": "in jobs that lack an attempt",
    "contradictory_episode": "in episodes whose labels contradict each other",
    "disputed_label": "whose labels disagree",
    "duplicate": "that repeat another",
    "earlier": "from before a lasting change",
    "fitted_on": "that the policy was fitted on",
    "holdout": "held back to test the policy",
    "later_attempt": "from retries",
    "later_stage": "from later stages of a job",
    "no_first_stage": "in jobs that lack their first stage",
    "no_lineage": "with no job id",
    "no_next_label": "with no label after the action",
    "no_propensity": "with no propensity",
    "no_report": "with no report",
    "no_time": "with no time",
    "not_independent": "labelled by the evaluator itself",
    "other_encoder": "put into cells by another encoder",
    "other_evaluator": "scored by another evaluator",
    "other_evidence": "of another kind of evidence",
    "other_period": "from times when only one version ran",
    "other_run": "from other runs, other settings, or past where the run stopped",
    "other_traffic": "of another kind of traffic",
    "outside_time_range": "outside --since or --until",
    "outside_window": "older than --window",
    "provider_down": "from when a model was not on offer",
    "repeat_visit": "that revisit a state in one episode",
    "repeated_stage": "in jobs that have one stage twice",
    "unlabelled": "with no label",
    "unpaired_prompt": "whose prompt only one version ran",
    "unscored": "with no score",
    "unsettled": "too recent for their scores to have arrived",
    "where": "that do not match --where",
}


def left_out_sentence(excluded: Mapping[str, int], *, has_details: bool) -> str:
    counts = [
        f"{count:,} {_REASONS.get(reason) or f'skipped as {reason}'.replace('_', ' ')}"
        for reason, count in excluded.items()
        if has_details or reason != _NOT_ASKED_ABOUT
    ]
    return f"Records left out: {'; '.join(counts)}." if counts else ""
