import io
import json
import pickle
import subprocess
import sys
import zipfile
from functools import wraps
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.stats import loguniform
from sklearn import ensemble, linear_model, neighbors, svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.feature_selection import SelectKBest, chi2
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold
from sklearn.naive_bayes import MultinomialNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from trap import Trap

from fasttune import (
    BM25KNNClassifier,
    C45Classifier,
    FastGridSearchCV,
    FastRandomizedSearchCV,
    load_model,
    save_model,
)
from fasttune.persistence import foreign, packing, samples
from fasttune.tables.cells import Cells

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

FIXTURES = Path(__file__).parents[1] / "models"
TEXTS = [
    "my card was charged twice",
    "refund the café charge",
    "the invoice is wrong",
    "I can not log in",
    "reset my password",
    "密码 password expired",
] * 2
LABELS = (["billing"] * 3 + ["account"] * 3) * 2
QUERIES = ["charged for a café", "password 密码", "zebra", ""]
NUMBERS = np.random.default_rng(0).random((90, 3))
CLASSES = (NUMBERS[:, 0] * 3).astype(int)
TABLE = pd.DataFrame(
    {
        "size": NUMBERS[:, 1],
        "colour": pd.Categorical(np.array(["red", "green", "blue"])[CLASSES]),
    }
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.fasttune"


@pytest.fixture
def knn():
    return BM25KNNClassifier(k1=0.9, n_neighbors=3).fit(TEXTS, LABELS)


def reloaded(model, path):
    save_model(model, path)
    return load_model(path)


def assert_same_answers(first, second, X):
    for method in ("predict", "predict_proba", "decision_function"):
        if hasattr(first, method):
            expected, found = getattr(first, method)(X), getattr(second, method)(X)
            np.testing.assert_array_equal(found, expected, strict=True)


def rewrite(path, name, change):
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    content = json.loads(members[name])
    change(content)
    members[name] = json.dumps(content)
    with zipfile.ZipFile(path, "w") as archive:
        for member, content in members.items():
            archive.writestr(member, content)


@pytest.mark.parametrize(
    "labels",
    [LABELS, pd.Series(LABELS), pd.Categorical(LABELS), [7, 2**40] * 6, [True, False] * 6],
    ids=["strings", "series", "categories", "integers", "booleans"],
)
def test_bm25_comes_back_with_any_labels(path, labels):
    model = BM25KNNClassifier(b=np.float32(0.5), n_neighbors=np.int64(3)).fit(TEXTS, labels)
    loaded = reloaded(model, path)
    assert loaded.get_params() == model.get_params()
    assert_same_answers(model, loaded, QUERIES)
    pd.testing.assert_frame_equal(loaded.explain(QUERIES), model.explain(QUERIES))


@pytest.mark.parametrize("words", ["english", ["my"], {"my", "the"}, pd.Index(["my"])])
def test_stop_words_and_plain_splitting_are_kept(path, words):
    model = BM25KNNClassifier(stop_words=words, tokenizer=str.split).fit(TEXTS, LABELS)
    loaded = reloaded(model, path)
    assert loaded.tokenizer is str.split
    assert loaded.fit(TEXTS, LABELS).vocabulary_ == model.vocabulary_


@pytest.mark.parametrize("scale", [1, 0.3, 300, 1e11])
def test_counts_are_stored_exactly(path, scale):
    counts = CountVectorizer().fit_transform(TEXTS) * scale
    model = BM25KNNClassifier().fit(counts, LABELS)
    loaded = reloaded(model, path)
    np.testing.assert_array_equal(loaded.counts_.toarray(), counts.toarray())
    assert_same_answers(model, loaded, counts)


def test_c45_comes_back(path):
    table = TABLE.assign(flag=CLASSES > 0, gappy=np.where(CLASSES, NUMBERS[:, 2], np.nan))
    model = C45Classifier().fit(table, CLASSES)
    loaded = reloaded(model, path)
    assert loaded.export_text() == model.export_text()
    assert_same_answers(model, loaded, table[table.columns[::-1]])


def test_a_search_keeps_its_results_and_its_scorer(path):
    grid = [{"k1": np.array([0.5, 2]), "n_neighbors": range(1, 3)}, {"weights": ("uniform",)}]
    metrics = ["f1_macro", "accuracy"]
    search = FastGridSearchCV(BM25KNNClassifier(), grid, scoring=metrics, refit="f1_macro", cv=2)
    loaded = reloaded(search.fit(TEXTS, LABELS), path)
    pd.testing.assert_frame_equal(*(pd.DataFrame(s.cv_results_) for s in (loaded, search)))
    pd.testing.assert_frame_equal(loaded.sharing_, search.sharing_)
    assert (loaded.best_params_, loaded.best_score_) == (search.best_params_, search.best_score_)
    truth = ["billing", "billing", "billing", "account"]
    assert loaded.score(QUERIES, truth) == search.score(QUERIES, truth)
    assert_same_answers(search, loaded, QUERIES)


def test_a_loaded_search_can_search_again(path):
    search = FastRandomizedSearchCV(
        BM25KNNClassifier(),
        {"k1": loguniform(0.1, 10)},
        n_iter=3,
        cv=KFold(2, shuffle=True, random_state=1),
        refit=False,
        random_state=0,
    ).fit(TEXTS, LABELS)
    again = reloaded(search, path).fit(TEXTS, LABELS)
    for column in ("param_k1", "mean_test_score"):
        assert list(again.cv_results_[column]) == list(search.cv_results_[column])


def test_a_search_with_its_own_scorer_predicts_but_never_scores_otherwise(path):
    def my_scorer(model, X, y):
        return -model.k1

    search = FastGridSearchCV(BM25KNNClassifier(), {"k1": [1, 2]}, scoring=my_scorer, cv=2)
    loaded = reloaded(search.fit(TEXTS, LABELS), path)
    assert_same_answers(search, loaded, QUERIES)
    with pytest.raises(ValueError, match="my_scorer was not saved"):
        loaded.score(TEXTS, LABELS)
    assert_same_answers(search, reloaded(loaded, path), QUERIES)


FOREST = ensemble.RandomForestClassifier(2, random_state=0)
BOOSTING = ensemble.GradientBoostingClassifier(n_estimators=2)
HISTOGRAMS = ensemble.HistGradientBoostingClassifier(max_iter=2, min_samples_leaf=2)
ENCODER = make_column_transformer((OneHotEncoder(), ["colour"]), (SimpleImputer(), ["size"]))
WORDS = np.array(TEXTS * 8)[:90]
OTHERS = [
    (FOREST, NUMBERS),
    (BOOSTING, NUMBERS),
    (HISTOGRAMS, TABLE),
    (ensemble.AdaBoostClassifier(n_estimators=2), NUMBERS),
    (ensemble.BaggingClassifier(C45Classifier(), 2), NUMBERS),
    (ensemble.VotingClassifier([("a", MultinomialNB())], voting="soft"), NUMBERS),
    (make_pipeline(StandardScaler(), svm.SVC()), NUMBERS),
    (svm.SVC(), sparse.csr_array(NUMBERS)),
    (svm.SVC(kernel="precomputed"), NUMBERS @ NUMBERS.T),
    (svm.SVR(), NUMBERS),
    (CalibratedClassifierCV(svm.LinearSVC(), cv=2), NUMBERS),
    (neighbors.KNeighborsClassifier(leaf_size=5), NUMBERS),
    (neighbors.KNeighborsClassifier(algorithm="ball_tree", p=3), NUMBERS),
    (neighbors.KNeighborsClassifier(), sparse.csr_array(NUMBERS)),
    (MLPClassifier((3,), max_iter=2), NUMBERS),
    (make_pipeline(FunctionTransformer(np.log1p), linear_model.SGDClassifier()), NUMBERS),
    (make_pipeline(ENCODER, linear_model.LogisticRegression()), TABLE),
    (make_pipeline(TfidfVectorizer(), SelectKBest(chi2, k=5), MultinomialNB()), WORDS),
    (make_pipeline(CountVectorizer(vocabulary={"card": 1, "log": 0}), BM25KNNClassifier()), WORDS),
    (CalibratedClassifierCV(BM25KNNClassifier(), cv=2), WORDS),
    (
        FastGridSearchCV(
            make_pipeline(StandardScaler(), DecisionTreeClassifier()),
            {"standardscaler": [StandardScaler(), "passthrough"]},
            cv=2,
        ),
        NUMBERS,
    ),
]


@pytest.mark.parametrize(("model", "X"), OTHERS, ids=lambda v: type(v).__name__)
def test_scikit_learns_models_come_back(path, model, X):
    model.fit(X, CLASSES)
    before = repr(model)
    loaded = reloaded(model, path)
    assert b'"sample":{"rows"' in (description := zipfile.ZipFile(path).read("model.json"))
    assert b'"sample":null' not in description
    assert_same_answers(model, loaded, X)
    assert repr(model) == before and type(loaded) is type(model)
    if hasattr(model, "steps") and isinstance(model[0], CountVectorizer):
        assert loaded[0].vocabulary == model[0].vocabulary


@pytest.mark.parametrize("has_odd_tree", [False, True])
@pytest.mark.parametrize("kind", ["RandomForest", "ExtraTrees", "GradientBoosting", "Bagging"])
def test_every_tree_of_an_ensemble_comes_back_whole(path, kind, has_odd_tree):
    model = getattr(ensemble, f"{kind}Classifier")(n_estimators=30).fit(NUMBERS, CLASSES)
    trees = np.ravel(model.estimators_)
    if has_odd_tree:
        trees[3].max_depth = 99
    loaded = reloaded(model, path)
    assert type(loaded.estimators_) is type(model.estimators_)
    assert np.shape(loaded.estimators_) == np.shape(model.estimators_)
    for before, after in zip(trees, np.ravel(loaded.estimators_), strict=True):
        assert vars(before).keys() == vars(after).keys() and before.max_depth == after.max_depth
        assert kind == "GradientBoosting" or before.random_state == after.random_state
        for name, part in before.tree_.__getstate__().items():
            assert np.array_equal(part, after.tree_.__getstate__()[name])
    inner = zipfile.ZipFile(io.BytesIO(zipfile.ZipFile(path).read("skops/0.skops")))
    assert has_odd_tree or inner.read("schema.json").count(b'"TreeNode"') < 5


def test_packed_trees_with_false_sizes_are_refused():
    model = packing.packed(ensemble.RandomForestClassifier(2).fit(NUMBERS, CLASSES))
    model.estimators_["sizes"][0] = 2**40
    with pytest.raises(ValueError, match="a tree's size is out of range"):
        packing.unpack(model)


class Homemade(DecisionTreeClassifier):
    pass


@pytest.mark.parametrize(
    ("model", "X", "cause"),
    [
        (BM25KNNClassifier(tokenizer=lambda text: text.split()), WORDS, "function <lambda>"),
        (Homemade(), NUMBERS, "Homemade, outside the types"),
        (make_pipeline(FunctionTransformer(np.copy), svm.SVC()), NUMBERS, "numpy.copy"),
        (FastGridSearchCV(Homemade(), {"max_depth": [1]}, cv=2), NUMBERS, "Homemade"),
    ],
)
def test_code_is_refused_when_saving_and_the_earlier_file_stays(path, knn, model, X, cause):
    save_model(knn, path)
    earlier = path.read_bytes()
    with pytest.raises(ValueError, match=f"cannot be saved.*{cause}"):
        save_model(model.fit(X, CLASSES), path)
    assert path.read_bytes() == earlier and list(path.parent.iterdir()) == [path]


def test_saving_needs_a_fitted_model_and_then_a_path(path, knn):
    with pytest.raises(NotFittedError):
        save_model(BM25KNNClassifier(), path)
    with pytest.raises(TypeError, match="model first"):
        save_model(path, knn)


def test_saving_says_what_the_file_holds(path, knn):
    assert "every training text's words" in save_model(knn, path)
    nearest = make_pipeline(StandardScaler(), neighbors.KNeighborsClassifier())
    assert "all the training rows" in save_model(nearest.fit(NUMBERS, CLASSES), path)
    bagged = ensemble.BaggingClassifier(neighbors.KNeighborsClassifier(), 2)
    assert "all the training rows" in save_model(bagged.fit(NUMBERS, CLASSES), path)


def test_the_same_model_gives_the_same_plain_bytes(path, knn):
    save_model(knn, path)
    first = path.read_bytes()
    knn.predict(QUERIES)
    save_model(load_model(path), path)
    assert path.read_bytes() == first
    description = zipfile.ZipFile(path).read("model.json")
    assert b"fasttune." not in description and b"sklearn" not in description


def test_loading_bm25_imports_nothing_else():
    script = (
        f"import sys, fasttune; fasttune.load_model({str(FIXTURES / 'v1-bm25.fasttune')!r}); "
        "print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    heavy = {"skops", "sklearn.ensemble", "sklearn.svm", "fasttune.c45", "fasttune.bandit"}
    assert "fasttune.text" in modules and not heavy.intersection(modules)


def test_format_1_opens_whole():
    """The files in tests/models were written once. Never write them again."""
    knn = load_model(FIXTURES / "v1-bm25.fasttune")
    assert (knn.k1, knn.n_neighbors, knn.stop_words) == (0.9, 3, ["the"])
    assert knn.predict(QUERIES).tolist() == ["billing", "account", "account", "account"]
    fresh = BM25KNNClassifier(**knn.get_params()).fit(TEXTS, LABELS)
    pd.testing.assert_frame_equal(knn.explain(QUERIES), fresh.explain(QUERIES))
    assert knn.excerpts_ == TEXTS and knn.file_rows_.tolist() == list(range(2, 14))
    rows = Cells(pd.DataFrame({"Text": ["a b"]}))
    assert knn.columns_.texts(rows) == ["a b"]

    search = load_model(FIXTURES / "v1-c45-search.fasttune")
    assert search.best_params_ == {"min_samples_leaf": 2}
    assert search.cv_results_["rank_test_score"].tolist() == [1, 2]
    assert search.predict(TABLE).tolist() == CLASSES.tolist()
    assert search.score(TABLE, CLASSES) == 1


def test_a_pickle_is_refused_and_not_run(path, knn):
    trap = Trap(path.with_name("ran"))
    path.write_bytes(pickle.dumps(trap))
    with pytest.raises(ValueError, match="is a pickle"):
        load_model(path)
    save_model(knn, path)
    with zipfile.ZipFile(path, "a") as archive, archive.open("trap.npy", "w") as member:
        np.save(member, np.array([trap]))
    stored = {"$": "array", "file": "trap.npy"}
    rewrite(path, "model.json", lambda model: model["fitted"].update(labels_=stored))
    with pytest.raises(ValueError, match="damaged"):
        load_model(path)
    assert not trap.path.exists()


def test_foreign_files_are_refused(path):
    for content in (b"", b"text,label\n", b"\x1f\x8b"):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not a fasttune model"):
            load_model(path)
    with open(path, "wb") as file:
        np.savez(file, a=NUMBERS)
    with pytest.raises(ValueError, match="not a fasttune model"):
        load_model(path)


def test_any_cut_or_flipped_byte_is_an_error_or_harmless(path, knn):
    save_model(knn, path)
    whole = path.read_bytes()
    for place in range(1, len(whole), 23):
        path.write_bytes(whole[:place])
        with pytest.raises(ValueError, match="cut off"):
            load_model(path)
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :])
        try:
            loaded = load_model(path)
        except ValueError as error:
            assert str(path) in str(error)
        else:
            assert_same_answers(knn, loaded, QUERIES)


def test_a_newer_format_names_the_release(path, knn):
    save_model(knn, path)
    rewrite(path, "manifest.json", lambda m: m.update(version=3, libraries={"fasttune": "9.1"}))
    with pytest.raises(ValueError, match=r"format 3, newer.*Install fasttune 9\.1"):
        load_model(path)


def saved_with_another_version(model, path):
    save_model(model, path)
    rewrite(path, "manifest.json", lambda m: m["libraries"].update({"scikit-learn": "1.77.0"}))


@pytest.mark.parametrize(
    ("model", "X", "owner", "method", "change"),
    [
        (FOREST, NUMBERS + 1e5, DecisionTreeClassifier, "predict_proba", lambda X: X * 0),
        (svm.SVC(), NUMBERS + 1e5, svm.SVC, "decision_function", lambda X: X + 0.1),
        (CalibratedClassifierCV(BM25KNNClassifier(), cv=2), WORDS, BM25KNNClassifier,
         "predict_proba", lambda X: [text[:9] for text in X]),
        (make_pipeline(ENCODER, svm.SVC()), TABLE, OneHotEncoder, "transform", lambda X: X[::-1]),
    ],
    ids=["forest", "svm", "texts", "columns"],
)  # fmt: skip
def test_only_a_changed_prediction_makes_another_version_a_refusal(
    path, monkeypatch, model, X, owner, method, change
):
    saved_with_another_version(model.fit(X, CLASSES), path)
    assert_same_answers(model, load_model(path), X)
    original = getattr(owner, method)
    changed = wraps(original)(lambda self, X, **options: original(self, change(X), **options))
    monkeypatch.setattr(owner, method, changed)
    with pytest.raises(ValueError, match=r"no longer predicts.*Install scikit-learn==1\.77\.0"):
        load_model(path)


def test_a_model_that_answers_at_random_is_not_refused_but_cannot_be_checked(path):
    model = make_pipeline(FunctionTransformer(), DummyClassifier(strategy="stratified"))
    assert reloaded(model.fit(NUMBERS, CLASSES), path).predict(NUMBERS).shape == CLASSES.shape
    saved_with_another_version(model, path)
    with pytest.warns(UserWarning, match="DummyClassifier was saved.*Check its predictions"):
        load_model(path)


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.update({"$": "os.system"}),
        lambda model: model["fitted"].update(_laid_out=1),
        lambda model: model["fitted"]["vocabulary_"].append("more"),
        lambda model: model["fitted"].update(counts_=None),
        lambda model: model["fitted"].clear(),
        lambda model: model["fitted"]["labels_"].update(start=10**6),
        lambda model: model["fitted"]["labels_"].update(dtype="O"),
        lambda model: model["arguments"].update(k1=-1),
        lambda model: model["arguments"].update(k1={"$": "distribution", "name": "test"}),
    ],
)
def test_a_wrong_description_is_an_error(path, knn, change):
    save_model(knn, path)
    rewrite(path, "model.json", change)
    with pytest.raises(ValueError, match="damaged"):
        load_model(path)


def nodes_of(model):
    return model._predictors[0][0].nodes


@pytest.mark.parametrize(
    ("model", "X", "array_of", "value"),
    [
        (BM25KNNClassifier(), WORDS, lambda m: m.labels_, 3),
        (BM25KNNClassifier(), WORDS, lambda m: m.labels_, -1),
        (BM25KNNClassifier(), WORDS, lambda m: m.counts_.indices, 10**6),
        (BM25KNNClassifier(), WORDS, lambda m: m.counts_.indptr[1:], 10**6),
        (BM25KNNClassifier(), WORDS, lambda m: m.counts_.data, -1),
        (C45Classifier(), NUMBERS, lambda m: m.tree_.feature, 3),
        (C45Classifier(), NUMBERS, lambda m: m.tree_.first_child, 0),
        (FOREST, NUMBERS, lambda m: m[1].tree_.children_right, 10**6),
        (FOREST, NUMBERS, lambda m: m[1].tree_.children_left, 0),
        (FOREST, NUMBERS, lambda m: m[1].tree_.feature, 3),
        (BOOSTING, NUMBERS, lambda m: m.estimators_[1, 2].tree_.feature, -5),
        (HISTOGRAMS, TABLE, lambda m: nodes_of(m)["left"], 10**6),
        (HISTOGRAMS, TABLE, lambda m: nodes_of(m)["feature_idx"], 2),
        (HISTOGRAMS, TABLE, lambda m: nodes_of(m)["bitset_idx"], 99),
        (svm.SVC(), sparse.csr_array(NUMBERS), lambda m: m._n_support, 10**6),
        (svm.SVC(), sparse.csr_array(NUMBERS), lambda m: m.support_vectors_.indices, 99),
        (svm.SVC(kernel="precomputed"), NUMBERS @ NUMBERS.T, lambda m: m.support_, 90),
        (neighbors.KNeighborsClassifier(), NUMBERS, lambda m: m._y, 3),
        (neighbors.KNeighborsClassifier(), NUMBERS, lambda m: m._tree.get_arrays()[1], 90),
    ],
)
def test_an_index_out_of_range_is_an_error_and_not_a_crash(
    path, monkeypatch, model, X, array_of, value
):
    reloaded(model.fit(X, CLASSES), path)
    array_of(model)[0] = value
    with monkeypatch.context() as unchecked:
        unchecked.setattr(foreign, "_check", lambda model: None)
        unchecked.setattr(samples, "make_sample", lambda model: {})
        save_model(model, path)
    with pytest.raises(ValueError, match="damaged"):
        load_model(path)


def test_an_untrusted_type_in_a_file_is_refused(path, monkeypatch):
    with monkeypatch.context() as trusting:
        trusting.setattr(foreign, "TRUSTED", [*foreign.TRUSTED, f"{__name__}.Homemade"])
        save_model(Homemade().fit(NUMBERS, CLASSES), path)
    with pytest.raises(ValueError, match="Homemade"):
        load_model(path)
