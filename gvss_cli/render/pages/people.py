"""What the gate's page adds for people's votes, and for an automatic judge beside their ratings."""

from gvss_cli.core.results import Verdict
from gvss_cli.core.text import counted
from gvss_cli.core.votes import EVEN
from gvss_cli.gate.results import Comparison, Proxy, Votes
from gvss_cli.render import figures
from gvss_cli.render.page import Cell, Tone, Toned

_ALONE = {Verdict.PASS: "passed it", Verdict.FAIL: "failed it", Verdict.INCONCLUSIVE: "been inconclusive"}


def people_lines(found: Comparison) -> list[Cell]:
    lines: list[Cell] = [_votes(found, found.votes)] if found.votes else []
    return lines + (_proxy(found, found.proxy) if found.proxy else [])


def _votes(found: Comparison, votes: Votes) -> str:
    tally = (
        f"{found.candidate} won {counted(votes.wins, 'vote')}, lost {votes.losses:,} and tied {votes.ties:,}."
    )
    if found.win_rate is None:
        return tally
    low, high = votes.interval
    return (
        f"{tally} Its win rate is {found.win_rate:.1%} (between {low:.1%} and {high:.1%}), with a tie as half. "
        f"To pass, it must be shown to be above {100 * (EVEN - found.margin):.3g}%."
    )


def _proxy(found: Comparison, proxy: Proxy) -> list[Cell]:
    sample = (
        f"People judged {counted(proxy.n_rated, 'prompt')}, and {proxy.metric} scored {proxy.n_judged:,}."
    )
    if proxy.correlation is not None:
        sample += (
            f" Their changes have a correlation of {proxy.correlation:z.2f}, where 0 is no relation and 1 is full "
            "agreement. Even a judge that follows people closely can miss one kind of loss."
        )
    sample += f" The scores of {proxy.metric} narrow the interval." * proxy.narrowed
    change = (
        "" if proxy.estimate is None else f", with a change of {figures.number(proxy.estimate, signed=True)}"
    )
    alone = f"By itself, {proxy.metric} would have {_ALONE[proxy.verdict]}{change}."
    disagree = {proxy.verdict, found.verdict} == {Verdict.PASS, Verdict.FAIL}
    alone += " People disagree, so do not gate on it alone." * disagree
    return [sample, Toned(alone, Tone.BAD if disagree else Tone.PLAIN)]
