"""What the loop needs of a loss. Scores are [scores, rows]: one a row, or one for each of three or more classes."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from jaxtree.boost import formulas, passes
from jaxtree.boost.passes import Formula
from jaxtree.ensemble import Link
from jaxtree.split.objectives import UNIT_HESSIAN_BITS

# Of a leaf, where a score is a logarithm. A Newton step trusts a parabola that holds only nearby, and in a leaf of
# rare positives it overshoots by thousands, from which later rounds do not recover.
LARGEST_LOG_VALUE = 2.0
CLASS_HESSIAN_BITS = 15  # which leave as many for a gradient


class Operands(NamedTuple):
    """What a loss's `derivatives` take, for one of its scores."""

    first: np.ndarray
    second: np.ndarray
    parameter: float


class Loss(ABC):
    """It is hashable, and holds no array."""

    link: Link
    n_scores: int
    derivatives: Formula
    quantile: float | None = None  # of its residuals, that a leaf takes in place of a Newton step
    n_buffers: ClassVar[int] = 0  # arrays like the scores, which `prepare` fills

    @property
    def largest_value(self) -> float:
        return math.inf if self.link is Link.IDENTITY else LARGEST_LOG_VALUE

    @property
    def usual_step(self) -> float:
        """The size of a Newton step, where that does not depend on the target's units; otherwise 0."""
        return float(self.link is not Link.IDENTITY)

    @property
    def hessian_bits(self) -> int | None:
        """That are enough to search with on rows of equal weight, or None for as many as can be had."""
        if self.derivatives in (formulas.squared_derivatives, formulas.pinball_derivatives):
            return UNIT_HESSIAN_BITS
        return CLASS_HESSIAN_BITS if self.link in (Link.SIGMOID, Link.SOFTMAX) and self.has_no_outliers else None

    @property
    def has_no_outliers(self) -> bool:
        """Of a classifier's: whether no row's gradient can dwarf that of a row in doubt, as under log loss."""
        return True

    @abstractmethod
    def fill_losses(self, target: np.ndarray, scores: np.ndarray, rows: slice, losses: np.ndarray) -> None: ...

    def prepare(self, target: np.ndarray, scores: np.ndarray, rows: slice, buffers: np.ndarray) -> None:  # noqa: B027
        """Work out what all the trees of a round share."""

    @abstractmethod
    def operands(self, target: np.ndarray, scores: np.ndarray, buffers: np.ndarray, index: int) -> Operands: ...


@dataclass(frozen=True)
class Pointwise(Loss):
    """A loss of one score, by its formulas."""

    value: Formula
    derivatives: Formula
    link: Link = Link.IDENTITY
    quantile: float | None = None
    n_scores: int = 1

    @property
    def parameter(self) -> float:
        return self.quantile or 0.0

    def fill_losses(self, target: np.ndarray, scores: np.ndarray, rows: slice, losses: np.ndarray) -> None:
        passes.losses_pass(self.value)(target[rows], scores[0, rows], self.parameter, losses[rows])

    def operands(self, target: np.ndarray, scores: np.ndarray, buffers: np.ndarray, index: int) -> Operands:
        return Operands(target, scores[0], self.parameter)


@dataclass(frozen=True)
class Softmax(Loss):
    """Log loss with a score for each class."""

    n_scores: int
    derivatives: Formula = formulas.softmax_derivatives
    link: Link = Link.SOFTMAX
    n_buffers: ClassVar = 1

    def fill_losses(self, target: np.ndarray, scores: np.ndarray, rows: slice, losses: np.ndarray) -> None:
        passes.fill_softmax_losses(target, scores, rows.start, rows.stop, np.empty(passes.BLOCK_ROWS), losses)

    def prepare(self, target: np.ndarray, scores: np.ndarray, rows: slice, buffers: np.ndarray) -> None:
        passes.fill_probabilities(scores, rows.start, rows.stop, np.empty((2, passes.BLOCK_ROWS)), buffers[0])

    def operands(self, target: np.ndarray, scores: np.ndarray, buffers: np.ndarray, index: int) -> Operands:
        return Operands(target, buffers[0, index], float(index))


LOGISTIC = Pointwise(formulas.logistic_loss, formulas.logistic_derivatives, Link.SIGMOID)
REGRESSION_LOSSES = {
    "squared_error": Pointwise(formulas.squared_loss, formulas.squared_derivatives),
    "absolute_error": Pointwise(formulas.absolute_loss, formulas.pinball_derivatives, quantile=0.5),
    "poisson": Pointwise(formulas.poisson_loss, formulas.poisson_derivatives, Link.EXP),
    "gamma": Pointwise(formulas.gamma_loss, formulas.gamma_derivatives, Link.EXP),
}


def log_loss(n_classes: int) -> Loss:
    return LOGISTIC if n_classes == 2 else Softmax(n_classes)


def pinball(quantile: Any) -> Loss:
    return Pointwise(formulas.pinball_loss, formulas.pinball_derivatives, quantile=float(quantile))
