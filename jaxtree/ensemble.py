"""Any fitted model as sums of trees. Prediction on the host and on a device, and the exports, all start from this."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from jaxtree.data.schema import Schema
from jaxtree.outputs import Classes, Widths, as_list, by_output, spans, widths_of
from jaxtree.portable import namespace
from jaxtree.tree import Tree

TIED_SHARES = 1e-12  # class shares this close differ by rounding alone


class Link(StrEnum):
    """What turns the raw scores into a regressor's prediction, or a classifier's probabilities."""

    IDENTITY = "identity"
    EXP = "exp"
    SIGMOID = "sigmoid"  # of the one score, which is the second class's against 0 for the first
    SOFTMAX = "softmax"

    def apply(self, scores: Any) -> Any:
        """From [rows, scores] to [rows, outputs], in NumPy or in JAX."""
        xp = namespace(scores)
        if self is Link.IDENTITY:
            return scores
        if self is Link.EXP:
            return xp.exp(scores)
        if self is Link.SIGMOID:  # apart, since NumPy is slow to reduce short rows
            odds = xp.exp(-abs(scores))
            larger = 1 / (1 + odds)
            smaller = odds * larger
            return xp.hstack([xp.where(scores > 0, smaller, larger), xp.where(scores > 0, larger, smaller)])
        odds = xp.exp(scores - scores.max(1, keepdims=True))
        return odds / odds.sum(1, keepdims=True)

    def vote(self, scores: Any) -> Any:
        """The index of each row's likeliest class; of several, the first. It takes no `exp`, as devices differ."""
        return (scores[:, 0] > 0).astype(np.int32) if self is Link.SIGMOID else scores.argmax(1)


@dataclass(frozen=True)
class Ensemble:
    """The raw scores are `bias + sums / divisor`. Column `j` of tree `i`'s output adds to sum `first_score[i] + j`.

    Every tree of a forest adds to all the scores. A booster's trees have one column, and take the scores in turn.

    To round alike everywhere, the sums begin at `start`, take the trees in order, and are divided last. With a divisor
    of 1 that is also how a booster adds them up as it trains.
    """

    schema: Schema
    classes: Classes
    trees: Sequence[Tree]
    first_score: Sequence[int]
    divisor: float
    bias: np.ndarray  # [scores]
    link: Link

    @classmethod
    def of(cls, model: Any) -> "Ensemble":
        if isinstance(model, cls):
            return model
        model = copy.copy(model)  # another thread may fit it again
        require_model(model)
        return model._ensemble

    @classmethod
    def mean_of(cls, schema: Schema, classes: Classes, trees: Sequence[Tree]) -> "Ensemble":
        """A forest, or a single tree."""
        bias = np.zeros(trees[0].output.shape[1])
        return cls(schema, classes, trees, [0] * len(trees), len(trees), bias, Link.IDENTITY)

    @property
    def n_scores(self) -> int:
        return len(self.bias)

    @property
    def widths(self) -> Widths:
        """How many of the scores each output has."""
        return widths_of(self.classes, self.n_scores)

    @property
    def n_outputs(self) -> int:
        return len(self.widths)

    def of_output(self, output: int | None) -> "Ensemble":
        """The model of one column of y, by its position. None stands for the only one."""
        last = self.n_outputs - 1
        if output is None and last:
            raise ValueError(f"The model has {self.n_outputs} outputs. Choose one, from output=0 to output={last}.")
        if output is not None and not (isinstance(output, Integral) and 0 <= output <= last):
            raise ValueError(f"output must be the position of a column of y, from 0 to {last}, not {output!r}.")
        if output is None or not last:
            return self
        span = spans(self.widths)[output]
        classes = None if self.classes is None else as_list(self.classes)[output]
        trees = [tree.answering_for(span) for tree in self.trees]
        return replace(self, classes=classes, trees=trees, bias=self.bias[span])

    def splits_on(self, feature: int) -> bool:
        return any(feature in tree.feature for tree in self.trees)

    @property
    def scale(self) -> float:
        return 1 / self.divisor

    @property
    def start(self) -> np.ndarray:
        """[slots, a tree's outputs], which in turn are the scores. Each tree adds to one slot."""
        return (self.bias * self.divisor).reshape(-1, self.trees[0].output.shape[1])

    @property
    def slots(self) -> np.ndarray:
        """Each tree's."""
        return np.asarray(self.first_score) // self.trees[0].output.shape[1]

    @property
    def is_one_tree(self) -> bool:
        """Whether the scores are just the outputs of the only tree."""
        return len(self.trees) == 1 and self.divisor == 1 and self.link is Link.IDENTITY and not self.bias.any()

    @property
    def averages_shares(self) -> bool:
        """Whether the scores are sums of class shares, whose ties need `tied`."""
        return self.classes is not None and self.link is Link.IDENTITY and len(self.trees) > 1


def tied(shares: Any) -> Any:
    """The order of a sum must not break a tie, so shares within rounding of a row's largest are made equal to it."""
    largest = shares.max(1, keepdims=True)
    return namespace(shares).where(shares >= largest - TIED_SHARES, largest, shares)


def tied_by_output(shares: Any, widths: Widths) -> Any:
    if len(widths) == 1:
        return tied(shares)
    return namespace(shares).hstack([tied(own) for own in by_output(shares, widths)])


def require_model(model: Any) -> None:
    check_is_fitted(model)
    if not hasattr(model, "schema_"):
        raise TypeError(f"Expected a model of jaxtree's, not a {type(model).__module__}.{type(model).__name__}.")
