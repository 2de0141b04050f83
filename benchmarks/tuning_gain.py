"""What `tune` gains over the untuned BM25-kNN on small data, where the best setting is partly luck.

    python benchmarks/tuning_gain.py FOLDER [--out DIR] [--corpora NAME...] [--seeds 10]

FOLDER holds `corpora/*.csv.gz`. A fifth of each corpus is set aside, and up to 3,000 of those rows
score every model. Each seed draws 2,000 training rows from the rest, and `tune`'s splits.
Intervals are 95%, from resampling both the seeds and the scored rows. No clock is read, and runs
that DIR holds are not repeated.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

import fasttune

CORPORA = ["trec", "ohsumed", "thucnews_zh", "tweeteval_emoji"]  # These chose the defaults.
CORPORA += ["20newsgroups", "ag_news", "banking77", "sms_spam"]
MOST_SCORED, RESAMPLES = 3000, 1000


def run(train, test, seed):
    """The untuned and the tuned model's predictions, and the gain in `tune`'s own folds."""
    result = fasttune.tune(train, text="text", label="label", seed=seed, n_jobs=1)
    untuned, report = fasttune.BM25KNNClassifier().fit(train["text"], train["label"]), result.report
    predicted = np.array([model.predict([*test["text"]]) for model in (untuned, result.model)], int)
    return {"predicted": predicted, "promised": report.cv_score - report.untuned_cv_score}


def runs_of(path, out, n_rows, n_seeds):
    """The true classes, the (seeds, models, rows) predictions, and each seed's promised gain."""
    corpus = pd.read_csv(path, keep_default_na=False)
    corpus["label"] = corpus["label"].factorize()[0]
    rest, test = train_test_split(corpus, test_size=0.2, random_state=0)
    test, found = test.head(MOST_SCORED), []
    for seed in range(n_seeds):
        file = out / f"{path.name.partition('.')[0]}-{n_rows}-{seed}.npz"
        if not file.exists():
            train = rest.sample(n_rows, random_state=seed)
            np.savez(partial := file.with_suffix(".partial.npz"), **run(train, test, seed))
            partial.replace(file)
        with np.load(file) as stored:
            found.append((stored["predicted"], stored["promised"]))
    return test["label"].to_numpy(), *map(np.array, zip(*found, strict=True))


def macro_f1(truth, predicted):
    """For each (seed, model), in percent, over the classes that are true or predicted."""
    n_classes, n_runs = max(truth.max(), predicted.max()) + 1, predicted[..., 0].size
    cells = predicted.reshape(n_runs, -1) + n_classes * np.arange(n_runs)[:, None]
    claimed, hits = (
        np.bincount(cells.ravel(), weights, n_runs * n_classes).reshape(n_runs, -1)
        for weights in (None, (predicted == truth).ravel())
    )
    sizes = claimed + np.bincount(truth, minlength=n_classes)
    scores = (2 * hits / sizes.clip(min=1)).sum(axis=1) / np.count_nonzero(sizes, axis=1)
    return 100 * scores.reshape(predicted.shape[:2])


def resampled(truth, predicted, random):
    """The (resamples, models) mean scores."""
    means = []
    for _ in range(RESAMPLES):
        seeds, rows = (random.integers(n, size=n) for n in (len(predicted), len(truth)))
        means.append(macro_f1(truth[rows], predicted[..., rows])[seeds].mean(axis=0))
    return np.array(means)


def print_row(name, scores, draws, promised):
    """`scores` are (runs, models), and `draws` their resampled means."""
    untuned, tuned = scores.mean(axis=0)
    low, high = np.quantile(draws[:, 1] - draws[:, 0], [0.025, 0.975])
    gain = f"{tuned - untuned:+.2f} ({low:+.2f} to {high:+.2f})"
    ahead = f"{np.sum(scores[:, 1] > scores[:, 0])} of {len(scores)}"
    cells = name, f"{untuned:.1f}", f"{tuned:.1f}", gain, ahead, f"{100 * promised:+.2f}"
    print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--out", type=Path, default=Path("reproduced/tuning-gain"))
    parser.add_argument("--corpora", nargs="+", default=CORPORA)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--rows", type=int, default=2000)
    given = parser.parse_args()
    given.out.mkdir(parents=True, exist_ok=True)
    print("| Macro F1, % | Untuned | Tuned | Gain | Runs ahead | Gain in the folds |")
    print("|---" * 6 + "|")
    random, rows = np.random.default_rng(0), []
    for name in given.corpora:
        path = given.folder / "corpora" / f"{name}.csv.gz"
        truth, predicted, promised = runs_of(path, given.out, given.rows, given.seeds)
        draws = resampled(truth, predicted, random)
        rows.append((macro_f1(truth, predicted), draws, promised.mean()))
        print_row(name, *rows[-1])
    scores, draws, promised = zip(*rows, strict=True)
    print_row("Mean", np.concatenate(scores), np.mean(draws, axis=0), np.mean(promised))
    worst = min(np.quantile(own[:, 1] - own[:, 0], 0.975) for own in draws)
    untuned, tuned = np.mean(scores, axis=(0, 1))
    is_met = tuned > untuned and worst >= 0
    print(
        f"Ahead on average, and behind on no corpus beyond noise: {'met' if is_met else 'MISSED'}"
    )
