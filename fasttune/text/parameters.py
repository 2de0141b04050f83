"""The values that each parameter of `BM25KNNClassifier` takes."""

from collections.abc import Callable, Iterable, Mapping
from numbers import Integral, Real
from typing import Any

from fasttune.tables.grams import ANALYZERS
from fasttune.text.similarity import DEFAULT_DELTA
from fasttune.text.weights import IDF

# These act on a fitted model, so one sweep covers them. The others decide how texts are counted.
PREDICTING = (
    "k1", "b", "variant", "delta", "idf", "focus", "n_neighbors", "weights", "power", "threshold",
)  # fmt: skip

type _Rule = tuple[Callable[[Any], bool], str]


def _up_to(most: str) -> _Rule:
    return (
        lambda value: isinstance(value, Real) and 0 <= float(value) <= float(most),
        f"a number from 0 to {most}",
    )


def _one_of(*names: str) -> _Rule:
    expected = f"{', '.join(map(repr, names[:-1]))} or {names[-1]!r}"
    return lambda value: isinstance(value, str) and value in names, expected


def _or_none(rule: _Rule) -> _Rule:
    return lambda value: value is None or rule[0](value), f"{rule[1]} or None"


def _is_ngram_range(sizes: Any) -> bool:
    is_pair = isinstance(sizes, tuple | list) and len(sizes) == 2
    return is_pair and all(isinstance(n, Integral) for n in sizes) and 1 <= sizes[0] <= sizes[1]


_RULES: dict[str, _Rule] = {
    "k1": _up_to("1e100"),
    "b": _up_to("1"),
    "n_neighbors": (lambda n: isinstance(n, Integral) and int(n) >= 1, "an integer of at least 1"),
    "weights": _one_of("similarity", "uniform"),
    "idf": _one_of(*IDF),
    "stop_words": _or_none((lambda words: isinstance(words, Iterable), "'english', a list")),
    "tokenizer": _or_none((callable, "a function")),
    "n_jobs": _or_none((lambda n: isinstance(n, Integral) and n != 0, "an integer")),
    "power": _up_to("1000"),
    "focus": _up_to("1000"),
    "variant": _one_of(*DEFAULT_DELTA),
    "delta": _or_none(_up_to("1000")),
    "analyzer": _one_of(*ANALYZERS),
    "ngram_range": (_is_ngram_range, "a pair (least, most) of integers from 1 up, such as (1, 2)"),
    "threshold": _up_to("1"),
}


def is_valid(name: str, value: Any) -> bool:
    return _RULES[name][0](value)


def check_parameters(params: Mapping[str, Any]) -> None:
    """Raise a ValueError that names the first parameter with an invalid value."""
    for name, value in params.items():
        if not is_valid(name, value):
            raise ValueError(f"{name} must be {_RULES[name][1]}, not {value!r}.")
