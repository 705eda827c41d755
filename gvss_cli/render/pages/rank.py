from collections import Counter
from collections.abc import Sequence

from gvss_cli.core.question import Traffic
from gvss_cli.core.results import Verdict
from gvss_cli.core.text import counted, listed
from gvss_cli.core.votes import VOTES
from gvss_cli.ranking.ranks import Pick, RankedModel, Ranking
from gvss_cli.render import figures
from gvss_cli.render.page import Block, Cell, Column, Page, Table, Tone, Toned, cut, numeric
from gvss_cli.render.signals import Signals

IMAGES = 1000
RUNNING_COSTS = f"Per {IMAGES:,}", "Latency", "Failed"


def rank_page(found: Ranking) -> Page:
    asked, models = found.parameters, found.ranking
    blocks: list[Block] = [_table(found)]
    if partial := dict.fromkeys(model.name for model in models if model.partial):
        note = (
            f"{listed(partial)} ran only some of the prompts. Each score is over the model's own prompts, and each "
            "pair is compared on those that both ran, which is fair if they were drawn at random."
        )
        blocks.append(Toned(note, Tone.UNSURE))
    reasons = [f"No estimate for {_placed(model)}: {model.reason}." for model in models if model.reason]
    blocks += cut([Toned(reason, Tone.UNSURE) for reason in reasons], 4)
    if asked["metric"] != VOTES:
        blocks.append(figures.method_details(asked))
    if asked["by"]:
        blocks.append(_picks(found))
    answer = _across_groups(found) if asked["by"] else _answer(found, found.picks[0])
    tone = Tone.GOOD if all(pick.proven for pick in found.picks) else Tone.PLAIN
    if not found.randomized:
        answer += (
            " This holds only if the router's picks within a cell were fair, and no propensity shows that."
        )
    if not (found.randomized and any(pick.best for pick in found.picks)):
        tone = Tone.UNSURE
    return Page(answer, tone, blocks, _next_steps(found), models)


def rank_signals(found: Ranking, page: Page) -> Signals:
    signals, is_ranked = Signals(), any(pick.best for pick in found.picks)
    signals.check("rank", "ranking", Verdict.PASS if is_ranked else Verdict.INCONCLUSIVE, page.answer)
    for model in found.ranking:
        labels = {"model": model.name} | ({} if model.group is None else {"group": model.group})
        signals.gauge("model_score", "The model's mean score or rating.", model.estimate, labels)
    return signals


def _table(found: Ranking) -> Table:
    asked, models = found.parameters, found.ranking
    is_votes, axis = asked["metric"] == VOTES, figures.span(m.interval for m in models if m.interval)
    counts = "Votes" if is_votes else "Prompts" if _is_suite(found) else "Requests"
    columns: list[Column | str] = [asked["by"] or "", "Set", *numeric("Rank"), "Model"]
    columns += [*numeric("Rating" if is_votes else "Score", "Interval"), Column("", drawing=True)]
    columns += numeric(*RUNNING_COSTS, "Units" if asked.get("unit") else counts)
    has_sets = any(model.connected > 1 for model in models)
    rows: list[list[Cell | None]] = [
        [
            model.group if not row or models[row - 1].group != model.group else model.group and "",
            str(model.connected) if has_sets else None,
            rank_range(model),
            Toned(model.name, Tone.GOOD if model.ranks == (1, 1) else Tone.PLAIN),
            score(found, model.estimate),
            bounds(found, model),
            figures.bar(model.interval, model.estimate, axis) if model.interval else "",
            *running_costs(model.cost, model.latency, model.failure_rate),
            figures.count(model.n),
        ]
        for row, model in enumerate(models)
    ]
    shown = [index for index in range(len(columns)) if any(row[index] for row in rows)]
    promise = f"With {figures.level(asked['alpha'])} confidence, every model's true rank is in its range, all at once."
    if is_votes:
        promise += " A lead of 100 points wins 64% of votes. The intervals are approximate."
    elif asked["paired"]:
        promise += " Ranks come from paired prompts, so they can be proven where intervals overlap."
    return Table(
        [columns[index] for index in shown],
        [[figures.NOT_IDENTIFIED if row[i] is None else row[i] or "" for i in shown] for row in rows],
        title(found),
        promise + figures.unit_note(asked),
        most_rows=60 if asked["by"] else None,
    )


def _picks(found: Ranking) -> Table:
    has_costs = any(pick.cheapest for pick in found.picks)
    rows: list[list[Cell]] = [
        [
            pick.group or "",
            Toned(pick.best or "none", Tone.GOOD if pick.proven else Tone.UNSURE),
            listed(_rivals(found.of_group(pick)), most=3) if pick.best else "",
            *([pick.cheapest or ""] if has_costs else []),
        ]
        for pick in found.picks
    ]
    headings = [found.parameters["by"], "Leader", "Or maybe", *(["Cheapest as good"] if has_costs else [])]
    return Table(headings, rows, "The choice in each group")


def title(found: Ranking) -> str:
    asked = found.parameters
    if asked["metric"] == VOTES:
        return (
            f"Ratings from the votes of {counted(asked['voters'], 'voter')}"
            if asked["voters"]
            else "Ratings from votes"
        )
    place = "on the suite" if _is_suite(found) else f"in {asked['traffic']} traffic"
    return f"Mean {asked['metric']} {place}"


def score(found: Ranking, value: float | None) -> str:
    return f"{value:.0f}" if found.parameters["metric"] == VOTES else figures.number(value)


def bounds(found: Ranking, model: RankedModel) -> str:
    if model.interval and found.parameters["metric"] == VOTES:
        return "[{:.0f}, {:.0f}]".format(*model.interval)
    return figures.interval(model.interval)


def per_thousand(cost: float) -> str:
    return figures.dollars(cost * IMAGES)


def running_costs(cost: float | None, latency: float | None, failure_rate: float | None) -> list[str | None]:
    return [
        None if cost is None else per_thousand(cost),
        None if latency is None else f"{latency:,.2f} s",
        None if failure_rate is None else figures.percent(failure_rate),
    ]


def rank_range(model: RankedModel) -> str:
    return "-".join(map(str, dict.fromkeys(model.ranks)))


def _answer(found: Ranking, pick: Pick) -> str:
    models = found.of_group(pick)
    best, cheapest = models[0], next((model for model in models if model.name == pick.cheapest), None)
    if models[-1].connected > 1:
        sets = [[m.name for m in models if m.connected == n + 1] for n in range(models[-1].connected)]
        link = "chain of votes" if found.parameters["metric"] == VOTES else "shared prompt"
        apart = " to ".join(listed(names, most=3) for names in sets[:2]) + (
            ", or the rest" if sets[2:] else ""
        )
        return f"No {link} connects {apart}, so they are not ranked against each other."
    if not pick.best:
        return "These records cannot say which model is best."
    own = f" on the {counted(best.n, 'prompt')} that it ran" if best.partial else ""
    if found.parameters.get("voters") == 1:
        own = " for this voter"
    lead = f"{best.name} is proven best{own}"
    if not pick.proven:
        rivals = _rivals(models)
        lead = f"{best.name} leads{own}" + (
            f", but is not proven better than {listed(rivals, most=3)}" if rivals else ""
        )
    margin = f"{pick.margin:.0f} points" if found.parameters["metric"] == VOTES else f"{pick.margin:.3g}"
    if cheapest and cheapest is not best:
        against = "" if best.cost is None else f" against {per_thousand(best.cost)}"
        price = f"{per_thousand(cheapest.cost or 0)} for {IMAGES:,} images{against}"
        return f"{lead}; the cheapest that is proven within {margin} of it is {cheapest.name}, at {price}."
    if near := [model.name for model in models[1:] if model.within_margin and model.cost is None]:
        return f"{lead}; {listed(near, most=3)} {'are' if near[1:] else 'is'} proven within {margin} of it."
    if cheapest and all(model.cost is not None and model.cost >= (best.cost or 0) for model in models):
        return f"{lead}, and none costs less."
    return f"{lead}; no {'cheaper' if cheapest else 'other'} model is proven within {margin} of it."


def _across_groups(found: Ranking) -> str:
    leaders, total = Counter(pick.best for pick in found.picks if pick.best), len(found.picks)
    if not leaders:
        return "These records cannot say which model is best in any group."
    leads = listed((f"{name} leads in {count:,}" for name, count in leaders.most_common()), most=3)
    proven = sum(pick.proven for pick in found.picks)
    return f"Of {counted(total, 'group')}, {leads}; the leader is proven best in {proven:,}."


def _next_steps(found: Ranking) -> list[str]:
    steps, asked = [], found.parameters
    if any(model.connected > 1 for model in found.ranking):
        if asked["metric"] == VOTES:
            steps.append("Collect votes on pairs that span the sets, or name the models of one set.")
        else:
            steps.append(
                "Run the models on the same prompts. If this is live traffic, add --set traffic=production."
            )
    if not any(pick.best for pick in found.picks):
        return steps
    if asked.get("voters", 0) > 1 and not all(pick.proven for pick in found.picks):
        steps.append("Collect votes from more people. To rank for these voters alone, add --drop voter.")
    if unpriced := list(dict.fromkeys(model.name for model in found.ranking if model.cost is None)):
        steps.append(
            f"To compare costs, give --price NAME=DOLLARS for one image of {listed(unpriced, most=3)}."
        )
    elif asked["metric"] != VOTES:
        steps.append("See what sending only some prompts to a cheaper model saves, with 'gvss savings'.")
    return steps


def _rivals(models: Sequence[RankedModel]) -> list[str]:
    return [model.name for model in models[1:] if model.ranks[0] == 1]


def _placed(model: RankedModel) -> str:
    return model.name if model.group is None else f"{model.name} in {model.group}"


def _is_suite(found: Ranking) -> bool:
    return found.parameters.get("traffic") is Traffic.SUITE
