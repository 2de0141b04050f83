"""The chord bound for one document, to be looked at. `text.bounds` is the real one."""

from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from fasttune import core
from fasttune.experiments.paper.samples import Sample
from fasttune.report.theme import COLORS
from fasttune.text.similarity import damping, share
from fasttune.text.tasks import make_tasks, query


class Examined(NamedTuple):
    """Arrays of shape (related documents, grid points), but for k."""

    k: np.ndarray
    x: np.ndarray
    similarities: np.ndarray
    bounds: np.ndarray
    thresholds: np.ndarray  # each point's t-th highest similarity

    @property
    def survives(self) -> np.ndarray:
        return (self.bounds / self.thresholds).max(axis=1) >= 1 - 1e-12

    @property
    def is_neighbor(self) -> np.ndarray:
        return (self.similarities / self.thresholds).max(axis=1) >= 1


def examine(sample: Sample, row: int, K: np.ndarray, B: np.ndarray, t: int) -> Examined:
    """One validation document against its related documents, leaving out words of negative idf."""
    (task,) = make_tasks(*sample)
    train = task.D_train._replace(idf=task.D_train.idf.clip(min=1e-9))
    rows, A = core.related_and_matched(query(task.D_valid, row), train)
    k, b = (axis.ravel() for axis in np.meshgrid(K, B))
    x = damping(k, b, train.relative_lengths[rows, None])
    f = np.empty_like(x)
    for i, document in enumerate(rows):
        groups = slice(*train.group_starts[document : document + 2])
        f[i] = share(train.group_counts[groups, None], A[groups, None], x[i]).sum(axis=0)
    # f falls as x grows, so its extremes are its values at the two ends.
    ends = 1 / f.max(axis=1, keepdims=True), 1 / f.min(axis=1, keepdims=True)
    along = (x - x.min(axis=1, keepdims=True)) / np.ptp(x, axis=1, keepdims=True)
    chord = ends[0] + along * (ends[1] - ends[0])
    return Examined(k, x, (k + 1) * f, (k + 1) / chord, np.sort((k + 1) * f, axis=0)[-t])


def plot_bound(found: Examined) -> Figure:
    """The chord of the document on which it is loosest, and whom the bound rules out."""
    figure, (left, right) = plt.subplots(1, 2, figsize=(9.5, 3.6))
    loosest = (found.bounds / found.similarities).max(axis=1).argmax()
    order = np.argsort(found.x[loosest])
    x, scale = found.x[loosest, order], found.k[order] + 1
    left.plot(x, scale / found.similarities[loosest, order], ".-", label="1 / f at each grid point")
    left.plot(x, scale / found.bounds[loosest, order], "--", color=".25", label="the chord")
    left.set(title="The document with the loosest bound", xlabel="x", ylabel="1 / f")
    left.legend()
    reach = (found.bounds / found.thresholds).max(axis=1).clip(min=0.03)
    bins = np.geomspace(reach.min(), reach.max() * 1.001, 50)
    right.hist(
        [reach[~found.survives], reach[found.survives]],
        bins,
        stacked=True,
        color=[COLORS["grey"], COLORS["green"]],
        label=["ruled out at every point", "must be scored"],
    )
    right.axvline(1, color=".15", linewidth=1)
    right.set(xscale="log", xlabel="bound ÷ threshold, where that is highest", ylabel="documents")
    right.set_title("All related documents")
    right.xaxis.set_major_formatter("{x:g}")
    right.legend()
    return figure
