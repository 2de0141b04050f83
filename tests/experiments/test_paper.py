from itertools import batched

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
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
SMALL = Design("quick", repeats=1, time_limit=100)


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
        (lambda: Design(short_documents="bbc"), "two of"),
        (lambda: Design(seed=True), "seed"),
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
    monkeypatch.setattr(samples, "_counted", samples._counted.__wrapped__)
    assert 15 < samples.corpus("news-popularity")[0].sum() / 500 < 25
    best = []
    for seed in range(10):
        design = Design("paper", short_documents="news-popularity", repeats=1, seed=seed)
        rows = timing_rows(Store(True, tmp_path), design.experiment_5(500))
        assert set(rows["corpus"]) == {"News Popularity"}
        best.append(rows["f1"].max())
    # The figures that docs/reproduction.md quotes.
    assert np.round([np.mean(best), min(best), max(best)], 3).tolist() == [0.972, 0.945, 1]
    named = [topic[:6].lower() in text.lower() for text, topic in zip(texts, topics, strict=True)]
    assert round(np.mean(named), 2) == 0.99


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


def test_held_out_choices_are_those_of_the_algorithms_for_every_first_t():
    rows = held_out.full_grid_or_two_steps("bbc-leads", 200, 100, *GRID, [7], parts=2)
    among = samples.disjoint_parts("bbc-leads", 2, 7)[1]
    counts, labels, splits = samples.draw_sample("bbc-leads", 200, 15, held_out=100, among=among)
    task, test = make_tasks(counts, labels, [*splits, (splits[0][0], np.arange(200, 300))])
    chosen = [core.tuning(task, *GRID), core.tuning(task, *held_out.UNTUNED)]
    chosen += [core.two_step_tuning(task, *GRID, first_t=t) for t in GRID[2]]
    right = [(f, core.tuning(test, [k], [b], [t]).f) for f, k, b, t, _ in chosen]
    found = rows[rows["part"] == 1]
    assert found["first_t"].dropna().tolist() == GRID[2]
    np.testing.assert_allclose(found[["validation_f1", "held_out_f1"]], right, atol=1e-8)


def test_no_document_serves_two_parts(monkeypatch):
    numbered = sparse.csr_array(np.ones((100, 1))), np.arange(100)
    monkeypatch.setattr(samples, "corpus", lambda dataset: numbered)
    seen = []
    held_out._by_part(
        lambda sample, seed: seen.append(set(sample.labels)) or held_out_choice(sample),
        "any", 15, 5, [0, 1], parts=4,
    )  # fmt: skip
    parts = [first | second for first, second in batched(seen, 2, strict=True)]
    assert [len(sample) for sample in seen] == [20] * 8
    assert len(set().union(*parts)) == sum(map(len, parts))


def held_out_choice(sample):
    found = {"params": [{"k1": 1, "b": 1, "n_neighbors": 1}], "split1_test_score": [0]}
    return [({"method": "any"}, (0, 1, 1, 1, {}), Bunch(cv_results_=found))]


def test_a_lead_has_an_interval_over_the_parts():
    rows = pd.DataFrame({"part": [0, 1, 2] * 2, "method": [*"aaabbb"], "corpus": "c", "x": 1})
    rows["validation_f1"] = rows["held_out_f1"] = [0.81, 0.72, 0.93, 0.8, 0.7, 0.9]
    assert tables.advantage(rows, "a", "b", ["corpus"]).iloc[0].tolist() == [2, 2.48] * 2


def test_only_sizes_that_fit_into_a_part_are_resampled():
    design = Design("paper")
    fitted = [(t.case["size"], t.case["held_out"]) for t in design.resampled(design.experiment_5())]
    assert fitted == [(500, 766), (1000, 266)]
    grids = design.resampled(design.spanning_grids())
    assert {(t.case["dataset"], t.case["size"]) for t in grids} == {("bbc", 296), ("ag-news", 1000)}


@pytest.mark.parametrize(
    ("power", "words"),
    [(2, "the square"), (1.65, "power 1.65"), (1.15, "power 1.15"), (1, "proportion")],
)
def test_growth_is_called_square_only_where_it_is(power, words):
    times = published_times("1")
    times["Conventional"] = 3.0 * times["x"] ** power
    (exponent,) = tables.exponents(times)["Conventional"].round(9).unique()
    assert words in tables.growth(exponent)
    assert ("square" in tables.growth(exponent)) == (power == 2)


def test_a_long_conventional_run_is_scaled_up_from_a_part_and_labelled(tmp_path, monkeypatch):
    def a_second_a_setting(call, repeats, enough=None):
        found = call()
        return found, {"seconds": len(getattr(found, "scores", "1")), "runs": 1}

    monkeypatch.setattr(timings, "timed", a_second_a_setting)
    trials = Design("quick", corpus="bbc-leads", time_limit=55).experiment_1(30)
    times = results.as_times(timing_rows(Store(True, tmp_path), trials))
    assert times[["Conventional", "timed"]].iloc[0].tolist() == [1000, 0.05]
    assert "In 1 of 1 trials" in tables.estimates(times)
    assert (
        tables.time_table(times, None, "size").iloc[0]["Measured here", "Conventional: timed (%)"]
        == 5
    )


@pytest.mark.parametrize(
    ("options", "measure", "sizes", "short", "words"),
    [
        ({}, False, None, "ag-news", ""),
        ({}, False, [100, 300], "bbc-leads", "leads stand in"),
        ({}, True, None, "ag-news", "downloaded now"),
        ({"short_documents": "ag-news"}, False, [100, 300], "ag-news", "downloaded now"),
    ],
)
def test_no_download_starts_unannounced(options, measure, sizes, short, words, monkeypatch, capsys):
    def load_dataset(name, download=True):
        if not download:
            raise FileNotFoundError
        print("DOWNLOAD")

    monkeypatch.setattr(results, "load_dataset", load_dataset)
    design = Design("paper", **options)
    design = results.with_data_at_hand(design, Store(measure), design.experiment_1(sizes))
    before, downloaded, _ = capsys.readouterr().out.partition("DOWNLOAD")
    assert design.datasets["short"] == short
    assert words in before
    assert bool(downloaded) == ("downloaded" in words)


def own_corpus(path, rows=120, word="word", **changes):
    texts = [f"{word}a{n % 3} {word}b{n % 7} {word}{n} and {word}s" for n in range(rows)]
    frame = pd.DataFrame({"Message": texts, "Topic": [f"t{n % 3}" for n in range(rows)]})
    frame.assign(**changes).to_csv(path, sep=";", index=False)
    return path


def test_a_corpus_of_ones_own_shrinks_the_sizes_and_is_measured_again_when_edited(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)

    def f1():
        trials = Design("paper", repeats=1, corpus="my.csv").experiment_4(None, *GRID)
        assert [trial.x for trial in trials] == list(range(12, 121, 12))
        rows = timing_rows(Store(True, "out"), trials[-1:])
        assert set(rows["corpus"]) == {"my.csv"}
        return rows["f1"].max()

    own_corpus(tmp_path / "my.csv")
    assert f1() > 0.9
    own_corpus(tmp_path / "my.csv", Topic=np.random.default_rng(0).choice([*"abc"], 120))
    assert f1() < 0.6
    assert str(tmp_path) not in (tmp_path / "out/data/results/paper-search-times.csv").read_text()


def test_rows_with_no_label_are_left_out_of_a_corpus(tmp_path):
    path = own_corpus(tmp_path / "my.csv", Topic=["", "a", "b"] * 40)
    texts, labels = samples._read(samples.CorpusFile(path))
    assert [text.split()[0] for text in texts] == ["worda1", "worda2"] * 40
    assert labels.tolist() == ["a", "b"] * 40


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"rows": 20}, "need 60"),
        ({"word": "слово"}, "not ASCII"),
        ({"Topic": "one"}, "hold classes"),
    ],
)
def test_an_unfit_corpus_is_refused(tmp_path, options, words):
    with pytest.raises(ValueError, match=words):
        str(Design(corpus=own_corpus(tmp_path / "my.csv", **options), label="topic"))


def test_fresh_measurements_on_ag_news_give_the_stored_scores(shared, monkeypatch, tmp_path):
    monkeypatch.setenv("FASTTUNE_DATA", str(shared / "data"))
    design = Design("paper")
    trials = [design.experiment_1()[12], design.experiment_5()[0]]
    assert {trial.case["dataset"] for trial in trials} == {"ag-news"}
    fresh = timing_rows(Store(True, tmp_path), trials)
    assert results.same_scores(
        fresh, timing_rows(Store(), trials), results.matched_rows(Store(), trials)
    )
    assert results.same_scores(fresh, results.matched_rows(Store(True, tmp_path), trials))
    assert fresh["f1"].between(0.5, 0.95).sum() >= 4


def test_the_memory_of_compiled_code_is_seen():
    slow, fast, _ = measure_memory("bbc", 500, [i / 9 for i in range(20)], sets()["B"], [3], 0)
    q_table = 200 * 390 * 8  # Made inside a kernel; Ω is only 80 kB.
    assert fast["peak_bytes"] - slow["peak_bytes"] > 0.9 * q_table


def test_a_dask_cluster_measures_the_same_scores(tmp_path):
    distributed = pytest.importorskip("distributed")
    trials = SMALL.experiment_1([30, 40], *GRID)
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(host="127.0.0.1", **options) as cluster:
        remote = timing_rows(Store(True, tmp_path / "a", cluster.scheduler_address), trials)
        assert cluster.scheduler.n_tasks >= 2 * len(trials)
    local = timing_rows(Store(True, tmp_path / "b"), trials)
    assert remote["scores"].tolist() == local["scores"].tolist()


@pytest.mark.parametrize("study", results.STUDIES.values(), ids=lambda study: study.file)
def test_the_stored_rows_are_current(study):
    assert set(read_rows(PROJECT / RESULTS / study.file)["digest"]) == {study.digest}
