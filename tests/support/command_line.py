"""What the tests of the command line share: made-up tickets, and a way to run a command."""

import csv
import io
import json
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

import numpy as np
import pandas as pd

from fasttune.cli import main

SMALL_GRID = [
    *("--k1", "0.5,1.2", "--b", "0,0.75", "--neighbors", "1,5", "--power", "1", "--repeats", "1"),
    *("--analyzer", "word", "--ngrams", "1", "--focus", "0", "--variant", "bm25"),
]
TOPICS = {
    "billing": "invoice charge refund card payment price receipt overdue café",
    "login": "password account locked reset email code access username",
    "shipping": "parcel late courier address tracking damaged delivery box",
}


class Done(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def table(self):
        assert self.status == 0, self.err
        return pd.read_csv(io.StringIO(self.out), dtype=str, keep_default_na=False)


def fasttune(*arguments):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as exit:
            status = exit.code
    return Done(status, out.getvalue(), err.getvalue())


def tune(data, out, *options):
    return fasttune("tune", data, "--out", out, "--json", *SMALL_GRID, *options)


def assert_refused(done, *words):
    assert done.status not in (0, None) and done.out == ""
    assert 1 <= len(done.err.splitlines()) <= 2 and "Traceback" not in done.err, done.err
    assert all(word in done.err for word in words), done.err


def tickets(n_rows=150, seed=0):
    """Texts that mostly keep to their topic's words, with commas, quotes and line breaks."""
    rng, every = np.random.default_rng(seed), " ".join(TOPICS.values()).split()
    labels = [list(TOPICS)[row % 3] for row in range(n_rows)]
    texts = [
        '{} {}, "{}"\n{} {} {}'.format(*rng.choice(TOPICS[label].split(), 2), *rng.choice(every, 4))
        for label in labels
    ]
    return pd.DataFrame({"text": texts, "label": labels})


def tagged_tickets(n_rows=150, seed=0):
    """Texts on one topic or two, whose labels are joined by a bar."""
    rng = np.random.default_rng(seed)
    sets = [sorted({*rng.choice(list(TOPICS), 2).tolist()}) for _ in range(n_rows)]
    words = ([rng.choice(TOPICS[topic].split(), 4) for topic in topics] for topics in sets)
    texts = [" ".join(np.ravel(own)) for own in words]
    return pd.DataFrame({"text": texts, "labels": [*map("|".join, sets)]})


def save_csv(frame, path, **options):
    frame.to_csv(path, **({"index": False, "quoting": csv.QUOTE_MINIMAL} | options))
    return path
