"""`tune`'s staged search, and its repeated folds."""

import numpy as np
import pandas as pd
import pytest
from command_line import fasttune as run
from command_line import save_csv, tagged_tickets, tickets
from sklearn.model_selection import cross_val_score

import fasttune
from fasttune import BM25KNNClassifier
from fasttune.commands import stages
from fasttune.commands.grid import complete_grid, kinds_of_term
from fasttune.tables.splits import plan_splits, redeal_folds, sample_rows

SMALL = {"k1": [1.2, 2], "b": [0.75, 1], "n_neighbors": [1, 5], "power": [1, 4]}
WORDS = {"analyzer": "word", "ngram_range": (1, 1), "focus": 0, "variant": "bm25"}


def inflected(n_rows=120):
    """Only the stem tells the class, and no word occurs twice."""
    rng, stems = np.random.default_rng(0), ["kirjasto", "ravintola", "sairaala"]
    endings = ["".join(rng.choice([*"aeiklmnst"], 6)) for _ in range(n_rows)]
    rows = [(f"the {stems[row % 3]}{end}", stems[row % 3]) for row, end in enumerate(endings)]
    return pd.DataFrame(rows, columns=["text", "label"])


@pytest.fixture(scope="module")
def result():
    return fasttune.tune(inflected(), grid=SMALL, n_jobs=1)


def test_pieces_of_words_are_chosen_where_only_they_tell(result, tmp_path):
    summary = result.summary()
    assert summary["best_params"]["analyzer"] == "char_wb"
    assert summary["cv_score"] == summary["test_score"] == 1 > 0.5 > summary["untuned_cv_score"]
    result.save(tmp_path)
    assert "<b>4 characters within a word</b>" in (tmp_path / "report.html").read_text("utf-8")
    new = pd.Series(["Ravintolassa xyz", "the"])
    labelled = fasttune.predict(tmp_path, new, explain=True)
    with pytest.warns(UserWarning, match="shared no word"):
        assert not fasttune.predict(result, pd.Series(["?"]), explain=True)["deciding_words"][0]
    assert labelled["prediction"][0] == "ravintola"
    assert labelled["deciding_words"][0] == "ravintolassa"
    assert labelled["confidence"][0] > 0.8 > 0.5 > labelled["confidence"][1]


def test_pairs_are_chosen_where_only_the_order_tells(tmp_path):
    orders = ["dog bites man", "man bites dog"]
    rows = [(f"{orders[n % 2]} w{n} v{n}", f"class {n % 2}") for n in range(80)]
    table = pd.DataFrame(rows, columns=["text", "label"])
    model = fasttune.tune(table, grid=SMALL, repeats=1, n_jobs=1).model
    assert (model.analyzer, model.ngram_range) == ("word", (1, 2))
    assert "can be rebuilt" in fasttune.save_model(model, tmp_path / "model.fasttune")


def test_the_table_holds_every_stage_with_the_choice_first(result):
    results, chosen = result.results, result.report.best_params
    assert results["stage"].unique().tolist() == [3, 2, 1]
    assert results["rank"].is_monotonic_increasing
    assert results.iloc[0][[*chosen]].to_dict() == chosen
    assert chosen.items() <= result.model.get_params().items()
    assert results["variant"].nunique() == results["focus"].nunique() == 3
    folds = results.filter(like="fold_")
    assert folds.shape[1] == 15 and np.allclose(folds.mean(axis=1), results["mean_score"])
    assert result.report.searched == f"{len(results)} settings in 5 folds, dealt 3 times"


def test_the_reported_scores_are_those_of_plain_cross_validation(monkeypatch):
    plans, run_search = [], stages.StagedSearch.run
    monkeypatch.setattr(
        stages.StagedSearch,
        "run",
        lambda self: plans.append(self.training.plan) or run_search(self),
    )
    table = tickets(100)
    report = fasttune.tune(table, grid=SMALL | {"ngram_range": (2, 3)}, repeats=2, n_jobs=1).report
    X, y = table.iloc[plans[0].train].T.to_numpy()
    for params, score in (report.best_params, report.cv_score), ({}, report.untuned_cv_score):
        model, folds = BM25KNNClassifier(**params), report.search.cv
        assert cross_val_score(model, X, y, cv=folds, scoring="f1_macro").mean() == pytest.approx(
            score
        )


def test_a_grid_that_leaves_no_early_choice_takes_one_stage():
    result = fasttune.tune(tickets(), grid=SMALL | WORDS, repeats=1, n_jobs=1)
    assert len(result.results) == 24 and result.report.early_stages is None


def test_large_data_is_scored_on_a_sample_and_says_so(monkeypatch):
    for name, rows in {"_EARLY_ROWS": 10, "_LAST_ROWS": 60, "_REPEATED_ROWS": 100}.items():
        monkeypatch.setattr(stages, name, rows)
    result = fasttune.tune(tickets(), grid=SMALL, n_jobs=1)
    assert any("a random 50% of its rows" in note for note in result.report.notes)
    assert all(len(b) <= 15 and len(a) >= 94 for a, b in result.report.search.cv)


def test_sets_of_labels_get_a_threshold(tmp_path):
    data = save_csv(tagged_tickets(), tmp_path / "tagged.csv")
    grid = "--k1", 1.2, "--b", 0.75, "--neighbors", "5,9", "--ngrams", "1,1-2", "--analyzer", "word"
    summary = run("tune", data, "--label-separator", "|", "--out", tmp_path, "--json", *grid).json
    assert pd.read_csv(tmp_path / "results.csv")["threshold"].nunique() == 8
    assert fasttune.load_model(tmp_path).threshold == summary["best_params"]["threshold"]
    assert summary["test_score"] > 0.7
    with pytest.raises(ValueError, match="label_separator="):
        fasttune.tune(tickets(), grid={"threshold": 0.3})


@pytest.mark.parametrize("scoring", ["neg_log_loss", "roc_auc_ovr"])
def test_scores_of_probabilities_go_through_the_stages(scoring):
    grid = {"k1": 2, "b": 1, "n_neighbors": 5, "power": 1, "weights": "similarity"}
    result = fasttune.tune(inflected(60), grid=grid, scoring=scoring, folds=2, repeats=2, n_jobs=1)
    assert result.report.cv_score > result.report.untuned_cv_score


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, [("word", (1, 1)), ("word", (1, 2)), ("char_wb", (4, 4))]),
        ({"analyzer": "char"}, [("char", (4, 4))]),
        ({"ngram_range": (2, 3)}, [("word", (2, 3)), ("char_wb", (2, 3))]),
        (
            {"analyzer": "word", "ngram_range": [[1, 3], (1, 1)]},
            [("word", (1, 1)), ("word", (1, 3))],
        ),
    ],
)
def test_kinds_of_term(changes, expected):
    assert [(*kind.values(),) for kind in kinds_of_term(complete_grid(changes), False)] == expected


def test_another_deal_keeps_groups_and_copies_on_one_side():
    rng = np.random.default_rng(0)
    labels, copies, groups = (rng.integers(n, size=300) for n in (3, 250, 60))
    plan = plan_splits(labels, copies, groups)
    folds = redeal_folds(plan, labels, rng)
    assert sorted(np.concatenate([b for _, b in folds])) == [*range(len(plan.train))]
    assert {*folds[0][1]} not in [{*b} for _, b in plan.folds]
    for fitted, scored in folds:
        for ties in copies[plan.train], groups[plan.train]:
            assert not {*ties[fitted]} & {*ties[scored]}


def test_a_sample_keeps_the_shares_of_the_classes_and_the_rarest():
    labels = np.repeat([0, 1, 2], [799, 200, 1])
    assert np.bincount(labels[sample_rows(np.arange(1000), labels, 100, 0)]).tolist() == [80, 20, 1]
