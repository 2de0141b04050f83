import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fasttune.experiments import store
from fasttune.experiments.store import ORIGIN, Store, Study, case_id


@pytest.fixture
def square():
    def square(x, label="NA"):
        if x == square.fails_at:
            raise KeyboardInterrupt
        square.calls.append(x)
        return [{"power": 1, "value": x / 3}, {"power": 2, "value": x * x}]

    square.calls, square.fails_at = [], None
    return square


@pytest.fixture
def study(square):
    return Study("a.csv", square, lambda: 4)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "PROJECT", tmp_path / "project")
    return tmp_path / "project"


def cases(*values):
    return [{"x": x, "label": "NA"} for x in values]


def digest(output):
    return Study("a.csv", print, lambda: output).digest


@pytest.mark.parametrize("file", ["a.csv", "a.csv.gz"])
def test_an_interrupted_run_resumes(square, study, tmp_path, file):
    study, square.fails_at = replace(study, file=file), 3
    with pytest.raises(KeyboardInterrupt):
        Store(True, tmp_path).rows(study, cases(1, 2, 3))
    square.fails_at = None
    rows = Store(True, tmp_path).rows(study, cases(3, 2, 1))
    assert square.calls == [1, 2, 3]
    assert rows["value"].tolist() == [1, 9, 2 / 3, 4, 1 / 3, 1]
    assert set(rows["label"]) == {"NA"}
    assert rows[ORIGIN].notna().all(axis=None)


def test_other_parameters_or_behaviour_are_measured_anew(square, study, tmp_path):
    Store(True, tmp_path).rows(study, cases(1, 2))
    assert len(Store(True, tmp_path).rows(study, [{"x": 1, "label": "b"}])) == 2
    assert len(Store(True, tmp_path).rows(replace(study, tiny_run=lambda: 5), cases(1))) == 2
    assert square.calls == [1, 2, 1, 1]
    assert len(pd.read_csv(tmp_path / "data/results/a.csv")) == 8


def test_a_new_name_commit_or_python_outdates_nothing(study, project, monkeypatch, capsys):
    first = Store(True, project).rows(study, cases(1))
    monkeypatch.setattr(store, "commit", lambda: "1234e56")
    monkeypatch.setattr(store.platform, "python_version", lambda: "4.0.0")
    renamed = Study("a.csv", lambda x, label: [{"value": -x}], lambda: 2 + 2)
    pd.testing.assert_frame_equal(Store().rows(renamed, cases(1)), first)
    assert "are current" in capsys.readouterr().out
    rows = Store(True, project).rows(renamed, cases(1, 2))
    assert rows["commit"].tolist() == [*first["commit"], "1234e56"]
    assert rows["versions"].str.startswith("python 4").tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("change", "words"),
    [({"tiny_run": lambda: 5}, "OUTDATED"), ({"packages": ["no_such"]}, "for lack of no_such")],
)
def test_outdated_or_unchecked_rows_redraw_and_say_so(study, project, capsys, change, words):
    first = Store(True, project).rows(study, cases(1))
    pd.testing.assert_frame_equal(Store().rows(replace(study, **change), cases(1)), first)
    assert words in capsys.readouterr().out


def test_a_digest_ignores_the_last_bits_and_nothing_more():
    values = np.r_[np.random.default_rng(0).normal(size=500), np.arange(129) / 128, 0.15]
    for direction in (-np.inf, np.inf):
        assert digest({"f": np.nextafter(values, direction)}) == digest({"f": values})
    outputs = [0.5, 0.5001, np.nan, np.inf, 10**9, 10**9 + 1, "a", pd.DataFrame({"a": [0.5]})]
    assert len(set(map(digest, outputs))) == len(outputs)


def test_stored_rows_are_used_only_when_they_cover_every_case(square, study, tmp_path, project):
    Store(True, project).rows(study, cases(1, 2))
    Store(False, tmp_path).rows(study, cases(1, 2))
    assert square.calls == [1, 2]
    Store(False, tmp_path).rows(study, cases(1, 3))
    Store(True, tmp_path).rows(study, cases(2))
    assert square.calls == [1, 2, 1, 3, 2]


WRITER = """
import sys, time
from concurrent.futures import ThreadPoolExecutor
from fasttune.experiments import store

def slow_read(*arguments, read=store.read_rows, **options):
    rows = read(*arguments, **options)
    time.sleep(0.02)  # Gives another writer the time to come between reading and writing.
    return rows

def write(x):
    study = store.Study("a.csv", lambda x: [{"value": -x}], list)
    store.Store(True, sys.argv[1]).rows(study, [{"x": 9}, {"x": x}, {"x": x + 4}])

store.read_rows, first = slow_read, int(sys.argv[2])
print("ready", flush=True)
sys.stdin.read()
list(ThreadPoolExecutor(2).map(write, [first, first + 1]))
"""


def test_writers_side_by_side_lose_and_repeat_no_rows(tmp_path):
    """Two processes, as two runs of papermill are, with two threads each."""
    script = [sys.executable, "-c", WRITER, tmp_path]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with ExitStack() as stack:
        writers = [stack.enter_context(subprocess.Popen([*script, x], **pipes)) for x in "02"]
        for writer in writers:
            assert writer.stdout.readline() == "ready\n"
        for writer in writers:
            writer.stdin.close()
        assert [writer.wait() for writer in writers] == [0, 0]
    assert sorted(pd.read_csv(tmp_path / "data/results/a.csv")["x"]) == [*range(8), 9]


def test_a_path_counts_by_its_contents(tmp_path):
    def of(name, text):
        (tmp_path / name).write_text(text)
        return case_id({"corpus": tmp_path / name})

    assert of("a.csv", "x") == of("b.csv", "x") != of("a.csv", "y")


def test_rows_from_unlike_machines_are_refused(study, tmp_path, monkeypatch):
    machines = iter("aab")
    monkeypatch.setattr(store, "machine", lambda: next(machines))
    with pytest.raises(ValueError, match="like machines"):
        Store(True, tmp_path).rows(study, cases(1, 2))
    assert set(pd.read_csv(tmp_path / "data/results/a.csv")["x"]) == {1}


def test_the_commit_says_when_the_package_was_edited(project):
    (project / "fasttune").mkdir(parents=True)
    assert store.commit.__wrapped__().startswith("v")
    git = ["git", "-C", project, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "Start"], check=True)
    clean = store.commit.__wrapped__()
    assert subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).startswith(clean)
    (project / "fasttune/core.py").write_text("x = 1")
    assert store.commit.__wrapped__() == f"{clean}-edited"


def test_measure_as_text_is_refused():
    with pytest.raises(ValueError, match="True or False"):
        Store("false")


def test_only_the_latest_run_is_kept(study, project):
    Store(True, project).rows(study, cases(1, 2))
    Store(True, project).rows(replace(study, tiny_run=lambda: 5), cases(1))
    assert len(study.stored(cases(1, 2), project)) == 4
    study.drop_older_runs(project)
    assert len(study.stored(cases(1), project)) == 2
    assert study.stored(cases(1, 2), project) is None
