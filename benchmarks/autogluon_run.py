"""One run of AutoGluon, in its own environment, on the files that bandit_peers.py left in FOLDER.

python benchmarks/autogluon_run.py FOLDER SECONDS SEED
"""

import json
import sys
from importlib import import_module
from pathlib import Path
from time import perf_counter

import pandas as pd
from autogluon.tabular import TabularPredictor

folder, seconds, seed = Path(sys.argv[1]), float(sys.argv[2]), int(sys.argv[3])
# It would import its learners on the clock, and skip a missing one with only a warning.
for learner in ("lightgbm", "catboost", "xgboost", "torch", "fastai.tabular.all"):
    import_module(learner)
train, test = pd.read_parquet(folder / "train"), pd.read_parquet(folder / "test")
start = perf_counter()
predictor = TabularPredictor(
    "label",
    problem_type="binary" if train["label"].nunique() == 2 else "multiclass",
    eval_metric="accuracy",
    path=str(folder / "models"),
    verbosity=0,
    learner_kwargs={"random_state": seed},
).fit(
    train,
    time_limit=seconds,
    num_bag_folds=5,
    num_cpus=1,
    ag_args_ensemble={"fold_fitting_strategy": "sequential_local"},
)
wall = perf_counter() - start
# It skips a learner that crashes, too. A comparison without that learner would flatter us.
failures = predictor.model_failures()
if len(crashes := failures[failures["exc_type"] != "TimeLimitExceeded"] if len(failures) else ()):
    sys.exit(crashes[["model", "exc_type", "exc_str"]].to_string())
found = {"wall": wall, "learners": predictor.model_names()}
(folder / "found").write_text(json.dumps(found | {"labels": predictor.predict(test).tolist()}))
