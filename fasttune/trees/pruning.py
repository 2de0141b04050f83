"""Breiman's cost-complexity pruning, with scikit-learn's sums and its choice among equal links."""

from typing import Any

import numpy as np

from fasttune.compiling import compact


@compact
def weigh_links(tree: Any, n_nodes: int) -> None:
    for place in range(n_nodes):
        index = tree.order[place]
        link = tree.links[index]
        cost = tree.sums[index * tree.n_sums] * tree.nodes[index].impurity / tree.sums[0]
        link.as_leaf, link.as_branch, link.n_leaves = cost, 0.0, 0
        while index >= 0 and tree.left[tree.order[place]] == 0:
            tree.links[index].as_branch += cost
            tree.links[index].n_leaves += 1
            index = tree.nodes[index].parent
    for index in range(n_nodes - 1, -1, -1):
        _find_weakest(tree, index)


@compact
def prune(tree: Any, alpha: float) -> None:
    """Cut the weakest links, up to `alpha`. A larger alpha can carry on from here."""
    while tree.left[0] and tree.links[0].alpha <= alpha:
        index = tree.links[0].weakest
        link = tree.links[index]
        rise, n_lost = link.as_leaf - link.as_branch, link.n_leaves - 1
        tree.left[index] = 0
        while index >= 0:
            tree.links[index].as_branch += rise
            tree.links[index].n_leaves -= n_lost
            _find_weakest(tree, index)
            index = tree.nodes[index].parent


@compact
def _find_weakest(tree: Any, index: int) -> None:
    """Each branch knows its weakest link, so a cut costs one walk to the root, not a search."""
    link = tree.links[index]
    link.alpha, link.weakest = np.inf, index
    if tree.left[index]:
        link.alpha = (link.as_leaf - link.as_branch) / (link.n_leaves - 1)
        for child in range(tree.left[index], tree.left[index] + 2):
            if tree.links[child].alpha < link.alpha:
                link.alpha, link.weakest = tree.links[child].alpha, tree.links[child].weakest
