"""An arm: a learner, the space of its settings, and the form in which it gets the table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sklearn.base import clone
from sklearn.model_selection import ParameterGrid

from fasttune.bandit.space import Declaration, Setting


@dataclass
class Arm:
    """`space` is declared as for `RandomizedSearchCV`, and `first` are tried before all others.

    `preparation` is one of `PREPARATIONS`. A space may also search it, under that name.
    `swept` is a grid that every trial covers whole, in one pass if the learner has a sweep.
    `out_of_bag` scores a forest by one fit on all rows, where no rows are tied together.
    """

    learner: Any
    space: Declaration
    preparation: str = "scaled"
    first: Sequence[Setting] = ()
    swept: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    out_of_bag: bool = False

    def variants(self) -> list[Setting]:
        return list(ParameterGrid(dict(self.swept)))

    def preparation_at(self, setting: Setting) -> str:
        return setting.get("preparation", self.preparation)

    def learner_at(self, setting: Setting, seed: int) -> Any:
        """An unfitted learner. Every `random_state` that was left open becomes `seed`."""
        chosen = {name: value for name, value in setting.items() if name != "preparation"}
        learner = clone(self.learner).set_params(**clone(chosen, safe=False))
        unseeded = [
            name
            for name, value in learner.get_params().items()
            if name.rpartition("__")[2] == "random_state" and value is None
        ]
        return learner.set_params(**dict.fromkeys(unseeded, seed))
