"""BanditSearchCV on ordinary, awkward and bad input, and with learners that misbehave."""

import ctypes
import os
import pickle
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from command_line import assert_refused, fasttune, save_csv, tickets
from scipy import sparse
from scipy.stats import loguniform, uniform
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import load_digits, load_wine, make_classification
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from fasttune import BanditSearchCV, load_model, plot_search, save_model
from fasttune.bandit.arm import Arm
from fasttune.bandit.budget import Clock
from fasttune.bandit.model import answer_of

WINE = load_wine(return_X_y=True)
LINEAR = {"linear": (LogisticRegression(), {"alpha": loguniform(0.1, 10)})}


def search(max_trials=6, **params):
    return BanditSearchCV(max_trials=max_trials, random_state=0, **params)


def customers(n=200, seed=0):
    rng = np.random.default_rng(seed)
    plan, spend = rng.choice(["free", "pro", "team"], n), rng.normal(size=n)
    table = pd.DataFrame(
        {
            "plan": plan,
            "region": pd.Categorical(rng.choice(["north", "south", None], n)),
            "spend": spend,
            "ratio": rng.choice([np.inf, -np.inf, np.nan, 1, 2], n),
            "seats": pd.array(rng.choice([1, 5, None], n), "Int64"),
            "active": rng.random(n) < 0.5,
            "since": pd.Timestamp("2024") + pd.to_timedelta(rng.integers(400, size=n), "D"),
            "constant": "x",
            "empty": None,
        }
    )
    return table, np.where((plan == "free") | (spend < -0.8), "leaves", "stays")


class Troubled(ClassifierMixin, BaseEstimator):
    """Misbehaves when it is given at least `rows` rows."""

    def __init__(self, how="raises", rows=0, unused=0):
        self.how, self.rows, self.unused = how, rows, unused

    def fit(self, X, y):
        if len(y) >= self.rows:
            if self.how == "hangs":
                ctypes.PyDLL(None).sleep(600)  # It holds the GIL too.
            if self.how == "dies":
                os.kill(os.getpid(), signal.SIGKILL)
            if self.how != "diverges":
                raise RuntimeError("out of luck")
            y = y[::-1]
        self.model_ = LogisticRegression().fit(X, y)
        self.classes_ = self.model_.classes_
        return self

    def predict_proba(self, X):
        return self.model_.predict_proba(X)


def troubled(*arguments):
    return Troubled(*arguments), {"unused": uniform()}


@pytest.fixture(scope="module")
def fitted():
    return search(8).fit(*customers())


@parametrize_with_checks([search(1, arms={"a": (LogisticRegression(), {})})])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_a_table_needs_no_preparation(fitted):
    assert fitted.score(*customers(seed=1)) > 0.93
    history = fitted.history_
    assert len(history) == 8 and set(history["cost"]) == {1} and history["arm"].nunique() >= 5
    best = history[history["status"] == "complete"]["score"].max()
    assert fitted.best_score_ == pytest.approx(best) and fitted.best_params_["learner"] in set(
        history["arm"]
    )
    assert "failed" not in set(history["status"]) and plot_search(fitted).axes


def test_columns_and_categories_at_prediction(fitted):
    X, _ = customers(seed=1)
    other = X.iloc[:, ::-1].assign(region=X["region"].cat.reorder_categories(["south", "north"]))
    assert (fitted.predict_proba(other) == fitted.predict_proba(X)).all()
    with pytest.warns(UserWarning, match="'plan' are categories that training never saw"):
        unseen, missing = (fitted.predict_proba(X.assign(plan=plan)) for plan in ("gold", None))
    assert (unseen == missing).all()
    with pytest.raises(ValueError, match="'spend'"):
        fitted.predict(X.drop(columns="spend"))


def test_a_seed_gives_the_same_trials_and_model(fitted):
    again, X = search(8, n_jobs=2).fit(*customers()), customers(seed=1)[0]
    pd.testing.assert_frame_equal(*(s.history_.drop(columns="elapsed") for s in (again, fitted)))
    assert (again.predict_proba(X) == fitted.predict_proba(X)).all()


def test_saving_and_pickling(fitted, tmp_path):
    save_model(fitted, tmp_path / "model")
    X = customers(seed=1)[0]
    for copy in (load_model(tmp_path / "model"), pickle.loads(pickle.dumps(fitted))):
        assert (copy.predict_proba(X) == fitted.predict_proba(X)).all()
        assert copy.history_["params"].tolist() == fitted.history_["params"].tolist()


def test_format_1_opens_whole():
    stored = load_model(Path(__file__).parents[1] / "models" / "v1-bandit.fasttune")
    shares = stored.predict_proba(customers(4, seed=1)[0])[:, 1]
    assert shares.round(6).tolist() == [1.0, 0.0, 1.0, 1.0]
    assert (len(stored.history_), stored.best_params_["learner"]) == (2, "tree")


def test_texts_and_a_column_of_text():
    train, test = tickets(), tickets(seed=1)
    found = search(4).fit(train["text"].tolist(), train["label"])
    assert set(found.history_["arm"]) == {"BM25-kNN", "naive Bayes", "linear", "NB-weighted linear"}
    assert found.score(test["text"].tolist(), test["label"]) > 0.75
    mixed = [table[["text"]].assign(noise=np.arange(150) % 7) for table in (train, test)]
    assert search(4).fit(mixed[0], train["label"]).score(mixed[1], test["label"]) > 0.75


def test_sparse_stays_sparse():
    y = np.arange(400) % 2
    X = sparse.csr_array((np.ones(400), (np.arange(400), y * 4_999_999)))
    found = search(5).fit(X, y)
    assert found.score(X, y) == 1 and set(found.history_["status"]) == {"complete"}


def test_five_rows_and_a_class_of_one():
    found = search().fit([[0], [1], [5], [6], [20]], list("aabbc"))
    assert found.classes_.tolist() == list("abc") and found.predict_proba([[3]]).shape == (1, 3)


def test_scores_are_those_of_cross_validation_and_one_learner_can_predict_alone():
    learner, cv = (
        make_pipeline(StandardScaler(), RidgeClassifier()),
        KFold(4, shuffle=True, random_state=0),
    )
    arms = {"ridge": Arm(learner, {"ridgeclassifier__alpha": loguniform(10, 1e4)}, "raw")}
    found = search(arms=arms, cv=cv, scoring="f1_macro", ensemble=False).fit(*WINE)
    learner.set_params(ridgeclassifier__alpha=found.best_params_["ridgeclassifier__alpha"])
    expected = cross_val_score(learner, *WINE, cv=cv, scoring="f1_macro").mean()
    assert found.best_score_ == pytest.approx(expected, abs=1e-12)
    assert (found.predict(WINE[0]) == learner.fit(*WINE).predict(WINE[0])).all()


def test_remembering_a_group_earns_nothing():
    rng, groups = np.random.default_rng(0), np.arange(400) // 5
    X, y = rng.normal(size=(80, 5))[groups], rng.integers(2, size=80)[groups]
    assert search(3).fit(X, y).best_score_ < 0.7  # Exact copies are found without help.
    X += rng.normal(scale=0.01, size=X.shape)
    assert search(3).fit(X, y).best_score_ > 0.9
    assert search(3).fit(X, y, groups).best_score_ < 0.7


def test_the_blend_serves_the_metric():
    X, y = make_classification(3000, weights=[0.93], class_sep=0.6, random_state=0)
    scores = {
        name: balanced_accuracy_score(
            y[1000:], search(2, arms=LINEAR, scoring=name).fit(X[:1000], y[:1000]).predict(X[1000:])
        )
        for name in ("accuracy", "balanced_accuracy")
    }
    assert scores["balanced_accuracy"] > scores["accuracy"] + 0.08


@pytest.mark.parametrize("scoring", ["neg_log_loss", "roc_auc_ovr", lambda m, X, y: m.score(X, y)])
def test_any_scorer_tells_a_learner_from_a_guess(scoring):
    arms = {"guess": (DummyClassifier(), {}), **LINEAR}
    assert search(2, arms=arms, scoring=scoring).fit(*WINE).best_params_["learner"] == "linear"


def test_a_variant_of_the_talk_is_one_call():
    found = search(8, arms="talk", policy="UCB1 E(Q)", ensemble=False).fit(*WINE)
    assert found.history_["arm"].nunique() == 6 and found.best_score_ > 0.95


def test_a_policy_and_a_learner_of_ones_own():
    class Last:
        def choose(self, arms, left, rng):
            return len(arms) - 1

    class Local(KNeighborsClassifier):
        pass

    found = search(
        5, arms={**LINEAR, "local": (Local(), {"n_neighbors": range(1, 9)})}, policy=Last()
    )
    assert found.fit(*WINE).history_["arm"].tolist() == ["linear"] + ["local"] * 4
    assert found.score(*WINE) > 0.9


@pytest.mark.own_host
def test_the_search_outlives_learners_that_raise_hang_or_die():
    arms = {how: troubled(how) for how in ("raises", "hangs", "dies")} | LINEAR
    before = set(psutil.Process().children(recursive=True))
    history = BanditSearchCV(8, arms=arms, n_jobs=2).fit(*WINE).history_
    first = history.groupby("arm").first()
    assert first["status"].to_dict() == {
        "raises": "failed", "hangs": "timeout", "dies": "crashed", "linear": "complete",
    }  # fmt: skip
    assert first.loc["raises", "cause"] == "RuntimeError: out of luck"
    assert set(psutil.Process().children(recursive=True)) <= before


def test_if_every_trial_fails_the_first_cause_is_quoted():
    with pytest.raises(ValueError, match=r"Every trial failed.*out of luck"):
        BanditSearchCV(600, arms={"bad": troubled()}).fit(*WINE)


def test_a_budget_too_small_gives_a_first_model_and_a_note():
    with pytest.warns(UserWarning, match="No trial left a model in time"):
        assert BanditSearchCV(0.01).fit(*WINE).score(*WINE) > 0.9


@pytest.mark.parametrize("as_texts", [False, True])
def test_with_thousands_of_classes_the_first_model_is_small_and_good(as_texts, tmp_path):
    rng, y = np.random.default_rng(0), np.arange(9000) % 3000
    X = rng.normal(size=(3000, 10))[y] + rng.normal(0, 0.05, (9000, 10))
    X = [f"w{label} x{rng.integers(99)}" for label in y] if as_texts else X
    with pytest.warns(UserWarning, match="untuned (nearest mean|BM25-kNN)"):
        save_model(BanditSearchCV(0.01, random_state=0).fit(X, y), tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 1e6
    assert load_model(tmp_path / "model").score(X[-300:], y[-300:]) > 0.9


@pytest.mark.own_host
def test_a_default_timeout_for_sockets_does_not_reach_the_workers():
    socket.setdefaulttimeout(0.001)
    try:
        assert search(2, arms=LINEAR).fit(*WINE).history_["status"][0] == "complete"
    finally:
        socket.setdefaulttimeout(None)


@pytest.mark.own_host
def test_the_host_forks_with_no_other_thread_alive(monkeypatch, capfd):
    monkeypatch.setenv("PYTHONWARNINGS", "always::DeprecationWarning")
    search(1, arms=LINEAR).fit(*WINE)
    assert "fork" not in capfd.readouterr().err


@pytest.mark.parametrize("how", ["raises", "hangs", "diverges"])
def test_fold_models_predict_if_the_final_fit_does_not_end_well(how):
    arms = {"shy": (Troubled(how, len(WINE[1])), {})}
    with pytest.warns(UserWarning, match="fold models predict"):
        found = BanditSearchCV(6, arms=arms).fit(*WINE)
    assert len(found.model_.members) == 5 and found.score(*WINE) > 0.95


@pytest.mark.parametrize("ensemble", [True, False])
def test_the_next_best_replaces_a_swept_trial_whose_final_fit_diverges(ensemble):
    arms = {
        "unstable": Arm(Troubled("diverges", len(WINE[1])), {}, swept={"unused": [0, 1]}),
        "steady": Arm(KNeighborsClassifier(), {}, swept={"n_neighbors": [1, 2]}),
    }
    found = search(2, arms=arms, ensemble=ensemble).fit(*WINE)
    assert found.history_.set_index("arm")["score"].idxmax() == "unstable"
    assert found.best_params_["learner"] == "steady" and found.score(*WINE) > 0.95


def test_a_cautious_but_accurate_learner_outweighs_a_bold_one_in_the_blend():
    X, y = load_digits(return_X_y=True)
    arms = {
        "cautious": (ExtraTreesClassifier(40, max_features=1), {}),
        "bold": (LinearDiscriminantAnalysis(), {}),
    }
    heaviest, *_ = search(2, arms=arms).fit(X, y).model_.members
    assert isinstance(heaviest.unfitted(), ExtraTreesClassifier)


SCRIPT = """
from sklearn.datasets import load_wine
from fasttune import BanditSearchCV

class Talkative:
    def choose(self, arms, left, rng):
        print("pulled", flush=True)
        return 0

X, y = load_wine(return_X_y=True)
found = BanditSearchCV(600, policy=Talkative()).fit(X, y)
print(found.interrupted_, found.score(X, y) > 0.9)
"""


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_script_without_a_guard_can_be_stopped_and_leaves_no_process(stop, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    with subprocess.Popen(
        [sys.executable, tmp_path / "script.py"],
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as script:
        assert script.stdout.readline() == "pulled\n"
        workers = psutil.Process(script.pid).children(recursive=True)
        script.send_signal(stop)
        output = script.stdout.read()  # It ends when no process holds the pipe.
    assert len(workers) == 2 and (stop == signal.SIGKILL or output.endswith("True True\n"))


@pytest.mark.parametrize(
    ("params", "y", "message"),
    [
        ({}, np.zeros(178), "two classes"),
        ({}, WINE[0][:, 0], "continuous"),
        ({}, [None, *WINE[1][1:]], r"rows \[0\]"),
        ({"time_budget": 0}, WINE[1], "time_budget"),
        ({"max_trials": 1.5}, WINE[1], "max_trials"),
        ({"policy": "greedy"}, WINE[1], "0.4-greedy"),
        ({"reward": "mean"}, WINE[1], "reward"),
        ({"scoring": "f1"}, WINE[1], "multiclass"),
        ({"arms": {"ridge": RidgeClassifier()}}, WINE[1], "'ridge'"),
        ({"arms": {"ridge": (RidgeClassifier(), {"alpah": [1]})}}, WINE[1], "alpah"),
    ],
)
def test_bad_input_is_named(params, y, message):
    with pytest.raises(ValueError, match=message):
        BanditSearchCV(**params).fit(WINE[0], y)


def test_a_held_clock_stands_still():
    clock = Clock()
    clock.hold(True)
    before = clock()
    time.sleep(0.01)
    assert clock() == before
    clock.hold(False)
    assert clock() > before


def test_select_and_predict(tmp_path):
    (X, y), (later, truth) = customers(300), customers(seed=1)
    data = save_csv(X.assign(label=y), tmp_path / "customers.csv", sep=";", decimal=",")
    summary = fasttune("select", data, "--budget", 5, "--jobs", 1, "--out", tmp_path, "--json").json
    assert (summary["rows"], summary["classes"]) == (300, ["leaves", "stays"])
    assert summary["test_score"] > 0.85 > summary["baselines"]["Majority class"]
    later.iloc[:, ::-1].to_excel(tmp_path / "later.xlsx", index=False)
    labelled = fasttune("predict", tmp_path, tmp_path / "later.xlsx").table
    assert (labelled["prediction"] == truth).mean() > 0.85
    assert_refused(fasttune("select", data, "--budget", 0, "--out", tmp_path), "--budget")


def test_a_forest_answers_as_it_would_by_itself():
    X, y = WINE[0].astype(np.float32), WINE[1]
    X[::7, 0] = np.nan
    forest = ExtraTreesClassifier(20, min_samples_leaf=3, class_weight="balanced").fit(X, y)
    np.testing.assert_array_equal(answer_of(forest, X), forest.predict_proba(X))
    with pytest.raises(ValueError, match="features"):
        answer_of(forest, X[:, :3])
