"""The bandit's default beside its variants, on the data that the defaults are chosen on.

    python benchmarks/bandit_defaults.py FOLDER [VARIANT]... [--budget 6] [--seeds 1]

FOLDER holds `tables/*.parquet`, `j48/*.arff` and `corpora/*.csv.gz`, and public_tables.py has more.
Neither the talk's ten data sets nor the ten that are set aside are used.
"""

import argparse
from pathlib import Path

import pandas as pd
from joblib import Parallel, delayed
from public_tables import TO_CHOOSE_ON, holdout, public_table
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.tree import DecisionTreeClassifier

from fasttune.experiments.talk import comparison, ours
from fasttune.experiments.talk.isolation import isolated
from fasttune.files.reading import read_table

SMALL = ["diabetes", "glass", "ionosphere", "soybean", "breast-cancer", "vote"]


def tables(folder):
    for path in sorted(folder.glob("tables/*.parquet")):
        frame = pd.read_parquet(path)
        if "class" in frame:
            yield path.stem, frame.drop(columns="class"), frame["class"]
        else:  # A regression table's values are cut into three classes of one size.
            frame = frame.sample(min(len(frame), 8000), random_state=0)
            yield path.stem, frame.drop(columns="target"), pd.qcut(frame["target"], 3)
    for name in TO_CHOOSE_ON:
        yield name, *public_table(name)
    for name in SMALL:
        frame = read_table(folder / "j48" / f"{name}.arff").frame
        yield name, frame.iloc[:, :-1], frame.iloc[:, -1]
    # No table here is large, free of noise and has rare classes, so a tree's answers make one.
    frame = pd.read_parquet(folder / "tables/adult.parquet")
    numbers = frame.select_dtypes("number")
    rules = DecisionTreeClassifier(max_leaf_nodes=24, min_samples_leaf=20, random_state=0)
    yield "adult, by rules", numbers, rules.fit(numbers, frame["class"]).apply(numbers) % 7
    news = pd.read_csv(folder / "corpora/20newsgroups.csv.gz", keep_default_na=False)
    news = news[news["label"].str.contains("hardware")]
    yield "hardware, sparse", CountVectorizer().fit_transform(news["text"]), news["label"]


def run(name, X, labels, seed, budget, variant):
    rows = isolated(ours.search, holdout(X, labels, seed), seed, budget, variant, own_core=True)
    return rows.assign(dataset=name, seed=seed, method=variant)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("variants", nargs="*", help=f"of: {'; '.join(ours.WITHOUT)}")
    parser.add_argument("--budget", type=float, default=6)
    parser.add_argument("--seeds", type=int, default=1)
    given = parser.parse_args()
    rows = Parallel(-1, prefer="threads")(
        delayed(run)(*table, seed, given.budget, variant)
        for table in tables(given.folder)
        for seed in range(given.seeds)
        for variant in ["default", *given.variants]
    )
    runs = comparison.finals(pd.concat(rows))
    print(runs.pivot_table("test_errors", "dataset", "method").to_string())
    print(f"The longest fit took {runs['wall'].max():.2f} s.")
    pairs = {variant: (variant, "default") for variant in given.variants}
    print(comparison.summary(comparison.ratio_table(runs, pairs)).to_string())
