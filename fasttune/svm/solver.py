"""Sequential minimal optimisation, as in Chang and Lin (2011), sections 4.1 and 5.

Each step moves the two variables that most violate the conditions of an optimum. The steps, their
ties and their rounding are libsvm's, so the result is too. The loops here have no branches, so they
vectorise: a variable that may not move in some direction gets an infinite offset instead.
"""

from typing import Any, NamedTuple

import numpy as np

from fasttune.compiling import inlined, kernel
from fasttune.svm.kernels import RBF, Kernel, KernelCache, kernel_value, load_row

# The lines of `Variables.state`. A slope is −y times the gradient, which takes the signs out of
# the kernel matrix. A variable's RISE is 0 if y·α may grow and −∞ if not; FALL is 0 or +∞ likewise.
ALPHA, BOUND, SIGN, DIAGONAL, SLOPE, FIRST_SLOPE, SLOPE_OF_BOUNDED, RISE, FALL = range(9)
_LEAST_CURVATURE = 1e-12
_STEPS_BETWEEN_SHRINKING = 1000


class Variables(NamedTuple):
    """Room for one problem's variables. Shrinking moves those that are settled to the end."""

    state: np.ndarray  # (9, variables)
    rows: np.ndarray  # the training row of each
    keys: np.ndarray  # integers that sort as some floats do, since only their maximum vectorises
    pair: np.ndarray  # (2, variables) the kernel values with the two that a step moves

    @classmethod
    def empty(cls, size: int) -> Variables:
        rows, keys = np.empty(size, np.uint32), np.empty(size, np.int64)
        return cls(np.empty((9, size)), rows, keys, np.empty((2, size), np.float32))


class Objective(NamedTuple):
    class_starts: np.ndarray  # (classes + 1,) since the rows are in order of class
    bounds: np.ndarray  # (rows,) C times each row's weight
    targets: np.ndarray  # (rows,) for a regression; otherwise empty
    epsilon: float
    tol: float
    shrinking: bool
    max_iter: int  # -1 for no limit


class Machine(NamedTuple):
    """A model for each pair of classes. A regression has one class, which is paired with itself."""

    weights: np.ndarray  # (classes, rows) a row's y·α against each other class
    offsets: np.ndarray  # (classes, classes) libsvm's rho
    is_final: np.ndarray  # (classes, classes) no α ever reached C, so a larger C changes nothing


@kernel
def fit_machine(
    cache: KernelCache, function: Kernel, objective: Objective, room: Variables, machine: Machine
) -> bool:
    """Solve for each pair that is not final. Returns whether all of them converged."""
    n_classes, converged = len(machine.offsets), True
    for first in range(n_classes):
        for second in range(first + (n_classes > 1), n_classes):
            if machine.is_final[first, second]:
                continue
            size = _set_up(cache, function, objective, room, first, second)
            active, ended, bounded = _solve(cache, function, objective, room, size)
            converged &= ended
            machine.offsets[first, second] = _offset(room.state, active)
            machine.is_final[first, second] = ended and not bounded
            for k in range(size):
                machine.weights[second if room.state[SIGN, k] > 0 else first, room.rows[k]] = 0.0
            for k in range(size):
                sign, alpha = room.state[SIGN, k], room.state[ALPHA, k]
                machine.weights[second if sign > 0 else first, room.rows[k]] += sign * alpha
    return converged


@inlined
def _set_up(
    cache: KernelCache, function: Kernel, goal: Objective, room: Variables, first: int, second: int
) -> int:
    state, size = room.state, 0
    for side in range(2):
        group, sign = (second, -1.0) if side else (first, 1.0)
        for row in range(goal.class_starts[group], goal.class_starts[group + 1]):
            slope = goal.targets[row] - sign * goal.epsilon if len(goal.targets) else sign
            own = kernel_value(function, 0.0 if function.kind == RBF else cache.squares[row])
            room.rows[size], state[SIGN, size], state[BOUND, size] = row, sign, goal.bounds[row]
            state[SLOPE, size] = state[FIRST_SLOPE, size] = slope
            state[DIAGONAL, size], state[SLOPE_OF_BOUNDED, size] = own, 0.0
            _set_alpha(state, size, 0.0)
            size += 1
    return size


@inlined
def _set_alpha(state: np.ndarray, k: int, alpha: float) -> None:
    can_grow, can_shrink, positive = alpha < state[BOUND, k], alpha > 0, state[SIGN, k] > 0
    state[ALPHA, k] = alpha
    state[RISE, k] = 0.0 if (can_grow if positive else can_shrink) else -np.inf
    state[FALL, k] = 0.0 if (can_shrink if positive else can_grow) else np.inf


@inlined
def _solve(
    cache: KernelCache, function: Kernel, goal: Objective, room: Variables, size: int
) -> tuple[int, bool, bool]:
    """How many variables are still active, whether it converged, and whether any α reached C."""
    state, active, steps, bounded, restored = room.state, size, 0, False, False
    countdown, is_rechecking = min(size, _STEPS_BETWEEN_SHRINKING) + 1, False
    while steps != goal.max_iter:
        countdown -= not is_rechecking
        if countdown == 0:
            countdown = min(size, _STEPS_BETWEEN_SHRINKING)
            if goal.shrinking:
                highest, lowest = _extreme_slopes(state, active)
                if not restored and highest - lowest <= goal.tol * 10:
                    _restore(cache, room, active, size)
                    active, restored = size, True
                active = _shrink(room, active, highest, lowest)
        i = _steepest(room, active)
        if cache.slots[room.rows[i]] < 0:
            load_row(cache, function, np.int64(room.rows[i]))
        _gather(cache, room, i, 0, 0, active)
        j = _best_partner(room, active, i, goal.tol)
        if j < 0:
            if is_rechecking:
                return active, True, bounded
            _restore(cache, room, active, size)
            active, is_rechecking, countdown = size, True, 1
            continue
        steps, is_rechecking = steps + 1, False
        if cache.slots[room.rows[j]] < 0:
            load_row(cache, function, np.int64(room.rows[j]))
        _gather(cache, room, j, 1, 0, active)
        old_i, old_j = state[ALPHA, i], state[ALPHA, j]
        new_i, new_j = _step(state, i, j, room.pair[0, j])
        move_i, move_j = state[SIGN, i] * (new_i - old_i), state[SIGN, j] * (new_j - old_j)
        slopes, with_i, with_j = state[SLOPE], room.pair[0], room.pair[1]
        for k in range(active):
            slopes[k] -= with_i[k] * move_i + with_j[k] * move_j
        for side in range(2):
            moved, old, new = (j, old_j, new_j) if side else (i, old_i, new_i)
            _set_alpha(state, moved, new)
            bound = state[BOUND, moved]
            if (old >= bound) != (new >= bound):
                _gather(cache, room, moved, side, active, size)
                change = state[SIGN, moved] * (bound if new >= bound else -bound)
                _subtract(state[SLOPE_OF_BOUNDED, :size], change, room.pair[side, :size])
                bounded = True
    return active, False, bounded


@inlined
def _gather(
    cache: KernelCache, room: Variables, variable: int, side: int, first: int, end: int
) -> None:
    """Put a variable's kernel values with those from `first` to `end` into `room.pair[side]`."""
    values = cache.values[cache.slots[room.rows[variable]]]
    rows, out = room.rows[first:end], room.pair[side, first:end]
    for k in range(len(out)):
        out[k] = values[rows[k]]


@inlined
def _subtract(totals: np.ndarray, factor: float, values: np.ndarray) -> None:
    for k in range(len(totals)):
        totals[k] -= factor * values[k]


@inlined
def _steepest(room: Variables, active: int) -> int:
    slopes, rise, keys = room.state[SLOPE], room.state[RISE], room.keys
    top: Any = -(2**63)
    for k in range(active):
        bits = np.float64(slopes[k] + rise[k]).view(np.int64)
        keys[k] = key = bits ^ ((bits >> 63) & (2**63 - 1))  # Negative floats sort backwards.
        top = max(top, key)
    return _last_place(keys, active, top)


@inlined
def _best_partner(room: Variables, active: int, i: int, tol: float) -> int:
    """The variable with which `i` gains most, or -1 if the solution is within the tolerance."""
    state, keys, with_i = room.state, room.keys, room.pair[0]
    slopes, fall, diagonal = state[SLOPE], state[FALL], state[DIAGONAL]
    highest, own, n_violations = slopes[i] + state[RISE, i], diagonal[i], 0
    top: Any = -1
    for k in range(active):
        gap = highest - (slopes[k] + fall[k])
        gain = gap * gap / _curvature(own, diagonal[k], with_i[k])
        key = np.float64(gain).view(np.int64) if gap > 0 else -1
        keys[k], top = key, max(top, key)
        n_violations += gap >= tol
    return _last_place(keys, active, top) if n_violations else -1


@inlined
def _last_place(keys: np.ndarray, n_keys: int, key: int) -> int:
    place = 0
    for k in range(n_keys):
        place = max(place, k if keys[k] == key else 0)
    return place


@inlined
def _curvature(own: float, other: float, between: float) -> float:
    curvature = own + other - 2.0 * between
    return curvature if curvature > 0 else _LEAST_CURVATURE


@inlined
def _step(state: np.ndarray, i: int, j: int, between: float) -> tuple[float, float]:
    """The best α of both along their line, brought back inside their bounds."""
    old_i, old_j, most_i, most_j = (
        state[ALPHA, i],
        state[ALPHA, j],
        state[BOUND, i],
        state[BOUND, j],
    )
    gap = state[SLOPE, i] - state[SLOPE, j]
    length = gap / _curvature(state[DIAGONAL, i], state[DIAGONAL, j], between)
    a, b = old_i + state[SIGN, i] * length, old_j - state[SIGN, j] * length
    if state[SIGN, i] != state[SIGN, j]:
        lead = old_i - old_j
        if (b if lead > 0 else a) < 0:
            a, b = (lead, 0.0) if lead > 0 else (0.0, -lead)
        if lead > most_i - most_j:
            return (most_i, most_i - lead) if a > most_i else (a, b)
        return (most_j + lead, most_j) if b > most_j else (a, b)
    total = old_i + old_j
    if a > most_i if total > most_i else b < 0:
        a, b = (most_i, total - most_i) if total > most_i else (total, 0.0)
    if b > most_j if total > most_j else a < 0:
        a, b = (total - most_j, most_j) if total > most_j else (0.0, total)
    return a, b


@inlined
def _extreme_slopes(state: np.ndarray, active: int) -> tuple[float, float]:
    """The highest slope of the variables that may rise, and the lowest of those that may fall."""
    highest, lowest = -np.inf, np.inf
    for k in range(active):
        highest = max(highest, state[SLOPE, k] + state[RISE, k])
        lowest = min(lowest, state[SLOPE, k] + state[FALL, k])
    return highest, lowest


@inlined
def _is_settled(state: np.ndarray, k: int, highest: float, lowest: float) -> bool:
    if state[RISE, k]:
        return state[SLOPE, k] > highest
    return state[FALL, k] != 0 and state[SLOPE, k] < lowest


@inlined
def _shrink(room: Variables, active: int, highest: float, lowest: float) -> int:
    """Swap each settled variable with the last unsettled one. Returns how many stay active."""
    state, k = room.state, 0
    while k < active:
        if _is_settled(state, k, highest, lowest):
            active -= 1
            while active > k and _is_settled(state, active, highest, lowest):
                active -= 1
            room.rows[k], room.rows[active] = room.rows[active], room.rows[k]
            for line in range(len(state)):
                state[line, k], state[line, active] = state[line, active], state[line, k]
        k += 1
    return active


@inlined
def _restore(cache: KernelCache, room: Variables, active: int, size: int) -> None:
    """Work out the slopes of the settled variables, which the steps have not kept up."""
    state = room.state
    for k in range(active, size):
        state[SLOPE, k] = state[SLOPE_OF_BOUNDED, k] + state[FIRST_SLOPE, k]
    for k in range(active if active < size else 0):
        if state[RISE, k] == state[FALL, k]:
            _gather(cache, room, k, 0, active, size)
            weight = state[SIGN, k] * state[ALPHA, k]
            _subtract(state[SLOPE, active:size], weight, room.pair[0, active:size])


@inlined
def _offset(state: np.ndarray, active: int) -> float:
    """From the variables that are strictly inside their bounds, if there are any."""
    total, n_free = 0.0, 0
    for k in range(active):
        if state[RISE, k] == state[FALL, k]:
            total, n_free = total - state[SLOPE, k], n_free + 1
    highest, lowest = _extreme_slopes(state, active)
    return total / n_free if n_free else -(highest + lowest) / 2


@kernel
def decide(machine: Machine, class_starts: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    """Add the decision values to (pairs, queries) zeros, from (rows, queries) kernel values."""
    n_classes, pair = len(machine.offsets), 0
    for first in range(n_classes):
        for second in range(first + (n_classes > 1), n_classes):
            for side in range(1 + (n_classes > 1)):
                group, other = (second, first) if side else (first, second)
                for row in range(class_starts[group], class_starts[group + 1]):
                    if machine.weights[other, row]:
                        _subtract(out[pair], -machine.weights[other, row], values[row])
            for query in range(out.shape[1]):
                out[pair, query] -= machine.offsets[first, second]
            pair += 1
