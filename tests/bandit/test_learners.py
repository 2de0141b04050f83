"""The bandit's own learners for tables, against plain references and on what they must learn."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import expit, softmax
from sklearn.base import clone
from sklearn.datasets import load_digits

from fasttune.bandit.array_learners import as_arrays
from fasttune.bandit.learners.boosting import BoostedTrees
from fasttune.bandit.learners.kernel_ridge import KernelRidge
from fasttune.bandit.learners.perceptron import Perceptron, _as_layers
from fasttune.bandit.multilabel import fit_member
from fasttune.sweeps import runner

X = np.random.default_rng(0).normal(size=(900, 6)).astype(np.float32)
RINGS = np.digitize(np.hypot(X[:, 0], X[:, 1]), [0.9, 1.5])
LABELS = np.column_stack([X[:, 0] > 0, X[:, 1] > 0.5, X[:, 0] + X[:, 1] > 0, X[:, 2] > 1])
LEARNERS = [
    BoostedTrees(100, random_state=0),
    BoostedTrees(100, symmetric=False, n_bins=32, random_state=0),
    KernelRidge(random_state=0),
    KernelRidge(smooth=False, whitening=3, expert_rows=250, random_state=0),
    Perceptron(300, random_state=0),
    Perceptron(300, sparsity=0.05, random_state=0),
]


def classes_of(learner, rows):
    return learner.classes_[as_arrays(learner).predict_proba(rows).argmax(axis=1)]


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("y", [3 * RINGS + 1, RINGS.clip(max=1)], ids=["three", "two"])
def test_it_learns_rings_among_useless_columns(learner, y):
    fitted = clone(learner).fit(X[:600], y[:600])
    assert (classes_of(fitted, X[600:]) == y[600:]).mean() > 0.88


@pytest.mark.parametrize("learner", LEARNERS)
def test_it_learns_ten_classes_and_a_seed_gives_the_same_model(learner):
    pixels, y = load_digits(return_X_y=True)
    pixels = (pixels / 8 - 1).astype(np.float32)
    one, other = (clone(learner).fit(pixels[::3], y[::3]) for _ in range(2))
    assert (classes_of(one, pixels[1::3]) == y[1::3]).mean() > 0.93
    np.testing.assert_array_equal(one.arrays_.sums(pixels), other.arrays_.sums(pixels))


@pytest.mark.parametrize("learner", LEARNERS)
def test_one_fit_gives_each_label_its_own_probability(learner):
    member = fit_member(learner, None, X[:600], LABELS[:600])
    proba = member.answer(X[600:], 300)
    assert len(member.learner) == 1
    assert (((proba > 0.5) == LABELS[600:]).mean(axis=0) > 0.93).all()
    np.testing.assert_allclose(member.with_arrays().answer(X[600:], 300), proba, atol=1e-6)


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.filterwarnings("ignore:One of the clusters is empty")
def test_rows_that_are_all_alike_get_the_commoner_class(learner):
    y = (np.arange(300) % 4 > 0).astype(int)
    alike = np.ones((300, 2), np.float32)
    assert classes_of(clone(learner).fit(alike, y), alike).all()


@pytest.mark.parametrize("y", [RINGS, RINGS % 2, LABELS.astype(int)])
def test_a_sweep_of_rounds_equals_separate_fits(y):
    booster, variants = BoostedTrees(random_state=0), [{"n_rounds": n} for n in (9, 2, 20)]
    swept = runner.answers(booster, variants, X[:600], y[:600], X[600:], "predict_proba")
    for variant, proba in zip(variants, swept, strict=True):
        alone = clone(booster).set_params(**variant).fit(X[:600], y[:600])
        np.testing.assert_allclose(proba, alone.predict_proba(X[600:]), atol=1e-12)


def test_one_stump_is_the_best_cut_and_newtons_step():
    column, y = X[:200, :1], (X[:200, 0] + X[:200, 1] > 0.4).astype(int)
    stump = BoostedTrees(1, learning_rate=1, depth=1, n_bins=256, penalty=2).fit(column, y)
    share = (y.sum() + 0.5) / 201
    sides = np.stack([column >= column.T, column < column.T])
    slopes, weights = sides @ (y - share), sides.sum(axis=2) * share * (1 - share) + 2
    best = (slopes**2 / weights).sum(axis=0).argmax()
    scores = np.log(share / (1 - share)) + (slopes / weights)[:, best] @ sides[:, best]
    np.testing.assert_allclose(stump.predict_proba(column)[:, 1], expit(scores), atol=1e-5)


def test_boosting_cuts_between_neighbouring_numbers():
    column = (1000 + np.arange(60)[:, None] % 3 * np.spacing(np.float32(1000))).astype(np.float32)
    y = np.arange(60) % 3
    np.testing.assert_array_equal(classes_of(BoostedTrees(20).fit(column, y), column), y)


@pytest.mark.parametrize("setting", [{"depth": 0}, {"depth": 17}, {"n_bins": 12}, {"n_bins": 512}])
def test_boosting_refuses_what_its_kernel_has_no_room_for(setting):
    with pytest.raises(ValueError, match="depth must be"):
        BoostedTrees(**setting).fit(X, RINGS)


@pytest.mark.parametrize("smooth", [False, True])
def test_kernel_ridge_is_the_textbooks(smooth):
    train, targets = X[:200].astype(float), 2 * np.eye(3)[RINGS[:200]] - 1
    fitted = KernelRidge(0.2, bandwidth=0.7, smooth=smooth, focus=0).fit(train, RINGS[:200])
    far = cdist(X, train) / (0.7 * np.sqrt(2 * train.var(axis=0).sum()))
    kernel = (1 + smooth * far) * np.exp(-far)
    mean = targets.mean(axis=0)
    weights = np.linalg.solve(kernel[:200] + 0.2 * np.eye(200), targets - mean)
    expected = kernel[200:] @ weights + mean
    np.testing.assert_allclose(fitted.decision_function(X[200:]), expected, atol=1e-3)


def test_kernel_ridge_weighs_the_columns_that_matter():
    scales = KernelRidge(random_state=0).fit(X, RINGS).arrays_.distance.scales
    assert scales[:2].min() > 1.5 * scales[2:].max()


def test_the_perceptrons_slopes_are_those_of_log_loss():
    sizes, targets = [(6, 4), (4, 4), (4, 3)], np.eye(3)[RINGS[:20]]
    flat, found = np.random.default_rng(1).normal(size=63), np.zeros(63)
    learner = Perceptron(1).fit(X, RINGS)
    rows, masks = X[:20].astype(float), [np.ones((20, 4))] * 2
    learner._find_slopes(_as_layers(flat, sizes), rows, targets, masks, _as_layers(found, sizes))

    def loss(flat):
        return -(targets * np.log(softmax(_as_layers(flat, sizes).sums(rows), axis=1))).sum()

    expected = [(loss(flat + step) - loss(flat - step)) / 2e-6 for step in 1e-6 * np.eye(63)]
    np.testing.assert_allclose(found, expected, atol=1e-5)
