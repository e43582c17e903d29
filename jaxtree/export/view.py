"""A fitted model of one tree, as the exports and plots see it."""

import copy
from collections.abc import Iterable, Iterator, Sized
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest
from typing import Any, cast

import numpy as np

from jaxtree import parameters
from jaxtree.data.schema import Schema
from jaxtree.ensemble import require_model
from jaxtree.export.conditions import Condition, branches
from jaxtree.export.words import RANGE_MARK, amount, native, value_text
from jaxtree.outputs import Classes, as_list, one_or_list, spans, widths_of
from jaxtree.parameters import NONE, whole
from jaxtree.predict import spreads
from jaxtree.tree import LEAF, MULTIWAY, ORDINAL, THRESHOLD, Tree


@dataclass(frozen=True)
class View:
    tree: Tree
    schema: Schema
    classes: Classes
    criterion: Any = None
    target: str | None = None  # its name, if the model knows it

    @classmethod
    def of(cls, model: Any) -> "View":
        model = copy.copy(model)  # another thread may fit it again
        require_model(model)
        if not hasattr(model, "tree_"):
            raise ValueError(f"A {type(model).__name__} has many trees. Pass one, such as model.estimators_[0].")
        known = [getattr(model, name, None) for name in ("classes_", "criterion", "target_name_")]
        return cls(model.tree_, model.schema_, *known)

    def renamed(self, feature_names: Any, class_names: Any) -> "View":
        """With these names, if any, in place of the model's own. `class_names=True` asks for its own too."""
        view = self
        if feature_names is not None:
            names = _names("feature_names", feature_names, len(self.schema))
            columns = tuple(replace(column, name=name) for column, name in zip(self.schema.columns, names, strict=True))
            view = replace(view, schema=replace(self.schema, columns=columns))
        if self.classes is not None and class_names is not None and not isinstance(class_names, bool):
            view = replace(view, classes=_class_names(class_names, as_list(self.classes)))
        return view

    @cached_property
    def outputs(self) -> list["View"]:
        """A view for each output, with the same nodes. Their impurities remain those of all the outputs together."""
        columns = spans(widths_of(self.classes, self.tree.output.shape[1]))
        if len(columns) == 1:
            return [self]
        pairs = zip_longest(columns, as_list(self.classes))
        return [replace(self, tree=self.tree.answering_for(span), classes=classes) for span, classes in pairs]

    @property
    def has_several_outputs(self) -> bool:
        return len(self.outputs) > 1

    @cached_property
    def class_rows(self) -> np.ndarray | None:
        return None if self.classes is None else self.tree.rows_by_class()

    @cached_property
    def rows(self) -> np.ndarray:
        """Of each node. A row that C4.5 spreads counts by its fraction there, if that is known."""
        return self.tree.n_node_samples if self.class_rows is None else self.class_rows.sum(1) / len(self.outputs)

    @cached_property
    def shares(self) -> np.ndarray:
        """[nodes, classes]: of the node's rows, or else of its weight."""
        if self.class_rows is None:
            return self.tree.output
        return self.class_rows / np.where(self.rows > 0, self.rows, 1)[:, None]

    @cached_property
    def is_weighted(self) -> bool:
        by_rows = np.allclose(self.rows, self.tree.weighted_n_node_samples, rtol=1e-9, atol=0)
        return not (by_rows and np.allclose(self.shares, self.tree.output, rtol=0, atol=1e-9))

    @cached_property
    def purity(self) -> np.ndarray:
        """Of each node, from 0 where the impurity is greatest to 1 where there is none."""
        return (1 - self.tree.impurity / (self.tree.impurity.max() or 1)).clip(0, 1)

    @cached_property
    def output_range(self) -> tuple[float, float]:
        return float(self.tree.output.min()), float(self.tree.output.max())

    def branches(self, node: int) -> list[Condition]:
        return branches(self.tree, self.schema, node)

    def walk(self, max_depth: int | None = None) -> Iterator[tuple[int, Condition | None]]:
        """Each node down to `max_depth`, depth first, with the condition of the branch that leads to it."""
        parameters.check({"max_depth": max_depth}, {"max_depth": (whole(0), NONE)})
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
        """With several outputs, a list."""
        if self.has_several_outputs:
            return [output.prediction(node) for output in self.outputs]
        return float(self.tree.output[node, 0]) if self.classes is None else native(self.classes[self.tree.vote[node]])

    def answer(self, node: int) -> str:
        if self.has_several_outputs:
            return listed([output.answer(node) for output in self.outputs])
        return amount(self.prediction(node)) if self.classes is None else value_text(self.prediction(node))

    def notes(self, max_depth: int | None) -> list[str]:
        """What the nodes and branches leave unsaid."""
        notes = [*self._ranges(), *self._fates()]
        if self.has_several_outputs:
            notes.append("A list in square brackets has an item for each output.")
        if max_depth is None or self.tree.max_depth <= max_depth:
            return notes
        return [f"Shown to depth {max_depth} of {self.tree.max_depth}: the tree goes on at each '...'.", *notes]

    def _ranges(self) -> list[str]:
        ordered = self.tree.feature[(self.tree.kind == ORDINAL) & np.isfinite(self.tree.threshold)]
        if not self.schema.is_nominal[ordered].any():
            return []
        return [f"{{a{RANGE_MARK}b}} names the training categories from a to b, as the column sorts them."]

    def _fates(self) -> list[str]:
        """Where the values go that no branch names."""
        kinds = set(np.unique(self.tree.kind).tolist()) - {LEAF}
        if spreads(self.tree):
            stops = ["A category that no branch names stops at the split."] if MULTIWAY in kinds else []
            return ["A missing value takes every branch, in proportion to their weights.", *stops]
        unnamed = f"A missing value{' or a category' if kinds - {THRESHOLD} else ''} that no branch names"
        if MULTIWAY not in kinds:
            return [f"{unnamed} takes the heavier branch."] if kinds else []
        if kinds == {MULTIWAY}:
            return [f"{unnamed} stops at the split."]
        return [f"{unnamed} stops at a split by category, and elsewhere takes the heavier branch."]


def listed(texts: list[str]) -> str:
    """What is said of each output."""
    return texts[0] if len(texts) == 1 else f"[{', '.join(texts)}]"


def _class_names(given: Any, classes: list[np.ndarray]) -> Classes:
    if len(classes) == 1:
        given = [given]
    elif not isinstance(given, Sized) or len(given) != len(classes):
        parameters.refuse(f"class_names must hold a list of names for each of the model's {len(classes)} outputs.")
    pairs = zip(cast(Iterable[Any], given), classes, strict=True)
    return one_or_list([np.array(_names("class_names", names, len(own)), object) for names, own in pairs])


def _names(parameter: str, given: Any, count: int) -> list[str]:
    if isinstance(given, str) or not isinstance(given, Iterable):
        parameters.refuse(f"{parameter} must be a list of names, not {given!r}.")
    names = [str(name) for name in given]
    if len(names) != count:
        parameters.refuse(f"{parameter} must hold {count} names for this model, not {len(names)}.")
    return names
