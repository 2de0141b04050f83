import numpy as np
import pandas as pd
import pytest
from sklearn.utils import Bunch

from fasttune import core
from fasttune.experiments import PROJECT, RESULTS
from fasttune.experiments.paper import claims, held_out, results, samples, tables, timings
from fasttune.experiments.paper.complexity import predictions, table_7
from fasttune.experiments.paper.design import Design, sets
from fasttune.experiments.paper.memory import measure_memory
from fasttune.experiments.paper.results import published_times, timing_rows
from fasttune.experiments.store import Store, read_rows
from fasttune.files.datasets import read_news_popularity
from fasttune.text.tasks import make_tasks

GRID = [0.5, 1.5], [0.0, 1.0], [1, 5, 9]
SMALL = Design("quick", repeats=1)


def test_the_published_rows_give_tables_3_and_4():
    times = published_times("2")
    assert tables.slopes(times).round(2).to_numpy().tolist() == [
        [218.91, 11.66], [238.26, 12.81], [238.72, 9.15],
        [48.68, 3.45], [45.20, 3.33], [47.27, 2.42],
    ]  # fmt: skip
    assert tables.deviations(times).round(2).to_numpy().tolist() == [
        [1186.95, 64.09], [1390.09, 73.22], [1371.24, 1.32],
        [284.65, 20.83], [259.43, 19.80], [283.59, 2.68],
    ]  # fmt: skip


def test_the_published_rows_give_the_printed_ratios_and_averages():
    times = published_times("4")
    table = tables.time_table(times, times, "size")["Published"]
    assert table.loc[("BBC", 100), ["SU", "TR %"]].tolist() == [19.86, 94.97]
    assert table.xs("average", level="size")["SU"].tolist() == [18.24, 13.41]


@pytest.mark.parametrize(
    ("claim", "experiment"),
    [
        (claims.TEN_TIMES, "1"),
        (claims.NINETY_PERCENT, "4"),
        (claims.LINEAR, "2"),
        (claims.FLAT_IN_T, "2"),
        (claims.GROWS_WITH_GRID, "3"),
        (claims.GREATER_WHEN_LONG, "3"),
        (claims.BEATS_TWO_STEPS, "5"),
    ],
    ids=lambda value: getattr(value, "statement", value),
)
def test_each_claim_holds_in_the_paper_and_can_fail(claim, experiment):
    times = published_times(experiment)
    assert set(claims.verdicts([claim], times, times)["held"]) == {"yes"}
    worse = times["x"] ** 4.0 * np.where(times["documents"] == "long", 9, 1)
    slower = times.assign(**{"Fast Tuning": times["Fast Tuning"] * worse})
    assert set(claims.verdicts([claim], slower, times)["held"]) == {"no"}


def test_the_paper_profile_has_every_published_trial():
    design = Design("paper")
    for number in "12345":
        trials = getattr(design, f"experiment_{number}")()
        published = published_times(number)[["experiment", "documents", "x"]]
        assert [trial[:3] for trial in trials] == list(published.itertuples(index=False, name=None))
    table = tables.design_table(design.experiment_2() + design.experiment_5())
    assert table.loc["2-2"].tolist() == ["10", "2..20", "10", "1000", "5000", "1"]
    assert table.loc["5"].tolist() == ["9", "11", "10", "", "500..5000", "1"]
    tenths = [i / 10 for i in range(10)]
    assert sets() == {"K": tenths, "B": tenths, "T": list(range(3, 22, 2))}
    assert all(len(set(values)) == n for n in range(1, 40) for values in sets(n, n, n).values())


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Design("slow"), "profile"),
        (lambda: Design(short_documents="news"), "news-popularity"),
        (lambda: Design(threads=0), "threads"),
        (lambda: SMALL.experiment_1("[100, 200]"), "-y"),
        (lambda: SMALL.experiment_1({"ag-news": 100}), "ag-news"),
        (lambda: SMALL.experiment_1(B=[2]), "b must"),
        (lambda: SMALL.experiment_2([100, 200]), "one size"),
        (lambda: samples.draw_sample("bbc", 3000, 0), "2,225"),
    ],
)
def test_bad_parameters_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_samples_are_nested_split_80_20_and_keep_held_out_rows_apart():
    small, large = (samples.draw_sample("bbc", n, 3, held_out=50) for n in (100, 200))
    ((train, valid),) = small.splits
    assert (train.tolist(), valid.tolist()) == (list(range(80)), list(range(80, 100)))
    assert small.labels.tolist() == large.labels[:150].tolist()
    assert len(samples.draw_sample("bbc", 100, 3, folds=5).splits) == 5


def test_short_documents_are_prepared():
    assert (
        samples.lead("Title\n\nIt rose 2.5% today. Then it fell.") == "Title\nIt rose 2.5% today."
    )
    markup = "Bob #39;s  quot;cat quot; &lt;b&gt;A amp;B&lt;/b&gt;"
    assert samples.without_markup(markup).split() == ["Bob's", '"cat', '"', "A&B"]


def test_one_parameter_switches_to_news_popularity(shared, monkeypatch, tmp_path):
    texts, topics = zip(
        *read_news_popularity(shared / "formats/News_Final_sample500.csv"), strict=True
    )
    monkeypatch.setattr(samples, "load_dataset", lambda name: Bunch(data=texts, target=topics))
    monkeypatch.setattr(samples, "corpus", samples.corpus.__wrapped__)
    assert 15 < samples.corpus("news-popularity")[0].sum() / 500 < 25
    trials = Design(short_documents="news-popularity", repeats=1).experiment_5(500)
    rows = timing_rows(Store(True, tmp_path), trials)
    assert set(rows["corpus"]) == {"News Popularity"}
    assert rows["f1"].max() > 0.8


def test_a_case_that_trials_share_is_measured_once(tmp_path):
    trials = [t for t in SMALL.experiment_2(40, 10) + SMALL.experiment_1(40) if t[1] == "long"]
    times = results.as_times(timing_rows(Store(True, tmp_path), trials))
    assert times["experiment"].tolist() == ["1", "2-1", "2-2", "2-3"]
    assert tables.methods(times) == ["Conventional", "Fast Tuning", "FastGridSearchCV"]
    assert len(pd.read_csv(tmp_path / "data/results/paper-algorithm-times.csv")) == 2


def test_a_method_with_other_scores_stops_the_run(monkeypatch):
    def wrong(task, K, B, T, threads):
        scores = core.tuning(task, K, B, T).scores
        return core.best_of({y: f + 1e-9 * (y[2] == 9) for y, f in scores.items()})

    monkeypatch.setattr(core, "fast_tuning", wrong)
    with pytest.raises(AssertionError, match="Fast Tuning scores"):
        timings.time_algorithms("bbc", 40, *GRID, 0, 1, 1)


@pytest.mark.parametrize(
    ("column", "error"), [("scores", "scores differ"), ("machine", "unlike machines")]
)
def test_stored_searches_must_match_the_stored_algorithms(tmp_path, monkeypatch, column, error):
    trials = SMALL.experiment_4(40, *GRID)
    timing_rows(Store(True, tmp_path), trials)
    path = tmp_path / "data/results/paper-search-times.csv"
    pd.read_csv(path).assign(**{column: "other"}).to_csv(path, index=False)
    monkeypatch.setattr("fasttune.experiments.store.PROJECT", tmp_path)
    with pytest.raises((AssertionError, ValueError), match=error):
        timing_rows(Store(), trials)


def test_table_7_counts_every_call_but_the_shared_sorts():
    (task,) = make_tasks(*samples.draw_sample("bbc-leads", 50, 0))
    table = table_7(task, *GRID)
    slow, fast = table["Conventional"], table["Fast Tuning"]
    assert slow["counted"].tolist() == slow["predicted"].tolist()
    assert (fast["predicted"] / fast["counted"]).tolist() == [1, 1, 1, 3, 1]


def test_the_predicted_gain_is_the_last_line_of_table_7():
    trial = {"experiment": "1", "documents": "long", "corpus": "BBC", "x": 1}
    costs = {"c1": 5, "c2": 0.5, "eta": 8, "top": 2, "longest_top": 2.5, "vote": 1}
    times = pd.DataFrame([trial | {"Conventional": 6, "Fast Tuning": 2}])
    line = predictions(times, pd.DataFrame([trial | costs | {"alpha": 2, "beta": 3, "gamma": 4}]))
    slow, gain = 24 * (5 + 4 + 3), 23 * 5 + 6 * 8 * 3 * 0.5
    assert line.iloc[0, 4:].tolist() == [slow / (slow - gain), slow / (5 + 6 * 10.5), 3]


def test_held_out_choices_are_those_of_the_algorithms_and_ignore_held_out_rows():
    rows = held_out.full_grid_or_two_steps("bbc-leads", 200, 100, *GRID, 3, [7])
    (task,) = make_tasks(*samples.draw_sample("bbc-leads", 200, 7))
    chosen = [core.tuning(task, *GRID), core.two_step_tuning(task, *GRID, first_t=3)]
    counts, labels, ((train, _),) = samples.draw_sample("bbc-leads", 200, 7, held_out=100)
    (test,) = make_tasks(counts, labels, [(train, np.arange(200, 300))])
    for row, (f, k, b, t, _) in zip(rows, chosen, strict=False):
        assert (row["validation_f1"], row["best_k"], row["best_b"], row["best_t"]) == (f, k, b, t)
        assert row["held_out_f1"] == core.tuning(test, [k], [b], [t]).f


def test_the_memory_of_compiled_code_is_seen():
    slow, fast, _ = measure_memory("bbc", 500, [i / 9 for i in range(20)], sets()["B"], [3], 0)
    q_table = 200 * 390 * 8  # Made inside a kernel; Ω is only 80 kB.
    assert fast["peak_bytes"] - slow["peak_bytes"] > 0.9 * q_table


def test_a_dask_cluster_measures_the_same_scores(tmp_path):
    distributed = pytest.importorskip("distributed")
    trials = SMALL.experiment_1([30, 40], *GRID)
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.LocalCluster(host="127.0.0.1", **options) as cluster:
        remote = timing_rows(Store(True, tmp_path / "a", cluster.scheduler_address), trials)
        assert cluster.scheduler.n_tasks >= 2 * len(trials)
    local = timing_rows(Store(True, tmp_path / "b"), trials)
    assert remote["scores"].tolist() == local["scores"].tolist()


@pytest.mark.parametrize("study", results.STUDIES.values(), ids=lambda study: study.file)
def test_the_stored_rows_are_current(study):
    assert set(read_rows(PROJECT / RESULTS / study.file)["digest"]) == {study.digest}
