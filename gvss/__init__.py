"""Answers from image-generation routing logs: `store = gvss.open(".gvss")`, then one method for each command."""

from typing import TYPE_CHECKING

from gvss_cli import __version__
from gvss_cli.core.errors import Exit, GvssError, InputError, NoEvidenceError, UsageError
from gvss_cli.core.results import Notice, Verdict

if TYPE_CHECKING:
    from gvss_cli.api.drift_test import DriftTestResult, compare
    from gvss_cli.api.result import Result
    from gvss_cli.api.store import Store, open

__all__ = [
    "DriftTestResult",
    "Exit",
    "GvssError",
    "InputError",
    "NoEvidenceError",
    "Notice",
    "Result",
    "Store",
    "UsageError",
    "Verdict",
    "__version__",
    "compare",
    "open",
]

if not TYPE_CHECKING:
    # These need DuckDB and numpy, so they are loaded on first use.
    _MODULES = {"Store": "store", "open": "store", "Result": "result", "compare": "drift_test"}
    _MODULES["DriftTestResult"] = "drift_test"

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name not in _MODULES:
            raise AttributeError(f"module 'gvss' has no attribute '{name}'")
        return getattr(import_module(f"gvss_cli.api.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
