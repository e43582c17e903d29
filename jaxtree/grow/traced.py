"""`grow_tree`: the xla engine's growth as a pure function, for a JAX program of the user's own."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import ArrayLike, Integer, Real

from jaxtree.data.matrices import NO_STEPS, DenseBins
from jaxtree.data.target import MAX_MAGNITUDE
from jaxtree.kernels.interface import Task
from jaxtree.kernels.xla import growth
from jaxtree.kernels.xla.entries import LIFT, PIECE, DeviceRows
from jaxtree.kernels.xla.measure import mean_moments, unlifted
from jaxtree.kernels.xla.plan import NARROW_SLOTS, ColumnLayout, Facts, Plan, make_plan, most_nodes
from jaxtree.kernels.xla.strategy import strategy_for
from jaxtree.split.candidates import MISSING_LEFT, NONE_MISSING, ORDERED
from jaxtree.split.checks import check_criterion
from jaxtree.split.criteria import POISSON, Criterion
from jaxtree.split.level import as_criterion, as_integers, require_x64
from jaxtree.split.objectives import Classes, Mean, Objective, Weighting
from jaxtree.split.policy import Limits, Policy, at_most
from jaxtree.split.scores import weight_of
from jaxtree.tree import NO_CHILD, UNDEFINED


class BinnedTree(NamedTuple):
    """A tree over bins. Call it on [..., features] bins for the class shares, or the means.

    Nodes are numbered breadth first, so a right child follows its sibling. Those from `n_nodes` on are padding.
    """

    n_nodes: Array
    feature: Array  # UNDEFINED in a leaf
    position: Array  # the last bin that goes left
    missing: Array  # the feature's bin of missing values, or -1
    missing_goes_left: Array
    first_child: Array  # NO_CHILD in a leaf
    n_rows: Array
    output: Array  # [nodes, classes], or [nodes]

    def __call__(self, bins: Integer[ArrayLike, "*rows features"]) -> Array:
        return jnp.asarray(self.output)[self.apply(bins)]

    def apply(self, bins: Integer[ArrayLike, "*rows features"]) -> Array:
        """Each row's leaf."""
        rows = as_integers("bins", bins)
        tree = jax.tree.map(jnp.asarray, self)

        def descend(node: Array) -> Array:
            found = jnp.take_along_axis(rows, tree.feature[node].clip(0)[..., None], -1)[..., 0].astype(jnp.int32)
            goes_left = jnp.where(
                found == tree.missing[node], tree.missing_goes_left[node], found <= tree.position[node]
            )
            return jnp.where(tree.first_child[node] == NO_CHILD, node, tree.first_child[node] + ~goes_left)

        roots = jnp.zeros(rows.shape[:-1], jnp.int32)
        return lax.while_loop(lambda node: (tree.first_child[node] != NO_CHILD).any(), descend, roots)


def grow_tree(
    bins: Integer[ArrayLike, "rows features"],
    labels: Real[ArrayLike, " rows"],
    weights: Real[ArrayLike, " rows"] | None = None,
    *,
    max_depth: int | None,
    n_classes: int | None = None,
    n_bins: int,
    criterion: str | Criterion = "gini",
    missing: Integer[ArrayLike, "*#features"] | int | None = None,
    min_samples_split: int = 2,
    min_samples_leaf: int = 1,
    max_leaf_nodes: int | None = None,
    max_features: int | None = None,
    seed: Integer[ArrayLike, ""] | int = 0,
) -> BinnedTree:
    """Grow a tree under `jit` and `vmap`, inside `with jax.enable_x64(True)`. Every column counts as ordered.

    `bins` are below `n_bins`, and `labels` below `n_classes`; with a criterion for regression they are the targets.
    `missing` gives each feature's bin of missing values, its last. A row of zero weight is left out. `seed` draws the
    `max_features`. Values out of range raise an error, or make every output NaN where they are traced.
    """
    require_x64("grow_tree")
    bins = as_integers("bins", bins, "rows features")
    n_rows, n_features = bins.shape
    if not bins.size:
        raise ValueError(f"bins must have a row and a feature, not the shape {bins.shape}.")
    limits = Limits(
        max_depth=at_most(_count("max_depth", max_depth, 0)),
        max_leaves=at_most(_count("max_leaf_nodes", max_leaf_nodes, 2)),
        max_features=at_most(_count("max_features", max_features, 1)),
        min_rows_split=_count("min_samples_split", min_samples_split, 2),
        min_rows_leaf=_count("min_samples_leaf", min_samples_leaf, 1),
    )
    objective = _objective(as_criterion(criterion), n_classes, weights is not None, limits)
    labels = _by_row("labels", as_integers("labels", labels) if isinstance(objective, Classes) else labels, n_rows)
    weights = None if weights is None else _by_row("weights", weights, n_rows)
    plan, facts = _plan(objective, limits, bins.shape, _count("n_bins", n_bins, 1), missing is not None)
    if missing is not None:
        facts = facts._replace(missing=jnp.broadcast_to(as_integers("missing", missing), n_features).astype(jnp.int32))

    faults = _faults(objective, bins, labels, weights, facts.missing, n_bins)
    for message, is_fault in faults.items():
        if not isinstance(is_fault, jax.core.Tracer) and is_fault:
            raise ValueError(message)
    return _grow(plan, facts, bins, labels, weights, jnp.asarray(seed), jnp.stack(list(faults.values())).any())


@partial(jax.jit, static_argnums=0)
def _grow(
    plan: Plan, facts: Facts, bins: Array, labels: Array, weights: Any, seed: Array, is_faulty: Array
) -> BinnedTree:
    objective = plan.objective
    matrices = DenseBins(None, bins, None) if plan.groups[0].is_wide else DenseBins(bins.astype(jnp.uint8), None, None)
    target = labels.astype(float) * LIFT if isinstance(objective, Mean) else labels
    is_sampled = ~is_faulty & (jnp.ones(len(bins), bool) if weights is None else weights > 0)
    weights = None if weights is None else weights.astype(float) * LIFT
    tree, _ = growth.grow(plan, facts, DeviceRows(matrices, target), is_sampled, weights, seed)

    totals, tests = jax.tree.map(lambda field: field[: plan.capacity.nodes], (tree.totals, tree.tests))
    weight = weight_of(objective, totals.sums).astype(float)
    if isinstance(objective, Mean):
        output = mean_moments(objective, unlifted(totals))[1]
    else:
        output = totals.sums[:, : objective.n_channels - objective.counts_rows] / weight[:, None]
    if objective.weighting is Weighting.REAL:
        weight /= unlifted(totals).weight_scale
    is_split = tests.n_branches > 0
    is_left_heavier = weight[tests.first_child * is_split] >= weight[tests.first_child * is_split + 1]
    missing = facts.missing[tests.feature] if plan.groups[0].search.may_miss else jnp.full_like(tests.feature, -1)
    return BinnedTree(
        n_nodes=tree.n_nodes,
        feature=jnp.where(is_split, tests.feature, UNDEFINED),
        position=(tests.position + tests.above - 1) // 2,
        missing=missing,
        missing_goes_left=jnp.where(tests.side == NONE_MISSING, is_left_heavier, tests.side == MISSING_LEFT),
        first_child=jnp.where(is_split, tests.first_child, NO_CHILD),
        n_rows=totals.rows.astype(jnp.int32),
        output=jnp.where(is_faulty, jnp.nan, output),
    )


def _objective(criterion: Criterion, n_classes: int | None, is_weighted: bool, limits: Limits) -> Objective:
    if criterion.is_regression != (n_classes is None):
        raise ValueError('Give n_classes with a criterion for classes, or else one such as "squared_error" without it.')
    n_classes = _count("n_classes", n_classes, 1)
    with jax.ensure_compile_time_eval():
        check_criterion(criterion, n_classes or 0)
    weighting = Weighting.REAL if is_weighted else Weighting.EQUAL
    counts_rows = is_weighted and limits.min_rows_leaf > 1
    return (
        Classes(criterion, n_classes, weighting, counts_rows) if n_classes else Mean(criterion, weighting, counts_rows)
    )


def _plan(objective: Objective, limits: Limits, shape: tuple, n_bins: int, may_miss: bool) -> tuple[Plan, Facts]:
    n_rows, n_features = shape
    task = Task(objective, Policy(limits), None, np.full(n_features, ORDERED), np.zeros(n_features))
    columns = ColumnLayout(
        place=np.arange(n_features) if n_bins <= NARROW_SLOTS else ~np.arange(n_features),
        step_place=np.full(n_features, NO_STEPS),
        missing=np.full(n_features, n_bins - 1),
        has_missing=np.full(n_features, may_miss),
        n_rows=-(-n_rows // PIECE) * PIECE,
        n_features=n_features,
    )
    return make_plan(task, columns, strategy_for(jax.default_backend()), most_nodes(task, n_rows))


def _faults(objective: Any, bins: Array, labels: Array, weights: Any, missing: Any, n_bins: int) -> dict[str, Array]:
    """Whether each rule on the values is broken."""
    is_outside = (bins.min() < 0) | (bins.max(0).astype(int) > missing).any() | (jnp.max(missing) >= n_bins)
    faults = {
        f"bins must be from 0 to {n_bins - 1}, and none above its feature's missing bin. Check n_bins.": is_outside
    }
    if isinstance(objective, Classes):
        is_outside = (labels.min() < 0) | (labels.max().astype(int) >= objective.n_classes)
        faults[f"labels must be from 0 to {objective.n_classes - 1}. Check n_classes."] = is_outside
    else:
        faults[f"labels must be finite, and no larger than {MAX_MAGNITUDE}."] = ~(
            abs(labels.astype(float)) <= MAX_MAGNITUDE
        ).all()
    if objective.criterion == POISSON:
        faults['labels must not be negative under "poisson".'] = labels.min() < 0
    if weights is not None:
        is_usable = ((weights >= 0) & (weights.astype(float) <= MAX_MAGNITUDE)).all() & (weights > 0).any()
        faults[f"weights must be from 0 to {MAX_MAGNITUDE}, and not all zero."] = ~is_usable
    return faults


def _by_row(name: str, values: Any, n_rows: int) -> Array:
    values = jnp.asarray(values)
    if values.shape != (n_rows,):
        raise ValueError(f"{name} has the shape {values.shape}, but bins has {n_rows} rows.")
    return values


def _count(name: str, value: Any, least: int) -> Any:
    if value is not None and (not isinstance(value, int | np.integer) or value < least):
        raise ValueError(f"{name} must be a plain whole number of at least {least}, not {value!r}.")
    return None if value is None else int(value)
