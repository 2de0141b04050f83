"""Models that a release saved. They were written once, and are never written again."""

import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command_line import fasttune

from fasttune import load_model, save_model

SAMPLES = Path(__file__).parents[1] / "models"
NUMBERS = ["x0", "x1", "x2", "x3", "x4"]
OF_COMMANDS = ["tune", "select-text", "select-table", "select-mixed"]
SEARCHES = ["forest", "extra-trees", "boosting", "histogram", "svm", "logistic", "knn", "bayes"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(SAMPLES / "format-1.tar.xz") as archive:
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
