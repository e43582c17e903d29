"""One tree's exact Shapley values, by Gauss-Legendre quadrature.

With only some features known, a row follows its own branch where the feature is known, and elsewhere takes every
branch in proportion to the training weight. So on the way to a leaf each feature has a *cover*, the product of those
proportions, and `follows`, which is 1 if the row passes all the feature's splits and otherwise 0. Let each feature be
known with probability t. The row then reaches the leaf with a chance that is the product over the features of

    factor(t) = t × follows + (1 − t) × cover

and the leaf adds to a feature's Shapley value the integral from 0 to 1 of

    output × chance(t) × slope(t),    where slope(t) = (follows − cover) / factor(t).

That is a polynomial of a degree below the number of features on the path, so half as many points integrate it exactly.
A depth-first tour carries the chance down, and the sum of output × chance back up. Each branch credits its feature
with that sum times the change that it makes to the slope. Every row takes the same tour, so the innermost loops run
over a tile of rows, in vector lanes.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from jaxtree.kernels.numba.intrinsics import Pointer, pointer
from jaxtree.kernels.numba.jit import helper, kernel
from jaxtree.kernels.numba.reach import Routing
from jaxtree.kernels.numba.traverse import irregular_branch
from jaxtree.runtime.memory import aligned, frozen
from jaxtree.tree import SPREAD, STAY, THRESHOLD, Tree

# What a branch does to a row, for the feature of its split.
FOLLOWS = 1.0
DEPARTS = -1.0  # the row passed the feature's earlier splits, but takes another branch here
INDIFFERENT = 0.0  # it departed earlier, or C4.5 spreads it: known or not, the feature scales its chance alike

# A node on the tour's path. The covers are those of its parent's feature, after and before the branch that leads here.
STEP = np.dtype([("node", np.int64), ("next_branch", np.int64), ("cover", float), ("earlier_cover", float)])


class TourPlan(NamedTuple):
    """What the tour needs to know of a tree."""

    splits: Routing
    output: np.ndarray  # [nodes, outputs]
    earlier: np.ndarray  # for each split, the depth to which the last branch on its feature led; 0 if there is none
    max_depth: int
    points: np.ndarray  # the values of t
    point_weights: np.ndarray

    @classmethod
    def of(cls, tree: Tree, output: np.ndarray) -> "TourPlan":
        splits = Routing.of(tree)
        earlier = np.zeros(tree.node_count, np.int64)
        n_features = np.zeros(tree.node_count, np.int64)
        _find_repeats(splits.feature, frozen(tree.parent), frozen(tree.depth), earlier, n_features)
        n_points = max(1, (int(n_features.max()) + 1) // 2)
        return cls(splits, frozen(np.ascontiguousarray(output)), earlier, tree.max_depth, *_quadrature(n_points))


class TourPath(NamedTuple):
    """The tour's state at each depth. A plan with fewer points uses the first of them."""

    steps: np.ndarray  # STEP [depths]
    branches: np.ndarray  # [depths, lanes]: the one that each row takes at the node's split
    states: np.ndarray  # [depths, lanes]: FOLLOWS, DEPARTS or INDIFFERENT, for the branch that leads to the node
    chances: np.ndarray  # [depths, points, lanes]
    sums: np.ndarray  # [depths, outputs, points, lanes]: of output × chance, over the leaves toured below the node
    has_sum: np.ndarray  # bool [depths, outputs]: most subtrees hold few of the classes

    @classmethod
    def empty(cls, n_depths: int, n_outputs: int, n_points: int, n_lanes: int) -> "TourPath":
        return cls(
            steps=np.zeros(n_depths, STEP),
            branches=aligned((n_depths, n_lanes), float),
            states=aligned((n_depths, n_lanes), float),
            chances=aligned((n_depths, n_points, n_lanes), float),
            sums=aligned((n_depths, n_outputs, n_points, n_lanes), float),
            has_sum=np.zeros((n_depths, n_outputs), bool),
        )


@cache
def _quadrature(n_points: int) -> tuple[np.ndarray, np.ndarray]:
    points, weights = np.polynomial.legendre.leggauss(n_points)
    return frozen((points + 1) / 2), frozen(weights / 2)


@kernel
def _find_repeats(
    feature: np.ndarray, parent: np.ndarray, depth: np.ndarray, earlier: np.ndarray, n_features: np.ndarray
) -> None:
    """Fill in `TourPlan.earlier`, and for each split the number of distinct features from the root down to it."""
    for node in range(len(feature)):
        if feature[node] < 0:
            continue
        ancestor = parent[node]
        while ancestor >= 0 and feature[ancestor] != feature[node]:
            ancestor = parent[ancestor]
        earlier[node] = depth[ancestor] + 1 if ancestor >= 0 else 0
        n_features[node] = (n_features[parent[node]] if node else 0) + (ancestor < 0)


@kernel
def add_contributions(plan: TourPlan, path: TourPath, tiles: np.ndarray, totals: np.ndarray, first_output: int) -> None:
    """Add to `totals` [tiles, features, outputs, lanes] the values for the rows in `tiles` [tiles, features, lanes]."""
    n_lanes = tiles.shape[2]
    path.steps[0].cover = 1.0
    _fill(pointer(path.states, 0), n_lanes, FOLLOWS)
    _fill(pointer(path.chances, 0), len(plan.points) * n_lanes, 1.0)
    for tile in range(len(tiles)):
        depth = 0
        _open(plan, path, depth, 0, tiles[tile])
        while depth >= 0:
            step = path.steps[depth]
            branch = step.next_branch
            step.next_branch += 1
            if branch == plan.splits.n_children[step.node]:
                if depth:
                    _close(plan, path, depth, totals[tile], first_output)
                depth -= 1
                continue
            # Rows that stay at the split end in a leaf of their own, which has the split's output and no weight.
            child = step.node if branch == STAY else plan.splits.first_child[step.node] + branch
            _take_branch(plan, path, depth, branch, child)
            if branch == STAY or not plan.splits.n_children[child]:
                _end(plan, path, depth + 1, child, totals[tile], first_output)
            else:
                depth += 1
                _open(plan, path, depth, child, tiles[tile])


@helper
def _open(plan: TourPlan, path: TourPath, depth: int, node: int, tile: np.ndarray) -> None:
    """Arrive at a split, and find each row's branch."""
    splits = plan.splits
    n_lanes = tile.shape[1]
    step = path.steps[depth]
    step.node = node
    step.next_branch = 0
    for output in range(plan.output.shape[1]):
        path.has_sum[depth, output] = False
    values = pointer(tile, splits.feature[node] * n_lanes)
    branches = pointer(path.branches, depth * n_lanes)
    threshold = splits.threshold[node]
    if splits.kind[node] == THRESHOLD and splits.missing_branch[node] != STAY:
        if_missing = np.float64(splits.missing_branch[node])
        for lane in range(n_lanes):
            branches[lane] = if_missing if np.isnan(values[lane]) else np.float64(values[lane] > threshold)
        return
    for lane in range(n_lanes):
        branches[lane] = irregular_branch(splits, node, values[lane], threshold)
        if branches[lane] == STAY:
            step.next_branch = STAY


@helper
def _take_branch(plan: TourPlan, path: TourPath, depth: int, branch: int, child: int) -> None:
    """Give the next depth its covers, states and chances."""
    n_lanes = path.states.shape[1]
    node = path.steps[depth].node
    weight = plan.splits.weighted_n_node_samples
    share = 0.0 if branch == STAY else weight[child] / weight[node]
    step = path.steps[depth + 1]
    step.earlier_cover = path.steps[plan.earlier[node]].cover
    step.cover = step.earlier_cover * share

    branches = pointer(path.branches, depth * n_lanes)
    earlier = pointer(path.states, plan.earlier[node] * n_lanes)
    states = pointer(path.states, (depth + 1) * n_lanes)
    for lane in range(n_lanes):
        matters = (earlier[lane] == FOLLOWS) & (branches[lane] != SPREAD)
        state = FOLLOWS if branches[lane] == branch else DEPARTS
        states[lane] = state if matters else INDIFFERENT

    for point, t in enumerate(plan.points):
        replaced = _factor(t, 1, step.earlier_cover)
        if_follows = _factor(t, 1, step.cover) / replaced
        if_departs = _factor(t, 0, step.cover) / replaced
        above = _chances(path, depth, point)
        below = _chances(path, depth + 1, point)
        for lane in range(n_lanes):
            below[lane] = above[lane] * _by_state(states[lane], if_follows, if_departs, share)


@helper
def _end(plan: TourPlan, path: TourPath, depth: int, leaf: int, totals: np.ndarray, first_output: int) -> None:
    for output in range(plan.output.shape[1]):
        if plan.output[leaf, output]:
            _credit(
                plan, path, depth, output, plan.output[leaf, output], _chances(path, depth, 0), totals, first_output
            )


@helper
def _close(plan: TourPlan, path: TourPath, depth: int, totals: np.ndarray, first_output: int) -> None:
    for output in range(plan.output.shape[1]):
        if path.has_sum[depth, output]:
            _credit(plan, path, depth, output, 1.0, _sums(path, depth, output), totals, first_output)


@helper
def _credit(
    plan: TourPlan,
    path: TourPath,
    depth: int,
    output: int,
    scale: float,
    sums: Pointer,
    totals: np.ndarray,
    first_output: int,
) -> None:
    """Credit the branch that leads to this depth with `scale` × `sums` [points, lanes], and pass them to the parent."""
    n_lanes = path.states.shape[1]
    step = path.steps[depth]
    feature = plan.splits.feature[path.steps[depth - 1].node]
    credited = pointer(totals, (feature * totals.shape[1] + first_output + output) * n_lanes)
    states = pointer(path.states, depth * n_lanes)
    parent_sums = _sums(path, depth - 1, output)
    if not path.has_sum[depth - 1, output]:
        path.has_sum[depth - 1, output] = True
        _fill(parent_sums, len(plan.points) * n_lanes, 0.0)
    for point, t in enumerate(plan.points):
        earlier_slope = (1 - step.earlier_cover) / _factor(t, 1, step.earlier_cover)
        if_follows = plan.point_weights[point] * ((1 - step.cover) / _factor(t, 1, step.cover) - earlier_slope)
        if_departs = plan.point_weights[point] * (-1 / (1 - t) - earlier_slope)
        own = pointer(sums, point * n_lanes)
        above = pointer(parent_sums, point * n_lanes)
        for lane in range(n_lanes):
            amount = scale * own[lane]
            above[lane] += amount
            credited[lane] += amount * _by_state(states[lane], if_follows, if_departs, 0.0)


@helper
def _factor(t: float, follows: int, cover: float) -> float:
    return t * follows + (1 - t) * cover


@helper
def _by_state(state: float, if_follows: float, if_departs: float, if_indifferent: float) -> float:
    otherwise = if_departs if state == DEPARTS else if_indifferent
    return if_follows if state == FOLLOWS else otherwise


@helper
def _chances(path: TourPath, depth: int, point: int) -> Pointer:
    _, n_points, n_lanes = path.chances.shape
    return pointer(path.chances, (depth * n_points + point) * n_lanes)


@helper
def _sums(path: TourPath, depth: int, output: int) -> Pointer:
    _, n_outputs, n_points, n_lanes = path.sums.shape
    return pointer(path.sums, (depth * n_outputs + output) * n_points * n_lanes)


@helper
def _fill(items: Pointer, count: int, value: float) -> None:
    for index in range(count):
        items[index] = value
