"""Exact, fast hyperparameter tuning. The public names load on first use, to keep start-up short."""

from importlib import import_module
from typing import Any

_MODULE_OF = {
    "BM25KNNClassifier": "text.classifier",
    "BanditSearchCV": "bandit.search",
    "C45Classifier": "c45.classifier",
    "CannotShare": "sweeps.protocol",
    "FastGridSearchCV": "search.cv",
    "FastRandomizedSearchCV": "search.cv",
    "evaluate": "commands.evaluate",
    "load_dataset": "files.datasets",
    "load_model": "persistence",
    "plot_search": "report.plots",
    "predict": "commands.predict",
    "register_sweep": "sweeps.protocol",
    "save_model": "persistence",
    "select": "commands.select",
    "tune": "commands.tune",
}
__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'fasttune' has no attribute {name!r}")
    return getattr(import_module(f"fasttune.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
