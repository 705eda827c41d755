"""The fields of each kind of record, as they are stored."""

import re
from collections.abc import Iterable

ROUTING, INJECTION, OUTCOME, QUARANTINE = "routing", "injection", "outcome", "quarantine"
RECORD_KINDS = (ROUTING, INJECTION, OUTCOME)
TABLES = (*RECORD_KINDS, QUARANTINE)

TEXT, NUMBER, INTEGER, BOOLEAN, TIME = "VARCHAR", "DOUBLE", "INTEGER", "BOOLEAN", "TIMESTAMP"
SCORES, EXTRAS = "MAP(VARCHAR, DOUBLE)", "MAP(VARCHAR, VARCHAR)"


def _text(names: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), TEXT)


_RESULTS = {
    "reward": NUMBER,
    "quality_metrics": SCORES,
    "cost": NUMBER,
    "latency": NUMBER,
    "failure_status": TEXT,
    "accepted": BOOLEAN,
    "human_review": BOOLEAN,
    **_text("evaluator evaluator_version"),
}

FIELDS: dict[str, dict[str, str]] = {
    ROUTING: {
        "id": TEXT,
        "time": TIME,
        **_text("task_cell task_context prompt_id provider provider_version"),
        "propensity": NUMBER,
        **_text("probabilities policy_version traffic"),
        **_RESULTS,
        "rating_probability": NUMBER,
        **_text("encoder_version lineage_id"),
        "attempt": INTEGER,
        "stage": INTEGER,
    },
    INJECTION: {
        "id": TEXT,
        "time": TIME,
        "episode_id": TEXT,
        "step": INTEGER,
        **_text("failure_label next_label action report label_source synthetic_or_real"),
        **_text("injection_mechanism fixture_id"),
        "cost": NUMBER,
        **_text("provider provider_version generator_version model_hash adapters compiler_version"),
        **_text("evaluator evaluator_version search_policy runtime_version"),
    },
    OUTCOME: {"id": TEXT, "time": TIME, "routing_id": TEXT, **_RESULTS, "rater": TEXT},
    QUARANTINE: {"file": TEXT, "line": "BIGINT", **_text("field reason text")},
}

# What an outcome can change in its request.
OUTCOME_FIELDS = tuple(_RESULTS)

ALIASES: dict[str, dict[str, str]] = {
    ROUTING: {
        "provider_selected": "provider",
        "selection_probability": "propensity",
        "routing_policy_version": "policy_version",
        "final_acceptance": "accepted",
    },
    INJECTION: {"injection_id": "id"},
    OUTCOME: {"final_acceptance": "accepted"},
    QUARANTINE: {},
}

# Fields that the schema does not name are kept as text, in this map.
EXTRA = "_extra"
# What a user did, on an outcome. It is stored among the extra fields, where every release has kept it.
EVENT = "event"

# `_source` and `_line` say which of a commit's files a row came from, and where. A writer cannot know its
# commit number while it writes, so `_commit` and `_seq` are NULL until a file is rewritten.
BOOKKEEPING = {
    EXTRA: EXTRAS,
    "_draw": "UBIGINT",
    "_source": INTEGER,
    "_line": "BIGINT",
    "_commit": "BIGINT",
    "_seq": "BIGINT",
}

TRAFFIC = ("production", "calibration", "suite")
INDEPENDENT_LABEL_SOURCES = ("injection", "benchmark", "human", "ablation", "adjudication")
LABEL_SOURCES = (*INDEPENDENT_LABEL_SOURCES, "model", "evaluator")
EVIDENCE = ("synthetic", "real")
CHOICES = {"traffic": TRAFFIC, "label_source": LABEL_SOURCES, "synthetic_or_real": EVIDENCE}
LEAST = {"cost": 0, "latency": 0, "step": 0, "attempt": 1, "stage": 1}
# Where a failed call is counted when its log does not say who was called.
UNKNOWN_PROVIDER = "unknown"
# SQL for the fields that have a value when none is logged.
ROUTING_DEFAULTS = {"task_cell": "coalesce(task_cell, 'all')", "traffic": "coalesce(traffic, 'production')"}
# How spreadsheets, databases and data frames write "no value".
NO_VALUE = ("null", "na", "n/a", "#n/a", "<na>", "-", "\\n")
_SUCCESS = ("ok", "success", "succeeded", "successful", "complete", "completed", "done", "finished")
# The stop reasons that mean that a model finished its answer.
_ENDED = ("stop", "end_turn")
_NO_ERROR = ("none", "false", "f", "no", "n", "0", "nan", "{}", "[]")
# A pattern for a failure_status in lower case. Data frames write 200 as 200.0, and servers as 200 OK.
WORKED = "|".join(
    [*map(re.escape, (*_SUCCESS, *_ENDED, *_NO_ERROR, *NO_VALUE)), r"0[.,]0+|2\d\d([.,]0+| .*)?"]
)
TRUE_WORDS = ("true", "t", "yes", "y", "on", "pass", "passed", "1", "1.0")
FALSE_WORDS = ("false", "f", "no", "n", "off", "fail", "failed", "0", "0.0")


def stored_columns(kind: str) -> dict[str, str]:
    return FIELDS[kind] | BOOKKEEPING


def loose(name: str) -> str:
    """A name without its case and spacing: `Task Cell`, `taskCell` and `task_cell` are one."""
    return "".join(name.split()).replace("_", "").replace("-", "").casefold()


def spelled_like(name: str, names: Iterable[str]) -> list[str]:
    return [other for other in names if loose(other) == loose(name)]


_BY_LOOSE_NAME = {
    kind: {loose(name): ALIASES[kind].get(name, name) for name in (*FIELDS[kind], *ALIASES[kind])}
    for kind in TABLES
}


def field_named(kind: str, name: str) -> str | None:
    """The field that a name or an alias stands for. `_id` is a database's own key, and not `id`."""
    return None if name.startswith("_") else _BY_LOOSE_NAME[kind].get(loose(name))
