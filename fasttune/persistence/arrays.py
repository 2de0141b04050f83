"""Arrays in as few bytes as hold them exactly."""

import numpy as np


def narrowed(array: np.ndarray) -> np.ndarray:
    """Whole numbers unpack several times faster from the smallest type that holds them."""
    if array.size and array.dtype.kind in "iuf" and -(2**31) < array.min() <= array.max() < 2**31:
        narrow = array.astype(np.min_scalar_type(-1 - max(int(array.max()), -int(array.min()))))
        if narrow.itemsize < array.itemsize and np.array_equal(narrow, array):
            return narrow
    return array
