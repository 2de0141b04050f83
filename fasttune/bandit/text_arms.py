"""The default arms for texts. A large corpus leaves time for only the first few settings."""

from typing import Any

from scipy.stats import loguniform, uniform

from fasttune.bandit.arm import Arm
from fasttune.bandit.space import Setting
from fasttune.linear.classifiers import TextNaiveBayes, TextSVM
from fasttune.text.classifier import BM25KNNClassifier

_SVM_SPACE = {
    "C": loguniform(0.03, 5),
    "words": uniform(0.3, 0.9),
    "pairs": uniform(0.2, 1),
    "idf_power": uniform(0, 1.5),
}
_RATIOS = {"ratio_power": uniform(0.2, 0.9), "smoothing": loguniform(0.5, 30)}
_EVEN = {"words": 0.7, "pairs": 0.7, "idf_power": 1.0}
_FOR_CLEAN_LABELS = _EVEN | {"C": 0.7}
_FOR_NOISY_LABELS = _EVEN | {"C": 0.12, "idf_power": 0.5}
_MILD_RATIOS = {"ratio_power": 0.5, "smoothing": 2.0}


# The rows are sized for these SVMs, and on a slow machine their one trial is still the best bet.
_SVM_SHARE = 0.7
_MANY_ROWS = 30_000  # They call for a smaller C, and may leave no time for a second trial.


def text_arms(n_rows: int, has_encoder: bool) -> dict[str, Arm]:
    weighted = [
        _FOR_CLEAN_LABELS | _MILD_RATIOS,
        _FOR_NOISY_LABELS | {"ratio_power": 0.5, "smoothing": 10.0, "idf_power": 0.2},
        _FOR_CLEAN_LABELS | {"ratio_power": 1.0, "smoothing": 5.0},
    ]
    if n_rows > _MANY_ROWS:
        weighted[:2] = weighted[1::-1]
    return (_encoder_arms({}) if has_encoder else {}) | {
        "NB-weighted linear": _svm("text", _RATIOS, weighted),
        "linear": _svm("text", {}, [_FOR_NOISY_LABELS, _FOR_CLEAN_LABELS]),
        "naive Bayes": Arm(
            TextNaiveBayes(),
            {"alpha": loguniform(0.03, 10), "characters": [0, 1]},
            "text",
            [{"alpha": 0.5, "characters": 1}],
        ),
        "BM25-kNN": Arm(
            BM25KNNClassifier(),
            {"k1": loguniform(0.2, 12), "b": uniform(0, 1), "focus": [0, 1, 2]},
            "counts",
            [{"k1": 1.2, "b": 0.75, "focus": 1}],
            {"n_neighbors": [5, 15, 50], "power": [1, 2, 4]},
        ),
    }


def arms_for_text_beside_columns(has_encoder: bool) -> dict[str, Arm]:
    """They join the arms for tables."""
    others = {"others": loguniform(0.2, 5)}
    arm = _svm("text", _RATIOS | others, [_FOR_CLEAN_LABELS | _MILD_RATIOS])
    return {"NB-weighted linear": arm} | (_encoder_arms(others) if has_encoder else {})


def _encoder_arms(others: dict[str, Any]) -> dict[str, Arm]:
    space = {"embedding": loguniform(0.4, 4), "ratio_power": [0, 0.25, 0.5]}
    first = [
        _FOR_CLEAN_LABELS | {"embedding": 1.3, "ratio_power": 0},
        _FOR_NOISY_LABELS | {"embedding": 1.3, "ratio_power": 0},
        _FOR_CLEAN_LABELS | {"embedding": 1.3, "ratio_power": 0.5},
    ]
    alone = TextSVM(words=0, pairs=0, characters=0)
    return {
        "encoder and n-grams": _svm("encoded text", space | others, first),
        "encoder": Arm(alone, {"C": [0.1, 0.3, 1, 3, 10]} | others, "encoded text", [{"C": 1}]),
    }


def _svm(preparation: str, space: dict[str, Any], first: list[Setting]) -> Arm:
    return Arm(TextSVM(), _SVM_SPACE | space, preparation, first, trial_share=_SVM_SHARE)
