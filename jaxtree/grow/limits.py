"""When a node stays a leaf."""

import heapq

import numpy as np

from jaxtree import ragged
from jaxtree.grow.measure import Measures
from jaxtree.grow.settings import Settings
from jaxtree.split.choice import Choice
from jaxtree.split.scores import C45_EPSILON

RANKED_BITS = 36  # of a gain, so that equal gains rank as equal however a device rounded them


def may_split(settings: Settings, nodes: Measures, depth: int) -> np.ndarray:
    is_open = ~nodes.is_pure & (depth != settings.max_depth)
    if settings.choose_by == "c45":
        errors = nodes.weight * (1 - nodes.output.max(1))
        return is_open & (2 * settings.min_branch_weight - nodes.weight <= C45_EPSILON) & (errors >= C45_EPSILON)
    return is_open & (nodes.rows >= max(settings.min_rows_split, 2 * settings.min_rows_leaf))


def gains_enough(settings: Settings, best: Choice, weight: np.ndarray, root_weight: np.ndarray) -> np.ndarray:
    if settings.min_gain is not None:
        divisor = best.information if settings.choose_by == "gain_ratio" else weight
        return (best.gain > best.slack) & (best.gain + best.slack >= settings.min_gain * divisor)
    if settings.min_impurity_decrease:
        return best.gain + best.slack >= settings.min_impurity_decrease * root_weight
    return best.gain > -np.inf


class BestFirst:
    """Finds the tree that splits its best leaf again and again, until there are `max_leaves`, a level at a time.

    Splits found deeper down can push a known split out of that tree, but never bring one in. So a split that misses
    the best-first tree of the splits known so far need not be made.
    """

    def __init__(self, max_leaves: int, n_trees: int) -> None:
        self._max_leaves, self._roots = max_leaves, range(n_trees)
        self._splits: dict[int, tuple[float, int]] = {}  # by node: minus its gain, and its number of branches
        self._first_child: dict[int, int] = {}

    def admit(self, nodes: np.ndarray, gains: np.ndarray, n_branches: np.ndarray, next_node: int) -> np.ndarray:
        """Which of a level's splits to make. Nodes are numbered through all levels, the next from `next_node`."""
        mantissa, exponent = np.frexp(gains.clip(0))
        ranks = -np.ldexp(np.rint(mantissa * 2.0**RANKED_BITS), exponent)
        self._splits.update(zip(nodes.tolist(), zip(ranks.tolist(), n_branches.tolist(), strict=True), strict=True))
        admitted = np.isin(nodes, self.chosen())
        first_child = next_node + ragged.offsets(n_branches[admitted])[:-1]
        self._first_child.update(zip(nodes[admitted].tolist(), first_child.tolist(), strict=True))
        return admitted

    def chosen(self) -> list[int]:
        """The split nodes of all the trees."""
        return [node for root in self._roots for node in self._expand(root)]

    def _expand(self, root: int) -> list[int]:
        splits, n_leaves, expanded = self._splits, 1, []
        waiting = [(splits[root][0], root)] if root in splits else []
        while waiting:
            _, node = heapq.heappop(waiting)
            n_branches = splits[node][1]
            n_leaves += n_branches - 1
            if n_leaves > self._max_leaves:
                break
            expanded.append(node)
            if node in self._first_child:
                for child in range(self._first_child[node], self._first_child[node] + n_branches):
                    if child in splits:
                        heapq.heappush(waiting, (splits[child][0], child))
        return expanded
