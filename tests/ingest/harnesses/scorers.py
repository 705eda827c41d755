"""Assertions for promptfoo."""


def throws(output, context):
    raise ConnectionError("the scorer is down")


def dislikes(output, context):
    return {"pass": False, "score": 0, "reason": "Error: the cat has five legs"}
