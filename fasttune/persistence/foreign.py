"""scikit-learn's models, through skops. Importing this takes about a second."""

import io
import warnings
import zipfile
from typing import Any

import sklearn
import skops.io

from fasttune.files.opening import check_archive
from fasttune.persistence.checks import check_estimator
from fasttune.persistence.foreign_checks import check_foreign, objects_in
from fasttune.persistence.manifest import Unreadable, first_line
from fasttune.persistence.migrations.scikit_learn import migrate_archive, migrate_estimator
from fasttune.persistence.packing import packed, unpack
from fasttune.persistence.samples import answers_alike

# On top of what skops trusts: scikit-learn's estimators, and NumPy's arrays and ufuncs.
TRUSTED = [
    "fasttune.c45.classifier.C45Classifier",
    "fasttune.c45.tree.Tree",
    "fasttune.persistence.migrations.calibration.EarlierCalibration",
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
        content = skops.io.dumps(packed(model))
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


def loads(content: bytes, saved_with: str, sample: dict[str, Any] | None) -> Any:
    """The model, once it has given the answers in `sample` again.

    The sample is None if none could be made. It is empty in format 1, and for what takes no part
    in prediction.
    """
    check_archive(zipfile.ZipFile(io.BytesIO(content)))
    if saved_with == sklearn.__version__:
        return _rebuild(content, sample)
    versions = f"was saved with scikit-learn {saved_with}, and this is {sklearn.__version__}"
    try:
        model = _rebuild(migrate_archive(content, saved_with), sample)
    except Exception as error:  # Another version can fail in any way.
        raise Unreadable(
            f"{versions}, under which it fails ({first_line(error)}). Install scikit-learn=="
            f"{saved_with}, or fit it again: manifest.json in the file, a zip, has its settings"
        ) from error
    if sample is None:
        warnings.warn(f"{type(model).__name__} {versions}. Check its predictions.", stacklevel=2)
    return model


def _rebuild(content: bytes, sample: dict[str, Any] | None) -> Any:
    model = skops.io.loads(content, trusted=TRUSTED)
    parts = list(objects_in(model))
    for part in parts:
        if hasattr(part, "get_params"):
            migrate_estimator(part)
    for part in parts:  # Only now, since an ensemble's trees copy the migrated first one.
        unpack(part)
    _check(model)
    if sample and not answers_alike(model, **sample):
        raise ValueError(f"its {type(model).__name__} no longer predicts what it did")
    return model


def _check(model: Any) -> None:
    for part in objects_in(model):
        check_estimator(part)
        check_foreign(part)
