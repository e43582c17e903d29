"""Every node that a row reaches, where C4.5 sends a missing value down all the branches of a split.

Such a row can reach much of the tree. Rows are therefore taken one at a time, and memory is that of the tree alone.
"""

from typing import NamedTuple

import numpy as np

from jaxtree.kernels.numba.blocks import flatten
from jaxtree.kernels.numba.intrinsics import Pointer, pointer
from jaxtree.kernels.numba.jit import helper, kernel
from jaxtree.kernels.numba.traverse import descend, irregular_branch
from jaxtree.runtime.memory import frozen
from jaxtree.tree import SPREAD, STAY, Tree

# The part of a row that reaches a node, and whether it goes no further.
VISIT = np.dtype([("share", np.float64), ("node", np.int32), ("stops", np.bool_)], align=True)


class Routing(NamedTuple):
    """The arrays of a tree that route a row, in a form that kernels take."""

    kind: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    missing_branch: np.ndarray
    unseen_branch: np.ndarray
    level_start: np.ndarray
    level: np.ndarray
    level_branch: np.ndarray
    first_child: np.ndarray
    n_children: np.ndarray
    weighted_n_node_samples: np.ndarray

    @classmethod
    def of(cls, tree: Tree) -> "Routing":
        return cls(*(frozen(np.ascontiguousarray(getattr(tree, name))) for name in cls._fields))


def spread_outputs(tree: Tree, block: np.ndarray) -> np.ndarray:
    """[rows, outputs]: the outputs of the nodes in which each row stops, weighed by its shares there."""
    totals = np.zeros((len(block), tree.output.shape[1]))
    output = frozen(np.ascontiguousarray(tree.output))
    visits = np.empty(tree.node_count, VISIT)
    _add_outputs(*flatten(block), descend(tree, block), Routing.of(tree), output, visits, totals)
    return totals


@helper
def reach(splits: Routing, row: Pointer, column_step: int, start: int, visits: np.ndarray) -> int:
    """List the nodes that a row reaches from `start`, parents before children, and say how many they are."""
    visits[0].node = start
    visits[0].share = 1.0
    weight = splits.weighted_n_node_samples
    done = 0
    count = 1
    while done < count:
        visit = visits[done]
        node = visit.node
        branch = STAY
        if splits.n_children[node]:
            branch = irregular_branch(splits, node, row[splits.feature[node] * column_step], splits.threshold[node])
        visit.stops = branch == STAY
        if branch == SPREAD:
            for child in range(splits.first_child[node], splits.first_child[node] + splits.n_children[node]):
                visits[count].node = child
                visits[count].share = visit.share / weight[node] * weight[child]
                count += 1
        elif branch != STAY:
            visits[count].node = splits.first_child[node] + branch
            visits[count].share = visit.share
            count += 1
        done += 1
    return count


@kernel
def _add_outputs(
    block: np.ndarray, row_step: int, column_step: int, starts: np.ndarray, splits: Routing, output: np.ndarray,
    visits: np.ndarray, totals: np.ndarray,
) -> None:  # fmt: skip
    for row in range(len(starts)):
        for index in range(reach(splits, pointer(block, row * row_step), column_step, starts[row], visits)):
            visit = visits[index]
            if visit.stops:
                for column in range(output.shape[1]):
                    totals[row, column] += visit.share * output[visit.node, column]
