"""The 95% interval of a mean of independent values, by Student's t."""

from typing import Any

from scipy.special import stdtrit


def margin(values: Any) -> Any:
    """Half its width, for a Series or for each of its groups. A single value has none."""
    return values.sem() * stdtrit(values.count() - 1, 0.975)


def mean_interval(values: Any) -> tuple[Any, Any, Any]:
    """The mean, and the two ends."""
    mean, half = values.mean(), margin(values)
    return mean, mean - half, mean + half
