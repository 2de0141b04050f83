"""Saved models: one zip of JSON and arrays, with no pickle in it. See docs/models.md."""

import json
import zipfile
from compression import zstd
from functools import partial
from pathlib import Path
from typing import IO, Any

from sklearn.utils.validation import check_is_fitted

from fasttune.files.atomic import atomic_path
from fasttune.files.opening import AnyPath, check_archive
from fasttune.options import option
from fasttune.persistence.estimators import build
from fasttune.persistence.manifest import (
    Unreadable,
    first_line,
    make_manifest,
    read_manifest,
    text_features,
)
from fasttune.persistence.migrations.format_1 import from_format_1
from fasttune.persistence.records import Record
from fasttune.persistence.values import ARRAYS, CannotSave, Writer, read_value

FILE_NAME = "model.fasttune"  # In the folder that a command writes.
_PROBED_BYTES = 2**13  # at each of some places, to see whether large arrays shrink


def save_model(model: Any, path: AnyPath) -> str:
    """Write a fitted estimator to one file, which replaces an earlier one only when it is whole.

    Returns a sentence on what of the training data the file holds. Raises ValueError if the model
    holds code, such as a tokenizer of your own, or a type that `load_model` would not trust.
    """
    if isinstance(model, str | Path):
        raise TypeError("save_model takes the model first and then the path.")
    _check_fitted(model)
    writer = Writer()
    try:
        description = json.dumps(writer.encode(model), separators=(",", ":"))
    except CannotSave as error:
        raise ValueError(f"This {type(model).__name__} cannot be saved: {error}.") from None
    manifest = make_manifest(model, bool(writer.skops_files))
    members: dict[str, Any] = {"model.json": description, ARRAYS: writer.arrays}
    members |= writer.skops_files
    with atomic_path(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        # A bare ZipInfo has a fixed date, so the same model gives the same bytes.
        archive.writestr(zipfile.ZipInfo("manifest.json"), json.dumps(manifest, indent=1))
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, _compression(name, content), 1)
    return manifest["holds"]


def _compression(name: str, content: Any) -> int:
    """Arrays that hardly shrink, such as word counts, take longer to unpack than to read whole."""
    if name != ARRAYS:
        return zipfile.ZIP_ZSTANDARD
    starts = range(0, len(content), max(len(content) // 64, _PROBED_BYTES))
    sample = b"".join(content[start : start + _PROBED_BYTES] for start in starts)
    is_dense = 3 * len(zstd.compress(sample, 1)) > len(sample)
    return zipfile.ZIP_STORED if is_dense else zipfile.ZIP_ZSTANDARD


def load_model(path: AnyPath, encoder: AnyPath | None = None) -> Any:
    """Read what `save_model`, `fasttune tune` or `fasttune select` wrote. It runs no code from it.

    Raises ValueError, naming the cause, for a file that is damaged, foreign or too new.

    A model that uses a sentence encoder looks for it where training found it, and downloads
    nothing. `encoder` names another folder that holds it, or its hub name, to download it.
    """
    model = _read_model(path)
    features = text_features(model)
    if encoder is not None:
        if not (features and features.encoder):
            raise ValueError(f"{path} uses no encoder, so leave out {option('encoder')}.")
        features.encoder = features.encoder.found_at(encoder)
    return model


def _read_model(path: AnyPath) -> Any:
    if Path(path).is_dir():
        path = Path(path, FILE_NAME)
    with open(path, "rb") as file:
        try:
            _check_start(file)
            archive = zipfile.ZipFile(file)
            manifest = read_manifest(archive)
            check_archive(archive)
            read = partial(read_value, archive, saved_with=manifest["libraries"]["scikit-learn"])
            model = read("model.json")
            if manifest["version"] == 1 and isinstance(model, Record):  # Else it is scikit-learn's.
                from_format_1(model, {n: read(f"extras/{n}.json") for n in manifest["extras"]})
            model = build(model)
            _check_fitted(model)
            return model
        except Unreadable as error:
            raise ValueError(f"{path} {error}.") from None
        except Exception as error:  # Damage can surface as any error, in any library.
            raise ValueError(
                f"{path} is cut off or damaged ({first_line(error)}). Copy or save the model again."
            ) from error


def _check_fitted(model: Any) -> None:
    if not hasattr(model, "cv_results_"):  # A search without a refit has only its results.
        check_is_fitted(model)


def _check_start(file: IO[bytes]) -> None:
    start = file.read(4)
    if not start:
        raise Unreadable("is empty, not a fasttune model")
    if start.startswith(b"\x80"):
        raise Unreadable(
            "is a pickle, which could run code, and not a fasttune model. Write one with save_model"
        )
    if not b"PK\x03\x04".startswith(start):
        raise Unreadable("is not a fasttune model")
