"""The corpora as the paper prepares them, and the samples, splits and settings drawn at random."""

import html
import re
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, stats
from sklearn.model_selection import KFold, ParameterSampler

from fasttune.core import Setting
from fasttune.files.datasets import load_dataset
from fasttune.text.preprocessing import preprocess
from fasttune.text.tokens import count_terms

MADE_UP = "made-up"  # The corpus of the studies' tiny runs.


class Sample(NamedTuple):
    """Documents in random order, as term counts, with (training rows, validation rows) splits."""

    counts: sparse.csr_array
    labels: np.ndarray
    splits: list[tuple[np.ndarray, np.ndarray]]


def draw_sample(dataset: str, size: int, seed: int, folds: int = 1, held_out: int = 0) -> Sample:
    """`size` documents, split 80/20 or into folds; then `held_out` more that are in no split.

    With one seed, a larger sample holds every smaller one.
    """
    counts, labels = corpus(dataset)
    if not 5 <= size <= len(labels) - held_out:
        most = len(labels) - held_out
        raise ValueError(f"A sample of {dataset} holds 5 to {most:,} documents, not {size:,}.")
    rows = np.random.default_rng(seed).permutation(len(labels))[: size + held_out]
    counts = counts[rows]
    splits = list(KFold(5 if folds == 1 else folds).split(range(size)))[-folds:]
    return Sample(counts[:, np.unique(counts.indices)], labels[rows], splits)


@cache
def corpus(dataset: str) -> tuple[sparse.csr_array, np.ndarray]:
    """Term counts and class numbers, duplicates kept. "bbc-leads" makes short documents of BBC."""
    texts, labels = _documents(dataset)
    return count_terms(texts, preprocess)[0], np.unique(labels, return_inverse=True)[1]


def _documents(dataset: str) -> tuple[list[str], Any]:
    if dataset == MADE_UP:
        return _made_up()
    loaded = load_dataset(dataset.removesuffix("-leads"))
    prepare = {"bbc-leads": lead, "ag-news": without_markup}.get(dataset, str)
    return [prepare(text) for text in loaded.data], loaded.target


def _made_up() -> tuple[list[str], np.ndarray]:
    """Three overlapping classes, in texts that need every step of preparation."""
    rng, labels = np.random.default_rng(0), np.arange(150) % 3
    words = [rng.geometric(0.08, rng.integers(4, 30)) + 4 * label for label in labels]
    bodies = [" ".join(f"Word{word}" for word in text) for text in words]
    texts = [f"The <b>café #39;s</b> 25\n{body}. More." for body in bodies]
    return [without_markup(lead(text)) for text in texts], labels


def lead(article: str) -> str:
    """The headline and the first sentence."""
    headline, _, body = article.partition("\n")
    first_sentence = re.split(r"(?<=[.!?])\s", body.strip(), maxsplit=1)[0]
    return f"{headline}\n{first_sentence}"


def without_markup(text: str) -> str:
    """AG News holds HTML tags, and entities that lost their ampersand. Neither are words."""
    repaired = re.sub(r" (#\d+;|amp;)", r"&\1", text.replace(" quot;", ' "'))
    return re.sub(r"<[^>]*>", " ", html.unescape(repaired))


def random_space(K: list, B: list, T: list) -> dict[str, Any]:
    """Any k and b within the range of its set, and any t of T, under scikit-learn's names."""
    spans = {"k1": K, "b": B}
    space = {name: stats.uniform(min(v), max(v) - min(v)) for name, v in spans.items()}
    return space | {"n_neighbors": T}


def draw_settings(K: list, B: list, T: list, n_settings: int, seed: int) -> list[Setting]:
    """Y in section 7: the settings that a randomised search draws with this seed."""
    drawn = ParameterSampler(random_space(K, B, T), n_settings, random_state=seed)
    return [(float(y["k1"]), float(y["b"]), int(y["n_neighbors"])) for y in drawn]
