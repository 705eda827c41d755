import shlex
from collections.abc import Sequence

from gvss_cli.core.results import Json
from gvss_cli.core.text import counted, listed
from gvss_cli.core.votes import Votes
from gvss_cli.render.page import Block, Page, Table, numeric

_VOTERS_SHOWN = 10


def review_page(found: Json, sizes: dict[str, int], sample: str, steps: Sequence[str]) -> Page:
    """`sizes` are the files' in bytes. `sample` says what they show."""
    answer = f"Wrote {found['path']} ({_size(sum(sizes.values()))}), with {sample}."
    blocks: list[Block] = []
    if len(sizes) > 1:
        answer = f"Wrote {len(sizes)} parts ({_size(sum(sizes.values()))} in all), with {sample}."
        blocks.append(
            Table(["Part", *numeric("Size")], [[name, _size(size)] for name, size in sizes.items()])
        )
    return Page(answer, blocks=blocks, next_steps=steps, records=[found])


def sample_text(drawn: int, total: int, noun: str) -> str:
    return (
        f"the {counted(total, noun)}"
        if drawn >= total
        else f"a random {drawn:,} of the {counted(total, noun)}"
    )


def ballot_text(models: Sequence[str], questions: int, shared: int) -> str:
    prompts = sample_text(questions, shared, "prompt")
    if len(models) == 2:
        return f"{prompts} that {models[0]} and {models[1]} both ran"
    return f"{counted(questions, 'pair')} of pictures by {listed(models)}, on {prompts}"


def saving_step(verb: str, command: Sequence[str], *, has_parts: bool) -> str:
    what = "each part" if has_parts else "it"
    return (
        f"Have each person open {what} in a browser, {verb}, and save. With their files in this folder, run: "
        f"{shlex.join(['gvss', *command])}"
    )


def voter_blocks(candidate: str, votes: Votes) -> list[Block]:
    """For the gate: each voter's rate, and how well they agree."""
    if len(votes.by_voter) < 2:
        return []
    rows = [
        [own.voter, f"{own.wins:,}", f"{own.ties:,}", f"{own.losses:,}", f"{own.win_rate:.0%}"]
        for own in votes.by_voter
    ]
    if not (agreement := votes.agreement):
        caption = "No two voted on the same prompt, so their agreement is unknown."
    else:
        caption = (
            f"Two voters give the same answer {agreement.share:.0%} of the time, on the "
            f"{counted(agreement.prompts, 'prompt')} that several voted on."
        )
        if agreement.alpha is not None:
            caption += f" Chance alone would give {agreement.by_chance:.0%}."
    if (votes.voters or 0) > len(rows):
        caption += f" These are the {len(rows)} who voted most."
    columns = numeric("Won", "Tied", "Lost", "Win rate")
    return [Table(["Voter", *columns], rows, f"Votes for {candidate}, by voter", caption, _VOTERS_SHOWN)]


def _size(size: int) -> str:
    return f"{size / 1e6:.1f} MB" if size >= 100_000 else f"{size / 1e3:.0f} kB"
