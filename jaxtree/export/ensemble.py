"""Any fitted model as sums of trees, which is all that SQL and ONNX need to know of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

import numpy as np

from jaxtree.data.schema import Schema
from jaxtree.export.view import require_model
from jaxtree.tree import STAY, THRESHOLD, Tree

TIE_SCALE = 1e12  # scores are multiplied by this and rounded before a vote, so the order of a sum breaks no tie


class Link(StrEnum):
    """What turns the raw scores into a regressor's prediction, or a classifier's probabilities."""

    IDENTITY = "identity"
    EXP = "exp"
    SIGMOID = "sigmoid"  # of the one score, which is the second class's against 0 for the first
    SOFTMAX = "softmax"


@dataclass(frozen=True)
class Ensemble:
    """The output is `link(bias + scale * sums)`. Column `j` of tree `i`'s output adds to sum `first_score[i] + j`.

    Every tree of a forest adds to all the scores. A booster's trees have one column, and take the scores in turn.
    """

    schema: Schema
    classes: np.ndarray | None  # None for regression
    trees: Sequence[Tree]
    first_score: Sequence[int]
    scale: float
    bias: np.ndarray  # [scores]
    link: Link

    @classmethod
    def of(cls, model: Any) -> "Ensemble":
        if isinstance(model, cls):
            return model
        require_model(model)
        trees = [model.tree_] if hasattr(model, "tree_") else model.trees_
        return cls(
            model.schema_,
            getattr(model, "classes_", None),
            trees,
            first_score=[0] * len(trees),
            scale=1 / len(trees),
            bias=np.zeros(trees[0].output.shape[1]),
            link=Link.IDENTITY,
        )

    @property
    def n_scores(self) -> int:
        return len(self.bias)

    def terms(self, weights: np.ndarray) -> Iterator[Tree]:
        """Trees of one output each, which add up to `weights @ sums`."""
        for tree, first in zip(self.trees, self.first_score, strict=True):
            if (own := weights[first : first + tree.output.shape[1]]).any():
                yield answering(tree, tree.output @ own)


def answering(tree: Tree, answers: np.ndarray) -> Tree:
    """The tree with this one output for each node, less the splits below which every row gets the same."""
    can_stop = (tree.missing_branch == STAY) | ((tree.kind != THRESHOLD) & (tree.unseen_branch == STAY))
    least = np.where(can_stop, answers, np.inf)
    most = np.where(can_stop, answers, -np.inf)
    for start, stop in reversed(tree.generations):
        np.minimum.at(least, tree.parent[start:stop], least[start:stop].copy())
        np.maximum.at(most, tree.parent[start:stop], most[start:stop].copy())
    is_settled = least == most
    return replace(tree, output=np.where(is_settled, least, answers)[:, None]).cut(is_settled)
