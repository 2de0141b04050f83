"""Random labels never beat chance, and a row's prediction depends on that row and the model."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression

from fasttune.commands.examples import Source, load_examples
from fasttune.commands.splits import split_examples
from fasttune.files.reading import read_batches, read_table
from fasttune.tables.columns import Columns
from fasttune.tables.encoders import Preparation
from fasttune.tables.tokens import count_terms

WORDS = [a + b + c for a in "bdgkmprstz" for b in "aeiou" for c in "bdgkmprstz"]


def random_table(rng, n_rows):
    days = pd.Timestamp("2024") + pd.to_timedelta(rng.integers(366, size=n_rows), "D")
    level = rng.uniform(0, 100, n_rows).round(2)
    return pd.DataFrame(
        {
            "weight": rng.uniform(1, 9, n_rows).round(3),
            "level": np.where(level < 12, "<12", level.astype(str)),
            "opened": days.strftime("%d/%m/%Y"),
            "shop": [f"s{number}" for number in rng.integers(90, size=n_rows)],
            "code": rng.choice(["01001", "02134", ""], n_rows),
            "garage": rng.choice(["None", "NA", "single", ""], n_rows),
            "member": rng.random(n_rows) < 0.5,
            "message": [" ".join(rng.choice(WORDS, 20)) for _ in range(n_rows)],
        }
    )


@pytest.mark.parametrize("seed", range(16))
def test_random_labels_never_beat_chance(seed):
    rng = np.random.default_rng(seed)
    dropped = [["message"], [], ["message", "shop", "opened"], slice(None, "member")][seed % 4]
    table = random_table(rng, 250)
    table = table.drop(columns=table.loc[:, dropped].columns)
    table["label"] = rng.choice(["yes", "no"], 250)
    table = table.loc[table.index.repeat(rng.integers(1, 2 + seed, 250))]
    table = table.sort_values("label") if seed % 3 else table.sample(frac=1, random_state=seed)
    n_rows = len(table)
    numbers = [np.arange(n_rows), rng.integers(1, 4, n_rows).cumsum() + 10**6][seed // 4 % 2]
    table["Lfd"] = numbers if seed < 12 else [f"T-{number}" for number in numbers]
    if "message" in table:
        table["message"] += [f" order {number}" for number in rng.integers(10**6, size=n_rows)]
    examples = load_examples(Source(table), texts_only=False)
    plan, _ = split_examples(examples, examples.texts and count_terms(examples.texts)[0], 3, seed)
    in_folds = [(plan.train[fitted], plan.train[scored]) for fitted, scored in plan.folds]
    right = []
    for fitted, scored in [(plan.train, plan.test), *in_folds]:
        (columns, rows), y = Columns.learn(examples.take(fitted)), examples.labels[fitted]
        preparation = Preparation.learn("plain", rows, y)
        learner = ExtraTreesClassifier(3, random_state=0).fit(preparation.apply(rows, y), y)
        predicted = learner.predict(preparation.apply(columns.encode(examples.take(scored))))
        right.extend(predicted == examples.labels[scored])
    assert np.mean(right) < 0.62  # Chance is 0.5 ± 0.04, and a leak gives over 0.8.


def test_out_of_bag_no_category_carries_its_own_label():
    rng = np.random.default_rng(0)
    y = np.sort(rng.integers(2, size=3000))
    # The names that occur once are in the order of the labels.
    shops = np.where(rng.random(3000) < 0.3, np.arange(3000), rng.integers(-400, 0, 3000))
    table = Columns.learn(pd.DataFrame({"shop": [f"s{shop:04}" for shop in shops]}))[1]
    X = Preparation.learn("ordinal", table, y).apply(table, y)
    assert RandomForestClassifier(30, oob_score=True, random_state=0).fit(X, y).oob_score_ < 0.54


@pytest.mark.parametrize("n_classes", [2, 3, 40])
def test_six_hundred_shops_decide_the_label(n_classes):
    rng = np.random.default_rng(0)
    shops = rng.integers(600, size=5000)
    X = pd.DataFrame({"shop": [f"shop {shop}" for shop in shops], "x": rng.normal(size=5000)})
    y = rng.integers(n_classes, size=600)[shops]
    columns, table = Columns.learn(X[:4000])
    preparation = Preparation.learn("ordinal", table, y[:4000])
    learner = ExtraTreesClassifier(10, random_state=0).fit(
        preparation.apply(table, y[:4000]), y[:4000]
    )
    assert learner.score(preparation.apply(columns.encode(X[4000:])), y[4000:]) > 0.95


@pytest.mark.parametrize("seed", range(4))
def test_a_prediction_depends_on_the_row_and_the_model_alone(seed, tmp_path):
    rng, path = np.random.default_rng(seed), tmp_path / "rows.csv"
    random_table(rng, 300).to_csv(path, index=False)
    (columns, table), y = Columns.learn(read_table(path)), rng.integers(2, size=300)
    preparation = Preparation.learn("scaled", table, y)
    learner = LogisticRegression().fit(preparation.apply(table, y), y)

    def predict(X):
        return learner.decision_function(preparation.apply(columns.encode(X)))

    rows = random_table(rng, 12)
    rows.to_csv(path, index=False)
    expected = predict(read_table(path))
    for frame in (rows, pd.read_csv(path), pd.read_csv(path, dtype=str), rows.convert_dtypes()):
        np.testing.assert_allclose(predict(frame), expected, atol=1e-5)
    odd = random_table(rng, 30).assign(opened="02/28/2024", weight="1,5", shop="new", code="7")
    mixed = pd.concat([rows, odd.set_axis(range(12, 42))]).sample(frac=1, random_state=seed)
    mixed.assign(shelves="1,2").iloc[:, ::-1].to_csv(path, index=False)
    for size in (1 + seed, 100):
        found = np.concatenate([predict(batch) for batch in read_batches(path, size=size)])
        np.testing.assert_allclose(found[mixed.index.argsort()[:12]], expected, atol=1e-5)
