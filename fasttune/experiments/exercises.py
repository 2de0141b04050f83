"""Checks of the notebooks' exercises, which say what is wrong and never stop a notebook."""

import reprlib
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from math import isclose
from numbers import Real
from typing import Any

import numpy as np

RIGHT, UNSOLVED = "Right.", "Not solved yet: complete the cell above, run it, and check again."


class WrongAnswer(Exception):
    """Its message tells the student what is wrong."""


@contextmanager
def checking() -> Iterator[None]:
    """Print whether the expectations in the block hold, or the first thing that is wrong."""
    try:
        yield
    except NotImplementedError:
        print(UNSOLVED)
    except WrongAnswer as wrong:
        print(f"Not yet. {wrong}")
    except Exception as error:
        line = traceback.extract_tb(error.__traceback__)[-1].line
        print(f"Not yet. The line `{line}` raised {type(error).__name__}: {error}")
    else:
        print(RIGHT)


def expect(given: Any, wanted: Any, what: str, hint: str = "") -> None:
    """`given` must equal `wanted`, with numbers to six digits. `what` names it in the message."""
    if given is ...:
        raise NotImplementedError
    if difference := _difference(given, wanted):
        raise WrongAnswer(f"{what}{difference}. {hint}".strip())


def expect_that(holds: object, otherwise: str) -> None:
    if not holds:
        raise WrongAnswer(otherwise)


def _difference(given: Any, wanted: Any) -> str:
    """The first place where they differ, as the rest of a sentence. It is empty if they agree."""
    given, wanted = (
        value.tolist() if isinstance(value, np.ndarray | np.generic) else value
        for value in (given, wanted)
    )
    if isinstance(wanted, Mapping) and isinstance(given, Mapping):
        if missing := [key for key in wanted if key not in given]:
            return f" lacks the key {missing[0]!r}"
        if extra := [key for key in given if key not in wanted]:
            return f" should not have the key {extra[0]!r}"
        keys: Any = wanted
    elif isinstance(wanted, list | tuple) and isinstance(given, list | tuple):
        if len(given) != len(wanted):
            return f" should have {len(wanted)} items, but has {len(given)}"
        keys = range(len(wanted))
    else:
        if isinstance(wanted, Real) and isinstance(given, Real):
            same = isclose(given, wanted, rel_tol=1e-6, abs_tol=1e-9)
        else:
            same = (given == wanted) is True
        return "" if same else f" should be {reprlib.repr(wanted)}, but is {reprlib.repr(given)}"
    found = ((key, _difference(given[key], wanted[key])) for key in keys)
    return next((f"[{key!r}]{difference}" for key, difference in found if difference), "")
