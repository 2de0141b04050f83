"""Figures 1, 2 and 10, drawn from their captions and the text round them."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import ListedColormap, to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch, Patch

from fasttune.report.theme import COLORS, METHOD_COLORS

# A step is a line of text, or a box: its heading, then its steps.
type FlowStep = str | tuple[Any, ...]
_MOVED = ("for k ∈ K", "for t ∈ T", "for (k, b, t)")
_SCORE = "σ ← BM25(d, d′, k, b)"


def grid_control_flow() -> Figure:
    """Figure 1."""
    grid = "for k ∈ K, b ∈ B, t ∈ T"
    inside = (
        ("for d′ ∈ related", ("for k ∈ K, b ∈ B", f"{_SCORE} into Q")),
        ("for k ∈ K, b ∈ B", "top", ("for t ∈ T", "vote into Z")),
    )
    return _side_by_side(grid, inside)


def random_control_flow() -> Figure:
    """Figure 10."""
    each = "for (k, b, t) ∈ Y"
    inside = (("for d′ ∈ related", (each, f"{_SCORE} into Q")), (each, "top, vote into Z"))
    return _side_by_side(each, inside)


def _side_by_side(settings: str, inside: tuple[FlowStep, ...]) -> Figure:
    def apply_knn(*steps: FlowStep) -> FlowStep:
        return (
            "applyKNN",
            ("for d ∈ validation set, in parallel", ("classify", "related", *steps)),
        )

    flows = {
        "Conventional": (
            "tuning",
            (settings, apply_knn(("for d′ ∈ related", _SCORE), "top, vote"), "eval"),
        ),
        "Fast Tuning": ("tuning", apply_knn(*inside), (settings, "eval, from Ω")),
    }
    figure, axes = plt.subplots(1, 2, figsize=(9, 5.4), sharey=True)
    for ax, (method, flow) in zip(axes, flows.items(), strict=True):
        bottom = _draw_step(ax, flow, 0, 0, METHOD_COLORS[method])
        ax.set(title=method, xlim=(-0.02, 1.02), ylim=(bottom + 0.2, -0.3))
        ax.set_axis_off()
    figure.supxlabel("Coloured boxes are the loops over hyperparameters.", fontsize=9)
    return figure


def _draw_step(ax: Any, step: FlowStep, depth: int, top: float, color: str) -> float:
    """Draw a step from `top` downwards, and return where the next one starts."""
    left = 0.035 * depth
    if isinstance(step, str):
        ax.text(left + 0.015, top + 0.45, step, va="center")
        return top + 0.95
    heading, *steps = step
    weight = "normal" if heading.startswith("for ") else "bold"
    ax.text(left + 0.015, top + 0.5, heading, va="center", weight=weight)
    bottom = top + 1
    for inner in steps:
        bottom = _draw_step(ax, inner, depth + 1, bottom, color)
    moved = heading.startswith(_MOVED)
    fill = 0.75 + 0.25 * np.array(to_rgba(color)) if moved else "white"
    box = FancyBboxPatch((left, top), 1 - 1.6 * left, bottom - top + 0.05, "square,pad=0")
    box.set(facecolor=fill, edgecolor=color if moved else ".55", zorder=depth / 10)
    ax.add_patch(box)
    return bottom + 0.3


def z_and_omega(Omega: np.ndarray, K: list, B: list, T: list, classes: Sequence[str]) -> Figure:
    """Figure 2, from a real Ω. Its first document's Z is the first stripe of every cell."""
    colors = ListedColormap(list(COLORS.values())[: len(classes)])
    figure = plt.figure(figsize=(9, 5.2))
    tables = {
        "Z, for one document: a cell holds one category": Omega[..., :1],
        f"Ω, for {Omega.shape[-1]} documents: a cell holds a category for each": Omega,
    }
    for part, (title, table) in zip(
        figure.subfigures(2, squeeze=False).flat, tables.items(), strict=True
    ):
        part.suptitle(title)
        axes = part.subplots(1, len(T), sharey=True, squeeze=False)[0]
        for place, (ax, t) in enumerate(zip(axes, T, strict=True)):
            cells = table[:, :, place].reshape(len(K), -1)
            edges = np.linspace(0, len(B), cells.shape[1] + 1), np.arange(len(K) + 1)
            ax.pcolormesh(*edges, cells, cmap=colors, vmin=-0.5, vmax=len(classes) - 0.5)
            ax.vlines(np.arange(len(B) + 1), 0, len(K), "white", linewidth=5)
            ax.hlines(edges[1], 0, len(B), "white", linewidth=5)
            ax.set_xticks(np.arange(len(B)) + 0.5, B)
            ax.set_yticks(np.arange(len(K)) + 0.5, K)
            ax.set(title=f"t = {t}", xlabel="b")
            ax.grid(False)
        axes[0].set_ylabel("k")
    key = [Patch(color=colors(place), label=name) for place, name in enumerate(classes)]
    figure.legend(handles=key, loc="outside lower center", ncols=len(classes))
    return figure
