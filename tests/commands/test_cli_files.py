"""Files as people save them, good and bad, through `tune` and `predict`."""

import errno
import gzip
import json
import pickle
import shutil
import zipfile
from html.parser import HTMLParser
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from command_line import assert_refused, fasttune, save_csv, tickets, tune
from trap import Trap

from fasttune.commands.paths import FILES

# In the order of class folders, as the earlier of two equally similar rows is the nearer.
TICKETS = tickets().sort_values("label", kind="stable", ignore_index=True)
SCORES = ("rows", "classes", "best_params", "cv_score", "test_score", "baselines")


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    """The folder of a run on the clean file, its summary, and its predictions for that file."""
    folder = tmp_path_factory.mktemp("clean")
    data = save_csv(TICKETS, folder / "tickets.csv")
    return folder, tune(data, folder).json, fasttune("predict", folder, data).table


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def untidy(path):
    padded = TICKETS.rename(columns={"text": " TEXT ", "label": "Label"}).assign(**{"": ""})
    rows = padded.to_csv(index=False, sep=";", lineterminator="\r\n").split("\r\n")
    rows = ["Tickets, March;;", ";;", *rows[:40], ";;", "", *rows[40:]]
    path.write_bytes("\r\n".join(rows).encode("utf-8-sig"))


def arff(path):
    head = "@relation t\n@attribute text string\n@attribute label {billing,login,shipping}\n@data\n"
    rows = (f"'{text}',{label}".replace("\n", "\\n") for text, label in TICKETS.to_numpy())
    path.write_text(head + "\n".join(rows) + "\n", encoding="utf-8")


def class_folders(path):
    for row, (text, label) in enumerate(TICKETS.to_numpy()):
        (path / label).mkdir(parents=True, exist_ok=True)
        (path / label / f"{row:03}.txt").write_bytes(text.encode())


def zipped_folders(path):
    class_folders(path.with_suffix(""))
    shutil.make_archive(path.with_suffix(""), "zip", path.parent, path.stem)


SAVERS = {
    "untidy.csv": untidy,
    "tabs.tsv.gz": lambda path: save_csv(TICKETS, path, sep="\t"),
    "bars.txt": lambda path: save_csv(TICKETS, path, sep="|", lineterminator="\r", quoting=1),
    "book.xlsx": lambda path: TICKETS.to_excel(path, index=False, startrow=2, startcol=1),
    "table.parquet": TICKETS.to_parquet,
    "lines.jsonl": lambda path: TICKETS.to_json(path, orient="records", lines=True),
    "array.json": lambda path: TICKETS.to_json(path, orient="records", indent=1),
    "strings.arff": arff,
    "folders": class_folders,
    "folders.zip": zipped_folders,
}


@pytest.mark.parametrize("name", SAVERS)
def test_each_format_gives_the_clean_result(name, clean, tmp_path):
    folder, summary, predictions = clean
    SAVERS[name](data := tmp_path / name)
    found = tune(data, tmp_path / "out", "--text", "text", "--label", "LABEL").json
    assert [found[key] for key in SCORES] == [summary[key] for key in SCORES]
    added = ["prediction", "confidence"]
    labelled = fasttune("predict", folder, data).table
    if name == "untidy.csv":  # Its row of bare separators is labelled too.
        labelled = labelled.drop(index=39)
    assert labelled[added].to_numpy().tolist() == predictions[added].to_numpy().tolist()


def test_plain_columns_are_chosen_and_said(clean, tmp_path):
    table = TICKETS.set_axis(["What happened", "Team"], axis=1).assign(Number=range(150))
    done = tune(save_csv(table, tmp_path / "t.csv"), tmp_path)
    assert done.json["test_score"] == clean[1]["test_score"]
    assert "'Team' as the label" in done.err and "'What happened' as the text" in done.err


def test_otherwise_the_columns_are_listed(tmp_path):
    table = TICKETS.set_axis(["Subject", "Team"], axis=1)
    data = save_csv(table.assign(Body=TICKETS["text"], Urgent=[0, 1] * 75), tmp_path / "t.csv")
    assert_refused(tune(data, tmp_path), "--label", "'Team'", "'Urgent'")
    assert_refused(tune(data, tmp_path, "--label", "team"), "--text", "'Subject'", "'Body'")
    assert_refused(tune(data, tmp_path, "--label", "tem"), "'tem'", "'Team'")


def test_labels_and_texts_are_kept_as_typed(tmp_path):
    names = ["007", "7", "A", "NA", "None", "a", "null"]
    rows = [(f"word{i} other{row}", name) for i, name in enumerate(names) for row in range(6)]
    table = pd.DataFrame([*rows, ("NA", "NA"), ("007", "007")], columns=["text", "label"])
    data = save_csv(table, tmp_path / "t.csv")
    assert tune(data, tmp_path).json["classes"] == names
    labelled = fasttune("predict", tmp_path, data).table
    assert labelled[["text", "prediction"]].to_numpy().tolist() == table.to_numpy().tolist()


def test_spellings_gaps_and_rare_classes_are_noted(tmp_path):
    table = TICKETS.copy()
    table.loc[[0, 3, 6, 7, 9, 10], "label"] = ["Billing", "billing ", "", " ", "legal", "legal"]
    data = save_csv(table, tmp_path / "t.csv")
    summary = tune(data, tmp_path).json
    assert (summary["rows"], summary["classes"]) == (148, ["billing", "legal", "login", "shipping"])
    for words in ("'Billing' as 'billing'", "2 rows with no label", "5 folds: 'legal'"):
        assert any(words in note for note in summary["notes"])
    assert fasttune("predict", tmp_path, data).table[["text", "label"]].equals(table)


def test_another_encoding_must_be_named(clean, tmp_path):
    data = save_csv(TICKETS, tmp_path / "t.csv", encoding="cp1252")
    assert_refused(tune(data, tmp_path), "--encoding")
    assert_refused(fasttune("predict", clean[0], data), "--encoding")
    assert tune(data, tmp_path, "--encoding", "cp1252").json["cv_score"] == clean[1]["cv_score"]
    assert fasttune("predict", clean[0], data, "--encoding", "cp1252").table.equals(clean[2])


def zip_of_zips(path):
    for _ in range(3):
        inner = path.read_bytes() if path.exists() else b"text,label\na,b\n"
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("inner.zip", inner)


BAD_FILES = {
    "empty.csv": (b"", "empty"),
    "header.csv": (b"text,label\n", "no rows"),
    "ragged.csv": (b"text,label\na b,x\nc d,y\ne, f,x\ng h,y\n", "line 4"),
    "cut.csv": (b'text,label\na b,x\n"c d', "line 3"),
    "cut.csv.gz": (gzip.compress(TICKETS.to_csv().encode())[:500], "cut off"),
    "cut.jsonl": (b'{"text": "a", "label": "x"}\n{"text": "b', "line 2"),
    "cut.parquet": (TICKETS.to_parquet()[:900], "cut off"),
    "binary.csv": (bytes(range(256)) * 9, "binary"),
    "deep.json": (b'[{"text": ' + b"[" * 100_000, "limit"),
    "nested.zip": (zip_of_zips, "limit"),
    "missing.csv": (lambda path: None, "no such file"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_is_refused_and_loses_nothing(name, clean, tmp_path):
    (content, cause), data, folder = BAD_FILES[name], tmp_path / name, clean[0]
    content(data) if callable(content) else data.write_bytes(content)
    before = contents(folder)
    assert_refused(tune(data, folder), name, cause)
    assert_refused(fasttune("predict", folder, data, "--out", folder / "results.csv"), name, cause)
    assert contents(folder) == before


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(path.read_text(encoding="utf-8").replace("<wbr>", ""))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, text):
        self.texts.append(text.strip())


def test_formulas_and_markup_stay_text(tmp_path):
    names = {"billing": "=1+1", "login": "<script>", "shipping": "$x_$"}
    table = pd.DataFrame(
        {"<iframe>": "=2+2 <video> " + TICKETS["text"], "=A1": TICKETS["label"].map(names)}
    )
    data = save_csv(table, tmp_path / "a&amp;b.csv")
    assert tune(data, tmp_path).json["classes"] == sorted(names.values())
    page = Page(tmp_path / "report.html")
    assert not page.tags & {"script", "iframe", "video"}
    assert {*names.values(), *table, data.name} <= set(page.texts)
    labelled = fasttune("predict", tmp_path, data, "--explain").table
    assert "'=1+1" in labelled["prediction"].tolist()
    assert not any(cell.startswith("=") for cell in [*labelled, *labelled.to_numpy().flat])
    fasttune("predict", tmp_path, data, "--out", tmp_path / "out.xlsx")
    cells = [cell for row in openpyxl.load_workbook(tmp_path / "out.xlsx").active for cell in row]
    assert {cell.data_type for cell in cells if str(cell.value)[0] == "="} == {"s"}


def test_a_bad_model_is_refused(clean, tmp_path):
    good, data = clean[0] / "model.fasttune", clean[0] / "tickets.csv"
    with zipfile.ZipFile(good) as old, zipfile.ZipFile(tmp_path / "newer", "w") as new:
        for name in old.namelist():
            content = old.read(name)
            if name == "manifest.json":
                content = json.dumps(json.loads(content) | {"version": 99})
            new.writestr(name, content)
    (tmp_path / "short").write_bytes(good.read_bytes()[:-99])
    (tmp_path / "object").write_bytes(pickle.dumps(Trap(tmp_path / "ran")))
    causes = {
        "newer": "format 99",
        "short": "cut off",
        "object": "pickle",
        "absent": "No such file",
    }
    for name, cause in causes.items():
        assert_refused(fasttune("predict", tmp_path / name, data), cause)
    assert_refused(fasttune("predict", data, good), "not a fasttune model")
    assert not (tmp_path / "ran").exists()


def test_a_full_disk_at_the_last_file_leaves_all_the_earlier_ones(clean, tmp_path, monkeypatch):
    def fail(path, *_, **__):
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    before = contents(clean[0])
    monkeypatch.setattr(Path, "write_text", fail)
    done = tune(save_csv(tickets(seed=1), tmp_path / "t.csv"), clean[0])
    assert done.status == 1 and "No space left" in done.err.splitlines()[-1]
    assert contents(clean[0]) == before and set(FILES) <= set(before)


def test_an_input_is_never_replaced(clean, tmp_path):
    data = save_csv(TICKETS, tmp_path / "results.csv")
    assert_refused(tune(data, tmp_path), "replace an input")
    assert_refused(fasttune("predict", clean[0], data, "--out", data), "replace an input")
    assert_refused(tune(clean[0] / "tickets.csv", data / "under a file"), "Cannot write")
    assert_refused(tune(tmp_path, tmp_path / "among the classes"), "as data")
