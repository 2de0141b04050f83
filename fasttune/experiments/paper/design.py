"""Table 1 as code: the samples and parameter sets of every experiment, under each profile."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fasttune.experiments.paper import samples
from fasttune.experiments.paper.samples import Corpus, CorpusFile
from fasttune.experiments.parameters import check_count, check_profile
from fasttune.text.tasks import check_sets

KEYS = ["experiment", "documents", "corpus", "x"]  # The columns that name a trial in a table.
NAMES = {
    "bbc": "BBC",
    "bbc-leads": "BBC leads",
    "ag-news": "AG News",
    "news-popularity": "News Popularity",
}
_LENGTHS = {"bbc": 2225, "bbc-leads": 2225, "ag-news": 7600, "news-popularity": 93_239}
_LONG_WORDS = 65  # Between the paper's 20 words for short documents and its 200, on a log scale.
# One size or several, for every data set or by its name. None takes the profile's.
type Sizes = int | Sequence[int] | Mapping[str, int | Sequence[int]] | None
type Values = Sequence[float] | None


def _steps(step: int) -> list[int]:
    return list(range(step, 10 * step + 1, step))


# Under an experiment's number are its sizes for long and for short documents.
_PAPER: dict[str, Any] = {
    "1": (sorted([*_steps(200), 500, 1500]),) * 2,
    "2": ([1000], [5000]),
    "3": ([1000], [1000]),
    "4": (_steps(100), _steps(500)),
    "5": ([], _steps(500)),
} | {"short": "ag-news", "repeats": 5, "sides": _steps(2), "n_seeds": 20}
_QUICK: dict[str, Any] = {
    "1": ([100, 200, 300, 500], [200, 500, 1000, 1500, 2000]),
    "2": ([200], [1000]),
    "3": ([200], [500]),
    "4": ([50, 100, 200], [200, 500, 1000]),
    "5": ([], [250, 500, 1000, 1500]),
} | {"short": "bbc-leads", "repeats": 3, "sides": [2, 6, 10, 14, 20], "n_seeds": 3}
# In full, conventional tuning would take over an hour. Experiment 1, the headline, gets the most.
_TIME_LIMIT, _HEADLINE_LIMIT, _HEADLINE_IN_FULL = 0.6, 8, 1000  # seconds, seconds, documents
_EXPERIMENT_5: dict[str, list] = {
    "K": [i / 10 for i in range(12, 21)],
    "B": [i / 10 for i in range(11)],
    "T": list(range(5, 24, 2)),
}


class PaperTrial(NamedTuple):
    """One line of a table: its experiment, the value that varies, and what to measure."""

    experiment: str
    documents: str  # "long" or "short"
    x: int
    case: dict[str, Any]


def sets(n_k: int = 10, n_b: int = 10, n_t: int = 10) -> dict[str, list]:
    """K, B and T of these sizes. Ten of each are experiment 1's; more cut its ranges finer."""
    return {
        "K": [round(i / n_k, 6) for i in range(n_k)],
        "B": [round(i / n_b, 6) for i in range(n_b)],
        "T": [round(t) for t in np.linspace(1, max(21, n_t + 1), n_t + 1)[1:].tolist()],
    }


def spanning_sets(side: int) -> dict[str, list]:
    """Sets that reach both ends of k in 0..2, b in 0..1 and t in 3..21, whatever their size."""
    K, B, T = (np.linspace(*ends, side).round(6).tolist() for ends in ((0, 2), (0, 1), (3, 21)))
    return {"K": K, "B": B, "T": sorted({round(t) for t in T})}


@dataclass(frozen=True)
class Design:
    """A notebook's parameters of the same names. None takes the profile's value.

    The profile "paper" has the paper's sizes, with AG News in the place of News Popularity.
    "quick" is scaled down and needs only BBC. "talk" differs from "paper" only for the bandit.

    corpus: a file or folder of labelled texts, or a data set's name, to use instead of both. Where
        it is too small for the profile's sizes, they shrink in proportion.
    text, label: the file's columns, where they are not plain.
    time_limit: conventional tuning that would take more seconds than this is timed on a part of
        the settings, and its time is scaled up.
    """

    profile: str = "paper"
    long_documents: str = "bbc"
    short_documents: str | None = None
    seed: int = 0
    threads: int = 2
    repeats: int | None = None
    corpus: str | Path | None = None
    text: str | None = None
    label: str | None = None
    time_limit: float | None = None

    def __post_init__(self) -> None:
        check_profile(self.profile)
        named = [self.long_documents, self._own("short", self.short_documents)]
        if len(NAMES.keys() & named) < 2:
            raise ValueError(
                f"long_documents and short_documents are two of {', '.join(NAMES)}, not {named}. "
                "A file of your own goes in `corpus`."
            )
        check_count("threads", self.threads)
        check_count("seed", self.seed, least=0)
        limit = self.time_limit
        if limit is not None and not (isinstance(limit, int | float) and limit > 0):
            raise ValueError(f"time_limit is a positive number of seconds, not {limit!r}.")

    @cached_property
    def datasets(self) -> dict[str, Corpus]:
        """The corpus for each kind of documents, "long" and "short", that takes part."""
        if self.corpus is None:
            return {"long": self.long_documents, "short": self._own("short", self.short_documents)}
        if str(self.corpus) in NAMES:
            return {"long" if self.corpus == "bbc" else "short": str(self.corpus)}
        path = Path(str(self.corpus)).expanduser().resolve()
        if not path.exists():
            raise ValueError(f"corpus is neither a file ({path}) nor one of {', '.join(NAMES)}.")
        file = CorpusFile(path, *(None if n is None else str(n) for n in (self.text, self.label)))
        words = samples.corpus(file)[0].sum(axis=1)
        if len(words) < 60:
            raise ValueError(
                f"The experiments need 60 labelled texts; {path.name} has {len(words)}."
            )
        if np.median(words) == 0:
            raise ValueError(
                f"Most texts of {path.name} are empty after the paper's preprocessing, which drops "
                "numbers, English stop words and every word that is not ASCII."
            )
        return {"long" if words.mean() >= _LONG_WORDS else "short": file}

    def __str__(self) -> str:
        scale = "scaled down" if self.profile == "quick" else "the paper's sizes by default"
        kinds = [f"{kind.title()} documents: {name_of(d)}" for kind, d in self.datasets.items()]
        if self.corpus is not None:
            kinds.append("The profile's sizes shrink where they do not fit")
        elif self.datasets["short"] != "news-popularity":
            kinds[-1] += ", standing in for News Popularity"
        return f"Profile {self.profile} ({scale}), {self.threads} threads.\n{'. '.join(kinds)}."

    def experiment_1(
        self, sizes: Sizes = None, K: Values = None, B: Values = None, T: Values = None
    ) -> list[PaperTrial]:
        """The size varies."""
        return self._by_size("1", sizes, _given(sets(), K, B, T))

    def experiment_2(self, sizes: Sizes = None, set_sizes: Sizes = None) -> list[PaperTrial]:
        """One of K, B and T varies, and the other two hold ten values."""
        return [
            trial._replace(experiment=part, x=n, case=trial.case | sets(**{varied: n}))
            for part, varied in {"2-1": "n_k", "2-2": "n_b", "2-3": "n_t"}.items()
            for trial, n in self._by_side("2", sizes, set_sizes)
        ]

    def experiment_3(self, sizes: Sizes = None, set_sizes: Sizes = None) -> list[PaperTrial]:
        """K, B and T vary together."""
        sides = self._by_side("3", sizes, set_sizes)
        return [trial._replace(x=n, case=trial.case | sets(n, n, n)) for trial, n in sides]

    def experiment_4(
        self,
        sizes: Sizes = None,
        K: Values = None,
        B: Values = None,
        T: Values = None,
        folds: int = 5,
    ) -> list[PaperTrial]:
        """The size varies, under cross-validation."""
        folds = check_count("folds", folds, least=2)
        return self._by_size("4", sizes, _given(sets(), K, B, T) | {"folds": folds})

    def experiment_5(
        self,
        sizes: Sizes = None,
        K: Values = None,
        B: Values = None,
        T: Values = None,
        first_t: int | None = None,
    ) -> list[PaperTrial]:
        """The size varies, and two-step tuning takes part."""
        grid = _given(_EXPERIMENT_5, K, B, T)
        first_t = grid["T"][0] if first_t is None else check_count("first_t", first_t)
        return self._by_size("5", sizes, grid | {"first_t": first_t})

    def spanning_grids(self, sizes: Sizes = None, set_sizes: Sizes = None) -> list[PaperTrial]:
        """Experiment 3's samples, with grids that reach both ends of each range."""
        sides = _several("set_sizes", self._few(set_sizes, [2, 4, 6], [8, 10]), least=2)
        if sides[-1] > 19:
            raise ValueError("set_sizes go up to 19 here, since t runs from 3 to 21.")
        return [
            trial._replace(experiment="grid", x=n**3, case=trial.case | spanning_sets(n))
            for trial, n in self._by_side("3", sizes, sides)
        ]

    def random_searches(self, sizes: Sizes = None, set_sizes: Sizes = None) -> list[PaperTrial]:
        """As many random settings as each of `spanning_grids` has, from the same ranges."""
        ranges = spanning_sets(2) | {"T": list(range(3, 22))}
        return [
            trial._replace(experiment="random", case=case | ranges | {"n_settings": trial.x})
            for trial in self.spanning_grids(sizes, set_sizes)
            for case in [{name: value for name, value in trial.case.items() if name != "folds"}]
        ]

    def memory_grids(self, sizes: Sizes = None, set_sizes: Sizes = None) -> list[PaperTrial]:
        """Fewer of experiment 3's grids, since tracing the memory is slow."""
        return self.experiment_3(sizes, self._few(set_sizes, [2, 6, 10], [14]))

    def resampled(
        self,
        trials: list[PaperTrial],
        n_seeds: int | None = None,
        held_out: int | None = None,
        parts: int = 6,
    ) -> list[PaperTrial]:
        """The trials whose sample fits into one of `parts` disjoint parts of its corpus.

        A fifth of a part, or `held_out` documents, must be left over. If none of a corpus's sizes
        fits, its smallest shrinks until it does. `n_seeds` counts the samples within each part.
        """
        seeds = range(self.seed, self.seed + check_count("n_seeds", self._own("n_seeds", n_seeds)))
        parts, fitting = check_count("parts", parts, least=2), []
        for dataset, own in groupby(trials, lambda trial: trial.case["dataset"]):
            room, every = _length(dataset) // parts, list(own)
            most = room - (room // 5 if held_out is None else check_count("held_out", held_out))
            if most < 8:
                raise ValueError(
                    f"{parts} parts of {name_of(dataset)} hold {room:,} documents each, which is "
                    "too few to tune on. Lower `parts` or `held_out`."
                )
            for trial in every:
                if trial.case["size"] <= max(most, every[0].case["size"]):
                    size = min(trial.case["size"], most)
                    more = {"size": size, "held_out": held_out or room - size, "parts": parts}
                    x = size if trial.experiment == "5" else trial.x
                    fitting.append(
                        trial._replace(x=x, case=trial.case | more | {"seeds": [*seeds]})
                    )
        return fitting

    def _own(self, name: str, given: Any = None) -> Any:
        return (_QUICK if self.profile == "quick" else _PAPER)[name] if given is None else given

    def _few(self, given: Sizes, quick: list[int], more: list[int]) -> Sizes:
        return given if given is not None else quick if self.profile == "quick" else quick + more

    def _by_size(self, experiment: str, sizes: Any, case: dict[str, Any]) -> list[PaperTrial]:
        defaults = dict(zip(("long", "short"), self._own(experiment), strict=True))
        used = {kind: dataset for kind, dataset in self.datasets.items() if defaults[kind]}
        used = used or {"short": self.datasets["long"]}  # Experiment 5, on a user's long texts.
        own = sizes if isinstance(sizes, Mapping) else dict.fromkeys(used.values(), sizes)
        if unknown := own.keys() - set(used.values()):
            raise ValueError(f"sizes names {', '.join(unknown)}, which takes no part in this run.")
        common = {"folds": 1, "seed": self.seed, "threads": self.threads}
        common["repeats"] = check_count("repeats", self._own("repeats", self.repeats))
        return [
            PaperTrial(
                experiment, kind, size, common | case | self._sample(experiment, dataset, size)
            )
            for kind, dataset in used.items()
            for size in _sizes(dataset, own.get(dataset), defaults[kind], case.get("folds", 1))
        ]

    def _sample(self, experiment: str, dataset: Corpus, size: int) -> dict[str, Any]:
        limit = self.time_limit or (_HEADLINE_LIMIT if experiment == "1" else _TIME_LIMIT)
        in_full = experiment == "1" and size <= _HEADLINE_IN_FULL and self.time_limit is None
        return {"dataset": dataset, "size": size} | ({} if in_full else {"time_limit": limit})

    def _by_side(
        self, experiment: str, sizes: Sizes, sides: Sizes
    ) -> Iterable[tuple[PaperTrial, int]]:
        trials = self._by_size(experiment, sizes, {})
        if len(trials) > len(self.datasets):
            raise ValueError("This experiment takes one size for each data set.")
        return product(trials, _several("set_sizes", self._own("sides", sides)))


def name_of(dataset: Corpus) -> str:
    """What tables and figures call a corpus."""
    return dataset.path.name if isinstance(dataset, CorpusFile) else NAMES[dataset]


def _length(dataset: Corpus) -> int:
    """Known without reading a named data set, which stored rows do not need."""
    return _LENGTHS[dataset] if isinstance(dataset, str) else len(samples.corpus(dataset)[1])


def _sizes(dataset: Corpus, given: Sizes, default: list[int], folds: int) -> list[int]:
    length, least = _length(dataset), max(5, folds)
    if given is None:
        shrunk = (size * length // max(length, *default) for size in default)
        given = [max(size, least) for size in shrunk]
    sizes = _several("sizes", given, least)
    if sizes[-1] > length:
        raise ValueError(
            f"sizes asks for {sizes[-1]:,} documents; {name_of(dataset)} has {length:,}."
        )
    return sizes


def _given(default: dict[str, list], K: Values, B: Values, T: Values) -> dict[str, Any]:
    given = {"K": K, "B": B, "T": T}
    grid = default | {name: _listed(name, v) for name, v in given.items() if v is not None}
    check_sets(**grid)
    K, B, T = (list(dict.fromkeys(values)) for values in grid.values())
    return {"K": [float(k) for k in K], "B": [float(b) for b in B], "T": [int(t) for t in T]}


def _listed(name: str, values: Any) -> list:
    if isinstance(values, str):
        raise ValueError(f"{name} is the text {values!r}. papermill takes a list with -y, not -p.")
    if not np.size(values):
        raise ValueError(f"{name} is empty.")
    return np.atleast_1d(values).tolist()


def _several(name: str, values: Any, least: int = 1) -> list[int]:
    return sorted({check_count(name, value, least) for value in _listed(name, values)})
