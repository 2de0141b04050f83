"""The RBF kernel in libsvm's own arithmetic, so that sharing it changes no bit of a model.

libsvm trains on x·x + y·y − 2x·y and predicts on (x − y)·(x − y), with one BLAS dot product per
pair and the C library's `exp`. A matrix product or NumPy's `exp` would round differently.
"""

import math
from typing import Any

import numpy as np
from scipy import sparse

from fasttune.compiling import allocating_kernel, kernel

# Rows to a tile: two tiles stay in the cache while all their pairs are visited.
_TILE = 64


def training_distances(X: Any) -> np.ndarray:
    """Squared distances between rows. Only the lower triangle is meaningful."""
    products = np.zeros((X.shape[0], X.shape[0]))
    if sparse.issparse(X):
        transposed = X.T.tocsr()
        for start in range(0, X.shape[0], 4 * _TILE):
            rows = slice(start, start + 4 * _TILE)
            (X[rows] @ transposed).toarray(out=products[rows])
    else:
        _dot_pairs(X, products)
    _products_to_distances(products, products.diagonal().copy())
    return products


def query_distances(queries: Any, X: Any, wanted: np.ndarray) -> np.ndarray:
    """Squared distances from each query to the `wanted` rows of X; zero to the others."""
    distances = np.zeros((queries.shape[0], X.shape[0]))
    if sparse.issparse(X):
        _sparse_differences(_parts(queries), _parts(X), wanted, distances)
    else:
        _dense_differences(queries, X, wanted, distances)
    return distances


def _parts(X: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return X.data, X.indices, X.indptr


@allocating_kernel
def _dot_pairs(X: np.ndarray, products: np.ndarray) -> None:
    for tile in range(0, len(X), _TILE):
        for row in range(tile, len(X)):
            for other in range(tile, min(tile + _TILE, row + 1)):
                products[row, other] = np.dot(X[row], X[other])


@kernel
def _products_to_distances(products: np.ndarray, squares: np.ndarray) -> None:
    for row in range(len(products)):
        for other in range(row + 1):
            products[row, other] = squares[row] + squares[other] - 2 * products[row, other]


@allocating_kernel
def _dense_differences(
    queries: np.ndarray, X: np.ndarray, wanted: np.ndarray, distances: np.ndarray
) -> None:
    difference = np.empty(X.shape[1])
    for tile in range(0, len(wanted), _TILE):
        for query in range(len(queries)):
            for row in wanted[tile : tile + _TILE]:
                for column in range(len(difference)):
                    difference[column] = queries[query, column] - X[row, column]
                distances[query, row] = np.dot(difference, difference)


@kernel
def _sparse_differences(
    queries: tuple, X: tuple, wanted: np.ndarray, distances: np.ndarray
) -> None:
    (values, columns, starts), (row_values, row_columns, row_starts) = queries, X
    for query in range(len(distances)):
        for row in wanted:
            at, end = starts[query], starts[query + 1]
            row_at, row_end = row_starts[row], row_starts[row + 1]
            total = 0.0
            while at < end or row_at < row_end:
                column = columns[at] if at < end else 1 << 62
                row_column = row_columns[row_at] if row_at < row_end else 1 << 62
                difference = values[at] if column <= row_column else 0.0
                difference -= row_values[row_at] if row_column <= column else 0.0
                total += difference * difference
                at += column <= row_column
                row_at += row_column <= column
            distances[query, row] = total


@kernel
def fill_training_kernel(distances: np.ndarray, gamma: float, matrix: np.ndarray) -> None:
    for tile in range(0, len(matrix), _TILE):
        for other_tile in range(0, tile + 1, _TILE):
            for row in range(tile, min(tile + _TILE, len(matrix))):
                for other in range(other_tile, min(other_tile + _TILE, row + 1)):
                    value = math.exp(-gamma * distances[row, other])
                    matrix[row, other] = matrix[other, row] = value


@kernel
def fill_query_kernel(
    distances: np.ndarray, gamma: float, wanted: np.ndarray, matrix: np.ndarray
) -> None:
    for query in range(len(matrix)):
        for row in wanted:
            matrix[query, row] = math.exp(-gamma * distances[query, row])
