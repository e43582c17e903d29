"""A fitted model of one tree, as the exports and plots see it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from jaxtree.data.schema import Schema
from jaxtree.export.conditions import Condition, branches
from jaxtree.export.words import amount, native, one_line, percent, value_text
from jaxtree.predict import spreads
from jaxtree.tree import LEAF, MULTIWAY, THRESHOLD, Tree


@dataclass(frozen=True)
class View:
    tree: Tree
    schema: Schema
    classes: np.ndarray | None  # None for regression

    @classmethod
    def of(cls, model: Any) -> "View":
        require_model(model)
        if not hasattr(model, "tree_"):
            raise ValueError(f"A {type(model).__name__} has many trees. Pass one, such as model.estimators_[0].")
        return cls(model.tree_, model.schema_, getattr(model, "classes_", None))

    @cached_property
    def output_range(self) -> tuple[float, float]:
        return float(self.tree.output.min()), float(self.tree.output.max())

    def branches(self, node: int) -> list[Condition]:
        return branches(self.tree, self.schema, node)

    def walk(self, max_depth: int | None = None) -> Iterator[tuple[int, Condition | None]]:
        """Each node down to `max_depth`, depth first, with the condition of the branch that leads to it."""
        if max_depth is not None and not (isinstance(max_depth, Integral) and max_depth >= 0):
            raise ValueError(f"max_depth must be an integer from 0 or None, not {max_depth!r}.")
        stack: list[tuple[int, Condition | None]] = [(0, None)]
        while stack:
            node, condition = stack.pop()
            yield node, condition
            if self.is_open(node, max_depth):
                stack += list(zip(self.tree.children(node), self.branches(node), strict=True))[::-1]

    def is_open(self, node: int, max_depth: int | None) -> bool:
        """Whether the node has children within the depth limit."""
        return not self.tree.is_leaf[node] and (max_depth is None or self.tree.depth[node] < max_depth)

    def prediction(self, node: int) -> Any:
        return float(self.tree.output[node, 0]) if self.classes is None else native(self.classes[self.tree.vote[node]])

    def answer(self, node: int) -> str:
        return amount(self.prediction(node)) if self.classes is None else value_text(self.prediction(node))

    def evidence(self, node: int) -> str:
        """Such as `90.7% of 54 rows`. With weights the share is one of weight, and the weight is given too."""
        rows, weight = int(self.tree.n_node_samples[node]), float(self.tree.weighted_n_node_samples[node])
        size = f"{rows:,} row{'s' * (rows != 1)}"
        if weight != rows:
            size += f", weight {amount(round(weight, 2) if weight >= 1 else float(f'{weight:.2g}'))}"
        return size if self.classes is None or not weight else f"{percent(self.tree.output[node].max())} of {size}"

    def card(self, node: int, max_depth: int | None) -> list[str]:
        """The lines of a node's box: first the column that it tests or else its answer, and last its evidence."""
        if not self.is_open(node, max_depth):
            return [self.answer(node) + " ..." * (not self.tree.is_leaf[node]), self.evidence(node)]
        return [one_line(self.schema.columns[self.tree.feature[node]].name), self.answer(node), self.evidence(node)]

    def notes(self, max_depth: int | None) -> list[str]:
        """What the nodes and branches leave unsaid."""
        if max_depth is None or self.tree.max_depth <= max_depth:
            return self._fates()
        return [f"Shown to depth {max_depth} of {self.tree.max_depth}: the tree goes on at each '...'.", *self._fates()]

    def _fates(self) -> list[str]:
        """Where the values go that no branch names."""
        kinds = set(np.unique(self.tree.kind).tolist()) - {LEAF}
        if spreads(self.tree):
            stops = ["A level that no branch names stops at the split."] if MULTIWAY in kinds else []
            return ["A missing value takes every branch, in proportion to their weights.", *stops]
        unnamed = f"A missing value{' or a level' if kinds - {THRESHOLD} else ''} that no branch names"
        if MULTIWAY not in kinds:
            return [f"{unnamed} takes the heavier branch."] if kinds else []
        if kinds == {MULTIWAY}:
            return [f"{unnamed} stops at the split."]
        return [f"{unnamed} stops at a split by level, and elsewhere takes the heavier branch."]


def require_model(model: Any) -> None:
    check_is_fitted(model)
    if not hasattr(model, "schema_"):
        raise TypeError(f"Expected a model of jaxtree's, not a {type(model).__module__}.{type(model).__name__}.")
