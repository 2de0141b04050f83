"""`plot_search` on each kind of search."""

import numpy as np
import pytest
from matplotlib import pyplot
from scipy.stats import loguniform
from sklearn.datasets import load_iris
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from fasttune import BM25KNNClassifier, FastGridSearchCV, FastRandomizedSearchCV, plot_search
from fasttune.report.plots import as_image

X, y = load_iris(return_X_y=True)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def test_the_heat_map_holds_the_best_score_of_each_cell():
    grid = {"k1": [9, 0.1, 1], "b": [0, 1], "n_neighbors": [1, 3, 5, 9]}
    search = FastGridSearchCV(BM25KNNClassifier(), grid, scoring="accuracy").fit(X, y)
    heat, profile, bar = plot_search(search).axes
    scores = search.cv_results_["mean_test_score"].reshape(2, 3, 4)[:, [1, 2, 0]]
    np.testing.assert_array_equal(heat.images[0].get_array(), scores.max(axis=2))
    np.testing.assert_array_equal(profile.lines[0].get_ydata(), scores.max(axis=(0, 1)))
    assert [label.get_text() for label in heat.get_xticklabels()] == ["0.1", "1", "9"]
    assert (heat.get_ylabel(), bar.get_ylabel()) == ("b", "Cross-validated accuracy")


def test_a_randomised_search_shows_every_candidate():
    space = {"C": loguniform(1e-3, 1e3), "gamma": loguniform(1e-4, 1), "shrinking": [True, False]}
    search = FastRandomizedSearchCV(SVC(), space, n_iter=9, cv=2, random_state=0).fit(X, y)
    panels = plot_search(search).axes
    assert [axes.get_xscale() for axes in panels] == ["log", "log", "linear"]
    assert all(len(axes.collections[0].get_offsets()) == 9 for axes in panels)


@pytest.mark.parametrize(
    "grid",
    [
        {"n_neighbors": [3]},
        {"n_neighbors": [1, 3], "weights": ["uniform", "distance"]},
        [{"n_neighbors": [1, 3]}, {"p": [1, 2], "n_jobs": [None, 1]}],
    ],
)
def test_scikit_learns_search_with_several_metrics(grid):
    search = GridSearchCV(
        KNeighborsClassifier(), grid, cv=2, scoring=["accuracy", "f1_macro"], refit="f1_macro"
    )
    assert b"Cross-validated f1_macro" in as_image(plot_search(search.fit(X, y)), "svg")


def test_values_stay_text():
    names = np.array(["$x_$", "<script>", "=1+1"])
    search = GridSearchCV(DummyClassifier(strategy="constant"), {"constant": names.tolist()})
    figure = plot_search(search.fit(X, names[y]))
    figure.canvas.draw()
    assert b">$x_$<" in as_image(figure, "svg") and b"<script>" not in as_image(figure, "svg")


def test_an_unfitted_search_is_refused():
    with pytest.raises(ValueError, match="fitted"):
        plot_search(GridSearchCV(SVC(), {}))
