"""The fixed cost of a fit: searches over learners that have no sweep, beside GridSearchCV.

python benchmarks/unswept.py
"""

from functools import partial

import numpy as np
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.ensemble import AdaBoostClassifier
from sklearn.linear_model import BayesianRidge
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from threadpoolctl import threadpool_limits
from timing import best_times, describe_machine, report

from fasttune import FastGridSearchCV
from fasttune.experiments.sweeps import assert_same_scores


def compare(name, learner, grid, data, scoring=None):
    searches = [kind(learner, grid, scoring=scoring) for kind in (GridSearchCV, FastGridSearchCV)]
    theirs, ours = best_times(*(partial(search.fit, *data) for search in searches))
    assert_same_scores(*searches)
    assert not searches[1].sharing_["swept"].any()
    report(name, f"{theirs:.3g} s ÷ {ours:.3g} s", theirs / ours, must=0.95, goal=1.5)


def main():
    describe_machine("scikit-learn", "numpy", "pandas")
    array, frame = (
        load_breast_cancer(return_X_y=True, as_frame=wanted) for wanted in (False, True)
    )
    bayes = GaussianNB(), {"var_smoothing": np.logspace(-9, -1, 8)}
    regression = BayesianRidge(), {"alpha_1": np.logspace(-6, 0, 8)}
    boosting = AdaBoostClassifier(n_estimators=5, random_state=0), {"learning_rate": [0.5, 1]}
    with threadpool_limits(1):
        compare("Gaussian NB on an array", *bayes, array)
        compare("Gaussian NB on a frame, by ROC AUC", *bayes, frame, "roc_auc")
        compare("Gaussian NB, by a callable", *bayes, frame, lambda model, X, y: model.score(X, y))
        compare("Bayesian ridge", *regression, load_diabetes(return_X_y=True))
        compare("AdaBoost, whose fits outweigh all else", *boosting, frame)


if __name__ == "__main__":
    main()
