"""The store as Python users meet it."""

from gvss_cli.api import (
    audit,
    capability,
    cells,
    coverage,
    diagnosis,
    drift_test,
    fit,
    ingest,
    init,
    inject,
    jobs,
    models,
    ope,
    plan,
    rank,
    report,
    review,
    route,
    run,
    savings,
    schema,
    simulate,
    sql,
    stale,
    status,
    transfer,
    upkeep,
)
from gvss_cli.api.options import FileOption
from gvss_cli.api.workspace import Workspace


class Models(Workspace):
    """`store.models.list()`, and the other subcommands of `gvss models`."""

    def __init__(self, store: Workspace) -> None:
        vars(self).update(vars(store))

    list = __call__ = models.list_models
    show = models.show
    diff = models.diff
    export = models.export


class Store(Workspace):
    """Each command is a method of its name, and each of its options a keyword."""

    attribute = jobs.attribute
    audit = audit.audit
    capability = capability.capability
    cells = cells.cells
    compact = upkeep.compact
    control = diagnosis.control
    coverage = coverage.coverage
    diagnose = diagnosis.diagnose
    drift_test = drift_test.drift_test
    fallback = jobs.fallback
    fit = fit.fit
    ingest = ingest.ingest
    init = init.init
    inject = inject.inject
    ope = ope.ope
    plan_diagnostic = plan.plan_diagnostic
    plan_routing = plan.plan_routing
    plan_suite = plan.plan_suite
    # After the other plans, since it hides their module.
    plan = plan.plan
    purge = upkeep.purge
    rank = rank.rank
    repair = upkeep.repair
    report = report.report
    retract = upkeep.retract
    review = review.review
    route = route.route
    run = run.run
    savings = savings.savings
    schema = schema.schema
    simulate = simulate.simulate
    sql = sql.sql
    stale = stale.stale
    status = status.status
    transfer = transfer.transfer
    verify = upkeep.verify

    @property
    def models(self) -> Models:
        return Models(self)


def open(
    path: FileOption | None = None, *, config: FileOption | None = None, as_of: int | None = None
) -> Store:
    """The store at `path`, a folder or a bucket's URL, which the first `ingest` creates.

    As on the command line, the defaults come from GVSS_STORE and GVSS_CONFIG, then gvss.toml, then `.gvss`.
    With `as_of`, every answer is from the records and models at that commit.
    """
    store = Store(path, config=config, as_of=as_of)
    # Reading the settings now reports a mistake in them at once.
    store.named_location = store.location
    return store
