"""Few objects in the place of many, since skops writes, audits and builds each one by itself."""

import copy
import json
import pickle
from typing import Any

import numpy as np
from sklearn.tree import BaseDecisionTree

from fasttune.persistence.arrays import narrowed
from fasttune.persistence.checks import require, within
from fasttune.persistence.foreign_checks import objects_in

_OWN = "tree_", "random_state"  # All else is the same in each tree of an ensemble.


def packed(model: Any) -> Any:
    """A copy in which each vocabulary is one string, and each ensemble's trees a few arrays."""
    replacements: dict[int, Any] = {}
    for part in objects_in(model):
        state = getattr(part, "__dict__", {})
        words, trees = state.get("vocabulary_"), state.get("estimators_")
        if isinstance(words, dict | list) and all(isinstance(word, str) for word in words):
            replacements[id(words)] = json.dumps(words, default=int)
        if isinstance(trees, list | np.ndarray) and (joined := _joined(trees)):
            replacements[id(trees)] = joined
    return copy.deepcopy(model, replacements) if replacements else model


def unpack(part: Any) -> None:
    """Undo `packed` in one object."""
    state = getattr(part, "__dict__", {})
    if isinstance(state.get("vocabulary_"), str):
        state["vocabulary_"] = json.loads(state["vocabulary_"])
    if isinstance(state.get("estimators_"), dict):
        state["estimators_"] = _parted(**state["estimators_"])


def _joined(ensemble: list[Any] | np.ndarray) -> dict[str, Any] | None:
    """None unless these are trees that differ in nothing but their nodes and their seeds."""
    trees = ensemble if isinstance(ensemble, list) else ensemble.ravel().tolist()
    if len(trees) < 2 or not all(isinstance(tree, BaseDecisionTree) for tree in trees):
        return None
    first, seeds = trees[0], [tree.random_state for tree in trees]
    has_seeds = all(type(seed) is int for seed in seeds)
    if not has_seeds and any(seed is not seeds[0] for seed in seeds):
        return None
    shared = _shared_state(first)
    if any(type(tree) is not type(first) or _shared_state(tree) != shared for tree in trees):
        return None
    states = [tree.tree_.__getstate__() for tree in trees]
    return {
        "first": first,
        "shape": None if isinstance(ensemble, list) else ensemble.shape,
        "seeds": np.array(seeds) if has_seeds else None,
        "sizes": np.array([state["node_count"] for state in states]),
        "depths": np.array([state["max_depth"] for state in states]),
        "fields": {
            name: narrowed(np.concatenate([state["nodes"][name] for state in states]))
            for name in states[0]["nodes"].dtype.names
        },
        "values": np.concatenate([state["values"] for state in states]),
    }


def _shared_state(tree: Any) -> bytes:
    """It is only compared, and never read back."""
    state = {name: value for name, value in vars(tree).items() if name not in _OWN}
    return pickle.dumps((state, tree.tree_.__reduce__()[1]))


def _parted(
    first: Any, shape: Any, seeds: Any, sizes: Any, depths: Any, fields: Any, values: Any
) -> Any:
    require(within(sizes, 1, len(values) + 1) and sizes.sum() == len(values), "a tree's size is")
    kind, arguments, state = first.tree_.__reduce__()
    trees, ends = [], np.cumsum(sizes)
    for number, (size, end, depth) in enumerate(zip(sizes, ends, depths, strict=True)):
        tree = object.__new__(type(first))
        vars(tree).update(vars(first), tree_=kind(*arguments))
        nodes = np.zeros(size, state["nodes"].dtype)
        for name, field in fields.items():
            nodes[name] = field[end - size : end]
        arrays = {"nodes": nodes, "values": values[end - size : end]}
        tree.tree_.__setstate__(arrays | {"node_count": size, "max_depth": depth})
        if seeds is not None:
            tree.random_state = int(seeds[number])
        trees.append(tree)
    return trees if shape is None else np.fromiter(trees, object).reshape(shape)
