"""Table 1 as code: the samples and parameter sets of every experiment, under each profile."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from fasttune.experiments import PROFILES
from fasttune.text.tasks import check_sets

KEYS = ["experiment", "documents", "corpus", "x"]  # The columns that name a trial in a table.
NAMES = {
    "bbc": "BBC",
    "bbc-leads": "BBC leads",
    "ag-news": "AG News",
    "news-popularity": "News Popularity",
}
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
} | {"short": "ag-news", "repeats": 5, "sides": _steps(2), "n_seeds": 40, "held_out": 1200}
_QUICK: dict[str, Any] = {
    "1": ([200, 500, 1000, 1500, 2000],) * 2,
    "2": ([500], [2000]),
    "3": ([500], [500]),
    "4": ([100, 300, 500], [500, 1000, 2000]),
    "5": ([], [500, 1000, 1500]),
} | {"short": "bbc-leads", "repeats": 3, "sides": [2, 6, 10, 14, 20], "n_seeds": 5, "held_out": 700}
_EXPERIMENT_5: dict[str, list] = {
    "K": [i / 10 for i in range(12, 21)],
    "B": [i / 10 for i in range(11)],
    "T": list(range(5, 24, 2)),
}


class Trial(NamedTuple):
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
    """

    profile: str = "paper"
    long_documents: str = "bbc"
    short_documents: str | None = None
    seed: int = 0
    threads: int = 2
    repeats: int | None = None

    def __post_init__(self) -> None:
        if self.profile not in PROFILES:
            raise ValueError(f"profile must be one of {', '.join(PROFILES)}, not {self.profile!r}.")
        if unknown := set(self.datasets.values()) - NAMES.keys():
            raise ValueError(f"{unknown.pop()!r} is not one of the corpora {', '.join(NAMES)}.")
        _whole("threads", self.threads)
        _whole("seed", self.seed, least=0)

    @property
    def datasets(self) -> dict[str, str]:
        return {"long": self.long_documents, "short": self._own("short", self.short_documents)}

    def __str__(self) -> str:
        long, short = (NAMES[dataset] for dataset in self.datasets.values())
        stand_in = "" if short == "News Popularity" else ", standing in for News Popularity"
        scale = "scaled down" if self.profile == "quick" else "the paper's sizes by default"
        return (
            f"Profile {self.profile} ({scale}), {self.threads} threads.\n"
            f"Long documents: {long}. Short documents: {short}{stand_in}."
        )

    def experiment_1(
        self, sizes: Sizes = None, K: Values = None, B: Values = None, T: Values = None
    ) -> list[Trial]:
        """The size varies."""
        return self._by_size("1", sizes, _given(sets(), K, B, T))

    def experiment_2(self, sizes: Sizes = None, set_sizes: Sizes = None) -> list[Trial]:
        """One of K, B and T varies, and the other two hold ten values."""
        return [
            trial._replace(experiment=part, x=n, case=trial.case | sets(**{varied: n}))
            for part, varied in {"2-1": "n_k", "2-2": "n_b", "2-3": "n_t"}.items()
            for trial, n in self._by_side("2", sizes, set_sizes)
        ]

    def experiment_3(self, sizes: Sizes = None, set_sizes: Sizes = None) -> list[Trial]:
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
    ) -> list[Trial]:
        """The size varies, under cross-validation."""
        folds = _whole("folds", folds, least=2)
        return self._by_size("4", sizes, _given(sets(), K, B, T) | {"folds": folds})

    def experiment_5(
        self,
        sizes: Sizes = None,
        K: Values = None,
        B: Values = None,
        T: Values = None,
        first_t: int | None = None,
    ) -> list[Trial]:
        """The size varies, and two-step tuning takes part."""
        grid = _given(_EXPERIMENT_5, K, B, T)
        first_t = grid["T"][0] if first_t is None else _whole("first_t", first_t)
        return self._by_size("5", sizes, grid | {"first_t": first_t})

    def spanning_grids(self, sizes: Sizes = None, set_sizes: Sizes = None) -> list[Trial]:
        """Experiment 3's samples, with grids that reach both ends of each range."""
        sides = _several("set_sizes", self._few(set_sizes, [2, 4, 6], [8, 10]), least=2)
        return [
            trial._replace(experiment="grid", x=n**3, case=trial.case | spanning_sets(n))
            for trial, n in self._by_side("3", sizes, sides)
        ]

    def random_searches(self, sizes: Sizes = None, set_sizes: Sizes = None) -> list[Trial]:
        """As many random settings as each of `spanning_grids` has, from the same ranges."""
        ranges = spanning_sets(2) | {"T": list(range(3, 22))}
        return [
            trial._replace(experiment="random", case=case | ranges | {"n_settings": trial.x})
            for trial in self.spanning_grids(sizes, set_sizes)
            for case in [{name: value for name, value in trial.case.items() if name != "folds"}]
        ]

    def memory_grids(self, sizes: Sizes = None, set_sizes: Sizes = None) -> list[Trial]:
        """Fewer of experiment 3's grids, since tracing the memory is slow."""
        return self.experiment_3(sizes, self._few(set_sizes, [2, 6, 10], [20]))

    def resampled(
        self, trials: list[Trial], n_seeds: int | None = None, held_out: int | None = None
    ) -> list[Trial]:
        """The same trials on several samples, each with further documents held out."""
        seeds = range(self.seed, self.seed + _whole("n_seeds", self._own("n_seeds", n_seeds), 2))
        more = {"seeds": [*seeds], "held_out": _whole("held_out", self._own("held_out", held_out))}
        return [trial._replace(case=trial.case | more) for trial in trials]

    def _own(self, name: str, given: Any = None) -> Any:
        return (_QUICK if self.profile == "quick" else _PAPER)[name] if given is None else given

    def _few(self, given: Sizes, quick: list[int], more: list[int]) -> Sizes:
        return given if given is not None else quick if self.profile == "quick" else quick + more

    def _by_size(self, experiment: str, sizes: Sizes, case: dict[str, Any]) -> list[Trial]:
        defaults = zip(self.datasets.items(), self._own(experiment), strict=True)
        used = {documents: (dataset, own) for (documents, dataset), own in defaults if own}
        known = [dataset for dataset, _ in used.values()]
        if not isinstance(sizes, Mapping):
            sizes = {} if sizes is None else dict.fromkeys(known, sizes)
        if unknown := sizes.keys() - set(known):
            raise ValueError(f"sizes names {', '.join(unknown)}, but this runs on {known}.")
        repeats = _whole("repeats", self._own("repeats", self.repeats))
        case = {"folds": 1, "seed": self.seed, "threads": self.threads, "repeats": repeats} | case
        return [
            Trial(experiment, documents, size, {"dataset": dataset, "size": size} | case)
            for documents, (dataset, own) in used.items()
            for size in _several("sizes", sizes.get(dataset, own))
        ]

    def _by_side(self, experiment: str, sizes: Sizes, sides: Sizes) -> Iterable[tuple[Trial, int]]:
        trials = self._by_size(experiment, sizes, {})
        if len(trials) > len(self.datasets):
            raise ValueError("This experiment takes one size for each data set.")
        return product(trials, _several("set_sizes", self._own("sides", sides)))


def _given(default: dict[str, list], K: Values, B: Values, T: Values) -> dict[str, Any]:
    given = {"K": K, "B": B, "T": T}
    grid = default | {name: _listed(name, v) for name, v in given.items() if v is not None}
    check_sets(**grid)
    K, B, T = (list(dict.fromkeys(values)) for values in grid.values())
    return {"K": [float(k) for k in K], "B": [float(b) for b in B], "T": [int(t) for t in T]}


def _listed(name: str, values: Any) -> list:
    if isinstance(values, str):
        raise ValueError(f"{name} is the text {values!r}. Give papermill a list with -y, not -p.")
    return np.atleast_1d(values).tolist()


def _several(name: str, values: Any, least: int = 1) -> list[int]:
    return sorted({_whole(name, value, least) for value in _listed(name, values)})


def _whole(name: str, value: Any, least: int = 1) -> int:
    if not isinstance(value, int) or value < least:
        raise ValueError(f"{name} takes whole numbers of at least {least}, not {value!r}.")
    return value
