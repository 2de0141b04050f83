"""The parts behind `tune` and `select`: splits, scores, confidence and the grid."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn import metrics
from sklearn.ensemble import RandomForestClassifier

from fasttune import BM25KNNClassifier
from fasttune.commands import baselines
from fasttune.commands.assessment import at_thresholds, confusions, coverage, per_class
from fasttune.commands.confidence import confidence, fit_weights, label_rows
from fasttune.commands.grid import complete_grid, notes_on_edges, parse_numbers
from fasttune.commands.select import _search_seconds
from fasttune.metrics.intervals import Answers, clearly_ahead, estimate, scoring_names
from fasttune.report.contents import Report


def noisy_texts(n_rows, seed):
    """Three classes whose texts range from plain to hopeless."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(3, size=n_rows)
    texts = []
    for label, clarity in zip(labels, rng.random(n_rows), strict=True):
        topics = np.where(rng.random(8) < clarity, label, rng.integers(3, size=8))
        texts.append(" ".join(f"t{topic}w{rng.integers(60)}" for topic in topics))
    return texts, labels


def test_the_interval_covers_the_truth_when_rows_come_in_groups():
    rng, covered = np.random.default_rng(0), []
    units = np.repeat(np.arange(60), 10)
    for _ in range(100):
        right = (rng.random(60) < 0.8)[units]
        found = estimate("accuracy", Answers(right * 1), np.ones(600, int), units, 2)
        covered.append(found.low <= 0.8 <= found.high)
    assert 0.9 <= np.mean(covered) < 1


def test_a_perfect_score_has_wilsons_interval():
    truth = np.arange(30) % 2
    found = estimate("f1_macro", Answers(truth), truth, np.arange(30), 2)
    wilson = binomtest(30, 30).proportion_ci(method="wilson")
    assert found[:3] == pytest.approx((1, wilson.low, 1), abs=1e-4)


def test_only_a_real_lead_is_clear():
    truth, rows = np.ones(400, int), np.arange(400)
    few, one_more, many = (
        estimate("accuracy", Answers((rows >= wrong) * 1), truth, rows, 2) for wrong in (9, 10, 55)
    )
    assert clearly_ahead(few, many) and not clearly_ahead(few, one_more)


def test_tables_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    truth, predicted = rng.integers(4, size=(2, 300))
    classes = np.array(list("abcde"), object)
    table = per_class(truth, predicted, classes).sort_values("class")
    expected = metrics.precision_recall_fscore_support(truth, predicted, average=None)
    np.testing.assert_allclose(table[["precision", "recall", "f1", "rows"]].T, expected)
    matrix = metrics.confusion_matrix(truth, predicted)
    np.fill_diagonal(matrix, 0)
    assert confusions(truth, predicted, classes)["rows"].tolist() == sorted(matrix.flat)[:3:-1]


def test_coverage_keeps_equal_confidences_together():
    curve = coverage(np.array([0.9, 0.6, 0.9, 0.3]), np.array([True, True, False, False]))
    assert curve[["rows", "accuracy"]].values.tolist() == [[2, 0.5], [3, 2 / 3], [4, 0.5]]
    assert at_thresholds(curve)["rows"].tolist() == [4, 3, 3, 2, 2, 2]


@pytest.mark.parametrize("n_neighbors", [1, 15])
@pytest.mark.parametrize("weights", ["uniform", "similarity"])
def test_confidence_is_the_chance_of_being_right(n_neighbors, weights):
    model = BM25KNNClassifier(n_neighbors=n_neighbors, weights=weights).fit(*noisy_texts(600, 0))
    texts, labels = noisy_texts(1500, 1)
    found = label_rows(model, texts)
    assert (found.labels == model.predict(texts)).all()
    calibration = {"weights": fit_weights(found, found.labels == labels)}
    texts, labels = noisy_texts(1500, 2)
    found = label_rows(model, texts)
    promised, right = confidence(found, calibration), found.labels == labels
    thirds = np.array_split(np.argsort(promised), 3)
    for rows in thirds:
        assert right[rows].mean() == pytest.approx(promised[rows].mean(), abs=0.07)
    assert right[thirds[2]].mean() > right[thirds[0]].mean() + 0.3


def test_a_flawless_record_still_doubts_a_toss_up():
    texts, labels = ["apple pie"] * 30 + ["bank loan"] * 10, [0] * 30 + [1] * 10
    model = BM25KNNClassifier(n_neighbors=1).fit(texts, labels)
    calibration = {"weights": fit_weights(label_rows(model, texts), np.ones(40, bool))}
    model.fit(["apple", "bank", "pie", "tart"], [0, 1, 0, 0])
    plain, torn, unknown = confidence(
        label_rows(model, ["apple", "apple bank", "zzz"]), calibration
    )
    assert torn < 0.9 < plain < 1 and unknown == 0.75


def test_every_score_has_a_sentence():
    sentences = {
        name: Report.meaning.fget(SimpleNamespace(scoring=name, overall=None))
        for name in scoring_names()
    }
    assert "rare class counts as much" in sentences["f1_macro"]
    assert sentences["neg_log_loss"].endswith("the best possible is 0.")
    assert all(sentence.startswith(f"{name} is ") for name, sentence in sentences.items())


def test_lists_and_ranges():
    assert parse_numbers("0:0.3:0.1, 2,5:7") == [0, 0.1, 0.2, 0.3, 2, 5, 6, 7]


@pytest.mark.parametrize(
    "text", ["", "x", "1:0", "0:1:0", "1:2:3:4", "nan", "inf", "0:1e18", "1e999999", "0:1e999999"]
)
def test_bad_numbers_are_refused(text):
    with pytest.raises(ValueError):
        parse_numbers(text)


def test_the_default_grid_holds_the_default_setting():
    defaults = BM25KNNClassifier().get_params()
    assert all(defaults[name] in values for name, values in complete_grid(None).items())


@pytest.mark.parametrize(("scores", "noted"), [([1, 2, 3], 1), ([1, 3, 2], 0), ([3, 3, 1], 0)])
def test_an_edge_is_noted_only_where_it_wins_outright(scores, noted):
    results = pd.DataFrame({"stage": 1, "k1": [1, 2, 3], "mean_score": scores})
    results = results.sort_values("mean_score", ascending=False)
    assert len(list(notes_on_edges({"k1": [1, 2, 3]}, results))) == noted


def test_an_edge_is_judged_in_the_stage_that_searched_it():
    results = {"stage": [2, 1, 1, 1], "focus": [2, 2, 1, 0], "mean_score": [9, 5, 5, 4]}
    assert not list(notes_on_edges({"focus": [0, 1, 2]}, pd.DataFrame(results)))
    results["mean_score"][1] = 6
    (note,) = notes_on_edges({"focus": [0, 1, 2]}, pd.DataFrame(results))
    assert "focus, 2, is the largest" in note


@pytest.mark.parametrize("kind", ["labels", "probabilities", "sets"])
def test_the_forest_baseline_is_scikit_learns(kind):
    X = np.random.default_rng(0).normal(size=(200, 4))
    y = X[:, :2] > X[:, 2:] if kind == "sets" else 2 * X[:, :3].argmax(axis=1)
    found = baselines.forest(X[:150], y[:150], X[150:], kind == "probabilities", 2)
    forest = RandomForestClassifier(random_state=0).fit(X[:150], y[:150])
    np.testing.assert_array_equal(found.labels, forest.predict(X[150:]))
    if kind == "probabilities":
        np.testing.assert_array_equal(found.probabilities, forest.predict_proba(X[150:]))


def test_the_search_makes_room_for_the_rest_of_select():
    assert _search_seconds(120, 1, has_texts=False) == 120
    assert 15 < _search_seconds(30, 8, True) < _search_seconds(30, 8, False) < (45 - 8) / 1.4
    assert _search_seconds(30, 30, False) == 10
    assert _search_seconds(30, 100, False) == 30
    assert _search_seconds(2, 0, False) == 2


def test_a_short_budget_thins_the_forest_but_never_below_a_useful_size():
    labels = np.arange(100_000) % 2
    drawn = [baselines.rows_to_draw(labels, 16, seconds) for seconds in (0.01, 1, 10)]
    assert drawn == [2_000, 10_000, None]
    assert baselines.rows_to_draw(labels[:2_000], 16, 0.01) is None


def test_a_thinned_forest_still_knows_the_rarest_class():
    X = np.random.default_rng(0).normal(size=(60_000, 2))
    y = np.append(0, 1 + (X[1:, 0] > 0))
    found = baselines.forest(X, y, X[1:200], True, 1, drawn=100)
    assert found.probabilities.shape == (199, 3) and (found.labels == y[1:200]).mean() > 0.95
