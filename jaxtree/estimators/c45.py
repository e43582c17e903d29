"""C4.5, as Quinlan describes it and Weka's J48 does it."""

from typing import Any

import numpy as np

from jaxtree import parameters
from jaxtree.counting import count_by_descent
from jaxtree.data.dataset import BinnedDataset
from jaxtree.estimators.single import SingleClassifier
from jaxtree.estimators.training import Training
from jaxtree.grow.grower import LeafPass
from jaxtree.grow.settings import Settings
from jaxtree.kernels.interface import Sample
from jaxtree.prune.pessimistic import collapse, prune_pessimistically
from jaxtree.runtime.processes import Processes
from jaxtree.split.criteria import ENTROPY
from jaxtree.split.policy import Policy
from jaxtree.tree import Tree


class C45Classifier(SingleClassifier):
    """Splits by gain ratio, sends missing values down every branch, and prunes on a pessimistic estimate of errors.

    A lower `confidence` prunes more. Two branches of a split at least must weigh `min_samples_branch`.
    """

    def __init__(
        self,
        *,
        confidence: float = 0.25,
        min_samples_branch: float = 2,
        pruned: bool = True,
        subtree_raising: bool = True,
        max_depth: int | None = None,
        class_weight: dict[Any, float] | str | None = None,
        max_bins: int | str | None = "auto",
        categorical_features: Any = "from_dtype",
        device: Any = "auto",
        kernel: str = "auto",
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        parameters.store(self, locals())

    def _settings(self, data: BinnedDataset) -> Settings:
        return Settings(ENTROPY, Policy.of_c45(self.max_depth, self.min_samples_branch, data.target.labels.n_declared))

    def _weigh(self, data: BinnedDataset, weights: np.ndarray | None) -> np.ndarray | None:
        weights = super()._weigh(data, weights)
        return None if weights is None else _as_counts(weights, data.processes)

    def _leaf_passes(self, data: BinnedDataset, sample: Sample) -> list[LeafPass]:
        """None, as a row may end in several leaves. The rows are counted after pruning."""
        return []

    def _pruned(self, tree: Tree, sample: Sample, training: Training) -> Tree:
        tree = collapse(tree)
        if self.pruned:
            tree = prune_pessimistically(tree, training.data, sample, self.confidence, self.subtree_raising)
        return count_by_descent(training.data, tree, sample, training.workers)


def _as_counts(weights: np.ndarray, processes: Processes) -> np.ndarray:
    """C4.5's limits and estimates take a weight for a number of rows, so a mean below 1 is scaled up to 1."""
    largest = max(processes.gather(weights.max(initial=0)))
    relative = weights / largest  # equal weights become exactly 1
    n_rows = sum(processes.gather(np.count_nonzero(weights)))
    mean = processes.bincount(np.zeros(len(weights), np.intp), relative, 1)[0] / n_rows
    return relative / mean if mean * largest < 1 else weights
