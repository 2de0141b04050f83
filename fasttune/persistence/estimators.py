"""Our own classes in a model file: a fixed name for each kind, and its public attributes."""

import dataclasses
from collections.abc import Callable
from importlib import import_module
from inspect import signature
from typing import Any

import numpy as np

from fasttune.persistence.checks import check_estimator
from fasttune.persistence.records import Record

# The names on the left are the file format. Only these classes can be built from a file.
CLASSES = {
    "bm25 knn": "fasttune.text.classifier.BM25KNNClassifier",
    "c4.5": "fasttune.c45.classifier.C45Classifier",
    "c4.5 tree": "fasttune.c45.tree.Tree",
    "grid search": "fasttune.search.cv.FastGridSearchCV",
    "randomized search": "fasttune.search.cv.FastRandomizedSearchCV",
    "bandit search": "fasttune.bandit.search.BanditSearchCV",
    "blend": "fasttune.bandit.model.Model",
    "blend member": "fasttune.bandit.model.Member",
    "label member": "fasttune.bandit.multilabel.LabelMember",
    "thresholds": "fasttune.bandit.model.Thresholds",
    "array learner": "fasttune.bandit.array_learners.ArrayLearner",
    "layers": "fasttune.bandit.array_learners.Layers",
    "support vectors": "fasttune.bandit.array_learners.SupportVectors",
    "kernel experts": "fasttune.bandit.array_learners.KernelExperts",
    "distance": "fasttune.bandit.array_learners.Distance",
    "complete trees": "fasttune.bandit.learners.complete_trees.CompleteTrees",
    "flat trees": "fasttune.trees.flat.FlatTrees",
    "text svm": "fasttune.linear.classifiers.TextSVM",
    "text naive bayes": "fasttune.linear.classifiers.TextNaiveBayes",
    "text features": "fasttune.tables.text_features.TextFeatures",
    "n-gram vocabulary": "fasttune.tables.text_features.GramVocabulary",
    "sentence encoder": "fasttune.tables.sentence_encoder.SentenceEncoder",
    "preparation": "fasttune.tables.encoders.Preparation",
    "columns": "fasttune.tables.columns.Columns",
    "column": "fasttune.tables.column_types.Column",
    "pipeline": "sklearn.pipeline.Pipeline",
}
_KINDS = {path: kind for kind, path in CLASSES.items()}
_SCORED_SEARCHES = ("grid search", "randomized search")
_SEARCHES = (*_SCORED_SEARCHES, "bandit search")
# All that a search predicts with. The rest of it is a record.
_PREDICTING = {"best_estimator_", "model_", "classes_"}
_SPLITTERS = {
    "KFold", "StratifiedKFold", "GroupKFold", "StratifiedGroupKFold",
    "ShuffleSplit", "StratifiedShuffleSplit", "GroupShuffleSplit", "TimeSeriesSplit",
}  # fmt: skip
_STORED_AS_GIVEN = (str, list, tuple, set, frozenset, type(None))


def class_path(value: Any) -> str:
    return f"{type(value).__module__}.{type(value).__qualname__}"


def describe(value: Any, encode: Callable[..., Any], needed: bool) -> dict[str, Any] | None:
    """The JSON form of one of our objects, or None for any other."""
    kind = _KINDS.get(class_path(value))
    if kind is None:
        return _describe_argument(value, encode)
    if dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return {"$": kind, "arguments": encode(fields, needed)}
    if isinstance(value, tuple):
        return {"$": kind, "arguments": encode(value._asdict(), needed)}  # type: ignore[attr-defined]
    arguments = value.get_params(deep=False)
    if kind == "pipeline":
        arguments["memory"] = None  # A cache folder belongs to one machine.
    if kind == "bm25 knn" and not isinstance(words := value.stop_words, _STORED_AS_GIVEN):
        arguments["stop_words"] = list(words)
    fitted = {
        name: encode(item, needed and (kind not in _SEARCHES or name in _PREDICTING))
        for name, item in vars(value).items()
        if _is_fitted_name(name) and name != "scorer_"
    }
    arguments = encode(arguments, needed and kind not in _SEARCHES)
    return {"$": kind, "arguments": arguments, "fitted": fitted}


def _describe_argument(value: Any, encode: Callable[..., Any]) -> dict[str, Any] | None:
    if value is str.split:
        return {"$": "split at spaces"}
    if class_path(value).startswith("sklearn.") and type(value).__name__ in _SPLITTERS:
        given = {name: getattr(value, name) for name in signature(type(value)).parameters}
        return {"$": "splitter", "name": type(value).__name__, "arguments": encode(given, False)}
    if class_path(value).startswith("scipy.stats.") and hasattr(value, "dist"):
        from scipy import stats

        name = value.dist.name
        if type(getattr(stats, name, None)) is type(value.dist):
            given = {"args": encode(list(value.args)), "kwds": encode(value.kwds)}
            return {"$": "distribution", "name": name, **given}
    return None


def _is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def read(kind: str, stored: dict[str, Any]) -> Any:
    """What `describe` stored. One of our own objects stays a record until `build`."""
    if kind == "split at spaces":
        return str.split
    if kind == "splitter" and stored["name"] in _SPLITTERS:
        splitter = getattr(import_module("sklearn.model_selection"), stored["name"])
        return splitter(**stored["arguments"])
    if kind == "distribution":
        return _distribution(**stored)
    return Record(kind, **stored)


def build(value: Any) -> Any:
    """The value with an object, known to be safe to use, in the place of each record."""
    if isinstance(value, Record):
        return _build_object(value)
    if type(value) is dict:
        return {key: build(item) for key, item in value.items()}
    if type(value) in (list, tuple) and {*map(type, value)} != {str}:
        return type(value)(map(build, value))
    if isinstance(value, np.ndarray) and value.dtype == object:
        items = np.asarray(value)  # A view that leaves a mask as it is.
        items.flat = np.fromiter(build(items.ravel().tolist()), object, items.size)
    return value


def _build_object(record: Record) -> Any:
    if record.kind not in CLASSES:
        raise ValueError(f"it holds an unknown kind of object, {record.kind!r}")
    module, _, name = CLASSES[record.kind].rpartition(".")
    value = getattr(import_module(module), name)(**build(record.arguments))
    for attribute, item in record.fitted.items():
        if not _is_fitted_name(attribute):
            raise ValueError(f"{attribute!r} is not a fitted attribute")
        setattr(value, attribute, build(item))
    if record.kind in _SCORED_SEARCHES and record.fitted:
        _restore_scorer(value)
    check_estimator(value)
    return value


def _distribution(name: str, args: list[Any], kwds: dict[str, Any]) -> Any:
    from scipy import stats

    family = getattr(stats, name)
    if not isinstance(family, stats.rv_continuous | stats.rv_discrete):
        raise ValueError(f"{name!r} is not a distribution")
    return family(*args, **kwds)


def _restore_scorer(search: Any) -> None:
    from sklearn.metrics import check_scoring

    estimator, scoring = getattr(search, "best_estimator_", search.estimator), search.scoring
    if isinstance(scoring, list | tuple | set):
        scoring = {name: name for name in scoring}
    if isinstance(scoring, dict):
        search.scorer_ = {name: check_scoring(estimator, one) for name, one in scoring.items()}
    else:
        search.scorer_ = check_scoring(estimator, scoring, allow_none=True)
