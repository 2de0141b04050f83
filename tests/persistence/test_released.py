"""Models that a release saved. They were written once, and are never written again."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command_line import fasttune
from scipy import sparse
from sklearn.base import clone

from fasttune import load_model, save_model

SAMPLES = Path(__file__).parents[1] / "models"
NUMBERS = ["x0", "x1", "x2", "x3", "x4"]
OF_COMMANDS = ["tune", "select-text", "select-table", "select-mixed"]
SEARCHES = ["forest", "extra-trees", "boosting", "histogram", "svm", "logistic", "knn", "bayes"]

# Each name starts with the version of scikit-learn that the model was saved with.
with tarfile.open(SAMPLES / "format-1-learners.tar.xz") as packed:
    LEARNERS = json.load(packed.extractfile("format-1-learners/expected.json"))
with tarfile.open(SAMPLES / "format-2.tar.xz") as packed:
    FORMAT_2 = json.load(packed.extractfile("format-2/expected.json"))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    for name in "format-1", "format-1-learners", "format-2":
        with tarfile.open(SAMPLES / f"{name}.tar.xz") as archive:
            archive.extractall(folder)
    return folder / "format-1"


@pytest.mark.parametrize("name", OF_COMMANDS + [f"search-{learner}" for learner in SEARCHES])
def test_a_released_model_predicts_the_same_and_can_be_saved_again(folder, tmp_path, name):
    rows, expected = pd.read_csv(folder / "new.csv"), pd.read_csv(folder / "expected.csv")
    if name in ("tune", "select-text"):
        rows = rows["text"]
    elif name.startswith("search"):
        rows = rows[NUMBERS]
    model = load_model(folder / f"{name}.fasttune")
    assert model.predict(rows).tolist() == expected[name].tolist()
    save_model(model, tmp_path / "model.fasttune")
    assert load_model(tmp_path).predict(rows).tolist() == expected[name].tolist()


@pytest.mark.parametrize("name", OF_COMMANDS)
def test_the_command_gives_the_same_classes_and_confidence(folder, name):
    found = fasttune("predict", folder / f"{name}.fasttune", folder / "new.csv").table
    expected = pd.read_csv(folder / "expected.csv")
    assert found["prediction"].tolist() == expected[name].tolist()
    confidence = found["confidence"].astype(float)
    np.testing.assert_allclose(confidence, expected[f"{name} confidence"], atol=1.5e-4)


@pytest.mark.parametrize("name", FORMAT_2)
def test_a_model_of_format_2_answers_the_same(folder, name):
    model = load_model(folder.with_name("format-2") / f"{name}.fasttune")
    rows = pd.read_csv(folder / "new.csv")[FORMAT_2[name]["columns"]].head(20)
    answers = FORMAT_2[name]["answers"]
    assert model.predict(rows).tolist() == answers["predict"]
    # Kernel ridge works in float32, whose last bits differ between processors.
    np.testing.assert_allclose(model.predict_proba(rows), answers["predict_proba"], atol=1e-3)


def learners_input(path, form):
    rows = pd.read_csv(path)
    numbers = rows.filter(regex="^x").to_numpy()
    strings = rows[["gappy0", "gappy1", "colour"]].set_axis(["a", "b", "colour"], axis=1)
    forms = {
        "numbers": numbers,
        "gaps": rows.filter(like="gappy").to_numpy(),
        "sparse": sparse.csr_array(numbers * (numbers > 0.3)),
        "strings": strings,
        "table": strings.astype({"colour": "category"}),
        "mixed": strings.assign(text=rows["text"]),
        "texts": rows["text"].tolist(),
    }
    return forms[form], rows["label"].to_numpy()


def assert_answers(model, X, answers):
    for method, expected in answers.items():
        found = getattr(model, method)(X)
        found = found.toarray() if sparse.issparse(found) else found
        np.testing.assert_allclose(found, expected, atol=1e-6, err_msg=method)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.filterwarnings("ignore:The `probability` parameter was deprecated")
@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")
@pytest.mark.parametrize("name", LEARNERS)
def test_other_learners_of_that_release_open_whole(folder, tmp_path, name):
    folder, expected = folder.with_name("format-1-learners"), LEARNERS[name]
    new, _ = learners_input(folder / "new.csv", expected["input"])
    model = load_model(folder / f"{name}.fasttune")
    assert repr(model).startswith(type(model).__name__)
    assert_answers(model, new, expected["answers"])
    save_model(model, tmp_path / "model.fasttune")
    assert_answers(load_model(tmp_path), new, expected["answers"])

    X, y = learners_input(folder / "train.csv", expected["input"])
    again = model.refit(X, y) if "bandit" in name else clone(model).fit(X, y)
    if "-lr_" in name or name.endswith(("pa2", "bandit_svm", "bandit_hist")):
        assert_answers(again, new, expected["answers"])  # Renamed parameters mean the same.
