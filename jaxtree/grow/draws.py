"""Each node's own random order of the features."""

import numpy as np

from jaxtree.hashing import splitmix
from jaxtree.kernels.numba.jit import helper, kernel

_splitmix = helper(splitmix)


def draw_features(keys: np.ndarray, n_features: int, first: int, stop: int) -> np.ndarray:
    """[nodes, features]: items `first` to `stop` of the order that each node's key gives."""
    stop = min(stop, n_features)
    drawn = np.empty((len(keys), stop - first), np.int64)
    _shuffle(keys, np.arange(n_features), np.empty(stop, np.int64), drawn)
    return drawn


@kernel
def _shuffle(keys: np.ndarray, order: np.ndarray, swaps: np.ndarray, drawn: np.ndarray) -> None:
    """The first steps of a Fisher-Yates shuffle, undone after each node, so that features not drawn cost nothing."""
    steps = len(swaps)
    for node in range(len(keys)):
        for step in range(steps):
            share = np.int64(_splitmix(~keys[node], np.uint64(step)) >> np.uint64(32))
            swaps[step] = other = step + (share * (len(order) - step) >> 32)
            order[step], order[other] = order[other], order[step]
        for item in range(drawn.shape[1]):
            drawn[node, item] = order[steps - drawn.shape[1] + item]
        for step in range(steps):
            order[step], order[swaps[step]] = step, swaps[step]
