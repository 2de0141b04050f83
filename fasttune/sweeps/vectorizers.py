"""Text vectorisers: count the widest n-grams once, then select and rescale columns.

The matrices equal scikit-learn's to the order of each row's entries, since solvers sum in that
order. Only a split's training rows choose its columns, so counting all rows leaks nothing.
"""

from array import array
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from itertools import count, islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer

from fasttune.sweeps.checks import is_count, require, working_memory
from fasttune.sweeps.groups import identity, unknown_parameters
from fasttune.sweeps.protocol import CannotShare, Setting

_ANALYSIS = (
    *("analyzer", "decode_error", "encoding", "lowercase", "preprocessor", "stop_words"),
    *("strip_accents", "token_pattern", "tokenizer"),
)
_SELECTION = "ngram_range", "min_df", "max_df", "max_features", "binary", "dtype"
_WEIGHTING = "norm", "use_idf", "smooth_idf", "sublinear_tf"
_TEXTS_TO_CHECK = 20


class FromCounts(NamedTuple):
    """What stands for a vectoriser. Vectorisers that can share a part hold the same object."""

    counts: sparse.csr_array  # (texts, terms): terms are numbered alphabetically
    transformers: list[Any]  # to be fitted in turn to a split's rows of `counts`


def share_counts(vectorizers: list[Any], texts: Any) -> list[FromCounts | CannotShare]:
    """For each vectoriser, what stands for it or why nothing can."""
    found: list[Any] = [None] * len(vectorizers)
    by_analysis = defaultdict[Hashable, list[int]](list)
    for number, vectorizer in enumerate(vectorizers):
        try:
            by_analysis[_analysis(vectorizer)].append(number)
        except CannotShare as refusal:
            found[number] = refusal
    room = working_memory() / 2
    for numbers in by_analysis.values():
        try:
            require(room > 0, "the counts would not fit in scikit-learn's working_memory")
            shared: list[Any] = _from_counts([vectorizers[i] for i in numbers], texts)
            room -= 2 * shared[0].counts.data.nbytes
        except CannotShare as refusal:
            shared = [refusal] * len(numbers)
        for number, own in zip(numbers, shared, strict=True):
            found[number] = own
    return found


def _analysis(vectorizer: Any) -> Hashable:
    """Equal for vectorisers whose terms are all among those of the widest."""
    require(type(vectorizer) in (CountVectorizer, TfidfVectorizer), "it is not a plain vectoriser")
    params = vectorizer.get_params(deep=False)
    unknown = unknown_parameters(type(vectorizer), params, {*_ANALYSIS, *_SELECTION, *_WEIGHTING})
    require(not unknown, f"{', '.join(unknown)} is set")
    require(_can_select(vectorizer), "a parameter is unusual or invalid")
    values = (params[name] for name in _ANALYSIS)
    key = tuple(identity(tuple(value) if type(value) is list else value) for value in values)
    return key, _tells_length(vectorizer) or vectorizer.ngram_range


def _can_select(vectorizer: Any) -> bool:
    lengths, limits = vectorizer.ngram_range, (vectorizer.min_df, vectorizer.max_df)
    integers = () if type(vectorizer) is TfidfVectorizer else (np.int32, np.int64)
    return (
        (type(lengths) is tuple and len(lengths) == 2 and all(map(is_count, lengths)))
        and lengths[0] <= lengths[1]
        and all(is_count(df) or (isinstance(df, float) and 0 <= df <= 1) for df in limits)
        and (vectorizer.max_features is None or is_count(vectorizer.max_features))
        and isinstance(vectorizer.binary, bool | np.bool_)
        and vectorizer.dtype in (np.float32, np.float64, *integers)
    )


def _tells_length(vectorizer: Any) -> bool:
    """Whether a term shows its n. Other tokens may hold spaces, and char_wb pads short words."""
    is_default = vectorizer.token_pattern == CountVectorizer().token_pattern
    has_plain_words = vectorizer.analyzer == "word" and vectorizer.tokenizer is None and is_default
    return has_plain_words or vectorizer.analyzer == "char"


def _from_counts(vectorizers: list[Any], texts: Any) -> list[FromCounts]:
    shortest, longest = zip(*(vectorizer.ngram_range for vectorizer in vectorizers), strict=True)
    analysis = {name: getattr(vectorizers[0], name) for name in _ANALYSIS}
    widest = CountVectorizer(ngram_range=(min(shortest), max(longest)), **analysis)
    require(len(getattr(texts, "shape", [0])) == 1, "X is not one column of texts")
    try:
        widest.fit(islice(texts, _TEXTS_TO_CHECK))  # It checks its parameters, and warns of some.
        counts, terms = _count_terms(map(widest.build_analyzer(), texts))
    except Exception as error:  # The splits that hold the fault will report it.
        raise CannotShare(f"counting raised {error!r}") from error
    lengths = None
    if len({*shortest}) > 1 or len({*longest}) > 1:
        each = map(len, terms) if widest.analyzer == "char" else (t.count(" ") + 1 for t in terms)
        lengths = np.fromiter(each, np.int32, len(terms))
    order, selections, found = _OrderOfAppearance(), dict[Hashable, _Selection](), []
    for vectorizer in vectorizers:
        params = {name: getattr(vectorizer, name) for name in _SELECTION}
        selection = selections.setdefault(
            identity(tuple(params.values())), _Selection(params, lengths)
        )
        found.append(FromCounts(counts, [order, selection]))
        if type(vectorizer) is TfidfVectorizer:
            weighting = {name: getattr(vectorizer, name) for name in _WEIGHTING}
            found[-1].transformers.append(TfidfTransformer(**weighting))
    return found


def _count_terms(analysed: Iterable[Iterable[Any]]) -> tuple[sparse.csr_array, list[Any]]:
    """Counts and the sorted terms. A row lists its terms in the text's own order."""
    number_of = defaultdict[Any, int](count().__next__)
    numbers, counts, ends = array("i"), array("i"), [0]
    for tokens in analysed:
        own = Counter(iter(tokens))
        numbers.fromlist(list(map(number_of.__getitem__, own)))
        counts.fromlist(list(own.values()))
        ends.append(len(numbers))
    terms = sorted(number_of)
    places = np.empty(len(terms), np.int32)
    places[np.fromiter(map(number_of.get, terms), np.int32, len(terms))] = np.arange(len(terms))
    parts = np.asarray(counts), places[np.asarray(numbers)], np.array(ends, np.int32)
    return sparse.csr_array(parts, shape=(len(ends) - 1, len(terms))), terms


def _with_columns(X: Any, columns: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((X.data, columns.astype(np.int32), X.indptr), shape=X.shape)


class _OrderOfAppearance(BaseEstimator):
    """Training rows list terms by their first use in any of them, and other rows by number."""

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        ranks, terms = pd.factorize(X.indices)
        ranked = _with_columns(X, ranks).sorted_indices()
        return _with_columns(ranked, terms[ranked.indices])

    def transform(self, X: Any) -> Any:
        return X.sorted_indices()


class _Selection(BaseEstimator):
    """Keeps the columns that a vectoriser with these parameters would have."""

    def __init__(self, params: Setting, lengths: np.ndarray | None) -> None:
        self.params, self.lengths = params, lengths

    def __sklearn_clone__(self) -> _Selection:
        return _Selection(self.params, self.lengths)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        limits = self.params["min_df"], self.params["max_df"]
        fewest, most = (df if is_count(df) else df * X.shape[0] for df in limits)
        df = np.bincount(X.indices, minlength=X.shape[1])
        is_kept = (df > 0) & (df >= fewest) & (df <= most)
        if self.lengths is not None:
            shortest, longest = self.params["ngram_range"]
            is_kept &= (self.lengths >= shortest) & (self.lengths <= longest)
        self.columns_, limit = np.flatnonzero(is_kept), self.params["max_features"]
        if not len(self.columns_):
            raise ValueError("No terms remain.")
        if limit is not None and len(self.columns_) > limit:
            # Which of equally common terms stay is up to NumPy's sort of these very totals.
            totals = np.asarray(self.transform(X).sum(axis=0)).ravel()
            self.columns_ = np.sort(self.columns_[(-totals).argsort()[:limit]])
        return self.transform(X)

    def transform(self, X: Any) -> Any:
        X = X[:, self.columns_]
        values = np.ones_like(X.data) if self.params["binary"] else X.data
        kind = (
            sparse.csr_array if get_config()["sparse_interface"] == "sparray" else sparse.csr_matrix
        )
        parts = X.indices.astype(np.int32, copy=False), X.indptr.astype(np.int32, copy=False)
        # The matrix's own `astype` would sort each row.
        return kind((values.astype(self.params["dtype"]), *parts), shape=X.shape)
