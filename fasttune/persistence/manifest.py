"""What a model file says of itself. It is plain JSON, and is read before anything else."""

import json
import zipfile
from dataclasses import asdict
from functools import cache
from importlib.metadata import version
from typing import Any

FORMAT, VERSION = "fasttune model", 2
_MOST_BYTES = 2**24
_version = cache(version)  # Looking one up takes longer than saving a small model.

_HELD = {
    "BM25KNNClassifier": "every training text's words and their counts, though not their order, "
    "and its label",
    "C45Classifier": "thresholds and category names from the training rows",
    "OneHotEncoder": "the training rows' category names",
    "OrdinalEncoder": "the training rows' category names",
    "RadiusNeighborsClassifier": "all the training rows",
    "KNeighborsRegressor": "all the training rows",
    "KNNImputer": "all the training rows",
    "SVR": "some training rows, as support vectors",
    "KNeighborsClassifier": "all the training rows",
    "SVC": "some training rows, as support vectors",
    "NuSVC": "some training rows, as support vectors",
    "CountVectorizer": "the training texts' vocabulary",
    "TfidfVectorizer": "the training texts' vocabulary",
    "BanditSearchCV": "the training data's column names, categories and vocabulary, and fitted "
    "parameters, which for kernel ridge or an SVM include all or some of the training rows",
}
_OTHERWISE = "fitted parameters, which can reveal values from the training rows"


def text_features(model: Any) -> Any:
    """The n-grams and the encoder of a blend that has them."""
    return getattr(getattr(model, "model_", None), "text_features", None)


def make_manifest(model: Any, has_foreign: bool) -> dict[str, Any]:
    libraries = ["fasttune", "numpy", "scipy", "scikit-learn", *["skops"] * has_foreign]
    features = text_features(model)
    encoder = {"encoder": asdict(features.encoder)} if features and features.encoder else {}
    return encoder | {
        "format": FORMAT,
        "version": VERSION,
        "libraries": {name: _version(name) for name in libraries},
        "learners": [{"name": _name(part), "settings": _settings(part)} for part in _parts(model)],
        "holds": what_it_holds(model),
    }


def read_manifest(archive: zipfile.ZipFile) -> dict[str, Any]:
    """Raise ValueError, naming the remedy, unless this installation can read the rest."""
    manifest = None
    if "manifest.json" in archive.namelist():
        with archive.open("manifest.json") as file:
            manifest = json.loads(file.read(_MOST_BYTES))
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise Unreadable("is not a fasttune model")
    saved_with = manifest["libraries"]
    if manifest["version"] > VERSION:
        raise Unreadable(
            f"is in format {manifest['version']}, newer than the {VERSION} that this fasttune "
            f"reads. Install fasttune {saved_with['fasttune']} or later"
        )
    return manifest


class Unreadable(ValueError):
    """A whole file that this installation cannot use."""


def first_line(error: Exception) -> str:
    return str(error).partition("\n")[0][:200] or type(error).__name__


def what_it_holds(model: Any) -> str:
    """A sentence on what of the training data is in this model's file."""
    held = dict.fromkeys(filter(None, map(_held_by, _parts(model))))
    if any(getattr(part, "excerpts_", None) for part in _parts(model)):
        held["the first 200 characters of each text, to explain predictions"] = None
    features = text_features(model)
    if features and features.vocabularies:
        held["hashes of the texts' n-grams, which confirm a guess at a phrase"] = None
    return f"The model file holds {'; '.join(held) or _OTHERWISE}."


def _held_by(part: Any) -> str | None:
    name = _name(part)
    is_knn_of_texts = name == "BM25KNNClassifier" and getattr(part, "vocabulary_", None)
    if is_knn_of_texts and part.ngram_range[1] > 1:
        return "every training text's n-grams, from which much of it can be rebuilt, and its label"
    return _HELD.get(name)


def _parts(model: Any) -> list[Any]:
    """The model and the estimators inside it that take part in prediction."""
    if isinstance(model, list):  # Copies of one learner, one for each label.
        return _parts(model[0])
    if hasattr(model, "cv_results_") and hasattr(model, "estimator"):
        return _parts(model.best_estimator_) if hasattr(model, "best_estimator_") else []
    if hasattr(getattr(model, "model_", None), "members"):
        return [model, *(part for one in model.model_.members for part in _parts(one.learner))]
    nested = model.get_params(deep=True).values() if hasattr(model, "get_params") else ()
    return [
        model,
        *(part for part in nested if hasattr(part, "fit") and not isinstance(part, type)),
    ]


def _name(part: Any) -> str:
    return type(part).__name__ if hasattr(part, "get_params") else part.name


def _settings(part: Any) -> dict[str, str]:
    settings = part.get_params(deep=False) if hasattr(part, "get_params") else part.settings
    return {name: repr(value)[:200] for name, value in settings.items()}
