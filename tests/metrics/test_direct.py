"""The quicker log loss and ROC areas, against scikit-learn's scorers."""

import numpy as np
import pytest
from sklearn.metrics import get_scorer

from fasttune.metrics.direct import direct_scorer
from fasttune.metrics.recorded import Recorded


def answers(seed, n_classes):
    """Few levels give many ties, and probabilities of 0 and 1."""
    rng = np.random.default_rng(seed)
    n_rows, levels = rng.choice([n_classes, 20, 700]), rng.choice([2, 5, 10**6])
    votes = rng.integers(levels, size=(n_rows, n_classes)) * 1.0
    votes[votes.sum(axis=1) == 0] = 1
    classes = np.array(list("abcdefghijkl"))[:n_classes]
    y = rng.permutation(np.resize(classes, n_rows))
    return Recorded(classes, votes.argmax(axis=1), votes / votes.sum(axis=1, keepdims=True)), y


@pytest.mark.filterwarnings("ignore:The number of unique classes")
@pytest.mark.parametrize(
    ("name", "n_classes"),
    [("roc_auc", 2), *((name, n) for name in ("neg_log_loss", "roc_auc_ovr") for n in (2, 3, 12))],
)
def test_scores_are_equal_to_the_last_bit(name, n_classes):
    for seed in range(25):
        model, y = answers(seed, n_classes)
        scorer = direct_scorer(name, model, model.classes_, y)
        assert scorer(model, None, y) == get_scorer(name)(model, None, y)


def test_what_is_unusual_goes_to_scikit_learn():
    model, y = answers(0, 3)
    assert direct_scorer("neg_log_loss", model, model.classes_, y[y != "b"]) == "neg_log_loss"
    assert direct_scorer("roc_auc", model, model.classes_, y) == "roc_auc"
    model.probabilities[0] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        direct_scorer("neg_log_loss", model, model.classes_, y)(model, None, y)
