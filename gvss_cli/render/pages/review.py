import shlex

from gvss_cli.core.results import Json
from gvss_cli.core.text import counted
from gvss_cli.render.images.documents import VOTES_FILE
from gvss_cli.render.page import Page
from gvss_cli.review.ballot import Ballot


def review_page(ballot: Ballot, found: Json) -> Page:
    drawn, shared = len(ballot.questions), counted(ballot.shared_prompts, "prompt")
    sample = f"the {shared}" if drawn == ballot.shared_prompts else f"a random {drawn:,} of the {shared}"
    command = shlex.join(["gvss", "drift-test", ballot.baseline, ballot.candidate, "--votes", VOTES_FILE])
    return Page(
        f"Wrote {found['path']}, with {sample} that {ballot.baseline} and {ballot.candidate} both ran.",
        next_steps=[
            f"Open it in a browser, vote, and save the votes. Then run: {command}",
            "To check an automatic judge against the votes, give that command the runs too, and --proxy METRIC.",
        ],
        records=[found],
    )
