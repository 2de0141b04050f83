"""Python values as JSON, with all arrays end to end in another member of the same zip.

What JSON lacks is an object whose "$" names its kind. A kind is never a module or a class path, so
the code can move while the files stay readable.
"""

import io
import json
import math
import zipfile
from collections.abc import Callable
from functools import cache
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from scipy import sparse

from fasttune.persistence import estimators
from fasttune.persistence.arrays import narrowed
from fasttune.persistence.checks import check_sparse, require

ARRAYS = "arrays.bin"
_PLAIN = {type(None), bool, int, str}
_COLLECTIONS: dict[str, Any] = {"tuple": tuple, "set": set, "frozenset": frozenset}


class CannotSave(ValueError):
    """A model holds something that only a pickle could store."""


class NotSaved:
    """Stands for a search's argument that was code. Prediction does not need it."""

    def __init__(self, description: str) -> None:
        self.description = description

    def __repr__(self) -> str:
        return f"<not saved: {self.description}>"

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ValueError(
            f"{self.description} was not saved with this search, as a model file holds no code. "
            "The search predicts without it; to score or fit, pass it again."
        )

    split = get_n_splits = rvs = __call__


class Writer:
    """Turns values into JSON, and collects the arrays and the files that the JSON refers to."""

    def __init__(self) -> None:
        self.arrays = bytearray()
        self.skops_files: dict[str, bytes] = {}
        self._foreign: dict[int, tuple[Any, Any]] = {}

    def encode(self, value: Any, needed: bool = True) -> Any:
        """Unless it is `needed`, a part that cannot be saved is left as its description."""
        kind = type(value)
        if kind in _PLAIN:
            return value
        if kind is float:
            return value if math.isfinite(value) else {"$": "float", "text": str(value)}
        if kind is list:
            return value if {*map(type, value)} <= _PLAIN else self._each(value, needed)
        if kind is dict and all(type(key) is str and key != "$" for key in value):
            return {key: self.encode(item, needed) for key, item in value.items()}
        if kind is dict:
            return {"$": "dict", "items": self._each(map(list, value.items()), needed)}
        if kind in (tuple, set, frozenset):
            items = value if kind is tuple else sorted(value, key=repr)
            return {"$": kind.__name__, "items": self._each(items, needed)}
        if kind is range:
            return {"$": "range", "items": [value.start, value.stop, value.step]}
        if isinstance(value, np.generic) and value.dtype.kind in "biufU":
            return {"$": "scalar", "dtype": value.dtype.str, "value": self.encode(value.item())}
        if isinstance(value, np.ndarray):
            return self._array(value, needed)
        if sparse.issparse(value):
            return self._sparse(sparse.csr_array(value))
        if kind is pd.DataFrame:
            columns = [[name, str(cells.dtype), cells.to_numpy()] for name, cells in value.items()]
            index = value.index.to_numpy()
            return {
                "$": "frame",
                "index": self.encode(index),
                "columns": self._each(columns, needed),
            }
        if kind is NotSaved:
            return {"$": "not saved", "description": value.description}
        return estimators.describe(value, self.encode, needed) or self._other(value, needed)

    def _each(self, items: Any, needed: bool) -> list[Any]:
        return [self.encode(item, needed) for item in items]

    def _array(self, array: np.ndarray, needed: bool) -> dict[str, Any]:
        if isinstance(array, np.ma.MaskedArray):
            data, mask = array.filled(np.zeros(1, array.dtype)[0]), np.ma.getmaskarray(array)
            return {"$": "masked", "data": self.encode(data, needed), "mask": self.encode(mask)}
        if array.dtype.hasobject:
            items = self.encode(array.ravel().tolist(), needed)
            return {"$": "objects", "shape": list(array.shape), "items": items}
        if array.dtype.names:
            raise CannotSave("it holds an array of records")
        start, narrow = len(self.arrays), narrowed(array)
        self.arrays += narrow.tobytes()
        types = {"dtype": array.dtype.str, "stored_as": narrow.dtype.str}
        return {"$": "bytes", "start": start, "shape": list(array.shape), **types}

    def _sparse(self, matrix: sparse.csr_array) -> dict[str, Any]:
        parts = self._each([matrix.data, matrix.indices, matrix.indptr], True)
        shape, dtype = list(map(int, matrix.shape)), matrix.dtype.str
        return {"$": "csr", "shape": shape, "dtype": dtype, "parts": parts}

    def _other(self, value: Any, needed: bool) -> Any:
        # A grid repeats its objects in every candidate.
        if id(value) not in self._foreign:
            try:
                self._foreign[id(value)] = value, self._through_skops(value, needed)
            except CannotSave as error:
                self._foreign[id(value)] = value, error
        stored = self._foreign[id(value)][1]
        if not isinstance(stored, CannotSave):
            return stored
        if needed:
            raise stored
        return {"$": "not saved", "description": _name_of(value)}

    def _through_skops(self, value: Any, needed: bool) -> dict[str, Any]:
        if isinstance(value, type) or not hasattr(value, "get_params"):
            raise CannotSave(f"it holds {_name_of(value)}, and a model file holds no code")
        from fasttune.persistence import foreign, samples

        file = f"skops/{len(self.skops_files)}.skops"
        try:
            self.skops_files[file] = foreign.dumps(value)
        except TypeError as error:
            raise CannotSave(str(error)) from error
        stored: dict[str, Any] = {"$": "skops", "file": file}
        if needed:
            try:
                stored["sample"] = self.encode(samples.make_sample(value))
            except CannotSave:  # Its categories are objects that only skops can store.
                stored["sample"] = None
        return stored


def _name_of(value: Any) -> str:
    return f"the function {value.__name__}" if hasattr(value, "__name__") else repr(value)[:200]


def read_value(archive: zipfile.ZipFile, name: str, saved_with: str) -> Any:
    """The value in a JSON member, with a `Record` for each of our objects.

    `saved_with` is the version of scikit-learn that wrote the file.
    """
    foreign_models: dict[str, Any] = {}
    all_arrays = cache(lambda: archive.read(ARRAYS))

    def read_array(start: int, shape: list[int], dtype: str, stored_as: str) -> np.ndarray:
        stored = np.frombuffer(all_arrays(), stored_as, math.prod(shape), start)
        require(dtype == stored_as or np.dtype(dtype).kind in "iuf", "an array's type is")
        return stored.astype(dtype).reshape(shape)

    def through_skops(file: str, sample: Any = ()) -> Any:
        from fasttune.persistence import foreign

        if file not in foreign_models:
            foreign_models[file] = foreign.loads(archive.read(file), saved_with, sample)
        return foreign_models[file]

    readers: dict[str, Callable[..., Any]] = _READERS | {
        "array": lambda file: np.lib.format.read_array(io.BytesIO(archive.read(file))),  # format 1
        "bytes": read_array,
        "skops": through_skops,
    }

    def decode(stored: dict[str, Any]) -> Any:
        kind = stored.pop("$", None)
        if kind is None:
            return stored
        if kind in _COLLECTIONS:
            return _COLLECTIONS[kind](stored["items"])
        return readers[kind](**stored) if kind in readers else estimators.read(kind, stored)

    return json.loads(archive.read(name), object_hook=decode)


def _read_sparse(shape: list[int], dtype: str, parts: list[np.ndarray]) -> sparse.csr_array:
    data, indices, starts = parts
    index_type = np.int32 if max(len(data), *shape) < 2**31 else np.int64
    if np.dtype(dtype).kind not in "biuf":
        raise ValueError("a sparse matrix does not hold numbers")
    indices, starts = np.asarray(indices, index_type), np.asarray(starts, index_type)
    matrix = sparse.csr_array((np.asarray(data, dtype), indices, starts), tuple(shape))
    check_sparse(matrix)
    return matrix


def _read_frame(index: np.ndarray, columns: list[Any]) -> pd.DataFrame:
    columns = estimators.build(columns)
    rows = pd.Index(index)
    typed = {
        name: pd.Series(
            cells, rows, cells.dtype if dtype == cells.dtype.name else dtype, copy=False
        )
        for name, dtype, cells in columns
    }
    return pd.DataFrame(typed, rows, copy=False)


_READERS: dict[str, Callable[..., Any]] = {
    "float": lambda text: float(text),
    "dict": lambda items: dict(items),
    "range": lambda items: range(*items),
    "scalar": lambda dtype, value: np.dtype(dtype).type(value),
    "objects": lambda shape, items: np.fromiter(items, object, len(items)).reshape(shape),
    "masked": lambda data, mask: np.ma.MaskedArray(data, mask),
    "csr": _read_sparse,
    "frame": _read_frame,
    "not saved": NotSaved,
}
