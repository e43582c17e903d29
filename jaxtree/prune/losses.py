"""What a row loses when a node answers for it.

A loss turns a tree into one answer a node, and the targets into values. Its formula then compares the two.
"""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from jaxtree.kernels.numba.jit import helper
from jaxtree.tree import Tree

BY_CLASS = 0  # the answer lists what a row of each class loses
SQUARED = 1
DEVIANCE = 2
ABSOLUTE = 3

TAIL_ROWS = 1000  # one target in this many, at either end, is left out of the usual range


@helper
def row_loss(formula: int, answers: np.ndarray, node: int, value: float) -> float:
    if formula == BY_CLASS:
        return answers[node, int(value)]
    mean = answers[node, 0]
    if formula == SQUARED:
        return (mean - value) ** 2
    if formula == ABSOLUTE:
        return abs(mean - value)
    return 2 * (mean - value + (value * np.log(value / mean) if value > 0 else 0.0))


class ErrorRate:
    name: ClassVar = "error rate"
    formula: ClassVar = BY_CLASS
    scale: ClassVar = 1.0

    def values(self, codes: np.ndarray) -> np.ndarray:
        return codes.astype(float)

    def answers(self, tree: Tree) -> np.ndarray:
        return 1.0 * (tree.vote[:, None] != np.arange(tree.output.shape[1]))


class BrierScore(ErrorRate):
    """The squared error of the class shares, summed over the classes."""

    name: ClassVar = "Brier score"

    def answers(self, tree: Tree) -> np.ndarray:
        return 1 - 2 * tree.output + np.square(tree.output).sum(1, keepdims=True)


@dataclass(frozen=True)
class SquaredError:
    """Of targets and answers that are first brought within `low` and `high`."""

    name: ClassVar = "squared error"
    formula: ClassVar = SQUARED

    unit: float  # a power of two that they are counted in, so that the squares of losses stay finite
    low: float = -np.inf
    high: float = np.inf

    @classmethod
    def exact(cls, targets: np.ndarray) -> Self:
        return cls(_unit(targets))

    @classmethod
    def fenced(cls, targets: np.ndarray) -> Self:
        low, high = _fences(targets)
        return cls(_unit(targets.clip(low, high)), low, high)

    @property
    def scale(self) -> float:
        """What a loss of 1 stands for."""
        return self.unit**2

    def values(self, targets: np.ndarray) -> np.ndarray:
        return targets.clip(self.low, self.high) / self.unit

    def answers(self, tree: Tree) -> np.ndarray:
        return self.values(tree.output)


class AbsoluteError(SquaredError):
    name: ClassVar = "absolute error"
    formula: ClassVar = ABSOLUTE

    @property
    def scale(self) -> float:
        return self.unit


class PoissonDeviance(SquaredError):
    name: ClassVar = "Poisson deviance"
    formula: ClassVar = DEVIANCE

    @property
    def scale(self) -> float:
        return self.unit

    def answers(self, tree: Tree) -> np.ndarray:
        """No split leaves a mean of 0, but a fold may hold out every count."""
        return super().answers(tree).clip(np.finfo(float).tiny)


Loss = ErrorRate | BrierScore | SquaredError | PoissonDeviance


def _fences(targets: np.ndarray) -> tuple[float, float]:
    """The usual range of the targets, widened on each side by its own width.

    A target beyond them is wild. Its loss, and that of the few rows that share its leaf, would decide everything.
    """
    tail = min(-(-len(targets) // TAIL_ROWS), (len(targets) - 1) // 2)
    low, high = np.partition(targets, [tail, -1 - tail])[[tail, -1 - tail]].tolist()
    width = high - low or np.inf
    return low - width, high + width


def _unit(targets: np.ndarray) -> float:
    _, exponent = np.frexp(np.abs(targets).max())
    return float(np.ldexp(1.0, exponent))
