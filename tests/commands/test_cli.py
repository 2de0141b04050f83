"""What `tune`, `predict` and `reproduce` do, and what they refuse."""

import io
import os
import shlex
import signal
import subprocess
import sys
import time
import weakref
from functools import partial

import numpy as np
import pandas as pd
import pytest
from command_line import SMALL_GRID, assert_refused, fasttune, save_csv, tickets, tune
from sklearn.metrics import f1_score

from fasttune import BM25KNNClassifier, load_model, save_model
from fasttune.cli import main
from fasttune.commands import predict
from fasttune.commands.paths import FILES


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds tickets.csv, and a model tuned on it."""
    folder = tmp_path_factory.mktemp("tuned")
    assert tune(save_csv(tickets(), folder / "tickets.csv"), folder).status == 0
    return folder


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_tune_bbc_with_the_defaults(tmp_path):
    pytest.importorskip("papermill", reason="the corpus comes with the notebooks extra")
    done = fasttune("tune", "bbc")
    results = pd.read_csv("fasttune-out/results.csv")
    best = results.iloc[0]
    assert sorted(os.listdir("fasttune-out")) == sorted(FILES)
    last = results[results["stage"] == 3]
    assert len(last) == 2640 and best["mean_score"] == last["mean_score"].max() > 0.95
    assert f"k1={best['k1']:g}, b={best['b']:g}, n_neighbors={best['n_neighbors']}" in done.out
    assert all(name in done.out for name in ("Tuned", "Untuned", "Linear", "Majority"))
    assert len(load_model("fasttune-out/model.fasttune").labels_) == 2225


def test_the_test_file_is_scored_and_plays_no_other_part(folder):
    test, runs = tickets(60, seed=7), {}
    for name, labels in {"true": test["label"], "wrong": np.roll(test["label"], 1)}.items():
        save_csv(test.assign(label=labels), "test.csv")
        runs[name] = tune(folder / "tickets.csv", name, "--test", "test.csv").json
        predicted = fasttune("predict", name, "test.csv").table["prediction"]
        assert runs[name]["test_score"] == f1_score(labels, predicted, average="macro")
    assert runs["true"]["test_score"] > 0.45 > runs["wrong"]["test_score"]
    for file in ("model.fasttune", "results.csv"):
        with open(f"true/{file}", "rb") as first, open(f"wrong/{file}", "rb") as second:
            assert first.read() == second.read()


@pytest.mark.parametrize("tie", ["text", "group"])
def test_remembering_a_text_or_a_customer_earns_nothing(tie):
    rng = np.random.default_rng(0)
    customers = np.tile(np.arange(150), 4)
    table = pd.DataFrame({"who": customers, "label": rng.choice(["x", "y"], 150)[customers]})
    extra = rng.integers(10**6, size=600) if tie == "group" else np.zeros(600, int)
    table["text"] = [f"from c{who} no {n}" for who, n in zip(customers, extra, strict=True)]
    summary = tune(save_csv(table, "t.csv"), "out", *["--group", "who"] * (tie == "group")).json
    assert max(summary["cv_score"], summary["test_score"], *summary["baselines"].values()) < 0.7
    if tie == "group":
        assert tune("t.csv", "out").json["test_score"] > 0.9
    else:
        assert any("450 rows with the same words" in note for note in summary["notes"])


def test_text_columns_are_joined_and_the_seed_and_cores_are_as_given(folder):
    table = tickets()
    table[["subject", "body"]] = table.pop("text").str.split("\n", expand=True)
    joined = tune(save_csv(table, "t.csv"), "a", "--text", "subject", "--text", "body", "--jobs", 1)
    whole = tune(folder / "tickets.csv", "b")
    assert joined.json["cv_score"] == whole.json["cv_score"]
    assert tune(folder / "tickets.csv", "b", "--seed", 1).json["cv_score"] != whole.json["cv_score"]


@pytest.mark.parametrize("scoring", ["accuracy", "roc_auc_ovr", "neg_log_loss"])
def test_other_scores(scoring, folder):
    summary = tune(folder / "tickets.csv", "out", "--scoring", scoring, "--folds", 3).json
    low, high = summary["test_interval"]
    assert low < summary["test_score"] < high
    assert summary["baselines"]["Linear model on TF-IDF"] > summary["baselines"]["Majority class"]
    assert pd.read_csv("out/results.csv").columns[-1] == "fold_3"


def test_a_cluster_gives_the_same_results(folder):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, processes=False, **options) as cluster:
        tune(folder / "tickets.csv", ".", "--scheduler", cluster.scheduler_address)
        assert cluster.workers[0].state.executed_count > 0
    assert pd.read_csv("results.csv").equals(pd.read_csv(folder / "results.csv"))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--k1=-1", "k1"),
        ("--b 5", "b must"),
        ("--neighbors 1.5", "n_neighbors"),
        ("--weights distance", "weights"),
        ("--power=-1", "power"),
        ("--variant bm26", "variant"),
        ("--analyzer letters", "analyzer"),
        ("--ngrams 2-1", "ngram_range"),
        ("--ngrams 1:2", "--ngrams"),
        ("--repeats 0", "--repeats"),
        ("--repeats 2 --time text", "--repeats"),
        ("--k1 0:1e12", "limit"),
        ("--k1 0:999 --b 0:1:0.001", "candidates"),
        ("--scoring f2", "f1_macro"),
        ("--scoring f1", "f1_macro"),
        ("--folds 1", "--folds"),
        ("--label label --label text", "--label takes one value"),
        ("--seed 0 --seed=0", "--seed takes one value"),
        ("--k1 1 --k1 2", "--k1 takes one value"),
        ("--jobs 0", "--jobs"),
        ("--label text", "--label"),
        ("--label label --group label", "--group"),
        ("--test absent.csv", "absent.csv"),
        ("--encoding klingon", "--encoding"),
    ],
)
def test_a_bad_option_is_refused_before_the_work(options, cause, folder):
    done = fasttune("tune", folder / "tickets.csv", "--out", "out", *options.split())
    assert_refused(done, cause)
    assert not os.path.exists("out")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"label": "billing"}, "nothing to learn"),
        ({"text": "?!"}, "No text holds a word"),
        ({"text": "the same words"}, "too few different"),
    ],
)
def test_data_with_nothing_to_learn_is_refused(change, cause):
    assert_refused(tune(save_csv(tickets().assign(**change), "t.csv"), "out"), cause)


def test_predict_keeps_every_row_and_marks_and_explains(folder):
    new = pd.DataFrame({"id": ["01", "02", "03"], "Text": ["Parcel and courier", "", "qwerty"]})
    done = fasttune("predict", folder / "model.fasttune", save_csv(new, "new.csv"), "--explain")
    table, model = done.table, load_model(folder / "model.fasttune")
    assert table[["id", "Text"]].equals(new) and "2 rows shared no word" in done.err
    assert table["prediction"].tolist() == model.predict(new["Text"]).tolist()
    assert table["no_shared_words"].tolist() == ["false", "true", "true"]
    assert table["confidence"].tolist()[1:] == ["0.3333", "0.3333"]
    assert set(table["deciding_words"][0].split(", ")) == {"parcel", "courier"}
    nearest = tickets().iloc[row := model.kneighbors(new["Text"])[1][0, 0]]
    text = " ".join(nearest["text"].split())
    assert table["nearest_1"].tolist() == [
        f"Row {row + 2} ({nearest['label']}): {text}",
        "",
        "",
    ]


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("out.csv", pd.read_csv),
        ("out.xlsx", partial(pd.read_excel, engine="openpyxl")),
        ("out.parquet", pd.read_parquet),
        ("out.jsonl", partial(pd.read_json, lines=True)),
    ],
)
def test_predict_writes_each_format_batch_by_batch(name, read, folder, monkeypatch):
    expected = fasttune("predict", folder, folder / "tickets.csv").table
    monkeypatch.setattr(predict, "BATCH_ROWS", 40)
    assert fasttune("predict", folder, folder / "tickets.csv", "--out", name).out == ""
    found = read(name)
    assert found[["text", "prediction"]].equals(expected[["text", "prediction"]])
    np.testing.assert_allclose(found["confidence"], expected["confidence"].astype(float))


def test_predict_lets_go_of_each_batch(folder, monkeypatch):
    written, held = [], []

    def write(batches, _):
        for batch in batches:
            written.append(weakref.ref(batch))
            held.append(sum(earlier() is not None for earlier in written))

    monkeypatch.setattr(predict, "BATCH_ROWS", 15)
    monkeypatch.setattr(predict, "write_table", write)
    assert fasttune("predict", folder, folder / "tickets.csv").status == 0
    assert len(held) == 10 and max(held) <= 2


def test_predict_with_other_columns(folder):
    data = save_csv(pd.DataFrame({"body": ["invoice refund"], "prediction": ["old"]}), "new.csv")
    assert_refused(fasttune("predict", folder, data), "'text'", "--text")
    table = fasttune("predict", folder, data, "--text", "body").table
    assert table.loc[0, ["prediction", "prediction_2"]].tolist() == ["old", "billing"]


def test_predict_with_a_model_saved_from_python():
    save_model(BM25KNNClassifier().fit(["red apple", "bank loan"], [3, 7]), "own.fasttune")
    data = save_csv(pd.DataFrame({"text": ["a loan", "an apple"]}), "new.csv")
    table = fasttune("predict", "own.fasttune", data, "--explain").table
    assert table["prediction"].tolist() == ["7", "3"]
    assert table["nearest_1"][0] == "Training row 1 (7)"


def test_saving_again_loses_nothing_and_a_new_fit_forgets_it(folder):
    model, data = load_model(folder), folder / "tickets.csv"
    assert "first 200 characters" in save_model(model, "again.fasttune")
    table = fasttune("predict", "again.fasttune", data, "--explain").table
    assert table.equals(fasttune("predict", folder, data, "--explain").table)
    assert model.predict(pd.read_csv(data)).tolist() == table["prediction"].tolist()
    model.fit(["red apple", "bank loan"], [3, 7])
    assert model.columns_ is model.confidence_ is model.excerpts_ is model.file_rows_ is None


def test_reproduce_passes_its_options_on(monkeypatch):
    assert_refused(fasttune("reproduce", "nothing"), "nothing", "Choose from")
    calls = []
    monkeypatch.setattr("fasttune.experiments.runner.reproduce", lambda *given: calls.append(given))
    fasttune(*shlex.split("reproduce a b --profile paper --out o -p n [1,2] -p x False -p s bbc"))
    parameters = {"n": [1, 2], "x": False, "s": "bbc"}
    assert calls[0][:5] == (["a", "b"], "paper", "o", parameters, None)


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "fasttune", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_commands_import_only_what_they_need(folder):
    assert not imported_by("--help") & {"numpy", "pandas", "joblib"}
    imported = imported_by("predict", folder, folder / "tickets.csv")
    assert "numba" in imported
    assert not imported & {"matplotlib", "jinja2", "skops", "sklearn.linear_model", "pooch"}


@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
def test_ctrl_c_does_not_wait_for_compiled_code(folder):
    # An hour of hashing, which like a solver never looks for signals, stands for the baseline.
    script = (
        "import hashlib, signal; from fasttune import cli;"
        "from fasttune.commands import baselines;"
        "signal.signal(signal.SIGINT, signal.default_int_handler);"
        "baselines.linear = lambda *_: print(flush=True) or "
        "hashlib.pbkdf2_hmac('sha512', b'', b'', 2**31 - 1); cli.run()"
    )
    command = [sys.executable, "-c", script, "tune", folder / "tickets.csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            time.sleep(0.2)
            process.send_signal(signal.SIGINT)
            errors = process.communicate(timeout=30)[1]
        finally:
            process.kill()
    assert process.returncode == -signal.SIGINT and errors.endswith(b"fasttune: stopped.\n")
    assert not os.listdir()


@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
def test_sigterm_leaves_no_partial_file(folder):
    script = (
        "import time; from fasttune import cli; from fasttune.commands import predict;"
        "predict.label_rows = lambda *_: print(flush=True) or time.sleep(600); cli.run()"
    )
    with open("out.csv", "w") as earlier:
        earlier.write("earlier")
    arguments = ["predict", folder, folder / "tickets.csv", "--out", "out.csv"]
    with subprocess.Popen(
        [sys.executable, "-c", script, *arguments], stdout=subprocess.PIPE
    ) as job:
        try:
            job.stdout.readline()
            assert len(os.listdir()) == 2
            job.terminate()
            assert job.wait(30) == -signal.SIGTERM
        finally:
            job.kill()
    assert os.listdir() == ["out.csv"] and os.path.getsize("out.csv") == len("earlier")


def test_a_console_that_lacks_a_letter_still_gets_the_result(monkeypatch):
    monkeypatch.setattr("fasttune.commands.tune._advice", lambda _: {"advice": "Try 工单.csv"})
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert main(["tune", str(save_csv(tickets(), "工单.csv")), *SMALL_GRID]) == 0
    assert b"Held-out f1_macro" in (printed := sys.stdout.buffer.getvalue())
    assert b"Try ??.csv" in printed


def test_evaluate_scores_new_rows_and_writes_its_report(folder):
    later = tickets(60, seed=3)
    data = save_csv(later, "later.csv")
    summary = fasttune("evaluate", folder, data, "--json").json
    predicted = fasttune("predict", folder, data).table["prediction"]
    assert summary["test_score"] == pytest.approx(
        f1_score(later["label"], predicted, average="macro")
    )
    assert os.listdir() == [data]
    assert "on 60 rows" in fasttune("evaluate", folder, data, "--out", "report").out
    assert sorted(os.listdir("report")) == ["report.html", "suspect-labels.csv"]
    assert_refused(fasttune("evaluate", folder, data, "--out", folder), "holds a model")
    unlabelled = save_csv(later[["text"]], "unlabelled.csv")
    assert_refused(fasttune("evaluate", folder, unlabelled), "'label'")


@pytest.mark.parametrize("names", [[-1, 2, 10], [True, False, False], ["1", "01", "001"]])
def test_labels_keep_their_type_or_their_spelling(names):
    table = tickets().assign(label=names * 50)
    assert tune(save_csv(table, "t.csv"), "out").json["classes"] == sorted(set(names))
    expected = load_model("out").predict(table).tolist()
    assert fasttune("predict", "out", "t.csv").table["prediction"].tolist() == [*map(str, expected)]
    readers = {
        "parquet": pd.read_parquet,
        "jsonl": partial(pd.read_json, lines=True, dtype=False),
        "xlsx": partial(pd.read_excel, engine="openpyxl", dtype=object),
    }
    for suffix, read in readers.items():
        fasttune("predict", "out", "t.csv", "--top", 1, "--out", f"out.{suffix}")
        for column in "prediction", "top_1":
            found = read(f"out.{suffix}")[column].tolist()
            assert found == expected and {*map(type, found)} == {type(names[0])}


def test_blank_rows_and_a_text_that_reads_text_are_labelled(folder):
    with open("new.csv", "w") as file:
        file.write("text\nrefund\n\ntext\nparcel\n")
    table = fasttune("predict", folder, "new.csv").table
    assert table["text"].tolist() == ["refund", "", "text", "parcel"]
