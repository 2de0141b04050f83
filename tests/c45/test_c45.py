import json
import re
import threading

import numpy as np
import pandas as pd
import pytest
from c45_reference import reference_tree
from scipy import sparse
from sklearn.utils.estimator_checks import parametrize_with_checks

from fasttune import C45Classifier
from fasttune.c45.rows import rows_at_root
from fasttune.c45.tree import check_tree
from fasttune.files.reading import read_table

J48_DATA = """breast-cancer contact-lenses credit-g diabetes glass ionosphere iris labor
segment-challenge soybean unbalanced vote weather.nominal weather.numeric"""


def random_table(seed, gaps=None):
    rng = np.random.default_rng(seed)
    n = rng.integers(20, 160)
    X = pd.DataFrame(
        {
            "real": rng.normal(size=n).round(2),
            "whole": rng.integers(-2, 3, n).astype(float),
            "rare": rng.integers(1, 5, n) * (rng.random(n) < 0.3) * 1.0,
            "colour": pd.Categorical(rng.choice(list("rgb"), n), list("rygb")),
            "shape": pd.Categorical(rng.choice(list("ox"), n)),
        }
    )
    signal = (X["real"] > 0) * 1 + (X["colour"] == "g") + (X["whole"] * X["rare"] > 0)
    y = np.where(rng.random(n) < 0.3, rng.integers(0, 3, n), signal % 3)
    rates = rng.choice([0, 0, 0.2], 5) * (seed % 2) if gaps is None else gaps
    return X.mask(rng.random(X.shape) < rates), y


def nested(tree, node=0):
    if not tree.n_children[node]:
        return tree.counts[node].round(5).tolist()
    children = [nested(tree, tree.first_child[node] + i) for i in range(tree.n_children[node])]
    return int(tree.feature[node]), str(tree.threshold[node]), children


@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
@parametrize_with_checks([C45Classifier()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", J48_DATA.split())
def test_grows_the_tree_of_j48(shared, name):
    def lines(text):
        rounded = re.sub(r"(?<=[=>] )-?\d+\.\d{7,}", lambda m: str(round(float(m[0]), 6)), text)
        return rounded.strip().splitlines()

    frame = read_table(shared / "j48" / f"{name}.arff").frame
    labels = frame.iloc[:, -1].cat
    # J48 gives a tie to the class declared first.
    model = C45Classifier().fit(frame.iloc[:, :-1], labels.codes)
    model.classes_ = labels.categories[model.classes_]
    printed = (shared / "j48" / f"{name}.tree.txt").read_text()
    assert lines(model.export_text()) == lines(printed.split("-" * 18)[1].split("Number of")[0])


@pytest.mark.parametrize("seed", range(60))
def test_equals_the_plain_recursive_version(seed):
    X, y = random_table(seed)
    rng = np.random.default_rng(seed)
    params = {
        "confidence": rng.choice([0.01, 0.25, 0.5]),
        "min_samples_leaf": rng.choice([1, 2, 4]),
        "pruning": seed % 7 > 0,
        "subtree_raising": seed % 5 > 0,
    }
    model = C45Classifier(**params).fit(X, y)
    assert nested(model.tree_) == reference_tree(X, y, **params)
    check_tree(model.tree_, model.categories_, len(model.classes_))


def test_the_random_tables_exercise_raising_with_and_without_gaps():
    def raises(seed):
        X, y = random_table(seed)
        trees = [C45Classifier(subtree_raising=on).fit(X, y).export_text() for on in (True, False)]
        return trees[0] != trees[1]

    assert {seed % 2 for seed in range(60) if raises(seed)} == {0, 1}


@pytest.mark.parametrize("seed", range(8))
def test_sparse_dense_and_frame_agree(seed):
    frame, y = random_table(seed)
    frame = frame[["real", "whole", "rare"]]
    expected = C45Classifier().fit(frame, y)
    for X in frame.to_numpy(), sparse.csr_array(frame), sparse.coo_matrix(frame):
        model = C45Classifier().fit(X, y)
        assert nested(model.tree_) == nested(expected.tree_)
        np.testing.assert_array_equal(model.predict_proba(X), expected.predict_proba(frame))


def test_sparse_stays_sparse():
    y = np.arange(20_000) % 2
    X = sparse.csr_array((np.ones(len(y)), (np.arange(len(y)), y * 999_999)))
    assert C45Classifier().fit(X, y).score(X, y) == 1


def test_a_gap_or_an_unseen_category_takes_every_branch():
    X = pd.DataFrame({"sky": ["sun"] * 6 + ["rain"] * 2})
    model = C45Classifier().fit(X, ["out"] * 6 + ["in"] * 2)
    assert model.export_text() == "sky = rain: in (2.0)\nsky = sun: out (6.0)"
    shares = model.predict_proba(pd.DataFrame({"sky": ["rain", None, "snow"]}))
    assert shares.tolist() == [[1, 0], [0.25, 0.75], [0.25, 0.75]]


def test_order_of_columns_and_categories_is_free_at_prediction():
    X, y = random_table(1)
    model = C45Classifier(pruning=False).fit(X, y)
    other = X.iloc[:, ::-1].assign(
        colour=X["colour"].cat.reorder_categories(list("bgry")), shape=X["shape"].astype(object)
    )
    np.testing.assert_array_equal(model.predict_proba(other), model.predict_proba(X))
    with pytest.raises(ValueError, match="whole"):
        model.predict(X.drop(columns="whole"))
    with pytest.raises(ValueError, match="'real' held numbers"):
        model.predict(X.assign(real="high"))


@pytest.mark.parametrize(
    "values",
    [
        pd.array([True, False, None], "boolean"),
        pd.array([1, 2, None], "Int64"),
        pd.array(["a", "b", None], "string"),
        pd.to_datetime(["2020-01-01", "2021-01-01", None]),
        pd.to_datetime(["2020-01-01", "2021-01-01", None], utc=True),
        pd.to_timedelta([1, 2, None], unit="D"),
        pd.cut([1, 9, np.nan], 2),
        np.array([1, "a", None], object),
        np.array([1, 2.5, None], object),
        np.array([1, 2.5, pd.NA], object),
        np.array([-np.inf, np.inf, np.nan]),
        np.array([1e-12, 2e-12, np.nan]),
    ],
)
def test_any_kind_of_column_works_unprepared(values):
    X = pd.DataFrame({"x": values, "constant": "c", "empty": None})
    model = C45Classifier().fit(X.iloc[[0, 1] * 5], [0, 1] * 5)
    assert model.predict_proba(X)[:, 1].tolist() == [0, 1, 0.5]
    assert json.loads(json.dumps(model.categories_)) == model.categories_


def test_a_very_deep_tree_needs_no_stack():
    # Each column picks out one pair of rows, so the tree is a chain.
    depth = 3000
    X = sparse.vstack([sparse.eye_array(depth), sparse.csr_array((1, depth))])
    y, weights = np.r_[np.ones(depth), 0], np.r_[np.full(depth, 30), 1e5]
    model, results = C45Classifier(), []

    def use():
        model.fit(X, y, weights)
        results.extend([model.score(X, y), model.export_text().count("\n") + 1])

    C45Classifier().fit(X.tocsr()[-9:], y[-9:]).predict(X)  # Compiling does need a stack.
    before = threading.stack_size(1 << 18)
    thread = threading.Thread(target=use)
    thread.start()
    threading.stack_size(before)
    thread.join()
    assert results == [1, 2 * depth]


def test_running_out_of_room_changes_nothing(monkeypatch):
    X, y = random_table(3, gaps=0.3)
    expected, rooms = C45Classifier().fit(X, y), []

    def cramped(training, n_nodes, room):
        rooms.append(room)
        rows = rows_at_root(training, n_nodes, room)
        return rows._replace(ids=rows.ids[: room * len(y)], weights=rows.weights[: room * len(y)])

    monkeypatch.setattr("fasttune.c45.growing.rows_at_root", cramped)
    monkeypatch.setattr("fasttune.c45.pruning.rows_at_root", cramped)
    assert nested(C45Classifier().fit(X, y).tree_) == nested(expected.tree_)
    assert rooms.count(4) == 2


@pytest.mark.parametrize(
    "params",
    [{"confidence": c} for c in (0, 0.6, np.nan, "x")]
    + [{"min_samples_leaf": 0}, {"min_samples_leaf": 0.5}, {"pruning": "no"}],
)
def test_a_bad_parameter_is_named(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        C45Classifier(**params).fit([[0], [1]], [0, 1])


def test_a_missing_label_is_named():
    with pytest.raises(ValueError, match=r"rows \[1\]"):
        C45Classifier().fit([[0], [1], [2]], ["a", None, "b"])


def test_damage_to_any_index_is_refused():
    model = C45Classifier(pruning=False).fit(*random_table(0))
    tree, facts = model.tree_, (model.categories_, len(model.classes_))
    damaged = [tree._replace(**{name: array[:-1]}) for name, array in tree._asdict().items()]
    damaged += [tree._replace(counts=tree.counts * factor) for factor in (0, -1, np.nan)]
    damaged += [tree._replace(feature=tree.feature.astype(float))]
    damaged += [tree._replace(threshold=np.full_like(tree.threshold, np.nan))]
    for name in "feature", "first_child", "n_children":
        for node in np.flatnonzero(tree.n_children):
            for value in -1, len(tree.feature), 2**62:
                array = getattr(tree, name).copy()
                array[node] = value
                damaged.append(tree._replace(**{name: array}))
    for other in damaged:
        with pytest.raises(ValueError, match="damaged"):
            check_tree(other, *facts)
    with pytest.raises(ValueError, match="damaged"):
        check_tree(tree, [None, None, None, list("abcdef"), list("abc")], facts[1])
