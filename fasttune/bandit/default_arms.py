"""Which arms a search gets: the default ones for its data, the talk's, or a user's."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from fasttune.bandit.arm import Arm, as_arm
from fasttune.bandit.folds import TrainingRows
from fasttune.bandit.table_arms import table_arms
from fasttune.bandit.talk_arms import talk_arms
from fasttune.bandit.text_arms import arms_for_text_beside_columns, text_arms


def choose_arms(
    given: Any, data: TrainingRows, seconds: float, has_encoder: bool = False
) -> dict[str, Arm]:
    """The arms that `BanditSearchCV`'s argument `arms` stands for."""
    if given is None and data.columns.is_text:
        arms = text_arms(len(data.y), has_encoder)
    elif given is None:
        arms = table_arms(data, seconds)
        if data.columns.has_text:
            arms |= arms_for_text_beside_columns(has_encoder)
    elif given == "talk":
        arms = talk_arms()
    elif isinstance(given, Mapping) and given:
        arms = {name: as_arm(name, arm) for name, arm in given.items()}
    else:
        raise ValueError(f"arms must be None, 'talk' or a dict of arms, not {given!r}.")
    if data.allows_out_of_bag:
        return arms
    return {name: replace(arm, out_of_bag=False) for name, arm in arms.items()}
