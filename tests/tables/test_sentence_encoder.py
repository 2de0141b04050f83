"""The sentence encoder: the real MiniLM where the hub has it, and failures on folders of ours."""

import json
import os
import pickle
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pandas as pd
import pytest
from command_line import assert_refused, fasttune, save_csv, tickets
from sklearn.linear_model import LogisticRegression

from fasttune import BanditSearchCV, load_model, save_model, select
from fasttune.bandit.arm import Arm
from fasttune.bandit.budget import Budget
from fasttune.linear.classifiers import TextSVM
from fasttune.tables import sentence_encoder
from fasttune.tables.sentence_encoder import SentenceEncoder

NAME = "Xenova/all-MiniLM-L6-v2"
WORDS = {
    "animal": "dog cat horse cow sheep goat lion tiger zebra rabbit wolf fox bear deer monkey pig",
    "country": "france spain italy japan kenya peru chile india egypt brazil norway canada "
    "poland greece sweden mexico",
}
# No word occurs twice, so only what the encoder knows can tell them apart.
THINGS = pd.DataFrame(
    [(f"this is about {word}", label) for label, words in WORDS.items() for word in words.split()],
    columns=["text", "label"],
)
NEW = ["this is about elephant", "this is about germany"]


@pytest.fixture(scope="module")
def hub():
    return pytest.importorskip("huggingface_hub", reason="needs the extra `encoder`")


@pytest.fixture(scope="module")
def real(hub):
    try:
        return SentenceEncoder.fetch(NAME)
    except ValueError as error:
        if "cannot be had from the hub" not in str(error):
            raise
        pytest.skip(str(error))


@pytest.fixture
def folder(real, tmp_path):
    (tmp_path / "encoder").mkdir()
    for name in "tokenizer.json", real.graph:
        (tmp_path / "encoder" / os.path.basename(name)).symlink_to(real._folder() / name)
    return tmp_path / "encoder"


@pytest.fixture
def empty_hub(hub, monkeypatch, tmp_path):
    """An empty cache, and a local server that has no model. It gives the paths asked for."""
    asked = []

    class NotFound(BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            self.send_response(404)
            self.send_header("X-Error-Code", "RepoNotFound")
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), NotFound) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        address = f"http://127.0.0.1:{server.server_port}"
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(hub.constants, "ENDPOINT", address)
        monkeypatch.setattr(hub.constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        yield asked
        server.shutdown()
        hub.close_session()


def test_vectors_follow_meaning_in_any_batch(real):
    texts = ["my card was stolen", "a thief took my visa", "the soup is cold", "", "\ud83d"]
    vectors = real.encode(texts)
    assert vectors.shape == (5, 384) and np.allclose(np.linalg.norm(vectors, axis=1), 1)
    assert vectors[0] @ vectors[1] > vectors[0] @ vectors[2] + 0.3
    np.testing.assert_allclose(real.encode(texts[2:3]), vectors[2:3], atol=1e-6)
    assert len(real.revision) == 40 and os.environ["ORT_DISABLE_TELEMETRY"] == "1"


def test_256_tokens_are_read(real):
    texts = [f"{'the ' * before}{word}" for before in (200, 300) for word in ("dog", "invoice")]
    vectors = real.encode(texts)
    assert np.abs(vectors[0] - vectors[1]).max() > 1e-3 > np.abs(vectors[2] - vectors[3]).max()


def test_a_folder_says_how_to_pool(real, folder):
    assert np.allclose(SentenceEncoder.fetch(folder).encode(NEW), real.encode(NEW), atol=1e-6)
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling/config.json").write_text('{"pooling_mode_cls_token": true}')
    assert not np.allclose(SentenceEncoder.fetch(folder).encode(NEW), real.encode(NEW), atol=0.01)


def test_select_encodes_each_text_once_and_its_model_follows_the_folder(
    folder, tmp_path, monkeypatch
):
    encoded, run = [], SentenceEncoder._run

    def counted(self, texts, *rest):
        encoded.extend(texts)
        return run(self, texts, *rest)

    monkeypatch.setattr(SentenceEncoder, "_run", counted)
    monkeypatch.setattr(BanditSearchCV, "_budget", lambda self: Budget(trials=2))
    data, out = save_csv(THINGS, tmp_path / "things.csv"), tmp_path / "out"
    options = "--text", "text", "--jobs", 1, "--out", out
    done = fasttune("select", data, "--encoder", folder, *options)
    assert done.status == 0 and "The model uses the encoder in" in done.out + done.err
    assert sorted(text for text in encoded if "about" in text) == sorted(THINGS["text"])
    new = save_csv(pd.DataFrame({"text": NEW, "label": list(WORDS)}), tmp_path / "new.csv")
    assert fasttune("predict", out, new).table["prediction"].tolist() == list(WORDS)
    moved = folder.rename(tmp_path / "moved")
    assert_refused(fasttune("predict", out, new), str(folder), "not on this machine", "--encoder")
    found = fasttune("predict", out, new, "--encoder", moved).table
    assert found["prediction"].tolist() == list(WORDS)
    assert fasttune("evaluate", out, new, "--encoder", moved).status == 0
    tokenizer = (moved / "tokenizer.json").read_bytes()
    (moved / "tokenizer.json").unlink()
    (moved / "tokenizer.json").write_bytes(tokenizer + b"\n")
    assert_refused(fasttune("predict", out, new, "--encoder", moved), "has other files")
    moved.rename(folder)
    assert_refused(fasttune("predict", out, new), "have changed since")


@pytest.fixture(scope="module")
def by_name(real):
    arms = {"linear": Arm(LogisticRegression(), {}, "embedding")}
    search = BanditSearchCV(arms=arms, encoder=NAME, max_trials=1, random_state=0)
    return search.fit(THINGS["text"], THINGS["label"])


def test_a_model_names_its_revision_and_keeps_no_text(real, by_name, tmp_path):
    save_model(by_name, tmp_path / "model")
    named = json.loads(zipfile.ZipFile(tmp_path / "model").read("manifest.json"))["encoder"]
    assert (named["name"], named["revision"]) == (NAME, real.revision)
    assert load_model(tmp_path / "model", encoder=NAME).predict(NEW).tolist() == list(WORDS)
    assert b"this is about" not in pickle.dumps(by_name)


def test_a_model_downloads_only_when_asked(real, by_name, empty_hub, tmp_path):
    save_model(by_name, tmp_path / "model")
    with pytest.raises(ValueError, match=f"{NAME} .revision {real.revision}., which is not on"):
        load_model(tmp_path / "model").predict(NEW)
    assert empty_hub == []
    with pytest.raises(ValueError, match="cannot be had from the hub: 404"):
        load_model(tmp_path / "model", encoder=NAME)
    assert empty_hub == [f"/{NAME}/resolve/{real.revision}/tokenizer.json"]


def test_a_model_that_does_without_the_encoder_does_not_need_it(real, tmp_path):
    useless = Arm(TextSVM(words=0, pairs=0, characters=0, embedding=0), {}, "encoded text")
    arms = {"useless": useless, "n-grams": Arm(TextSVM(), {}, "text")}
    search = BanditSearchCV(arms=arms, encoder=NAME, max_trials=2, ensemble=False, random_state=0)
    save_model(search.fit(tickets(30)["text"], tickets(30)["label"]), tmp_path / "model")
    assert load_model(tmp_path / "model").model_.text_features.encoder is None
    with pytest.raises(ValueError, match="uses no encoder"):
        load_model(tmp_path / "model", encoder=NAME)


def test_an_encoder_that_cannot_be_had_is_refused(empty_hub, tmp_path):
    data, folder = save_csv(tickets(), tmp_path / "tickets.csv"), tmp_path / "encoder"

    def run(encoder):
        return fasttune("select", data, "--encoder", encoder, "--out", tmp_path / "out")

    assert_refused(run("no/such-model"), "'no/such-model' is not a folder", "404")
    assert_refused(run(folder), "is not a folder")
    folder.mkdir()
    assert_refused(run(folder), "needs the files tokenizer.json and onnx/model.onnx")
    for name in "tokenizer.json", "model.onnx":
        (folder / name).write_text("{")
    assert_refused(run(folder), "cannot be read")
    assert len(empty_hub) == 1 and not (tmp_path / "out").exists()


def test_an_encoder_needs_texts(real):
    numbers = pd.DataFrame({"hours": np.arange(150) % 7, "label": tickets()["label"]})
    with pytest.raises(ValueError, match="encoder= needs a column of texts"):
        select(numbers, label="label", encoder=NAME)


def test_without_the_extra_the_message_names_it(monkeypatch):
    monkeypatch.setattr(sentence_encoder, "find_spec", lambda name: None)
    with pytest.raises(ValueError, match=r"pip install 'fasttune\[encoder\]'"):
        BanditSearchCV(encoder=NAME).fit(THINGS["text"], THINGS["label"])
    saved = SentenceEncoder(NAME, "abc", "model.onnx", "0", False)
    with pytest.raises(ValueError, match=r"needs the encoder .*revision abc.*fasttune\[encoder\]"):
        saved.encode(NEW)
