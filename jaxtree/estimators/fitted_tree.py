"""The `tree_` of an estimator: a Tree with the members that scikit-learn's has."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from jaxtree import predict
from jaxtree.data.inputs import follow_schema
from jaxtree.data.schema import Schema
from jaxtree.outputs import Classes, Widths, stacked, widths_of
from jaxtree.tree import Tree, derived


@dataclass(frozen=True, eq=False, repr=False)
class FittedTree(Tree):
    """It knows the model's columns and classes, so its methods take any X that the model does."""

    __slots__ = ("_classes", "_schema")  # not fields: those are the tree's arrays

    if TYPE_CHECKING:

        @property
        def _schema(self) -> Schema: ...

        @property
        def _classes(self) -> Classes: ...

    @classmethod
    def of(cls, tree: Tree, schema: Schema, classes: Classes) -> "FittedTree":
        fitted = cls(**tree.__getstate__())
        object.__setattr__(fitted, "_schema", schema)
        object.__setattr__(fitted, "_classes", classes)
        return fitted

    def __reduce__(self) -> tuple[Any, ...]:
        return FittedTree.of, (Tree(**self.__getstate__()), self._schema, self._classes)

    @property
    def _widths(self) -> Widths:
        return widths_of(self._classes, self.output.shape[1])

    @derived
    def value(self) -> np.ndarray:
        """[nodes, outputs, the most classes of any]."""
        return stacked(self.output, self._widths)

    @property
    def capacity(self) -> int:
        return self.node_count

    @property
    def n_features(self) -> int:
        return len(self._schema)

    @property
    def n_outputs(self) -> int:
        return len(self._widths)

    @property
    def max_n_classes(self) -> int:
        return max(self._widths)

    @derived
    def n_classes(self) -> np.ndarray:
        """For each output; 1 in regression."""
        return np.array(self._widths)

    @derived
    def missing_go_to_left(self) -> np.ndarray:
        """1 where a missing value takes the first branch and no other."""
        return (self.missing_branch == 0).astype(np.uint8)

    def apply(self, X: Any) -> np.ndarray:
        return self._map_rows(predict.descend, X)

    def predict(self, X: Any) -> np.ndarray:
        """Each row's `value`, which for one output has no axis of outputs."""
        found = self._map_rows(predict.tree_outputs, X)
        return found if self.n_outputs == 1 else stacked(found, self._widths)

    def decision_path(self, X: Any) -> sparse.csr_matrix:
        return predict.paths(self, self.apply(X))

    def compute_node_depths(self) -> np.ndarray:
        """As scikit-learn counts them, from 1 at the root."""
        return self.depth + 1

    def compute_feature_importances(self, normalize: bool = True) -> np.ndarray:
        return self.importances(self.n_features) if normalize else self.decreases(self.n_features)

    def _map_rows(self, work: Callable[[Tree, np.ndarray], np.ndarray], X: Any) -> np.ndarray:
        (tree,), table = predict.focused([self], follow_schema(X, self._schema, "the tree"))
        return predict.map_blocks(lambda block: work(tree, block), table, n_jobs=1)
