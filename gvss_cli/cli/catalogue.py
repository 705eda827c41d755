"""The commands. Each is a function of the API, which is imported only when it is run, so that --help is quick."""

from collections.abc import Sequence
from dataclasses import dataclass

START, ROUTING, MODELS, DIAGNOSIS = "Start here", "Routing", "Models", "Diagnosis"
TOOLS, STORE = "Tools", "The store's upkeep"
MODELS_SUMMARY = "List, show, compare and export fitted models."


@dataclass(frozen=True)
class Command:
    # Its module under gvss_cli, and its name there.
    function: str
    panel: str
    summary: str
    example: str = ""
    # Whether it takes --junit, --summary, --prometheus and --webhook.
    is_monitor: bool = False
    uses_store: bool = True
    # Where there are many options, the few that its help shows first.
    common: tuple[str, ...] = ()


COMMANDS = {
    "run": Command(
        "api.run.run",
        START,
        "Run prompts on models, judge the pictures, and say whether the new model is safe to ship.",
        "prompts.txt --model old=openai/gpt-image-1.5 --model new=openai/gpt-image-2 --judge openai/gpt-4o",
        is_monitor=True,
        common=("model", "judge", "budget", "dry_run", "repeats", "stop", "fresh", "margin", "html"),
    ),
    "drift-test": Command(
        "api.drift_test.drift_test",
        START,
        "Is the new version safe to ship? Exits 0 on a pass, 1 on a fail, 3 when it cannot tell.",
        "flux@1.0 flux@1.1 --critical typography",
        is_monitor=True,
        common=("baseline", "candidate", "file", "metric", "margin", "critical", "explore", "html", "scan"),
    ),
    "rank": Command(
        "api.rank.rank",
        START,
        "Which model is best, and which is the cheapest that is as good?",
        "--file scores.csv --price flux=0.04",
        common=("file", "votes", "price", "by", "margin", "html"),
    ),
    "savings": Command(
        "api.savings.savings",
        START,
        "What is the cheapest way to route that is proven as good, and what does it save?",
        "--volume 2000000 --publish policy.json",
        common=("file", "price", "volume", "margin", "against", "publish", "html"),
    ),
    "review": Command(
        "api.review.review",
        START,
        "Write a page on which people vote on pictures, or label them.",
        "--baseline old/ --candidate new/",
        common=("baseline", "candidate", "label", "prompts", "out"),
    ),
    "ingest": Command(
        "api.ingest.ingest",
        START,
        "Append logs to the store: JSON, CSV, Parquet or workbooks. Ingesting twice adds nothing.",
        "export.csv --map provider=Model --dry-run",
        common=("dry_run", "map", "set", "from_", "quarantine", "growing"),
    ),
    "report": Command(
        "api.report.report",
        START,
        "Put every answer on one HTML page, which needs no network.",
        "--since 30d --out report.html",
        common=("out", "title", "since"),
    ),
    "demo": Command(
        "cli.demo.demo",
        START,
        "Watch the main commands at work on simulated logs.",
        "--keep demo",
        uses_store=False,
    ),
    "audit": Command(
        "api.audit.audit",
        ROUTING,
        "Can these logs be trusted for comparing providers?",
        "--since 30d --fail-on warning",
        is_monitor=True,
        common=("since", "fail_on"),
    ),
    "capability": Command(
        "api.capability.capability",
        ROUTING,
        "Who is best where?",
        "--max-cost 0.05",
        common=("by", "metric", "max_cost", "since"),
    ),
    "ope": Command(
        "api.ope.ope",
        ROUTING,
        "What would another routing policy earn?",
        "--policy always:flux --policy new-router.json",
        is_monitor=True,
        common=("policy", "require_gain", "since"),
    ),
    "route": Command(
        "api.route.route",
        ROUTING,
        "Which provider now? Prints a routing record, to be ingested once it has an outcome.",
        "--cell typography",
    ),
    "cells": Command(
        "api.cells.cells",
        ROUTING,
        "What is in each cell, and is routing by cell worth it?",
        "--since 30d",
        common=("since",),
    ),
    "coverage": Command(
        "api.coverage.coverage",
        ROUTING,
        "Where is there evidence, and where none?",
        "--since 7d",
        common=("since",),
    ),
    "fallback": Command("api.jobs.fallback", ROUTING, "Is B worth trying after A failed?", "--loss 0.5"),
    "attribute": Command(
        "api.jobs.attribute",
        ROUTING,
        "Which path, and which stage, earned the reward?",
        "--where task_cell=portrait",
        common=("since", "where"),
    ),
    "fit": Command(
        "api.fit.fit",
        MODELS,
        "Fit models, and keep them as immutable, hashed artifacts.",
        "capability --since 30d",
        common=("since", "publish", "situation", "name"),
    ),
    "stale": Command(
        "api.stale.stale",
        MODELS,
        "Do the fitted models still hold?",
        "--max-age 30d --max-silence 24h --quiet",
        is_monitor=True,
        common=("max_age", "max_silence", "current"),
    ),
    "plan": Command(
        "api.plan.plan",
        MODELS,
        "Where should the next samples go, and how many prompts does the gate need?",
        "routing --budget 500",
        common=("budget", "margin", "cost"),
    ),
    "models list": Command(
        "api.models.list_models", MODELS, "Every model in the store, oldest first, with its parent."
    ),
    "models show": Command("api.models.show", MODELS, "One model's tables and lineage.", "capability-3f2a"),
    "models diff": Command(
        "api.models.diff",
        MODELS,
        "What changed between two models of one kind.",
        "capability-3f2a capability-91c0",
    ),
    "models export": Command(
        "api.models.export",
        MODELS,
        "A model as a file for other programs.",
        "diagnostic-3f2a --to pomdp --out repair.pomdp",
    ),
    "inject": Command(
        "api.inject.inject",
        DIAGNOSIS,
        "Break a run's pictures on purpose, and find which faults a judge is blind to.",
        "--judge openai/gpt-4o --budget 5",
        common=("judge", "budget", "prompts", "model", "fault"),
    ),
    "diagnose": Command(
        "api.diagnosis.diagnose",
        DIAGNOSIS,
        "What is probably wrong with this image?",
        "model.json evaluate=artifact resample=pass",
    ),
    "control": Command(
        "api.diagnosis.control",
        DIAGNOSIS,
        "What should the repair loop do, and what can it cost at worst?",
        "model.json --horizon 4 --robust",
    ),
    "transfer": Command(
        "api.transfer.transfer", DIAGNOSIS, "Do injected failures look like real ones?", "--loss 10"
    ),
    "init": Command(
        "api.init.init", TOOLS, "Write a commented gvss.toml from what the store holds.", "--out -"
    ),
    "sql": Command(
        "api.sql.sql",
        TOOLS,
        "Query the tables routing, injection, outcome and quarantine.",
        '"SELECT provider, count(*) FROM routing GROUP BY ALL"',
    ),
    "schema": Command(
        "api.schema.schema",
        TOOLS,
        "Print the JSON Schema of a record, a model artifact or a command's result.",
        "routing",
        uses_store=False,
    ),
    "simulate": Command(
        "api.simulate.simulate",
        TOOLS,
        "Write simulated logs from a world whose truth is known, with that truth beside them.",
        "easy-hard --out logs",
        uses_store=False,
    ),
    "status": Command(
        "api.status.status",
        STORE,
        "Show what is stored: records, providers and the latest commits.",
        "--commits 50",
    ),
    "retract": Command(
        "api.upkeep.retract",
        STORE,
        "Undo an ingest with a new commit, or erase one user's records.",
        "12",
    ),
    "compact": Command(
        "api.upkeep.compact", STORE, "Merge small files, so that queries run faster. No result changes."
    ),
    "purge": Command(
        "api.upkeep.purge",
        STORE,
        "Delete retracted records, and replaced and orphaned files, for good.",
        "--dry-run",
    ),
    "verify": Command(
        "api.upkeep.verify", STORE, "Check the hash of every commit, data file, model and picture."
    ),
    "repair": Command(
        "api.upkeep.repair",
        STORE,
        "Mend a damaged store, not images: set aside what is lost, and say what to ingest again.",
        "--dry-run",
    ),
}


def named_command(words: Sequence[str]) -> str | None:
    return next((name for name in COMMANDS if list(words[: name.count(" ") + 1]) == name.split()), None)
