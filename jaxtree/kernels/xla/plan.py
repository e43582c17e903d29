"""What growth is compiled for, and the facts about the features that it is given as numbers. This runs on the host."""

from typing import Any, NamedTuple

import numpy as np

from jaxtree.data.bins import NARROW_BINS
from jaxtree.data.matrices import NO_STEPS
from jaxtree.kernels.interface import Task
from jaxtree.kernels.xla.arrays import padded
from jaxtree.kernels.xla.strategy import Strategy, size_class
from jaxtree.split.candidates import MULTIWAY, ORDERED
from jaxtree.split.objectives import Classes, Objective, Weighting
from jaxtree.split.offers import Search
from jaxtree.split.policy import Choice, Limits
from jaxtree.split.scores import Rule
from jaxtree.split.sides import orderings

NO_FEATURE = -1
NO_METHOD = -1  # of the features that are padding
NARROW_SLOTS = NARROW_BINS + 1
LEAST_SLOTS = 2 * NARROW_SLOTS  # of a tile, so that it holds two siblings
SLOTS_PER_NODE = 16  # a tile holds at most one node for so many slots
SMALL_WIDTH = 4  # the features of a tile, in a small table or where they are nominal
BATCH_PAIRS = 64  # features for each of the strategy's `batch_nodes`. With more, a batch has fewer nodes.
BATCH_SLOTS = 4  # of a tile for each of them, unless one column needs more
KEPT_ROWS = 256  # a smaller node is accumulated sooner than subtracted
USUAL_NODES = 1 << 16  # the capacity of any tree that cannot outgrow it, so that depths share a program
LEAST_CATEGORIES = 1 << 14
FIRST_BYTES = 1 << 28  # of the nodes of a tree, until it proves larger
NODE_BYTES = 160  # at most, but for the sums
ENTRY_BYTES = 128  # with the copies that partitioning makes


class ColumnLayout(NamedTuple):
    """How a table is held. Each array is [features]."""

    place: np.ndarray  # the column of the narrow matrix, or `~column` of the wide one
    step_place: np.ndarray  # the column of the steps, or NO_STEPS
    missing: np.ndarray  # the bin
    has_missing: np.ndarray
    n_rows: int  # on each device, with padding
    n_features: int  # with padding
    n_devices: int = 1
    is_small: bool = False


class Facts(NamedTuple):
    """What a program is told of the features and of the policy. Arrays lead with the features."""

    place: Any  # this and the next two as in ColumnLayout
    step_place: Any
    missing: Any
    method: Any
    charge_rate: Any
    direction: Any  # under monotonic constraints, or None
    interactions: Any  # the policy's groups, or None
    members: tuple[Any, ...]  # the features of each of the plan's groups, and then NO_FEATURE
    limits: Limits
    values: Any  # the task's


class Group(NamedTuple):
    """Features that are searched by the same code, in tiles of [slots, width]."""

    search: Search
    is_wide: bool | None  # None if each node has a feature of its own, which may be either
    n_slots: int
    width: int


class Capacity(NamedTuple):
    nodes: Any
    categories: Any  # of all the nominal splits
    entries: Any  # on each device

    def n_bytes(self, objective: Objective) -> int:
        return self.nodes * (NODE_BYTES + 8 * objective.n_channels) + 8 * self.categories + ENTRY_BYTES * self.entries


class Plan(NamedTuple):
    rule: Rule
    groups: tuple[Group, ...]
    draws_features: bool
    random_cuts: bool
    spreads: bool  # whether entries with a missing value go down every branch
    capacity: Capacity
    n_leaves: int  # the capacity for growth best first, or 0
    n_batch: int  # nodes measured and searched at once
    n_kept: int  # nodes of a level whose histograms are kept, to subtract from
    n_devices: int
    strategy: Strategy

    @property
    def objective(self) -> Objective:
        return self.rule.objective

    @property
    def is_binary(self) -> bool:
        return all(group.search.method != MULTIWAY for group in self.groups)

    @property
    def is_charged(self) -> bool:
        return any(group.search.is_charged for group in self.groups)

    @property
    def has_categories(self) -> bool:
        return any(group.search.method != ORDERED for group in self.groups)

    @property
    def sum_type(self) -> type:
        has_counts = isinstance(self.objective, Classes) and self.objective.weighting is not Weighting.REAL
        return np.int32 if has_counts and self.capacity.entries * self.n_devices < 2**31 else np.int64


def make_plan(task: Task, columns: ColumnLayout, strategy: Strategy, n_nodes: int | None = None) -> tuple[Plan, Facts]:
    """With `n_nodes=most_nodes(...)`, no tree of ordered features can outgrow the plan's capacity."""
    policy = task.policy
    groups, members = zip(*_groups(task, columns, strategy), strict=True)
    spreads = policy.choice is Choice.C45 and bool(columns.has_missing.any())
    capacity = _capacity(task, columns, spreads, n_nodes)
    n_rows = columns.n_rows * columns.n_devices
    plan = Plan(
        rule=Rule(task.objective, policy.choice),
        groups=groups,
        draws_features=policy.draws_features,
        random_cuts=policy.random_cuts,
        spreads=spreads,
        capacity=capacity,
        n_leaves=size_class(min(policy.limits.max_leaves, n_rows), 64, 8) if policy.is_best_first else 0,
        n_batch=_batch_nodes(groups, columns, strategy, capacity),
        n_kept=0,
        n_devices=columns.n_devices,
        strategy=strategy,
    )
    if plan.is_binary and not (spreads or policy.draws_features):
        n_columns = sum(len(features) for group, features in zip(groups, members, strict=True) if not group.is_wide)
        node_bytes = n_columns * NARROW_SLOTS * task.objective.n_channels * np.dtype(plan.sum_type).itemsize
        fitting = strategy.store_bytes // (2 * node_bytes) if n_columns else 0
        plan = plan._replace(n_kept=min(fitting, n_rows // KEPT_ROWS, capacity.nodes // 4))
    return plan, _facts(task, columns, members)


def most_nodes(task: Task, n_rows: int) -> int:
    """That growth can make, unless it spreads entries. Best first, some are cut off again."""
    limits = task.policy.limits
    if (task.method == MULTIWAY).any():
        return 2 * n_rows
    return min(2 * n_rows, 2 ** (min(limits.max_depth, 32) + 1), 4 * limits.max_leaves**2)


def _groups(task: Task, columns: ColumnLayout, strategy: Strategy) -> list[tuple[Group, np.ndarray]]:
    """Each group with its members. Those of a tile have about as many bins as each other."""
    found = []
    for method, is_wide in sorted(set(zip(task.method.tolist(), (columns.place < 0).tolist(), strict=True))):
        members = np.flatnonzero((task.method == method) & ((columns.place < 0) == is_wide))
        members = members[np.argsort(columns.missing[members], kind="stable")]
        may_miss = columns.is_small or bool(columns.has_missing[members].any())
        search = Search(method, may_miss, bool(task.charge_rate[members].any()))
        group = Group(search, is_wide, *_tile_shape(task, columns, strategy, search, members))
        length = columns.n_features if columns.is_small else -(-len(members) // group.width) * group.width
        found.append((group, padded(members.astype(np.int32), length, NO_FEATURE)))
    return found


def _tile_shape(
    task: Task, columns: ColumnLayout, strategy: Strategy, search: Search, members: np.ndarray
) -> tuple[int, int]:
    least = size_class(int(columns.missing[members].max()) + 1, LEAST_SLOTS, 4 if columns.is_small else 2)
    if columns.is_small:
        return least, SMALL_WIDTH
    n_sides = len(orderings(task.objective, search.method, search.is_charged)) * (1 + search.may_miss)
    n_cells = strategy.tile_sums // (n_sides * task.objective.n_channels)
    wanted = min(len(members), task.policy.limits.max_features)
    if search.method != ORDERED:
        wanted = min(wanted, SMALL_WIDTH)
    n_blocks = -(-wanted // max(1, n_cells // least))
    width = -(-wanted // n_blocks)
    fitting = size_class(n_cells // width + 1, 1, 2) // 2
    return max(least, min(fitting, BATCH_SLOTS * strategy.batch_nodes)), width


def _batch_nodes(groups: tuple[Group, ...], columns: ColumnLayout, strategy: Strategy, capacity: Capacity) -> int:
    """An even number, and enough to fill the longest tile."""
    wanted = min(strategy.batch_nodes, strategy.batch_nodes * BATCH_PAIRS // columns.n_features)
    filling = max(group.n_slots for group in groups) // SLOTS_PER_NODE
    return size_class(min(filling if columns.is_small else max(wanted, filling), capacity.nodes // 2), 2, 2)


def _capacity(task: Task, columns: ColumnLayout, spreads: bool, n_nodes: int | None) -> Capacity:
    n_rows = columns.n_rows * columns.n_devices
    if n_nodes is None:
        n_nodes = 2 * n_rows
        if n_nodes > 4 * USUAL_NODES and most_nodes(task, n_rows) <= USUAL_NODES:
            n_nodes = USUAL_NODES
        n_nodes = min(n_nodes, FIRST_BYTES // Capacity(1, 0, 0).n_bytes(task.objective))
    n_categories = max(2 * n_nodes, n_rows, LEAST_CATEGORIES) if (task.method != ORDERED).any() else 0
    return Capacity(n_nodes, n_categories, columns.n_rows * (2 if spreads else 1))


def _facts(task: Task, columns: ColumnLayout, members: tuple[np.ndarray, ...]) -> Facts:
    def by_feature(values: Any, dtype: type, fill: int = 0) -> Any:
        return None if values is None else padded(np.asarray(values, dtype), columns.n_features, fill)

    policy = task.policy
    limits = (np.asarray(limit, type(usual)) for limit, usual in zip(policy.limits, Limits(), strict=True))
    return Facts(
        place=by_feature(columns.place, np.int32),
        step_place=by_feature(columns.step_place, np.int32, NO_STEPS),
        missing=by_feature(columns.missing, np.int32),
        method=by_feature(task.method, np.int32, NO_METHOD),
        charge_rate=by_feature(task.charge_rate, float),
        direction=by_feature(
            None if policy.monotonic is None else policy.monotonic * (task.method == ORDERED), np.int32
        ),
        interactions=by_feature(policy.groups, bool),
        members=members,
        limits=Limits(*limits),
        values=task.values,
    )
