"""scikit-learn's models, through skops. Importing this takes about a second."""

import copy
import io
import json
import zipfile
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import skops.io

from fasttune.files.opening import check_archive
from fasttune.persistence.checks import check_estimator
from fasttune.persistence.foreign_checks import check_foreign
from fasttune.persistence.migrations.scikit_learn import migrate_archive, migrate_object

# On top of what skops trusts: scikit-learn's estimators, and NumPy's arrays and ufuncs.
TRUSTED = [
    "fasttune.c45.classifier.C45Classifier",
    "fasttune.c45.tree.Tree",
    "fasttune.text.classifier.BM25KNNClassifier",
    "functools.partial",
    "numpy.dtype",
    "scipy.sparse._csc.csc_array",
    "scipy.sparse._csc.csc_matrix",
    "scipy.sparse._csr.csr_array",
    "scipy.sparse._csr.csr_matrix",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.calibration._TemperatureScaling",
    "sklearn.compose._column_transformer.make_column_selector",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.feature_selection._mutual_info.mutual_info_classif",
    "sklearn.feature_selection._univariate_selection.chi2",
    "sklearn.feature_selection._univariate_selection.f_classif",
    "sklearn.feature_selection._univariate_selection.f_regression",
    "sklearn.metrics._dist_metrics.ChebyshevDistance64",
    "sklearn.metrics._dist_metrics.EuclideanDistance64",
    "sklearn.metrics._dist_metrics.ManhattanDistance64",
    "sklearn.metrics._dist_metrics.MinkowskiDistance64",
    "sklearn.model_selection._split.KFold",
    "sklearn.model_selection._split.StratifiedKFold",
    "sklearn.multiclass._ConstantPredictor",
    "sklearn.neighbors._ball_tree.BallTree",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
    "sklearn.tree._tree.Tree",
    "sklearn.utils._bunch.Bunch",
    "sklearn.utils.validation.check_array",
]


def dumps(model: Any) -> bytes:
    """Raise TypeError for a model that `loads` would refuse."""
    try:
        content = skops.io.dumps(_with_packed_vocabularies(model))
        untrusted = set(skops.io.get_untrusted_types(data=content)).difference(TRUSTED)
        if not untrusted:
            _check(model)
    except Exception as error:
        raise TypeError(f"skops cannot store {type(model).__name__} ({error})") from error
    if untrusted:
        raise TypeError(
            f"it holds {', '.join(sorted(untrusted))}, outside the types that load_model trusts"
        )
    return content


def loads(content: bytes) -> Any:
    check_archive(zipfile.ZipFile(io.BytesIO(content)))
    model = skops.io.loads(migrate_archive(content), trusted=TRUSTED)
    for part in _objects_in(model):
        migrate_object(part)
        if isinstance(packed := getattr(part, "__dict__", {}).get("vocabulary_"), str):
            part.vocabulary_ = json.loads(packed)
    _check(model)
    return model


def _check(model: Any) -> None:
    for part in _objects_in(model):
        check_estimator(part)
        check_foreign(part)


def _with_packed_vocabularies(model: Any) -> Any:
    """skops would write a file for each word. This copy has each vocabulary as one string."""
    replacements = {}
    for part in _objects_in(model):
        words = getattr(part, "__dict__", {}).get("vocabulary_")
        if isinstance(words, dict | list) and all(isinstance(word, str) for word in words):
            replacements[id(words)] = json.dumps(words, default=int)
    return copy.deepcopy(model, replacements) if replacements else model


def _objects_in(model: Any) -> Iterator[Any]:
    """Each object that the model holds, at any depth, once."""
    pending, seen = [model], set()
    while pending:
        value = pending.pop()
        if isinstance(value, str | int | float | np.generic | type | None) or id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, dict):
            pending += value.values()
        elif isinstance(value, list | tuple | set):
            pending += value
        elif isinstance(value, np.ndarray):
            pending += value.ravel().tolist() if value.dtype == object else []
        elif isinstance(value, partial):
            pending += [value.func, value.args, value.keywords]
        else:
            yield value
            pending += getattr(value, "__dict__", {}).values()
