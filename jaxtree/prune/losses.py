"""What a row loses when a node answers for it.

A loss turns a tree into one answer a node, and the targets into values. Its formula then compares the two.
With several outputs, a row loses the mean of what it loses in each.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from jaxtree.kernels.numba.jit import helper
from jaxtree.outputs import Widths, by_output, likeliest, spans
from jaxtree.tree import Tree

BY_CLASS = 0  # the answer lists what a row of each class loses
SQUARED = 1
DEVIANCE = 2
ABSOLUTE = 3

TAIL_ROWS = 1000  # one target in this many, at either end, is left out of the usual range


@helper
def row_loss(formula: int, answers: np.ndarray, node: int, values: np.ndarray, row: int) -> float:
    total = 0.0
    for output in range(values.shape[1]):
        total += _output_loss(formula, answers, node, output, values[row, output])
    return total / values.shape[1]


@helper
def _output_loss(formula: int, answers: np.ndarray, node: int, output: int, value: float) -> float:
    if formula == BY_CLASS:
        return answers[node, int(value)] if value >= 0 else 0.0
    mean = answers[node, output]
    if formula == SQUARED:
        return (mean - value) ** 2
    if formula == ABSOLUTE:
        return abs(mean - value)
    return 2 * (mean - value + (value * np.log(value / mean) if value > 0 else 0.0))


@dataclass(frozen=True)
class ErrorRate:
    name: ClassVar = "error rate"
    formula: ClassVar = BY_CLASS
    scale: ClassVar = 1.0

    widths: Widths

    def values(self, codes: np.ndarray) -> np.ndarray:
        """The column of each class. A code of -1 is a class that every node misses alike, and costs nothing."""
        return np.where(codes < 0, -1.0, codes + np.array([span.start for span in spans(self.widths)]))

    def answers(self, tree: Tree) -> np.ndarray:
        misses = np.ones(tree.output.shape)
        np.put_along_axis(misses, likeliest(tree.output, self.widths), 0, axis=1)
        return misses


class BrierScore(ErrorRate):
    """The squared error of the class shares, summed over the classes."""

    name: ClassVar = "Brier score"

    def answers(self, tree: Tree) -> np.ndarray:
        outputs = by_output(tree.output, self.widths)
        return np.hstack([1 - 2 * shares + np.square(shares).sum(1, keepdims=True) for shares in outputs])


@dataclass(frozen=True)
class SquaredError:
    """Of targets and answers that are first brought within `low` and `high`."""

    name: ClassVar = "squared error"
    formula: ClassVar = SQUARED

    unit: float  # a power of two that they are counted in, so that the squares of losses stay finite
    low: Any = -np.inf  # or one for each output
    high: Any = np.inf

    @classmethod
    def exact(cls, targets: np.ndarray) -> Self:
        return cls(_unit(targets))

    @classmethod
    def fenced(cls, targets: np.ndarray) -> Self:
        low, high = np.transpose([_fences(column) for column in targets.reshape(len(targets), -1).T])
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


Loss = ErrorRate | BrierScore | SquaredError | PoissonDeviance | AbsoluteError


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
