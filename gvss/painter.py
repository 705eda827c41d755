"""Simulated image models and a judge, with which to try `gvss run` with no key: `python:gvss.painter:careful`."""

from gvss_cli.simulate.painter import careful, cheap, judge, moody, prompts, true_state

__all__ = ["careful", "cheap", "judge", "moody", "prompts", "true_state"]
