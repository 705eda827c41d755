"""The live policy, which is what a new one must be judged against."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from gvss_cli.capability.limits import Eligibility
from gvss_cli.core.names import Versioned
from gvss_cli.core.table_files import ANY_CELL
from gvss_cli.core.text import listed
from gvss_cli.core.word_rule import own_cell
from gvss_cli.evidence.conditions import Condition
from gvss_cli.evidence.live_router import (
    Shares,
    chosen_by,
    live_versions,
    offers_of,
    retired_providers,
    while_on_offer,
)
from gvss_cli.evidence.selection.select import Selection
from gvss_cli.evidence.selection.versions import Versions
from gvss_cli.models.contract import Inquiry
from gvss_cli.ope.policies import Policy, spread


@dataclass(frozen=True)
class Baseline:
    """`table` has the live policy's lawful choices by cell. It is empty where the log shows no such table."""

    versions: list[str]
    table: dict[str, Shares]
    retired: Collection[str]
    # How much of the way from this policy to a new one is to be judged.
    step: float = 1.0

    @property
    def name(self) -> str:
        return listed(self.versions)

    def _row(self, cell: str) -> Shares | None:
        """A policy that reads words splits each cell, and this one treats the parts alike."""
        return self.table.get(cell, self.table.get(own_cell(cell), self.table.get(ANY_CELL)))

    def toward(self, policy: Policy) -> dict[str, Shares]:
        """The mixture of the two, by cell."""
        mixed = {}
        for cell in {**policy.table, **(self.table if ANY_CELL in policy.table else {})}:
            old = self._row(cell)
            new = dict(policy.choice(cell) or old or {})
            old = old or new
            shares = {a: self.step * new.get(a, 0) + (1 - self.step) * old.get(a, 0) for a in new | old}
            mixed[cell] = {action: share for action, share in shares.items() if share}
        return mixed

    def against(self, policy: Policy, selection: Selection) -> tuple[Policy, Condition]:
        """The policy as it would be served, with this as its baseline; and the requests that can compare the two."""
        if policy.column or policy.is_logged or not self.table:
            return policy, chosen_by(self.versions)
        new = {
            cell: spread(shares, self.retired) or shares or None
            for cell, shares in self.toward(policy).items()
        }
        old = {cell: self._row(cell) or new[cell] for cell in new}
        comparable = while_on_offer(selection, self.table, self.table.get(ANY_CELL, {}))
        return replace(policy, table=new, baseline=Policy(self.name, old)), comparable


def baseline_of(inquiry: Inquiry, selection: Selection, allowed: Eligibility) -> Baseline | None:
    """None where the log does not say which policy chose."""
    if not (live := live_versions(selection)):
        return None
    offers, retired = offers_of(selection), retired_providers(selection)
    own = [offer for offer in offers if offer.policy_version in live]
    if len(live) > 1 or not own or not all(offer.is_fixed for offer in own):
        return Baseline(live, {}, retired)
    # A cell's latest offer with the most providers up; the policy's own table, for these cells, is better still.
    ranked = sorted(offers, key=lambda offer: (offer.policy_version in live, -len(offer.down)))
    table = {offer.cell: offer.chances for offer in ranked}
    is_saved = any(entry.id in live and entry.kind == "policy" for entry in inquiry.registry.entries)
    artifact = inquiry.registry.load(live[0], "policy") if is_saved else None
    if artifact and artifact["version_key"]["encoder_version"] == selection.encoder_version:
        saved = dict.fromkeys([*table, ANY_CELL], artifact["default"]) | artifact["probabilities"]
        table = {cell: {Versioned.parse(key): p for key, p in row.items()} for cell, row in saved.items()}
    versions = Versions(selection.survey, inquiry.settings.current)
    latest = {(offer.cell, name): offer for offer in own for name in offer.providers}
    offered = {
        action for (_, name), offer in latest.items() for action in offer.chances if action.name == name
    }

    def lawful(cell: str, shares: Shares) -> Shares:
        """A version that is gone has left its share to the current one."""
        today: Shares = {}
        for action, share in shares.items():
            heir = versions.resolve(action if action in offered else Versioned(action.name))
            if not allowed.breach(None if cell == ANY_CELL else cell, heir):
                today[heir] = today.get(heir, 0.0) + share
        return spread(today, retired)

    return Baseline(live, {cell: lawful(cell, shares) for cell, shares in table.items()}, retired)
