import math
from dataclasses import field, replace
from pathlib import Path
from typing import Annotated, Literal, Unpack, cast

from gvss_cli.api import values
from gvss_cli.api.compared_records import ModelFiles, inquiry_into_models
from gvss_cli.api.mapping_options import MappingOptions
from gvss_cli.api.operation import Option, operation
from gvss_cli.api.options import MARGIN_HELP, FileOption, LimitOptions, PriceOptions, QuestionOptions
from gvss_cli.api.result import SOMETIMES, Result
from gvss_cli.api.workspace import Workspace
from gvss_cli.core.artifacts import PolicyArtifact, SavedSavings
from gvss_cli.core.errors import Exit, GvssError
from gvss_cli.core.files import write_atomically
from gvss_cli.core.locations import located
from gvss_cli.core.names import Versioned
from gvss_cli.core.question import Filters, Scoring
from gvss_cli.core.results import Interval, Json, Notes, plain
from gvss_cli.core.sealing import artifact_text
from gvss_cli.evidence.prices import Prices
from gvss_cli.models.artifact import Draft, model_artifact
from gvss_cli.models.contract import Check, Inquiry, Status
from gvss_cli.models.staleness import judge_model
from gvss_cli.policy.fit import DEFAULT_NAME, check_floor
from gvss_cli.policy.published import policy_at, served_policy
from gvss_cli.render.pages.savings import savings_html, savings_page, unproven_page
from gvss_cli.savings import staleness
from gvss_cli.savings.artifact import draft_of, proof_of, terms_of
from gvss_cli.savings.search import Destination, candidates, cheapest, what_is_missing
from gvss_cli.savings.setting import SavingsRequest, Setting, setting_of
from gvss_cli.store.models import register_publication
from gvss_cli.store.storage import publish_text

_AGAINST_HELP = (
    "The model to compare with; by default the recorded reference, the live router or a suite's best."
)
_FLOOR_HELP = "Each model's least probability; 0.1 shared among them by default."


class SavingsOptions(PriceOptions, LimitOptions, QuestionOptions, MappingOptions, total=False):
    margin: Annotated[str | float | None, Option(MARGIN_HELP, "LOSS")]


class SavingsResult(Result):
    """Where nothing is proven, `saving` and the figures after it are None, and `reason` says why."""

    KIND = "savings"
    against: str
    prices: dict[str, float]
    # The share of the bill that is saved.
    saving: float | None = None
    # Two standard errors of that share.
    saving_give_or_take: float | None = None
    # In the reward's own units, and negative for a loss.
    change: float | None = None
    interval: Interval | None = None
    shares: dict[str, float] | None = None
    routes_by: Literal["words", "cells", "mix"] | None = None
    # In dollars for one image.
    cost: float | None = None
    reference_cost: float | None = None
    plain_mix_saving: float | None = None
    held_cells: list[str] = field(default_factory=list)
    destinations: list[Destination] = field(default_factory=list)
    reason: str | None = None
    # For a suite of two models: the share of their gap that the words recover, averaged over every share of
    # calls to the better one. Chance gives 0.5.
    area: float | None = field(default=None, metadata=SOMETIMES)
    # With `volume`, in dollars.
    monthly_saving: float | None = field(default=None, metadata=SOMETIMES)
    # The id of the policy that was published, or that stays because it saves more than any that is proven now.
    policy: str | None = field(default=None, metadata=SOMETIMES)
    # With `publish`: whether the file or object was replaced.
    published: bool | None = field(default=None, metadata=SOMETIMES)


@operation
def savings(
    store: Workspace,
    *,
    file: ModelFiles = None,
    against: Annotated[str | None, Option(_AGAINST_HELP, "NAME")] = None,
    volume: Annotated[
        int | None, Option("Images a month, to give the saving for a month.", "N", None, 1, 10**15)
    ] = None,
    floor: Annotated[float | None, Option(_FLOOR_HELP, "P", None, 0, 1)] = None,
    publish: Annotated[
        FileOption | None,
        Option("Replace this file, or this object in a bucket, with a proven policy.", "PATH"),
    ] = None,
    name: Annotated[str | None, Option("The lineage to extend; router by default.", "NAME")] = None,
    html: Annotated[FileOption | None, Option("Also write the answer as one HTML page.", "FILE")] = None,
    **options: Unpack[SavingsOptions],
) -> SavingsResult:
    """What is the cheapest way to route that is proven as good, and what does it save?"""
    check_floor(floor)
    inquiry, scoring = inquiry_into_models(store, file, options), store.scoring(options)
    target, name, max_cost = publish and str(located(publish)), name or DEFAULT_NAME, options.get("max_cost")
    if target and floor == 0:
        message = "With no floor, this policy's log cannot show that it still holds, nor improve on it."
        inquiry.notes.warn("no_exploration", message)
    in_file = policy_at(target) if target else None
    served = in_file if in_file and "savings" in in_file else served_policy(inquiry, name)
    recorded = served.get("savings") if served else None
    request = SavingsRequest(
        against=Versioned.parse(against) if against else None,
        recorded_reference=recorded and recorded["reference"],
        recorded_prices=recorded["prices"] if recorded else {},
        prices=Prices(dict(values.amounts(options.get("price"), "--price")), inquiry.settings.prices),
        floor=floor,
        max_cost=max_cost,
    )
    setting = setting_of(inquiry, scoring, request)
    found = list(candidates(setting, inquiry.confidence.alpha))
    chosen, mix, last = cheapest(found), found[0], found[-1]
    proof = proof_of(chosen, mix, request.prices.listed) if chosen else None
    parameters = inquiry.parameters(setting.selection) | terms_of(inquiry, setting, max_cost)
    parameters |= setting.terms.margin.parameters() | {"volume": volume, "publish": target}
    own: Json = {"against": setting.reference["name"], "prices": setting.prices, "area": last.area}
    own["published"], fate = (False, f"{target} is left as it was.") if target else (None, "")
    fault = None
    kept = served if served and _stays(inquiry, scoring, setting, served, proof, max_cost) else None
    if kept:
        proof, chosen, own["policy"] = recorded, None, kept["id"]
    policy = kept or (
        draft_of(inquiry, chosen, proof, name, max_cost) if target and chosen and proof else None
    )
    if target and policy and policy != in_file:
        try:
            own["policy"] = _publish(inquiry, policy, target)
            own["published"], fate = True, f"Published {own['policy']} to {target}."
        except GvssError as error:
            fault = error
    if kept:
        fate = f"That is {kept['id']}, which still holds, and these records prove no larger saving. {fate}"
    if proof:
        own |= {key: value for key, value in proof.items() if key in SavingsResult.__annotations__}
        own["monthly_saving"] = volume and volume * (proof["reference_cost"] - proof["cost"])
        own["destinations"] = chosen.destinations() if chosen else []
        page = savings_page(proof, own["destinations"], parameters, fate, has_words=bool(last.words))
    else:
        (own["reason"], step), own["exit_code"] = what_is_missing(mix), Exit.NO_ANSWER
        page = unproven_page(own["against"], own["reason"], step, setting.prices, fate)
    result = SavingsResult.of(page, inquiry.commit, parameters, inquiry.notes, **own)
    if html:
        try:
            write_atomically(Path(html), savings_html(page, proof, volume, result.warnings))
        except GvssError as error:
            fault = error
    return result.despite(fault) if fault else result


def _stays(
    inquiry: Inquiry,
    scoring: Scoring,
    setting: Setting,
    served: PolicyArtifact,
    proof: SavedSavings | None,
    max_cost: float | None,
) -> bool:
    """A young log proves less than the suite before it did. That is no reason to give up a policy that still holds."""
    recorded, asked = served.get("savings"), terms_of(inquiry, setting, max_cost)
    if (
        not recorded
        or setting.selection.is_suite
        or (proof and proof["saving"] >= recorded["saving"])
        or recorded["reference"] != setting.reference
        or served["utility"] != plain(setting.selection.reward.definition)
        or not asked.items() <= served["parameters"].items()
        or not all(
            math.isclose(recorded["prices"].get(name, -1), price, rel_tol=0.05)
            for name, price in setting.prices.items()
        )
    ):
        return False
    quiet = replace(inquiry, notes=Notes(), filters=Filters())
    check = Check(**vars(quiet), settled_before=scoring.settled_before, missing=scoring.missing)
    return judge_model(check, served, {"policy": staleness.KIND}).status is Status.VALID


def _publish(inquiry: Inquiry, policy: Draft | PolicyArtifact, target: str) -> str:
    """The records of a file have no store to keep a new policy in."""
    registry, has_store = inquiry.registry, inquiry.commit is not None
    if not isinstance(policy, Draft):
        artifact = policy
    elif has_store:
        artifact = registry.load(registry.save(policy).id, "policy")
    else:
        artifact = cast(PolicyArtifact, model_artifact(policy, policy.identity(), None))
    publish_text(target, artifact_text(artifact))
    if has_store and registry.holds(artifact):
        register_publication(registry.store, artifact["name"], artifact["id"])
    return artifact["id"]
