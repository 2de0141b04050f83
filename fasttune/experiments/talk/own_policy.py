"""A researcher's own policy, named as `module:name`."""

import inspect
import pkgutil
from pathlib import Path
from typing import Any, NamedTuple, Self

from fasttune.bandit.play import REWARDS
from fasttune.experiments.talk.replay import POLICIES, Method


class OwnPolicy(NamedTuple):
    """The store counts `file` by its contents, so an edited policy is measured again."""

    name: str
    file: Path

    @classmethod
    def find(cls, name: Any) -> Self | None:
        """From a notebook's parameter `policy`."""
        if name is None:
            return None
        _load(name)
        return cls(name, Path(inspect.getfile(pkgutil.resolve_name(name.partition(":")[0]))))

    def load(self) -> Method:
        return _load(self.name)


def with_own(policy: OwnPolicy | None) -> dict[str, Method]:
    return POLICIES if policy is None else POLICIES | {policy.name: policy.load()}


def _load(name: Any) -> Method:
    """A class is called with no arguments. The attribute `reward` names the policy's reward."""
    if not isinstance(name, str) or ":" not in name:
        raise ValueError(f"policy must be module:name, such as mine:Greedy, not {name!r}.")
    try:
        found = pkgutil.resolve_name(name)
        policy = found() if isinstance(found, type) else found
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise ValueError(f"The policy {name} cannot be loaded: {error}.") from error
    if not callable(getattr(policy, "choose", None)):
        raise ValueError(f"The policy {name} needs a method choose(arms, left, rng).")
    if (reward := getattr(policy, "reward", "best")) not in REWARDS:
        raise ValueError(f"The reward of {name} must be one of {', '.join(REWARDS)}.")
    return policy, reward
