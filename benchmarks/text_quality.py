"""The errors of `tune` and `select` on labelled texts, beside ten lines of scikit-learn.

    python benchmarks/text_quality.py FOLDER [--out DIR] [--corpora NAME...] [--methods NAME...]

FOLDER holds `corpora/*.csv.gz`. The recipe is sublinear TF-IDF of word 1-2-grams joined with that
of `char_wb` 2-5-grams, then `LinearSVC`. Each case is one process on one core, and is scored on a
fifth of the rows that it never sees. As errors are counted, `tune` and `select` are told to seek
accuracy. Cases that DIR holds are not run again, and two runs may share it: give each a `--core`
and corpora of its own.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

import fasttune
from fasttune.experiments.multilabel import recipe

DEVELOPMENT = ["trec", "ohsumed", "thucnews_zh", "tweeteval_emoji", "reuters21578"]
CORPORA = [*DEVELOPMENT, "20newsgroups", "ag_news", "banking77", "sms_spam", "goemotions"]
MULTI_LABEL = ["reuters21578", "goemotions"]
METHODS = ["recipe", "tune", "select", "encoder"]
ENCODER, BUDGETS = "Xenova/all-MiniLM-L6-v2", {"select": 30, "encoder": 60}
# As many rows, held-out ones included, as one core encodes in about 20 s. Others are used whole.
SAMPLES = {
    "ohsumed": 600,
    "20newsgroups": 600,
    "ag_news": 2500,
    "thucnews_zh": 5000,
    "tweeteval_emoji": 5000,
}
RESAMPLES = 2000


def cases(corpora, methods):
    """Each is a corpus, a method, and the size of the sample, or 0 for all rows."""
    for corpus in corpora:
        sample = SAMPLES.get(corpus, 0)
        planned = [("recipe", 0), ("select", 0)]
        if corpus not in MULTI_LABEL:
            planned += [("tune", 0), ("select", sample), ("encoder", sample)]
        yield from ((corpus, *case) for case in dict.fromkeys(planned) if case[0] in methods)


def run(folder, out, corpus, method, sample):
    frame = pd.read_csv(folder / f"corpora/{corpus}.csv.gz", keep_default_na=False, dtype=str)
    train, test = train_test_split(np.arange(len(frame)), test_size=0.2, random_state=0)
    if sample:  # Both are in random order.
        train, test = train[: sample * 4 // 5], test[: sample // 5]
    label, is_multilabel = frame.columns[1], corpus in MULTI_LABEL
    y = frame[label].str.get_dummies("|") if is_multilabel else frame[label]
    texts, started = frame["text"].iloc[test].tolist(), perf_counter()
    if method == "recipe":
        model = recipe(is_multilabel).fit(frame["text"].iloc[train], y.iloc[train])
    else:
        options = {"text": "text", "label": label, "scoring": "accuracy", "n_jobs": 1}
        options |= {"scoring": "f1_micro", "label_separator": "|"} if is_multilabel else {}
        options |= {"budget": BUDGETS[method]} if method in BUDGETS else {}
        options |= {"encoder": ENCODER} if method == "encoder" else {}
        command = fasttune.tune if method == "tune" else fasttune.select
        model = command(frame.iloc[train], **options).model
    seconds, found, truth = perf_counter() - started, model.predict(texts), y.iloc[test].to_numpy()
    if is_multilabel:
        names = y.columns if method == "recipe" else model.classes_
        found = pd.DataFrame(found, columns=names).reindex(columns=y.columns, fill_value=0)
        errors, hits = (found.to_numpy() != truth).sum(axis=1), (found * truth).sum(axis=1)
    else:
        errors, hits = found.astype(str) != truth, found.astype(str) == truth
    np.save(out / f"{corpus}-{method}-{sample}.npy", np.array([errors, hits], np.int16))
    with open(out / "text-quality.csv", "a") as file:
        print(corpus, method, sample, len(test), errors.sum(), f"{seconds:.1f}", sep=",", file=file)


def summarise(out):
    """Intervals come from resampling the held-out rows, the same ones for both of a pair."""
    rows = pd.read_csv(out / "text-quality.csv").drop_duplicates(["corpus", "method", "sample"])
    print(rows.sort_values(["corpus", "sample", "method"]).to_string(index=False))
    done = set(rows[["corpus", "method", "sample"]].itertuples(index=False, name=None))

    def totals(corpus, method, sample):
        """Errors and hits, first of the rows as they are, and then of each resample."""
        counts = np.load(out / f"{corpus}-{method}-{sample}.npy")
        random, n_rows = np.random.default_rng(CORPORA.index(corpus)), counts.shape[1]
        drawn = (counts[:, random.integers(n_rows, size=n_rows)] for _ in range(RESAMPLES))
        return np.array([counts.sum(axis=1), *(one.sum(axis=1) for one in drawn)]).T

    def compare(title, ours, theirs, corpora, measure, samples=()):
        print(f"\n{title}")
        found = {}
        for corpus in corpora:
            pair = [(corpus, method, dict(samples).get(corpus, 0)) for method in (ours, theirs)]
            if done.issuperset(pair):
                found[corpus] = measure(*(totals(*case) for case in pair))
        if measure is error_ratio and len(found) > 1:
            unseen = [found[corpus] for corpus in found if corpus not in DEVELOPMENT]
            for name, some in ("geometric mean", [*found.values()]), ("of unseen corpora", unseen):
                found |= {name: np.exp(np.log(some).mean(axis=0))} if some else {}
        for name, values in found.items():
            low, high = np.percentile(values[1:], [2.5, 97.5])
            print(f"  {name:18} {values[0]:6.3f}   95% interval {low:.3f} to {high:.3f}")

    single = [corpus for corpus in CORPORA if corpus not in MULTI_LABEL]
    title = "tune's errors ÷ the recipe's. Target 1.35, goal 1.15"
    compare(title, "tune", "recipe", single, error_ratio)
    title = "select's at 30 s ÷ the recipe's. Target 0.97, goal 0.90, and no corpus above 1.1"
    compare(title, "select", "recipe", single, error_ratio)
    title = "With the encoder at 60 s ÷ the recipe's. Target 0.80, goal 0.65"
    compare(title, "encoder", "recipe", ["banking77"], error_ratio)
    title = "With the encoder ÷ select without, on the same sample. Target: no interval above 1"
    compare(title, "encoder", "select", single, error_ratio, SAMPLES)
    title = "select's lead over the recipe in points of micro F1. Target above 0, goal 5"
    compare(title, "select", "recipe", MULTI_LABEL, f1_lead)


def error_ratio(ours, theirs):
    return ours[0].clip(0.5) / theirs[0].clip(0.5)  # A resample may hold no error.


def f1_lead(ours, theirs):
    first, second = (200 * hits / (2 * hits + errors) for errors, hits in (ours, theirs))
    return first - second


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--out", type=Path, default=Path("build/text-quality"))
    parser.add_argument("--corpora", nargs="*", choices=CORPORA, default=CORPORA)
    parser.add_argument("--methods", nargs="*", choices=METHODS, default=METHODS)
    parser.add_argument("--core", type=int, default=min(os.sched_getaffinity(0)))
    parser.add_argument("--case", nargs=3, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.case:
        sys.exit(run(given.folder, given.out, *given.case[:2], int(given.case[2])))
    os.sched_setaffinity(0, {given.core})
    given.out.mkdir(parents=True, exist_ok=True)
    with open(given.out / "text-quality.csv", "a") as table:
        if not table.tell():
            print("corpus,method,sample,test rows,errors,seconds", file=table)
    for case in cases(given.corpora, given.methods):
        if case not in pd.read_csv(table.name).set_index(["corpus", "method", "sample"]).index:
            print("Running", *case, file=sys.stderr)
            options = given.folder, "--out", given.out, "--case", *map(str, case)
            subprocess.run([sys.executable, __file__, *options], check=True)
    summarise(given.out)
