"""The true medians of a finished tree."""

import numpy as np

from jaxtree.kernels.numba.intrinsics import int64, pointer
from jaxtree.kernels.numba.jit import kernel
from jaxtree.split.gains import TIE_TOLERANCE


def node_medians(parent: np.ndarray, leaf: np.ndarray, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """[2, nodes]: each one's weighted median, and its mean absolute error, from each row's leaf.

    Where half of the weight lies at or below a target, the median is midway between that and the next.
    """
    order = y.argsort(kind="stable")
    found = np.zeros((4, len(parent)))
    _find_medians(parent, leaf[order], y[order], weight[order].astype(float), *found)
    return found[:2]


@kernel
def _find_medians(
    parents: np.ndarray, leaves: np.ndarray, y: np.ndarray, weight: np.ndarray,
    median: np.ndarray, error: np.ndarray, total: np.ndarray, passed: np.ndarray,
) -> None:  # fmt: skip
    """The rows, by ascending target, each climb from their leaf to the root."""
    parent = pointer(parents, 0)
    for row in range(len(y)):
        total[leaves[row]] += weight[row]
    for node in range(len(parents) - 1, 0, -1):
        total[parent[node]] += total[node]
    for row in range(len(y)):
        node = int64(leaves[row])
        while node >= 0:
            if 2 * passed[node] < total[node] * (1 - TIE_TOLERANCE):
                median[node] = y[row]
            elif 2 * passed[node] <= total[node] * (1 + TIE_TOLERANCE):
                median[node] = (median[node] + y[row]) / 2
            passed[node] += weight[row]
            node = parent[node]
    for row in range(len(y)):
        node = int64(leaves[row])
        while node >= 0:
            error[node] += weight[row] * abs(y[row] - median[node])
            node = parent[node]
    for node in range(len(parents)):
        error[node] /= total[node]
