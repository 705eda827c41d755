"""The keys of each kind of model artifact, as its file has them. `gvss schema` prints these types.

A pair is a list of two. A key that is not required is left out by release 0.1, or where it does not apply.
"""

from typing import Literal, NotRequired

# The standard library's own, as of Python 3.12; pydantic cannot read 3.11's.
from typing_extensions import TypeAliasType, TypedDict

from gvss_cli.core.results import Interval, Json

IsoTime = TypeAliasType("IsoTime", str)
ModelKind = Literal["diagnostic", "capability", "policy"]
Shares = dict[str, float]


class SavedBoundary(TypedDict):
    commit: int
    time: IsoTime | None


class SavedWindow(TypedDict):
    end: SavedBoundary
    since: IsoTime | None
    after: SavedBoundary | None


class DataDelta(TypedDict):
    records: int
    commits_added: list[int]
    commits_dropped: list[int]


class Provenance(TypedDict):
    schema: str
    id: str
    name: str
    parent_model_id: str | None
    data_delta: DataDelta
    records: int
    records_digest: str
    calibration_data_refs: list[int]
    window: SavedWindow
    validity_interval: tuple[IsoTime | None, IsoTime | None]
    created_at: IsoTime
    gvss_version: str
    method_version: int
    provenance_hash: str


class Parameters(TypedDict):
    where: list[tuple[str, str]]
    pool_versions: bool
    alpha: float
    method: str
    unit: NotRequired[str | None]


class RoutingParameters(Parameters):
    missing: str
    evaluator: str | None
    max_cost: float | None
    max_latency: Shares | None


class SavedUtility(TypedDict, total=False):
    """A metric with its range, or else the table [utility]."""

    metric: str
    range: Interval
    version: str | None
    weights: dict[str, float]
    ranges: dict[str, Interval]


class ScoringKey(TypedDict):
    evaluator: str | None
    evaluator_version: str | None
    encoder_version: str | None
    traffic: str
    utility: SavedUtility | None


class SavedCell(TypedDict):
    task_cell: str
    provider: str
    provider_version: str | None
    n: int
    estimate: float | None
    interval: Interval
    breach: str | None


class CapabilityKey(ScoringKey):
    provider: str
    provider_version: str | None


class CapabilityParameters(RoutingParameters):
    cells: list[str]


class SavedCapabilityCell(SavedCell):
    support: Literal["randomized", "observed_nonrandom", "transferred", "prior_only", "unsupported"]
    reason: str | None
    reweighted: bool
    cost: float | None
    latency: float | None
    failure_rate: float | None
    least_propensity: float | None
    last_calibrated: IsoTime | None
    scored: int
    eligible: bool


class CapabilityArtifact(Provenance):
    kind: Literal["capability"]
    version_key: CapabilityKey
    parameters: CapabilityParameters
    utility: SavedUtility | None
    cells: list[SavedCapabilityCell]


class PolicyKey(ScoringKey):
    providers: list[str]


class SavedChange(TypedDict):
    task_cell: str
    provider: str
    after: SavedBoundary


class PolicyParameters(RoutingParameters):
    holdout: float
    holdout_unit: NotRequired[str]
    strategy: str
    floor: float
    min_samples: int
    priors: dict[str, Shares]
    providers_named: bool
    max_cost_named: bool
    changes: list[SavedChange]
    has_cell_rules: NotRequired[bool]
    # A mixture is this share of the way from that policy to the fit.
    step: NotRequired[float]
    step_from: NotRequired[str]
    # Of a policy from `gvss savings`. The default margin is null.
    margin: NotRequired[str | None]
    critical: NotRequired[list[str]]
    tables_digest: NotRequired[str]


class SavedPolicyCell(SavedCell):
    probability: float
    explored_for: str | None
    cost: NotRequired[float | None]


class SavedRule(TypedDict):
    name: str
    prompt: NotRequired[str]
    where: NotRequired[dict[str, list[str]]]


class SavedWordRule(TypedDict):
    """Each list has a number for each of `models`. In `base`, which is by cell, null bars a model."""

    models: list[str]
    base: dict[str, list[float | None]]
    length: list[float]
    words: dict[str, list[float]]


class SavedReference(TypedDict):
    """What a saving is measured from: shares by cell, with "*" for any other."""

    name: str
    shares: dict[str, Shares]
    # For a router that looks at more than the cell: the most by which it beats those shares, from 0 to 1.
    lead: float | None


class SavedSavings(TypedDict):
    """What `gvss savings` proved. Quality is in the reward's own units, and costs are for one image."""

    reference: SavedReference
    routes_by: Literal["words", "cells", "mix"]
    saving: float
    saving_give_or_take: float
    change: float
    interval: Interval
    margin: float
    shares: Shares
    cost: float
    reference_cost: float
    plain_mix_saving: float | None
    held_cells: list[str]
    prices: dict[str, float]
    # Those that gvss.toml gave at the time.
    listed_prices: dict[str, float]


class PolicyArtifact(Provenance):
    kind: Literal["policy"]
    version_key: PolicyKey
    parameters: PolicyParameters
    utility: SavedUtility | None
    probabilities: dict[str, Shares]
    default: Shares
    cells: list[SavedPolicyCell]
    cell_rules: NotRequired[list[SavedRule]]
    word_rule: NotRequired[SavedWordRule]
    savings: NotRequired[SavedSavings]


class DiagnosticParameters(Parameters):
    tv_margin: float
    vocabulary: dict[str, list[str]]
    assume_gap: float | None
    latent: dict[str, int] | None
    prior: dict[str, float | str | None]
    window_seconds: float | None
    half_life_seconds: float | None
    report_bins: list[float]
    split_by: list[str]
    situation: NotRequired[list[str]]


class RowEstimate(TypedDict):
    n: float
    estimate: Shares | None
    interval: dict[str, Interval]
    identification: Literal["directly_identified", "transferred", "latent_inferred", "unidentified"]


class SavedRow(RowEstimate):
    action: str
    state: str
    counts: dict[str, float]
    tv_radius: float
    hoeffding_radius: float | None
    posterior_mean: Shares
    reason: str | None
    expected_count: float | None
    latent_estimate: Shares | None


class SavedHeldOut(TypedDict):
    n: float
    log_likelihood: float
    without_states: float


class RowAndField(TypedDict):
    table: str
    action: str
    state: str
    field: str


class SavedSplit(RowAndField):
    value: str
    other: str
    tv: float


class SavedDependence(RowAndField):
    evidence: str
    holds_at_first: bool


class SavedHistory(TypedDict):
    dependences: list[SavedDependence]
    retries: dict[str, int]


class SavedDoubt(TypedDict):
    code: str
    message: str


class Validation(TypedDict):
    held_out: dict[str, SavedHeldOut | None]
    fields_tested: list[str]
    splits: list[SavedSplit]
    states_to_split: list[str]
    history: NotRequired[SavedHistory]
    doubts: list[SavedDoubt]


class SavedLatentFit(TypedDict):
    episodes: int
    states: list[str]
    anchors: dict[str, int]
    initial: Shares
    log_likelihood: float
    converged: bool
    restarts: list[Json]


class SavedCost(TypedDict):
    """An action's logged cost. `upper` bounds its mean."""

    n: int
    mean: float
    upper: float


class SavedStart(TypedDict):
    """The look with which a repair loop begins, and the states of its first pictures."""

    action: str
    is_repeated: bool
    n: float
    estimate: Shares | None
    interval: dict[str, Interval]


class SavedSituation(TypedDict):
    observation_rows: list[SavedRow]
    transition_rows: list[SavedRow]
    transition_rows_by_try: list[list[SavedRow]]
    costs: dict[str, SavedCost]
    start: SavedStart | None
    history: SavedHistory


class DiagnosticArtifact(Provenance):
    kind: Literal["diagnostic"]
    # Its fields are those that gvss.toml names, so they vary.
    version_key: Json
    parameters: DiagnosticParameters
    states: list[str]
    actions: list[str]
    declared_probes: list[str]
    inferred_probes: list[str]
    unused_states: list[str]
    reports: list[str]
    reports_given: str
    observation_rows: list[SavedRow]
    transition_rows: list[SavedRow]
    has_fixtures: bool
    assumptions: list[str]
    validation: Validation
    latent: SavedLatentFit | None
    transition_rows_by_try: NotRequired[list[list[SavedRow]]]
    costs: NotRequired[dict[str, SavedCost]]
    start: NotRequired[SavedStart | None]
    situations: NotRequired[dict[str, SavedSituation]]


RoutingArtifact = CapabilityArtifact | PolicyArtifact
Artifact = RoutingArtifact | DiagnosticArtifact
