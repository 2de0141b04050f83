"""An arm: a learner, the space of its settings, and the form in which it gets the table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sklearn.base import clone

from fasttune.bandit.space import Declaration, Setting


@dataclass
class Arm:
    """`space` is declared as for `RandomizedSearchCV`, and `first` are tried before all others.

    `preparation` is one of `PREPARATIONS`. A space may also search it, under that name.
    """

    learner: Any
    space: Declaration
    preparation: str = "scaled"
    first: Sequence[Setting] = ()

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
