"""What `register_sweep` promises, to the searches and to the bandit alike."""

from threading import current_thread, main_thread

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier
from threadpoolctl import threadpool_info, threadpool_limits

from fasttune import CannotShare, FastGridSearchCV, register_sweep
from fasttune.sweeps import protocol
from fasttune.sweeps.runner import answers

X, y = np.zeros((60, 1)), np.tile([0, 1, 1, 1, 2], 12)
LEARNER = DummyClassifier(strategy="constant", random_state=0)
VARIANTS = [{"constant": label} for label in range(3)]


@pytest.fixture(autouse=True)
def forget_the_sweep():
    yield
    for key in DummyClassifier, "sklearn.dummy.DummyClassifier":
        protocol._SWEEPS.pop(key, None)


def register(answer=lambda X, label: np.full(len(X), label), learner=DummyClassifier, **options):
    @register_sweep(learner, parameters=["constant"], **options)
    def sweep(learner, settings, X, y):
        protocol.remark("all are constant")
        return lambda X, method: (answer(X, setting["constant"]) for setting in settings)


def search(n_jobs=None, **fit_params):
    grid = {"constant": [0, 1, 2]}
    found = FastGridSearchCV(LEARNER, grid, scoring="accuracy", cv=2, n_jobs=n_jobs)
    found.fit(X, y, **fit_params)
    assert found.cv_results_["mean_test_score"].tolist() == [0.2, 0.6, 0.2]
    assert np.array(answers(LEARNER, VARIANTS, X, y, X[:1], "predict")).tolist() == [[0], [1], [2]]
    return found.sharing_[["candidates", "swept", "note"]].to_numpy().tolist()


def refuse(*_):
    raise CannotShare("no")


@pytest.mark.parametrize("learner", [DummyClassifier, "sklearn.dummy.DummyClassifier"])
def test_a_sweep_is_found_by_class_or_by_path(learner):
    register(learner=learner)
    assert search() == [[[0, 1, 2], True, "all are constant"]]


def test_every_way_to_decline_gives_its_reason():
    register(covers=lambda params: params["constant"] > 0 or refuse())
    assert search() == [[[0], False, "no"], [[1, 2], True, "all are constant"]]
    register(covers=lambda params: params["constant"] > 0)
    assert search()[0] == [[0], False, "the sweep does not cover this setting"]
    register(lambda X, label: np.full(len(X), label) if label else CannotShare("no"))
    assert search() == [[[0], False, "no"], [[1, 2], True, "all are constant"]]
    register(refuse)
    assert search() == [[[0, 1, 2], False, "no"]]
    register(known=["random_state"])
    assert search() == [[[0, 1, 2], False, "the sweep does not know strategy"]]
    register()
    assert search(sample_weight=np.ones(60))[0][2] == "the sweep does not take sample_weight"


@pytest.mark.parametrize("error", [KeyError, ValueError])
def test_any_other_error_shows(error):
    def fail(*_):
        raise error("a slip")

    register(fail)
    with pytest.raises(error, match="The sweep for DummyClassifier"):
        search()
    with pytest.raises(error, match="a slip"):
        answers(LEARNER, VARIANTS, X, y, X, "predict")


def test_a_sweep_that_frees_the_gil_runs_and_spreads_on_threads():
    seen = set()

    def note(row, label):
        seen.add(current_thread())
        return label

    register(lambda X, label: np.array([*protocol.spread(note, X, label)]), threads=True)
    assert search(n_jobs=2)[0][1]
    assert seen - {current_thread()}


def test_threads_keep_to_the_callers_limit_on_openmp_and_blas():
    def limits():
        return [library["num_threads"] for library in threadpool_info()]

    seen, before = [], limits()
    register(lambda X, label: seen.extend(limits()) or np.full(len(X), label), threads=True)
    with threadpool_limits(1):
        search(n_jobs=2)
    assert set(seen) == {1}
    search(n_jobs=2)
    assert limits() == before


def test_candidates_that_are_the_same_model_are_fitted_once():
    asked = []

    def canonical(params):
        return {"constant": params["constant"] % 2, "random_state": 0}

    register(lambda X, label: asked.append(label) or np.full(len(X), label), canonical=canonical)
    grid = {"constant": [0, 1, 2], "random_state": [0, 1]}
    found = FastGridSearchCV(LEARNER, grid, scoring="recall_weighted", cv=2).fit(X, y)
    assert found.cv_results_["mean_test_score"].round(9).tolist() == [0.2, 0.2, 0.6, 0.6, 0.2, 0.2]
    assert found.sharing_["candidates"].item() == [0, 1, 2, 3, 4, 5]
    assert asked == [0, 1, 0, 1]
    assert np.array(answers(LEARNER, VARIANTS, X, y, X[:1], "predict")).tolist() == [[0], [1], [0]]
    found.set_params(param_grid={"constant": [0, 2]}).fit(X, y)
    assert found.sharing_[["candidates", "note"]].to_numpy().tolist() == [
        [[0, 1], "they are the same model"]
    ]


@pytest.mark.parametrize(("last_labels", "refits"), [([1] * 9, [1]), ([2] * 30, [1, 2])])
def test_the_leader_is_refitted_during_the_last_split_and_replaced_if_it_loses(
    last_labels, refits, monkeypatch
):
    register(threads=True)
    fitted, fit = [], DummyClassifier.fit

    def noting(self, X, y):
        fitted.append((self.constant, current_thread() is main_thread()))
        return fit(self, X, y)

    monkeypatch.setattr(DummyClassifier, "fit", noting)
    labels = np.array([0, 1, 1, 1, 2, 2, *last_labels])
    first = np.arange(6)
    cv = [(first, first), (first, first), (first, np.arange(6, len(labels)))]
    found = FastGridSearchCV(LEARNER, {"constant": [0, 1, 2]}, scoring="accuracy", cv=cv, n_jobs=2)
    assert found.fit(X[: len(labels)], labels).predict(X[:1]) == refits[-1]
    assert sorted(fitted) == [(label, label == 2) for label in refits]
