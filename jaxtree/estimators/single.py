"""What the estimators of one tree add: its shape and its paths."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.utils.metadata_routing import UNUSED

from jaxtree import predict
from jaxtree.counting import count_by_leaf, is_weighted
from jaxtree.data.dataset import BinnedDataset
from jaxtree.estimators.base import Predictions, of_one_fit
from jaxtree.estimators.pruning import Prunable
from jaxtree.estimators.tasks import Classifier
from jaxtree.estimators.training import Training, shared_seed
from jaxtree.grow.grower import LeafPass
from jaxtree.kernels.interface import Sample
from jaxtree.kernels.numba.traverse import descend
from jaxtree.runtime.report import LevelReport
from jaxtree.tree import Tree

# scikit-learn's trees take `check_input`, and its ensembles pass it. Here input is always checked, as the kernels
# trust it. This tells its router that the argument is no metadata.
NOT_METADATA = {"check_input": UNUSED}


class SingleTree(Prunable):
    __metadata_request__fit: ClassVar = NOT_METADATA
    __metadata_request__predict: ClassVar = NOT_METADATA

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Train on a table and its target, or on a `BinnedDataset`, whose weights `sample_weight` multiplies."""
        return super().fit(X, y, sample_weight)

    def predict(self, X: Any, check_input: bool = True) -> Predictions:
        """Each row's likeliest class, or its value. With several outputs, a column for each."""
        return super().predict(X)  # type: ignore[misc]  # a Classifier's or a Regressor's

    @of_one_fit
    def apply(self, X: Any, check_input: bool = True) -> Predictions:
        """The node that each row ends in: a leaf, unless a split has no one branch for it."""
        if there := self._on_device(X):
            return there.stops()
        return self._map_rows(lambda ensemble, block: descend(ensemble.trees[0], block), X)

    @of_one_fit
    def decision_path(self, X: Any, check_input: bool = True) -> sparse.csr_matrix:
        """[rows, nodes]: 1 at each node that the row passes, down to the one that `apply` gives."""
        stops = np.asarray(self.apply(X))
        return predict.paths(self.tree_, stops)

    def get_depth(self) -> int:
        self._require_fit()
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        self._require_fit()
        return self.tree_.n_leaves

    @property
    @of_one_fit
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the decrease in weighted impurity."""
        return self.tree_.importances(len(self.schema_))

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        """A fitted model draws its tree in a notebook."""
        from jaxtree.export.notebook import to_html

        bundle = super()._repr_mimebundle_(**options)
        return bundle | {"text/html": to_html(self)} if self.__sklearn_is_fitted__() else bundle

    def _train(self, training: Training) -> None:
        seed = shared_seed(self.random_state, training.data.processes) if training.settings.policy.is_random else 0
        sample = Sample.of(training.weights, seed)
        (tree,) = training.grow([sample], self._leaf_passes(training.data, sample))
        training.report.levels = _levels(tree)
        with training.report.stage("prune"):
            self.tree_ = self._pruned(tree, sample, training)

    def _leaf_passes(self, data: BinnedDataset, sample: Sample) -> list[LeafPass]:
        return []


def _levels(tree: Tree) -> list[LevelReport]:
    nodes = np.diff(tree.depth_start).tolist()
    rows = np.add.reduceat(tree.n_node_samples, tree.depth_start[:-1]).tolist()
    return list(map(LevelReport, range(len(nodes)), nodes, rows))


class SingleClassifier(SingleTree, Classifier):
    """One tree of classes."""

    __metadata_request__predict_proba: ClassVar = NOT_METADATA

    def predict_proba(self, X: Any, check_input: bool = True) -> Any:
        """[rows, classes], in the order of `classes_`. With several outputs, a list of them."""
        return super().predict_proba(X)

    def _leaf_passes(self, data: BinnedDataset, sample: Sample) -> list[LeafPass]:
        return [partial(count_by_leaf, data)] if is_weighted(data, sample) else []
