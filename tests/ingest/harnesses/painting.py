"""Inspect tasks that call nothing. The new version cannot spell, and one of its calls fails."""

import math

import anyio
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageSystem, ChatMessageUser
from inspect_ai.scorer import Score, accuracy, mean, scorer
from inspect_ai.solver import solver

SUBJECTS = {
    "a red kettle": "product",
    "a sign that says OPEN": "typography",
    "a sign that says CAFÉ": "typography",
}


@solver
def paint():
    async def solve(state, generate):
        if is_new(state) and "kettle" in state.input_text:
            raise ConnectionError("503 Service Unavailable")
        return state

    return solve


def is_new(state):
    return state.model.name == "painter-2"


@scorer(metrics=[accuracy()])
def spelling():
    async def score(state, target):
        return Score(value="I" if is_new(state) and "sign" in state.input_text else "C")

    return score


@scorer(metrics={"*": [mean()]})
def judge():
    async def score(state, target):
        return Score(value={"looks": 0.25 * state.epoch, "safe": True})

    return score


@task
def painting():
    samples = [
        Sample(f"A photo of {subject}", metadata={"task_cell": cell}) for subject, cell in SUBJECTS.items()
    ]
    return Task(samples, solver=paint(), scorer=[spelling(), judge()], epochs=2, fail_on_error=False)


@solver
def stall():
    async def solve(state, generate):
        if "SLOW" in state.input_text:
            await anyio.sleep(60)
        return await generate(state)

    return solve


@scorer(metrics=[accuracy()])
def fragile():
    async def score(state, target):
        if "BREAK" in state.input_text:
            await anyio.sleep(5)
            raise TimeoutError("the grader is down")
        return Score(value=math.nan if "ABSTAIN" in state.input_text else "P")

    return score


@task
def mishaps():
    """The scorer's error ends the run, which cancels the slow sample."""
    chat = [ChatMessageSystem(content="Be brief"), ChatMessageUser(content="Paint a pear")]
    return Task(
        [Sample(given) for given in (chat, "ABSTAIN", "BREAK", "SLOW")], solver=stall(), scorer=fragile()
    )
