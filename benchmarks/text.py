"""BM25-kNN beside its peers. docs/benchmarks.md has the method and the figures.

python benchmarks/text.py CORPORA [--only grid tokens ...] [--corpus bbc ...] [--figure PNG]

CORPORA is a folder of NAME.csv.gz files with the columns text and label. `grid` takes them all.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from headline import draw_headline
from scipy.stats import uniform
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV, ParameterGrid, ParameterSampler
from text_peers import Bm25sClassifier, expert_loop
from threadpoolctl import threadpool_limits
from timing import best_times, describe_machine, report

from fasttune import BM25KNNClassifier, FastGridSearchCV, FastRandomizedSearchCV, load_dataset
from fasttune.tables.tokens import count_terms

TENTHS = [i / 10 for i in range(10)]
PAPER_GRID = {"k1": TENTHS, "b": TENTHS, "n_neighbors": list(range(3, 22, 2))}
SEARCH = {"scoring": "f1_macro", "refit": False}
# From so many words in a corpus the peer takes minutes, and is timed at five of the hundred points.
MANY_WORDS = 120_000


def single_label_corpora(folder):
    files = sorted(folder.glob("*.csv.gz"))
    return ["bbc", *(f.name.split(".")[0] for f in files if "label" in pd.read_csv(f, nrows=0))]


@cache
def load(folder, name):
    """Shuffled texts and class numbers."""
    if name == "bbc":
        bbc = load_dataset("bbc")
        table = pd.DataFrame({"text": bbc.data, "label": bbc.target})
    else:
        table = pd.read_csv(folder / f"{name}.csv.gz", keep_default_na=False)
    table = table.sample(frac=1, random_state=0)
    return table["text"].tolist(), pd.factorize(table["label"], sort=True)[0]


def four_to_one(labels):
    return np.split(np.arange(len(labels)), [len(labels) * 4 // 5])


def against_expert(name, counts, labels, idf, make_search, must, goal, is_scaled=False):
    train, test = four_to_one(labels)
    search = make_search(
        BM25KNNClassifier(weights="uniform", idf=idf), cv=[(train, test)], **SEARCH
    )
    results, theirs = search.fit(counts, labels).cv_results_, []
    settings = results["params"]
    timed = [
        i for i, p in enumerate(settings) if not is_scaled or p["k1"] == p["b"] in TENTHS[1::2]
    ]
    data = counts[train], labels[train], counts[test], labels[test]

    def peer():
        theirs[:] = expert_loop(*data, [settings[i] for i in timed], idf)

    slow, fast = best_times(peer, lambda: search.fit(counts, labels), seconds=0.5)
    if is_scaled:  # What the peer does once, before its loop, is not scaled.
        (once,) = best_times(lambda: expert_loop(*data, [], idf), seconds=0.1)
        slow = once + (slow - once) * len(settings) / len(timed)
    # The peer breaks ties its own way, so the scores are close and not equal.
    gap = np.median(np.abs(theirs - results["mean_test_score"][timed]))
    assert gap < 0.02 + 10 / len(test), f"the peer's scores differ by {gap}"
    detail = f"{slow:.2f} s{' (scaled from 5 points)' * is_scaled} ÷ {fast:.4f} s"
    report(name, detail, slow / fast, must, goal)
    return {"peer": slow, "ours": fast}


def grid(name, texts, labels):
    """The paper's grid, on the first 1,000 texts and on all. Returns the times on all."""
    search, times = partial(FastGridSearchCV, param_grid=PAPER_GRID), {}
    for size in 1000, len(texts):
        plain, listed = (count_terms(texts[:size], stop_words=w)[0] for w in (None, "english"))
        own, is_scaled = labels[:size], size > 1000 and int(plain.sum()) > MANY_WORDS
        for words, counts in {"All words": plain, "With a stop list": listed}.items():
            case = f"{name}, {size:,} texts, {words.lower()}"
            times[words] = against_expert(case, counts, own, "lucene", search, 50, 100, is_scaled)
    against_expert(f"{case}, the paper's idf", listed, own, "robertson", search, 40, 100, is_scaled)
    corpus = {"corpus": name + " †" * is_scaled, "texts": len(texts)}
    return [corpus | {"words": words} | each for words, each in times.items()]


def random(name, texts, labels):
    space = {"k1": uniform(0.2, 2.8), "b": uniform(0, 1), "n_neighbors": PAPER_GRID["n_neighbors"]}
    search = partial(FastRandomizedSearchCV, param_distributions=space, n_iter=1000, random_state=0)
    counts, _ = count_terms(texts, stop_words="english")
    against_expert(f"{name}, 1,000 random points", counts, labels, "lucene", search, 50, None)


def wrapped(name, texts, labels):
    sample = [
        {k: [v] for k, v in s.items()} for s in ParameterSampler(PAPER_GRID, 3, random_state=0)
    ]
    peer = GridSearchCV(Bm25sClassifier(), sample, error_score="raise", **SEARCH)
    ours = FastGridSearchCV(BM25KNNClassifier(), PAPER_GRID, **SEARCH)
    slow, fast = best_times(lambda: peer.fit(texts, labels), lambda: ours.fit(texts, labels))
    slow *= len(ParameterGrid(PAPER_GRID)) / len(sample)
    detail = f"{slow:,.0f} s (scaled from {len(sample)} candidates) ÷ {fast:.3f} s"
    report(f"{name}, GridSearchCV round bm25s", detail, slow / fast, 3000, 10_000)


def tokens(name, texts, labels):
    slow, fast = best_times(
        lambda: CountVectorizer().fit_transform(texts), lambda: count_terms(texts)
    )
    report(f"{name}, CountVectorizer", f"{slow:.3f} s ÷ {fast:.3f} s", slow / fast, 2.5, 4)


def single(name, texts, labels):
    cut = len(four_to_one(labels)[0])
    slow, fast = best_times(
        lambda: Bm25sClassifier().fit(texts[:cut], labels[:cut]).predict(texts[cut:]),
        lambda: BM25KNNClassifier().fit(texts[:cut], labels[:cut]).predict(texts[cut:]),
    )
    report(f"{name}, fit and predict, bm25s", f"{slow:.3f} s ÷ {fast:.3f} s", slow / fast, 1.5, 3)


def one_text(name, texts, labels):
    models = (
        model.fit(texts[1:], labels[1:]) for model in (Bm25sClassifier(), BM25KNNClassifier())
    )
    slow, fast = best_times(*(partial(model.predict, texts[:1]) for model in models), seconds=0.3)
    report(f"{name}, one text, bm25s", f"{slow * 1e6:.0f} µs ÷ {fast * 1e6:.0f} µs", slow / fast)


def threads(name, texts, labels):
    counts, _ = count_terms(texts)
    searches = (
        FastGridSearchCV(BM25KNNClassifier(), PAPER_GRID, n_jobs=n, **SEARCH) for n in (1, 2)
    )
    one, two = best_times(*(partial(search.fit, counts, labels) for search in searches))
    report(f"{name}, one thread ÷ two", f"{one:.3f} s ÷ {two:.3f} s", one / two, 1.7, 1.95)


def in_new_process(code, *arguments, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)],
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        check=True,
    )
    return done.stdout.split()


LARGE_SEARCH = """
import re, sys, time, numpy as np, pandas as pd
from fasttune import BM25KNNClassifier, FastGridSearchCV
table = pd.read_csv(sys.argv[1], keep_default_na=False)
grid = dict(k1=np.linspace(0.2, 12, 20), b=np.linspace(0, 1, 20), n_neighbors=range(1, 40, 2))
started = time.perf_counter()
search = FastGridSearchCV(BM25KNNClassifier(), grid, scoring="f1_macro", n_jobs=2)
search.fit(table["text"], table["label"])
# Linux's own count: getrusage would include the peak of the process that started this one.
peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
print(time.perf_counter() - started, peak)
"""


def memory(folder):
    seconds, kilobytes = map(float, in_new_process(LARGE_SEARCH, folder / "tweeteval_emoji.csv.gz"))
    detail = f"{seconds:.1f} s on two threads"
    report("peak MB, 8,000 candidates on the tweets", detail, kilobytes * 1.024e-3, 1000, 600, True)


FIRST_SEARCH = """
import time
from fasttune import BM25KNNClassifier, FastGridSearchCV
search = FastGridSearchCV(BM25KNNClassifier(), {"k1": [1, 2]}, cv=2)
started = time.perf_counter()
search.fit(["a b", "b", "c", "c d"], [0, 0, 1, 1]).predict(["a"])
print(time.perf_counter() - started)
"""


def compiling(folder):
    with tempfile.TemporaryDirectory() as empty_cache:
        first = float(in_new_process(FIRST_SEARCH, NUMBA_CACHE_DIR=empty_cache)[0])
    (importing,) = best_times(lambda: in_new_process("import sklearn, pandas"), seconds=2)
    detail = f"{first:.2f} s ÷ {importing:.2f} s"
    report("first call ÷ importing scikit-learn and pandas", detail, first / importing, 12, 6, True)


ALL = ["bbc", "ag_news", "20newsgroups", "banking77", "tweeteval_emoji"]
PER_CORPUS = {
    grid: None,  # every corpus in the folder
    random: ["bbc", "banking77", "sms_spam"],
    wrapped: ["bbc"],
    tokens: ALL,
    single: ALL,
    one_text: ["bbc", "banking77"],
    threads: ["bbc", "ag_news", "banking77"],
}


def main():
    names = [measure.__name__ for measure in (*PER_CORPUS, memory, compiling)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--corpus", nargs="+", help="bbc, or a file's NAME")
    parser.add_argument("--figure", type=Path, help="draw the times of grid here")
    options, grid_times = parser.parse_args(), []
    describe_machine("numba", "scikit-learn", "sparse_dot_topn", "bm25s")
    warm_up = ["red fox", "red hen", "blue jay", "blue tit"] * 5, [0, 0, 1, 1] * 5
    FastGridSearchCV(BM25KNNClassifier(), {"k1": [1, 2]}).fit(*warm_up)
    if {"wrapped", "single", "one_text"} & set(options.only):
        Bm25sClassifier().fit(*warm_up).predict(["red"])
    for measure, corpora in PER_CORPUS.items():
        corpora = options.corpus or corpora or single_label_corpora(options.corpora)
        for name in corpora if measure.__name__ in options.only else ():
            with threadpool_limits(1):
                grid_times += measure(name, *load(options.corpora, name)) or []
    if options.figure:
        draw_headline(pd.DataFrame(grid_times), options.figure)
    for measure in (memory, compiling):
        if measure.__name__ in options.only:
            measure(options.corpora)


if __name__ == "__main__":
    main()
