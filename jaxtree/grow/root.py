"""Every feature's best split of the root, where a tree keeps only the best of all."""

from typing import Any, NamedTuple

import numpy as np

from jaxtree.data.dataset import BinnedDataset
from jaxtree.grow.grower import grow
from jaxtree.grow.settings import Settings
from jaxtree.kernels.interface import Sample
from jaxtree.runtime.devices import Placement
from jaxtree.runtime.programs import run_on_host
from jaxtree.runtime.threads import Workers
from jaxtree.split.criteria import Criterion, entropy
from jaxtree.split.policy import Limits, Policy
from jaxtree.tree import Tree


class RootSplits(NamedTuple):
    """For one row, by feature."""

    impurity: np.ndarray
    gain: np.ndarray
    information: np.ndarray
    threshold: np.ndarray


def search_root(data: BinnedDataset, criterion: Criterion, categorical_split: str, workers: Workers) -> RootSplits:
    """From a stump of each feature."""

    def stump(feature: int) -> Tree:
        alone = np.arange(len(data.schema))[:, None] == feature
        policy = Policy(Limits(max_depth=1), categorical_split=categorical_split, groups=alone)
        return grow(data, Settings(criterion, policy), [Sample.of(data.weight)], Placement("numba"), workers)[0]

    return RootSplits(*np.array([_scores(stump(feature), criterion) for feature in range(len(data.schema))]).T)


def _scores(stump: Tree, criterion: Criterion) -> tuple[float, float, float, float]:
    impurity = stump.impurity[0]
    if stump.node_count == 1:
        return impurity, 0, 0, np.nan
    shares = stump.weighted_n_node_samples[1:] / stump.weighted_n_node_samples[0]
    gain = max(shares @ (impurity - stump.impurity[1:]), 0)
    if criterion.gain is not None:
        gain = float(run_on_host(_pair_gain, criterion, stump.output[1:] * stump.weighted_n_node_samples[1:, None]))
    return impurity, gain, entropy(shares), stump.threshold[0]


def _pair_gain(criterion: Any, branches: Any) -> Any:
    return criterion.gain(branches[0], branches[1])
