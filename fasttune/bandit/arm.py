"""An arm: a learner, the space of its settings, and the form in which it gets the table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid

from fasttune.bandit.space import Declaration, Setting, Space
from fasttune.tables.encoders import PREPARATIONS


@dataclass
class Arm:
    """`space` is declared as for `RandomizedSearchCV`, and `first` are tried before all others.

    `preparation` is one of `PREPARATIONS`. A space may also search it, under that name.
    `swept` is a grid that every trial covers whole, in one pass if the learner has a sweep.
    `out_of_bag` scores a forest by one fit on all rows, where no rows are tied together.
    `trial_share` is the share of the budget after which a trial is cut short.
    """

    learner: Any
    space: Declaration
    preparation: str = "scaled"
    first: Sequence[Setting] = ()
    swept: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    out_of_bag: bool = False
    trial_share: float = 0.25

    def variants(self) -> list[Setting]:
        return list(ParameterGrid(dict(self.swept)))

    def preparation_at(self, setting: Setting) -> str:
        return setting.get("preparation", self.preparation)

    def preparations(self) -> set[str]:
        """Every preparation that a trial may ask for."""
        branches = Space(self.space).branches
        return {self.preparation}.union(*(branch.get("preparation", ()) for branch in branches))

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


def as_arm(name: str, given: Any) -> Arm:
    """A user's arm, checked before any trial."""
    arm = Arm(*given) if isinstance(given, tuple | list) and len(given) == 2 else given
    if not isinstance(arm, Arm) or not hasattr(arm.learner, "get_params"):
        raise ValueError(f"The arm {name!r} must be a pair of a learner and a space, or an Arm.")
    if not arm.preparations() <= PREPARATIONS.keys():
        raise ValueError(f"The arm {name!r} needs a preparation from {', '.join(PREPARATIONS)}.")
    space = Space(arm.space)
    for point in space.sample(4 * len(space.branches), np.random.default_rng(0)):
        arm.learner_at(space.decode(point) | arm.variants()[0], 0)  # Names a misspelt parameter.
    return arm
