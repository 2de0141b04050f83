"""The corpora as the paper prepares them, and the samples, splits and settings drawn at random."""

import html
import re
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, stats
from sklearn.model_selection import KFold, ParameterSampler

from fasttune.core import Setting
from fasttune.experiments.store import case_id
from fasttune.files.datasets import load_dataset
from fasttune.files.reading import read_table
from fasttune.tables.columns import Columns
from fasttune.tables.labels import labelled_rows
from fasttune.tables.names import choose_label, choose_texts
from fasttune.tables.tokens import count_terms
from fasttune.text.preprocessing import preprocess

MADE_UP = "made-up"  # The corpus of the studies' tiny runs.


class CorpusFile(NamedTuple):
    """A user's labelled texts. Columns that are not named are found as `fasttune tune` does."""

    path: Path
    text: str | None = None
    label: str | None = None


type Corpus = str | CorpusFile


class Sample(NamedTuple):
    """Documents in random order, as term counts, with (training rows, validation rows) splits."""

    counts: sparse.csr_array
    labels: np.ndarray
    splits: list[tuple[np.ndarray, np.ndarray]]


def draw_sample(
    dataset: Corpus,
    size: int,
    seed: int,
    folds: int = 1,
    held_out: int = 0,
    among: np.ndarray | None = None,
) -> Sample:
    """`size` documents, split 80/20 or into folds; then `held_out` more that are in no split.

    They come from the rows `among`, or else from all. With one seed, a larger sample holds every
    smaller one.
    """
    counts, labels = corpus(dataset)
    rows = np.random.default_rng(seed).permutation(len(labels) if among is None else among)
    if not 5 <= size <= (most := len(rows) - held_out):
        raise ValueError(f"A sample of this corpus holds 5 to {most:,} documents, not {size:,}.")
    rows = rows[: size + held_out]
    counts = counts[rows]
    splits = list(KFold(5 if folds == 1 else folds).split(range(size)))[-folds:]
    return Sample(counts[:, np.unique(counts.indices)], labels[rows], splits)


def disjoint_parts(dataset: Corpus, n_parts: int, seed: int) -> list[np.ndarray]:
    """The corpus's rows, dealt at random into parts that share no document."""
    rows = np.random.default_rng(seed).permutation(len(corpus(dataset)[1]))
    return np.array_split(rows, n_parts)


def corpus(dataset: Corpus) -> tuple[sparse.csr_array, np.ndarray]:
    """Term counts and class numbers, duplicates kept. "bbc-leads" makes short documents of BBC."""
    return _counted(dataset, case_id({"contents": dataset}))


@lru_cache(4)
def _counted(dataset: Corpus, contents: str) -> tuple[sparse.csr_array, np.ndarray]:
    """`contents` is a part of the cache's key, so that an edited file is read again."""
    texts, labels = _documents(dataset)
    return count_terms(texts, preprocess)[0], np.unique(labels, return_inverse=True)[1]


def _documents(dataset: Corpus) -> tuple[list[str], Any]:
    if isinstance(dataset, CorpusFile):
        return _read(dataset)
    if dataset == MADE_UP:
        return _made_up()
    loaded = load_dataset(dataset.removesuffix("-leads"))
    prepare = {"bbc-leads": lead, "ag-news": without_markup}.get(dataset, str)
    return [prepare(text) for text in loaded.data], loaded.target


def _read(file: CorpusFile) -> tuple[list[str], np.ndarray]:
    table = read_table(file.path, columns=[file.text, file.label])
    label = choose_label(table, file.label, exclude=[file.text])
    rows, labels = labelled_rows(table, label)
    names = choose_texts(table, [file.text] if file.text else [], exclude=[label])
    texts = Columns.of_texts(names).texts(table)
    texts = [texts[row] for row in rows]
    if not 2 <= len(set(labels)) <= len(labels) / 2:
        raise ValueError(
            f"The column {label!r} has {len(set(labels)):,} values in {len(labels):,} rows, so it "
            "does not hold classes. Name the one that does with the parameter `label`."
        )
    print(f"Read {len(texts):,} texts from {file.path.name}.", *table.notes)
    return texts, labels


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
