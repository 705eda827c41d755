"""Every scenario, by name."""

from gvss_cli.core.errors import UsageError, suggest
from gvss_cli.simulate import image_upgrade, injections, learning, pipelines, routing_worlds
from gvss_cli.simulate.world import Scenario

SCENARIOS: dict[str, Scenario] = (
    routing_worlds.SCENARIOS
    | image_upgrade.SCENARIOS
    | learning.SCENARIOS
    | pipelines.SCENARIOS
    | injections.SCENARIOS
)


def find_scenario(name: str) -> Scenario:
    if name not in SCENARIOS:
        raise UsageError("unknown_scenario", f"There is no scenario '{name}'. {suggest(name, SCENARIOS)}")
    return SCENARIOS[name]
