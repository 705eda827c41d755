"""Answers from image-generation routing logs: `store = gvss.open(".gvss")`, then one method for each command."""

from typing import TYPE_CHECKING

from gvss_cli import __version__
from gvss_cli.core.errors import Exit, GvssError, InputError, NoEvidenceError, UsageError
from gvss_cli.core.results import Notice, Verdict
from gvss_cli.core.runs import Refused

if TYPE_CHECKING:
    from gvss_cli.api.drift_test import DriftTestResult, compare
    from gvss_cli.api.result import Result
    from gvss_cli.api.store import Store, open
    from gvss_cli.router.choice import Choice
    from gvss_cli.router.offers import NoProviderError
    from gvss_cli.router.repair_loop import Episode, RepairLoop
    from gvss_cli.router.router import Router
    from gvss_cli.router.service import RouterStatus

__all__ = [
    "Choice",
    "DriftTestResult",
    "Episode",
    "Exit",
    "GvssError",
    "InputError",
    "NoEvidenceError",
    "NoProviderError",
    "Notice",
    "Refused",
    "RepairLoop",
    "Result",
    "Router",
    "RouterStatus",
    "Store",
    "UsageError",
    "Verdict",
    "__version__",
    "compare",
    "open",
]

if not TYPE_CHECKING:
    # Loaded on first use: the API needs DuckDB and numpy, and the router must not.
    _MODULES = {
        "Store": "api.store",
        "open": "api.store",
        "Result": "api.result",
        "compare": "api.drift_test",
        "DriftTestResult": "api.drift_test",
        "Choice": "router.choice",
        "NoProviderError": "router.offers",
        "Episode": "router.repair_loop",
        "RepairLoop": "router.repair_loop",
        "Router": "router.router",
        "RouterStatus": "router.service",
    }

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name not in _MODULES:
            raise AttributeError(f"module 'gvss' has no attribute '{name}'")
        return getattr(import_module(f"gvss_cli.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
