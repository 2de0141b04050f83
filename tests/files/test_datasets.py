"""Named data sets. Downloads go to a local server."""

import hashlib
import socket
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from scipy import sparse

from fasttune import load_dataset
from fasttune.files import datasets

NEWS = b'"3","Shares up","They rose, by ""a lot""."\n"2","Cup won","One nil."\n'


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("FASTTUNE_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return tmp_path / "data"


@pytest.fixture
def served(tmp_path, monkeypatch, folder):
    """The file that the local server gives for AG News."""
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        address = f"http://127.0.0.1:{server.server_port}/news.csv"
        monkeypatch.setattr(datasets, "_address", lambda file: address)
        monkeypatch.setattr(datasets, "_checksum", lambda file: hashlib.sha256(NEWS).hexdigest())
        yield tmp_path / "news.csv"
        server.shutdown()


def test_a_download_is_kept_and_checked_again(served, folder):
    served.write_bytes(NEWS)
    news = load_dataset("ag-news")
    assert news.data == ['Shares up\nThey rose, by "a lot".', "Cup won\nOne nil."]
    assert news.target.tolist() == ["Business", "Sports"]
    served.unlink()
    assert load_dataset("AG_News").data == news.data
    (folder / "ag_news_test.csv").write_bytes(NEWS[:-5])
    with pytest.raises(OSError, match="checksum"):
        load_dataset("ag-news")


@pytest.mark.parametrize(("content", "cause"), [(b"another file", "checksum"), (None, "HTTPError")])
def test_a_bad_download_leaves_nothing(served, folder, content, cause):
    if content:
        served.write_bytes(content)
    with pytest.raises(FileNotFoundError, match=cause):
        load_dataset("ag-news")
    assert not list(folder.glob("*"))


def test_offline_the_error_says_which_file_to_put_where(folder, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{deaf.getsockname()[1]}/car.arff"
        monkeypatch.setattr(datasets, "_address", lambda file: address)
        with pytest.raises(FileNotFoundError) as raised:
            load_dataset("car")
    assert f"Download {address} and save it as {folder}/autoweka/car_train.arff" in str(
        raised.value
    )


def test_an_unknown_name_lists_the_known():
    with pytest.raises(ValueError, match="german-credit"):
        load_dataset("mnist")


def test_bbc_loads_from_the_packaged_copy(folder):
    bbc = load_dataset("bbc", download=False)
    assert (len(bbc.data), len(set(bbc.data))) == (2225, 2127)
    assert bbc.target_names == ["business", "entertainment", "politics", "sport", "tech"]


def test_the_packaged_copy_is_the_original(folder, shared, monkeypatch):
    packaged = load_dataset("bbc", download=False)
    monkeypatch.setenv("FASTTUNE_DATA", str(shared / "data"))
    original = load_dataset("bbc", download=False)
    assert original.data == packaged.data and (original.target == packaged.target).all()


@pytest.mark.parametrize(
    ("name", "train", "test", "columns", "classes"),
    [
        ("car", 1210, 518, 6, 4),
        ("dexter", 420, 180, 20_000, 2),
        ("dorothea", 805, 345, 100_000, 2),
        ("german-credit", 700, 300, 20, 2),
        ("yeast", 1039, 445, 8, 10),
    ],
)
def test_the_talks_splits(shared, monkeypatch, name, train, test, columns, classes):
    monkeypatch.setenv("FASTTUNE_DATA", str(shared / "data"))
    found = load_dataset(name, download=False)
    assert (len(found.train), len(found.test), found.data.shape) == (
        train,
        test,
        (train + test, columns),
    )
    assert len(found.target_names) == classes
    assert sparse.issparse(found.data) == (columns > 1000)
