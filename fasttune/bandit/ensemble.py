"""Greedy ensemble selection (Caruana et al., 2004) among the trials that finished every fold."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fasttune.bandit.model import Member, Thresholds, reweighted, tempered
from fasttune.bandit.multilabel import tempered_odds
from fasttune.bandit.risk import LabelRisk, Risk
from fasttune.bandit.space import Setting
from fasttune.tables.labels import indicators

_ROUNDS = 30
_KEPT_PER_ARM = 8
_KEPT_CELLS_PER_ARM = 2**23
_TEMPERATURES = (1, 0.7, 0.5, 0.35, 1.5, 2.5)
_MARGIN_TEMPERATURES = (*_TEMPERATURES, 0.25, 0.17, 0.12, 0.08)  # Margins have no natural scale.
_ROWS_TO_CALIBRATE = 500  # Fewer may hold no error at all, and call for certainty.
_CLASS_WEIGHT_POWERS = (0, 0.25, 0.5, 0.75, 1, 1.5, -0.5, -1)  # of 1 / class share


@dataclass(eq=False)
class Candidate:
    arm: str
    setting: Setting
    risk: float
    proba: np.ndarray  # (validation rows, classes)
    refit_cost: float  # the seconds that a fit on all rows should take
    models: list[Member] = field(default_factory=list)  # from its trial, if they were kept
    is_final: bool = False  # whether those were fitted on all rows
    temperature: float = 1.0
    loss: float = 0.0

    @property
    def cost(self) -> float:
        return 0.0 if self.is_final else self.refit_cost


class Blend(NamedTuple):
    weights: dict[Candidate, float]
    class_weights: np.ndarray
    thresholds: Thresholds | None = None

    def proba(self) -> np.ndarray:
        mean: Any = sum(weight * member.proba for member, weight in self.weights.items())
        return mean if self.thresholds else reweighted(mean, self.class_weights)


class Pool:
    """Each arm's few best candidates.

    Blends are weighed by Brier loss, which on a few hundred rows is far less noisy than a count of
    errors. The user's metric then chooses how far to favour rare classes, and can veto the blend.
    """

    def __init__(self, risk: Risk) -> None:
        self.risk, self.candidates = risk, list[Candidate]()
        self._truth = indicators(risk.y[risk.rows], len(risk.classes)).astype(np.float32)
        self._products: dict[Candidate, dict[Candidate, float]] = {}  # of their residuals

    def losses(self, variants: np.ndarray) -> np.ndarray:
        return np.square(variants - self._truth).sum(axis=(-1, -2)) / len(self._truth)

    def add(self, new: Candidate, has_margins: bool, blends: bool) -> None:
        # A forest's probabilities are too even. Uncalibrated, it would lose on Brier loss to a
        # learner that is less often right.
        if has_margins or (blends and len(self._truth) >= _ROWS_TO_CALIBRATE):
            tried = _MARGIN_TEMPERATURES if has_margins else _TEMPERATURES
            temper = tempered_odds if isinstance(self.risk, LabelRisk) else tempered
            new.temperature = min(tried, key=lambda t: float(self.losses(temper(new.proba, t))))
            new.proba = temper(new.proba, new.temperature)
        new.loss = float(self.losses(new.proba))
        rivals = sorted([*(c for c in self.candidates if c.arm == new.arm), new], key=_by_loss)
        leader = min(rivals, key=_by_risk)
        room = min(_KEPT_PER_ARM, _KEPT_CELLS_PER_ARM // self._truth.size)
        dropped = [candidate for candidate in rivals[room:] if candidate is not leader]
        self.candidates = [c for c in [*self.candidates, new] if c not in dropped]
        self._products = {
            one: {other: self._product(one, other) for other in self.candidates}
            for one in self.candidates
        }

    def _product(self, one: Candidate, other: Candidate) -> float:
        if (known := self._products.get(one, {}).get(other)) is not None:
            return known
        return float(np.vdot(one.proba - self._truth, other.proba - self._truth))

    def usable(self, seconds: float) -> list[Candidate]:
        """Those that have models or can be fitted in this time, by rising risk."""
        return sorted((c for c in self.candidates if c.models or c.cost <= seconds), key=_by_risk)

    def weigh(self, seconds: float) -> dict[Candidate, float]:
        """The best blend whose members can be fitted in this time, heaviest first."""
        usable = self.usable(seconds)
        products = np.array([[self._products[one][other] for other in usable] for one in usable])
        costs = np.array([c.cost if c.cost <= seconds else 0 for c in usable])
        picks, best, lowest = np.zeros(len(usable)), np.zeros(len(usable)), np.inf
        for size in range(1, _ROUNDS + 1 if usable else 0):
            shared = products @ picks
            losses = (picks @ shared + 2 * shared + products.diagonal()) / size**2
            losses[(picks == 0) & (costs > max(seconds - costs[picks > 0].sum(), 0))] = np.inf
            picks[losses.argmin()] += 1
            if losses.min() < lowest * (1 - 1e-4):
                best, lowest = picks / size, losses.min()
        return {usable[i]: float(best[i]) for i in np.argsort(-best, kind="stable") if best[i]}

    def choose(self, seconds: float) -> Blend:
        """`weigh`'s blend, unless the best candidate alone is clearly better under the metric."""
        blend, blend_risks = self.with_class_weights(self.weigh(seconds))
        single, single_risks = self.with_class_weights({self.usable(seconds)[0]: 1.0})
        return single if self._is_clear(blend_risks, single_risks) else blend

    def with_class_weights(self, weights: dict[Candidate, float]) -> tuple[Blend, np.ndarray]:
        """The blend with the class weights or thresholds that suit the metric, and its risks."""
        if isinstance(self.risk, LabelRisk):
            mean: Any = sum(weight * member.proba for member, weight in weights.items())
            thresholds, risks = self.risk.best_thresholds(mean)
            return Blend(weights, np.ones(len(self.risk.classes)), thresholds), risks
        powers = (0,) if self.risk.is_accuracy else _CLASS_WEIGHT_POWERS
        blends = [Blend(weights, self.risk.shares**-power) for power in powers]
        risks = np.hstack([self.risk.by_fold(blend.proba()[None]) for blend in blends])
        best = risks.mean(axis=0).argmin()
        return blends[best], risks[:, best]

    def _is_clear(self, higher: np.ndarray, lower: np.ndarray) -> bool:
        # The best of many trials is flattered by these rows, so a small lead proves nothing.
        leads, guessing = higher - lower, self.risk.of_guessing
        among_folds = 3 * leads.std() / max(len(leads) - 1, 1) ** 0.5
        among_rows = 3 * (abs(higher.mean()) / len(self._truth)) ** 0.5  # as if counting errors
        return bool(leads.mean() > max(among_folds, min(among_rows, 0.05 * guessing)))


def _by_loss(candidate: Candidate) -> float:
    return candidate.loss


def _by_risk(candidate: Candidate) -> tuple[float, float]:
    return round(candidate.risk, 12), candidate.loss
