"""A pretrained sentence encoder: two files, from a folder or the Hugging Face hub.

An ONNX graph and a tokenizer's JSON are both data, so nothing from the hub runs as code.
"""

import hashlib
import json
import os
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from fasttune.options import on_command_line, option
from fasttune.progress import progress_bar

_GRAPHS = "onnx/model.onnx", "model.onnx"
_TOKENIZER, _POOLING = "tokenizer.json", "1_Pooling/config.json"
_LIBRARIES = "onnxruntime", "tokenizers", "huggingface_hub"
_MOST_TOKENS = 256  # A tokenizer's own file may say 128, and pad every text to that.
_MOST_CHARACTERS = 32 * _MOST_TOKENS  # so that a book is not tokenised for its first page
_TOKENS_AT_ONCE = 1024
_TEXTS_AT_ONCE = 20_000


@dataclass
class SentenceEncoder:
    """What a saved model keeps of its encoder: where it is, and how to recognise it."""

    name: str  # on the hub, or the full path of a folder
    revision: str | None  # the hub's commit; None for a folder
    graph: str  # the ONNX file's place in the folder
    checksum: str  # of that file and the tokenizer
    pools_first_token: bool  # or else takes the mean of all

    @classmethod
    def fetch(cls, model: str | os.PathLike[str], revision: str | None = None) -> Self:
        """The encoder in a folder or, downloaded if need be, the hub's of that name."""
        if not isinstance(model, str | os.PathLike):
            raise ValueError(f"{option('encoder')} takes a hub name or a folder, not {model!r}.")
        _require_libraries()
        name, folder = os.fspath(model), Path(model).expanduser()
        if name and folder.is_dir():
            name, revision = str(folder.resolve()), None
        else:
            folder = _download(name, revision)
            revision = folder.name
        graph = next((graph for graph in _GRAPHS if (folder / graph).is_file()), None)
        if graph is None or not (folder / _TOKENIZER).is_file():
            raise ValueError(
                f"The encoder {name} needs the files {_TOKENIZER} and {' or '.join(_GRAPHS)}. "
                "Xenova/all-MiniLM-L6-v2 is one that has them."
            )
        with _explained(f"The encoder {name} does not work"):
            pooling = folder / _POOLING
            modes = json.loads(pooling.read_bytes()) if pooling.is_file() else {}
            first = bool(modes.get("pooling_mode_cls_token")) or modes.get("pooling_mode") == "cls"
        encoder = cls(name, revision, graph, _checksum(folder, graph), first)
        encoder.encode(["A faulty encoder fails here, before any long work."])
        return encoder

    def found_at(self, model: str | os.PathLike[str]) -> Self:
        """This same encoder, at another place or downloaded at its revision."""
        other = self.fetch(model, self.revision if model == self.name else None)
        if other.checksum != self.checksum:
            raise ValueError(f"The model was trained with {self}, and {other} has other files.")
        return replace(other, pools_first_token=self.pools_first_token)

    def __str__(self) -> str:
        if self.revision is None:
            return f"the encoder in {self.name} (checksum {self.checksum[:12]})"
        return f"the encoder {self.name} (revision {self.revision})"

    def remember(
        self, texts: Sequence[str], n_threads: int = 0, progress: bool | None = None
    ) -> None:
        """Encode the texts, and keep their vectors for `encode` until `forget`."""
        if new := [text for text in dict.fromkeys(texts) if text not in self._remembered]:
            self._remembered.update(zip(new, self._run(new, n_threads, progress), strict=True))

    def forget(self) -> None:
        self._remembered.clear()

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """A vector of length 1 for each of one or more texts."""
        known = self._remembered
        new = [text for text in dict.fromkeys(texts) if text not in known]
        found = dict(zip(new, self._run(new, 0, None), strict=True)) if new else {}
        return np.array([found[text] if text in found else known[text] for text in texts])

    @cached_property
    def _remembered(self) -> dict[str, np.ndarray]:
        return {}

    def _run(self, texts: list[str], n_threads: int, progress: bool | None) -> list[np.ndarray]:
        runtime = _start(self._folder(), self.graph, self.checksum, n_threads, str(self))
        vectors: list[Any] = [None] * len(texts)
        with (
            progress_bar(len(texts), "Encoding", progress) as bar,
            _explained(f"The encoder {self.name} does not work"),
        ):
            for rows, tokens in _batches(runtime.tokenizer, texts):
                for row, vector in zip(rows, self._pooled(runtime, tokens), strict=True):
                    vectors[row] = vector
                bar.update(len(rows))
        return vectors

    def _pooled(self, runtime: _Runtime, tokens: np.ndarray) -> np.ndarray:
        known = {
            "input_ids": tokens,
            "attention_mask": np.ones_like(tokens),
            "token_type_ids": np.zeros_like(tokens),
        }
        inputs = {one.name: known[one.name] for one in runtime.session.get_inputs()}
        names = [output.name for output in runtime.session.get_outputs()]
        wanted = "sentence_embedding" if "sentence_embedding" in names else names[0]
        (found,) = runtime.session.run([wanted], inputs)
        if found.ndim == 3:
            found = found[:, 0] if self.pools_first_token else found.mean(axis=1)
        if found.ndim != 2 or not np.isfinite(found).all():
            raise ValueError("it does not give a vector of finite numbers for each text")
        found = found.astype(np.float32)
        return found / np.linalg.norm(found, axis=1, keepdims=True).clip(1e-12)

    def _folder(self) -> Path:
        """Where the files are on this machine. A model file never causes a download."""
        _require_libraries(f"This model needs {self}. ")
        if self.revision is None:
            places = [Path(self.name, file) for file in (_TOKENIZER, self.graph)]
            remedy = f"Name the folder where it is now, with {option('encoder')}"
        else:
            from huggingface_hub import try_to_load_from_cache

            places = [
                Path(str(try_to_load_from_cache(self.name, file, revision=self.revision)))
                for file in (_TOKENIZER, self.graph)
            ]
            remedy = f"Download it with {option('encoder', self.name)}"
        if not all(place.is_absolute() and place.is_file() for place in places):
            where = "" if on_command_line.get() else " in `load_model`"
            raise ValueError(
                f"This model needs {self}, which is not on this machine. {remedy}{where}."
            )
        return places[0].parent


class _Runtime(NamedTuple):
    tokenizer: Any
    session: Any


@lru_cache(maxsize=1)
def _start(folder: Path, graph: str, checksum: str, n_threads: int, described: str) -> _Runtime:
    if _checksum(folder, graph) != checksum:
        raise ValueError(f"The files of {described} have changed since the model was trained.")
    # Unless told so before it is imported, ONNX Runtime reports on its use to its maker.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime
    from tokenizers import Tokenizer, Truncation

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = n_threads or os.process_cpu_count()
    options.log_severity_level = 4  # Its errors are raised as well as printed.
    with _explained(f"The files of {described} cannot be read"):
        tokenizer = Tokenizer.from_file(folder / _TOKENIZER)
        tokenizer.padding, tokenizer.truncation = None, Truncation(_MOST_TOKENS)
        session = onnxruntime.InferenceSession(folder / graph, options, ["CPUExecutionProvider"])
        return _Runtime(tokenizer.compile(), session)


def _batches(tokenizer: Any, texts: list[str]) -> Iterator[tuple[list[int], np.ndarray]]:
    """Rows with equally many tokens, and those tokens. No time then goes to padding."""
    for first in range(0, len(texts), _TEXTS_AT_ONCE):
        by_length = defaultdict(list)
        for row, text in enumerate(texts[first : first + _TEXTS_AT_ONCE], first):
            # Half of a surrogate pair is no UTF-8, and the tokenizer would refuse it.
            tokens = tokenizer.encode(text[:_MOST_CHARACTERS].encode(errors="replace").decode()).ids
            by_length[len(tokens)].append((row, tokens))
        for length, group in by_length.items():
            size = max(_TOKENS_AT_ONCE // max(length, 1), 1)
            for start in range(0, len(group), size):
                rows, batch = zip(*group[start : start + size], strict=True)
                yield list(rows), np.array(batch, np.int64)


def _download(name: str, revision: str | None) -> Path:
    """The cache's folder for one commit, with those of the files that the hub has."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError, RemoteEntryNotFoundError

    with _explained(f"The encoder {name!r} is not a folder, and cannot be had from the hub"):
        folder = Path(hf_hub_download(name, _TOKENIZER, revision=revision)).parent
        for graph in _GRAPHS:
            with suppress(RemoteEntryNotFoundError):
                hf_hub_download(name, graph, revision=folder.name)
                break
        with suppress(EntryNotFoundError):  # Offline, a file that the hub lacks looks the same.
            hf_hub_download(name, _POOLING, revision=folder.name)
    return folder


def _checksum(folder: Path, graph: str) -> str:
    digest = hashlib.sha256()
    for name in graph, _TOKENIZER:
        with open(folder / name, "rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _require_libraries(context: str = "") -> None:
    if missing := [name for name in _LIBRARIES if find_spec(name) is None]:
        raise ValueError(
            f"{context}An encoder needs {', '.join(missing)}: pip install 'fasttune[encoder]'. "
            "ONNX Runtime has no build for Python 3.15 yet, so use 3.14."
        )


@contextmanager
def _explained(failure: str) -> Iterator[None]:
    """The three libraries raise errors of many types, some of them a bare Exception."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        cause = textwrap.shorten(str(error), 200, placeholder="…") or type(error).__name__
        raise ValueError(f"{failure}: {cause.rstrip('.')}.") from error
