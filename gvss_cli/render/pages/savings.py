from collections.abc import Mapping, Sequence

from gvss_cli.core.artifacts import SavedSavings
from gvss_cli.core.own_units import OwnUnits
from gvss_cli.core.results import Json, Notice
from gvss_cli.core.text import listed
from gvss_cli.render import figures
from gvss_cli.render.page import Block, Page, Table, Tone, Toned, numeric
from gvss_cli.savings.search import Destination

_LONGEST_EXAMPLE = 100


def _roughly(amount: float) -> str:
    """To three digits, since a saving is known no more finely."""
    rounded = float(f"{amount:.3g}")
    return figures.dollars(rounded).removesuffix(".00")


def savings_page(
    proof: SavedSavings, destinations: Sequence[Destination], asked: Json, fate: str, *, has_words: bool
) -> Page:
    """`fate` says what became of the policy. `has_words` is whether a rule of words was tried."""
    shares, against = (
        dict(sorted(proof["shares"].items(), key=lambda item: -item[1])),
        proof["reference"]["name"],
    )
    records = [
        {"model": name, "share": share, "price": proof["prices"][name]} for name, share in shares.items()
    ]
    rows = [
        [name, figures.percent(share), figures.dollars(1000 * proof["prices"][name])]
        for name, share in shares.items()
    ]
    floor = f" Each share includes a floor of {figures.percent(asked['floor'])}, for exploring." * bool(
        asked["floor"]
    )
    caption = (
        f"1,000 images cost {_roughly(1000 * proof['cost'])}, against {_roughly(1000 * proof['reference_cost'])} "
        f"with {against}.{floor}"
    )
    blocks: list[Block] = [
        Table(["Model", *numeric("Share", "Price of 1,000")], rows, "Where the prompts go", caption)
    ]
    if destinations:
        examples = [
            [
                one.model,
                ", ".join(word for word in one.words if word.isalnum()),
                figures.shortened(example, _LONGEST_EXAMPLE),
            ]
            if not place
            else ["", "", figures.shortened(example, _LONGEST_EXAMPLE)]
            for one in sorted(destinations, key=lambda one: -shares[one.model])
            for place, example in enumerate(one.examples)
        ]
        blocks.append(
            Table(["Model", "Words that favour it", "Example"], examples, "Which words send a prompt where")
        )
    blocks += [_method(proof, has_words)]
    if (spread := proof["saving_give_or_take"]) >= 0.005:
        low, high = (figures.percent(max(proof["saving"] + end, 0)) for end in (-spread, spread))
        blocks.append(f"On other prompts like these, expect this policy to save between {low} and {high}.")
    if proof["held_cells"]:
        blocks.append(
            Toned(
                f"These critical cells are not proven, and stay with {against}: {listed(proof['held_cells'])}.",
                Tone.UNSURE,
            )
        )
    blocks += [
        Toned(
            f"The loss against {against} is within the margin of {proof['margin']:.3g}, with "
            f"{figures.level(asked['alpha'])} confidence. Each record was routed by a rule learnt from the others."
            f"{figures.unit_note(asked)}",
            Tone.FAINT,
        ),
        figures.method_details(asked),
    ]
    saved = proof["reference_cost"] - proof["cost"]
    monthly = (
        f", or {_roughly(saved * asked['volume'])} a month at --volume {asked['volume']}"
        if asked["volume"]
        else ""
    )
    # A gain is positive for the better, and a metric such as latency then falls.
    sign = -1 if OwnUnits.of(asked["utility"]).less_is_better else 1
    change, worst = (
        figures.number(sign * value, signed=True) for value in (proof["change"], proof["interval"][0])
    )
    quality = "Quality" if asked["metric"] == "reward" else f"The {asked['metric']}"
    answer = (
        f"{_advice(shares, against, asked['floor'])} That saves {_roughly(1000 * saved)} for 1,000 images "
        f"({figures.percent(proof['saving'])}){monthly}. "
        f"{quality} changes by {change}, and by {worst} at worst. {fate}"
    )
    steps = [] if fate else ["Add --publish policy.json, and serve that file with gvss.Router."]
    return Page(answer.rstrip(), Tone.GOOD, blocks, steps, records)


def unproven_page(against: str, reason: str, step: str, prices: Mapping[str, float], fate: str) -> Page:
    table = Table(
        ["Model", *numeric("Price of 1,000")],
        [[name, figures.dollars(1000 * p)] for name, p in prices.items()],
    )
    records = [{"model": name, "share": None, "price": price} for name, price in prices.items()]
    answer = f"No saving is proven against {against}: {reason}. {fate}".rstrip()
    return Page(answer, Tone.UNSURE, [table], [step], records)


def savings_html(
    page: Page, proof: SavedSavings | None, volume: int | None, warnings: Sequence[Notice]
) -> str:
    """One page for whoever signs the bill."""
    from gvss_cli.render.report.document import html_of

    return html_of(
        "savings.html",
        page=page,
        proof=proof,
        volume=volume,
        warnings=warnings,
        dollars=_roughly,
        percent=figures.percent,
    )


def _advice(shares: Mapping[str, float], against: str, floor: float) -> str:
    others = {name: share for name, share in shares.items() if name != against and share}
    moved = [name for name in others if others[name] > floor + 0.005] or list(others)
    parts = [
        f"{figures.percent(others[name])}{'' if place else ' of prompts'} to {name}"
        for place, name in enumerate(moved)
    ]
    return f"Send {', '.join(parts[:-1])}{' and ' * (len(parts) > 1)}{parts[-1]}."


def _method(proof: SavedSavings, has_words: bool) -> str:
    mix = proof["plain_mix_saving"]
    plain = (
        f"A plain mix would save {figures.percent(mix)}, by drawing a model at random for each request."
        if mix
        else "No plain mix is proven to save anything."
    )
    if proof["routes_by"] == "words":
        return plain
    cause = (
        "The prompts' words prove no larger saving"
        if has_words
        else "Too few prompts are logged to learn from their words"
    )
    if proof["routes_by"] == "cells":
        return f"{cause}, so this routes by cell, and each request must have its cell. {plain}"
    return f"{cause}, so this is a plain mix: each request is drawn at random."
