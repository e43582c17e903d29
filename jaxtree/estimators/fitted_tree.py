"""The `tree_` of an estimator: a Tree with the members that scikit-learn's has."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from jaxtree import predict
from jaxtree.data.inputs import follow_schema
from jaxtree.data.schema import Schema
from jaxtree.tree import Tree, derived


@dataclass(frozen=True, eq=False, repr=False)
class FittedTree(Tree):
    """It knows the model's columns, so its methods take any X that the model does."""

    __slots__ = ("_schema",)  # not a field: those are the tree's arrays

    if TYPE_CHECKING:

        @property
        def _schema(self) -> Schema: ...

    @classmethod
    def of(cls, tree: Tree, schema: Schema) -> "FittedTree":
        fitted = cls(**tree.__getstate__())
        object.__setattr__(fitted, "_schema", schema)
        return fitted

    def __reduce__(self) -> tuple[Any, ...]:
        return FittedTree.of, (Tree(**self.__getstate__()), self._schema)

    @property
    def capacity(self) -> int:
        return self.node_count

    @property
    def n_features(self) -> int:
        return len(self._schema)

    @property
    def n_outputs(self) -> int:
        return self.value.shape[1]

    @property
    def max_n_classes(self) -> int:
        return self.value.shape[2]

    @derived
    def n_classes(self) -> np.ndarray:
        """For each output; 1 in regression."""
        return np.full(self.n_outputs, self.max_n_classes)

    @derived
    def missing_go_to_left(self) -> np.ndarray:
        """1 where a missing value takes the first branch and no other."""
        return (self.missing_branch == 0).astype(np.uint8)

    def apply(self, X: Any) -> np.ndarray:
        return self._map_rows(predict.descend, X)

    def predict(self, X: Any) -> np.ndarray:
        """[rows, outputs]: the class shares, or the mean as one column."""
        return self._map_rows(predict.tree_outputs, X)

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
