import pandas as pd
import pytest

from fasttune.experiments import store
from fasttune.experiments.provenance import fingerprint
from fasttune.experiments.store import Store

CODE = ["compiling.py"]


@pytest.fixture
def square():
    def square(x, label="NA"):
        if x == square.fails_at:
            raise KeyboardInterrupt
        square.calls.append(x)
        return [{"power": 1, "value": x / 3}, {"power": 2, "value": x * x}]

    square.calls, square.fails_at = [], None
    return square


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "PROJECT", tmp_path / "project")
    return tmp_path / "project"


def cases(*values):
    return [{"x": x, "label": "NA"} for x in values]


@pytest.mark.parametrize("file", ["a.csv", "a.csv.gz"])
def test_an_interrupted_run_resumes(square, tmp_path, file):
    square.fails_at = 3
    with pytest.raises(KeyboardInterrupt):
        Store(True, tmp_path).rows(file, square, cases(1, 2, 3), CODE)
    square.fails_at = None
    rows = Store(True, tmp_path).rows(file, square, cases(3, 2, 1), CODE)
    assert square.calls == [1, 2, 3]
    assert rows["value"].tolist() == [1, 9, 2 / 3, 4, 1 / 3, 1]
    assert set(rows["label"]) == {"NA"}
    assert rows[["machine", "versions", "code"]].notna().all(axis=None)


def test_rows_of_other_parameters_or_code_are_kept_but_not_used(square, tmp_path):
    Store(True, tmp_path).rows("a.csv", square, cases(1, 2), CODE)
    assert len(Store(True, tmp_path).rows("a.csv", square, [{"x": 1, "label": "b"}], CODE)) == 2
    assert len(Store(True, tmp_path).rows("a.csv", square, cases(1), ["cluster.py"])) == 2
    assert square.calls == [1, 2, 1, 1]
    assert len(pd.read_csv(tmp_path / "data/results/a.csv")) == 8


def test_stored_rows_are_used_only_when_they_cover_every_case(square, tmp_path, project, capsys):
    first = Store(True, project).rows("a.csv", square, cases(1, 2), CODE)
    again = Store(False, tmp_path).rows("a.csv", square, cases(1, 2), CODE)
    pd.testing.assert_frame_equal(first, again)
    assert square.calls == [1, 2]
    assert "Redrawn from 4 stored rows" in capsys.readouterr().out
    Store(False, tmp_path).rows("a.csv", square, cases(1, 3), CODE)
    assert square.calls == [1, 2, 1, 3]
    Store(True, tmp_path).rows("a.csv", square, cases(2), CODE)
    assert square.calls == [1, 2, 1, 3, 2]


def test_rows_from_unlike_machines_are_refused(square, tmp_path, monkeypatch):
    machines = iter("aab")
    monkeypatch.setattr("fasttune.experiments.provenance.machine", lambda: next(machines))
    with pytest.raises(ValueError, match="like machines"):
        Store(True, tmp_path).rows("a.csv", square, cases(1, 2), CODE)
    assert set(pd.read_csv(tmp_path / "data/results/a.csv")["x"]) == {1}


def test_measure_as_text_is_refused():
    with pytest.raises(ValueError, match="True or False"):
        Store("false")


def test_the_fingerprint_sees_logic_alone(tmp_path):
    def of(source):
        (tmp_path / "a.py").write_text(source)
        return fingerprint(["a.py"], tmp_path)

    plain = of("def f(x):\n    return x + 1\n")
    (tmp_path / "b.py").write_text("unrelated = 1")
    assert of('"""Doc."""\ndef f(x):\n    """Doc."""\n    # why\n    return (x +\n 1)\n') == plain
    assert of("def f(x):\n    return x + 2\n") != plain
    with pytest.raises(ValueError, match="No source file"):
        fingerprint(["c.py"], tmp_path)


def test_only_the_latest_run_is_kept(square, project):
    Store(True, project).rows("a.csv", square, cases(1, 2), CODE)
    Store(True, project).rows("a.csv", square, cases(1), ["cluster.py"])
    assert Store().holds("a.csv", square, cases(1, 2))
    store.keep_latest_run("a.csv")
    assert Store().holds("a.csv", square, cases(1))
    assert not Store().holds("a.csv", square, cases(1, 2))
