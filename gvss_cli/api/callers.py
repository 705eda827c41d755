"""The options that name models and a judge, for `run` and `inject`."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from gvss_cli.api import values
from gvss_cli.api.operation import Option
from gvss_cli.api.options import PriceOptions
from gvss_cli.api.workspace import Given, Workspace
from gvss_cli.core.errors import UsageError, suggest
from gvss_cli.core.names import Versioned
from gvss_cli.core.settings import ModelSettings
from gvss_cli.ingest.prompt_lists import Prompt
from gvss_cli.running.budget import Budget

if TYPE_CHECKING:
    from gvss_cli.running.judges import Judge
    from gvss_cli.running.painters import Painter

Call = str | Callable[..., Any]
Models = Sequence[str] | Mapping[str, Call] | str
Progress = Callable[[str, float], None]

DEFAULT_BUDGET, DEFAULT_CONCURRENCY = 10.0, 8


class CallOptions(PriceOptions, total=False):
    judge: Annotated[Call | None, Option("A vision model as VENDOR/MODEL, or python:FILE:FUNCTION.", "JUDGE")]
    budget: Annotated[
        float | None,
        Option("The most that this command may spend; 10 by default.", "DOLLARS", least=0, most=1e9),
    ]
    concurrency: Annotated[int | None, Option("Calls at once; 8 by default.", "N", least=1, most=1000)]
    dry_run: Annotated[bool, Option("Give the calls and their cost, and make none.")]


def budget_of(options: Given) -> Budget:
    return Budget(float(options.get("budget", DEFAULT_BUDGET)))


def callers(
    store: Workspace,
    models: Models | None,
    options: Given,
    prompts: list[Prompt] | None,
    asks: Mapping[str, str],
) -> tuple[list["Painter"], "Judge | None"]:
    """The models and the judge that the options name, each with its settings and its price."""
    from gvss_cli.running.functions import Functions
    from gvss_cli.running.judges import judge_of
    from gvss_cli.running.painters import painter_of

    declared, prices, functions = store.settings.models, store.prices(options), Functions()
    named, priced = _named_calls(models), set[str]()

    def described(
        name: str, call: Call | None, *other_names: str
    ) -> tuple[str, Call, ModelSettings, float | None]:
        names, own = (name, *other_names), declared.get(name, ModelSettings())
        priced.update(names)
        if not (call := call or own.call or (name if {"/", ":"} & set(name) else None)):
            known = suggest(name, (key for key, entry in declared.items() if entry.call))
            raise UsageError("bad_option", f"Say how to call {name}: {name}=CALL, or under [models]. {known}")
        return name, call, own, next((prices[key] for key in names if key in prices), None)

    painters = [
        painter_of(*described(name, call, Versioned.parse(name).name), prompts, functions)
        for name, call in named
    ]
    judge = None
    if asked := options.get("judge"):
        name, call = (asked, None) if isinstance(asked, str) else (getattr(asked, "__name__", "judge"), asked)
        if isinstance(asked, str) and "=" in asked:
            ((name, call),) = values.assignments(asked, "--judge")
        has_own = any(prompt.question for prompt in prompts or ())
        about = described(name, call, "judge", name.rpartition(":")[2])
        judge = judge_of(*about, asks, functions, has_own_questions=has_own)
    elif asks:
        raise UsageError("bad_option", "--ask needs a judge. Add --judge VENDOR/MODEL.")
    for name, _ in values.amounts(options.get("price"), "--price"):
        if name not in priced:
            raise UsageError(
                "bad_option", f"--price names '{name}', which is not called. {suggest(name, priced)}"
            )
    return painters, judge


def _named_calls(models: Models | None) -> list[tuple[str, Call | None]]:
    if isinstance(models, Mapping):
        return list(models.items())
    named: list[tuple[str, Call | None]] = []
    items: Sequence[Call] = [models] if isinstance(models, str) or callable(models) else models or ()
    for item in items:
        if callable(item):
            named.append((getattr(item, "__name__", "model"), item))
        elif "=" in item:
            named += values.assignments(item, "--model")
        else:
            is_local = item.startswith(("python:", "folder:"))
            named.append((Path(item.rpartition(":")[2]).name, item) if is_local else (item, None))
    names = [name for name, _ in named]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise UsageError(
            "same_version", f"Two models are named {twice}. Give each its own: {twice}@1 and {twice}@2."
        )
    return named
