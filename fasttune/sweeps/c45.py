"""C4.5: pruning never changes how the tree grows, so one grown tree serves every setting."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fasttune.c45.classifier import C45Classifier, find_fault
from fasttune.c45.growing import grow
from fasttune.c45.pruning import prune
from fasttune.c45.tree import probabilities
from fasttune.sweeps.checks import require, require_method
from fasttune.sweeps.protocol import Predictor, Setting, register_sweep


@register_sweep(
    C45Classifier,
    parameters=["confidence", "pruning", "subtree_raising"],
    known=["min_samples_leaf"],
    threads=True,
    covers=lambda params: require(find_fault(params) is None, "a parameter is invalid"),
)
def sweep_pruning(
    learner: C45Classifier, settings: list[Setting], X: Any, y: Any, sample_weight: Any = None
) -> Predictor:
    training = learner._read_training(X, y, sample_weight)
    grown = grow(training, learner.min_samples_leaf)
    trees = [prune(grown, training, **setting) for setting in settings]

    def predictor(X: Any, method: str) -> Iterator[np.ndarray]:
        require_method(method, "predict", "predict_proba")
        table = learner._read_queries(X)
        for tree in trees:
            shares = probabilities(tree, table)
            yield learner.classes_[shares.argmax(axis=1)] if method == "predict" else shares

    return predictor
