"""A level's search as three pure JAX functions: histograms, then scores, then best splits.

They work under `jit` and `vmap`, inside `with jax.enable_x64(True)`. The xla engine runs the same code, but gives each
node only as many slots as it needs (see split/runs.py).
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import ArrayLike, Float, Integer

from jaxtree.split.candidates import METHODS, ORDERED
from jaxtree.split.choice import first_best
from jaxtree.split.criteria import ABSOLUTE_ERROR, CRITERIA, Criterion
from jaxtree.split.objectives import Classes, Mean, Objective
from jaxtree.split.offers import Search, score_candidates
from jaxtree.split.runs import Runs
from jaxtree.split.scores import Context, Rule, tolerance, weight_of
from jaxtree.split.sides import Cells, least_slots, orderings

METHOD_NAMES = {"ordered": ORDERED, **METHODS}


class LevelScores(NamedTuple):
    """Every candidate split. `position`, `ordering` and `side` name it, as split/candidates.py defines them."""

    gain: Float[Array, "nodes features candidates"]  # the decrease in weight × impurity; -inf where there is no split
    position: Integer[Array, "nodes features candidates"]
    ordering: Integer[Array, "nodes features candidates"]  # which of the leading channels sorted a subset's bins
    side: Integer[Array, "nodes features candidates"]
    tolerance: Float[Array, "nodes features"]  # gains within this of the best are tied


class BestSplits(NamedTuple):
    """Each is [nodes], or with `per_feature` [nodes, features]. `gain` is the highest, or -inf without a split."""

    feature: Array
    gain: Array
    position: Array
    ordering: Array
    side: Array


def level_histograms(
    bins: Integer[ArrayLike, "rows features"],
    labels: Integer[ArrayLike, "#rows *#terms"],
    nodes: Integer[ArrayLike, " rows"] | None = None,
    weights: Integer[ArrayLike, "#rows *#terms"] | None = None,
    *,
    n_channels: int,
    n_nodes: int = 1,
    n_bins: int = 256,
    onto: Integer[Array, "nodes features bins channels"] | None = None,
    one_scatter: bool = False,
) -> Integer[Array, "nodes features bins channels"]:
    """For each feature, add each row's weight to the channel `label` of its node and bin.

    Without `nodes` all rows are in node 0, and without `weights` each adds 1. A row adds nothing where its node, bin
    or label is out of range. With a second axis on `labels` and `weights` it adds to several channels, as regression
    does. `onto` holds sums to start from. `one_scatter` suits a GPU, where a loop over the features suits a CPU.
    """
    require_x64("level_histograms")
    bins = as_integers("bins", bins, "rows features")
    n_rows, n_features = bins.shape
    labels, amounts = (_terms(*named, n_rows) for named in [("labels", labels), ("weights", weights)])
    labels, amounts = jnp.broadcast_arrays(labels, amounts)
    shape = n_nodes, n_features, n_bins, n_channels
    if onto is None:
        onto = jnp.zeros(shape, jnp.int32 if weights is None else jnp.int64)
    nodes = _terms("nodes", jnp.zeros(n_rows, int) if nodes is None else nodes, n_rows)
    is_counted = _within(nodes, n_nodes) & _within(labels, n_channels)
    starts = nodes.astype(int) * (n_features * n_bins * n_channels) + labels.astype(int)
    columns = jnp.where(_within(bins, n_bins), bins.astype(jnp.int32), n_nodes * n_features * n_bins).T
    return accumulate(onto, columns, jnp.where(is_counted, starts, onto.size).T, amounts.T, one_scatter)


def accumulate(
    onto: Integer[Array, "*nodes features bins channels"],
    columns: Integer[Array, "features rows"],
    starts: Integer[Array, "terms rows"],
    amounts: Integer[Array, "terms rows"],
    one_scatter: bool,
) -> Integer[Array, "*nodes features bins channels"]:
    """The loop of `level_histograms`. `starts` are where the amounts would go in the flat sums for feature 0 and bin 0.

    XLA's scatter on a CPU is fastest with flat places. Any beyond the end is dropped.
    """
    n_features, n_bins, n_channels = onto.shape[-3:]
    index = jnp.int32 if 3 * onto.size < 2**31 else jnp.int64

    def add(sums: Array, feature: Array, column: Array) -> Array:
        cells = (feature * n_bins + column.astype(index)) * n_channels
        for start, amount in zip(starts.astype(index), amounts.astype(onto.dtype), strict=True):
            if one_scatter:
                start = start[:, None]
                amount = amount[:, None]
            sums = sums.at[start + cells].add(amount, mode="drop", wrap_negative_indices=False)
        return sums

    features = jnp.arange(n_features, dtype=index)
    if one_scatter:
        return add(onto.ravel(), features, columns.T).reshape(onto.shape)
    return lax.scan(lambda sums, one: (add(sums, *one), None), onto.ravel(), (features, columns))[0].reshape(onto.shape)


def level_scores(
    histograms: Integer[ArrayLike, "nodes features slots channels"],
    criterion: str | Criterion = "gini",
    context: Context | None = None,
    *,
    method: str = "ordered",
    missing: Integer[ArrayLike, "*#features"] | int | None = None,
    bins: Integer[ArrayLike, "nodes features slots"] | None = None,
) -> LevelScores:
    """Score every split of every node and feature.

    `method` is "ordered", "onehot", "subset" or "multiway". `missing` gives each feature's bin of missing values, its
    last. Without it, candidate `b` of an ordered feature sends the bins up to `b` left. `context` has one item a node
    in each field; by default a channel's 1 weighs 1 and a branch needs one row. `bins` gives the bin that each slot
    stands for, ascending, if that is not its index.
    """
    require_x64("level_scores")
    histograms = as_integers("histograms", histograms, "nodes features slots channels")
    histograms = histograms.astype(jnp.int32 if histograms.dtype == jnp.int32 else jnp.int64)
    n_nodes, n_features, n_slots, n_channels = histograms.shape
    rule = Rule(_objective(as_criterion(criterion), n_channels))
    search = Search(_named("method", method, METHOD_NAMES), missing is not None)
    total = histograms.sum(2, dtype=histograms.dtype)
    fields = context or Context(1, 0, 1, 0, weight_of(rule.objective, total[:, 0]), 1, 0)
    context = Context(*(jnp.broadcast_to(jnp.asarray(field, float)[..., None], (n_nodes, 1)) for field in fields[:-1]))

    length = max(n_slots, int(least_slots(rule.objective, search.method, n_slots)))
    runs = Runs.of(jnp.full(n_nodes, length, jnp.int32), n_nodes * length)

    def in_runs(array: Array) -> Array:
        widths = [(0, length - n_slots if axis == 2 else 0) for axis in range(array.ndim)]
        return lax.collapse(jnp.pad(array, widths).swapaxes(1, 2), 0, 2)

    def by_node(array: Array) -> Array:
        array = array.reshape(*array.shape[:2], n_nodes, length, n_features)
        return lax.collapse(array.transpose(2, 4, 0, 3, 1), 2, 5)

    bins = jnp.broadcast_to(jnp.asarray(np.arange(n_slots) if bins is None else bins, jnp.int32), histograms.shape[:3])
    missing = jnp.broadcast_to(jnp.asarray(0 if missing is None else missing, jnp.int32), (n_nodes, n_features))
    cells = Cells.of(runs, in_runs(histograms), in_runs(bins), missing, total, search.may_miss)
    found, _ = score_candidates(rule, search, cells, context)
    ordering = orderings(rule.objective, search.method, False).clip(0)[:, None, None, None]
    return LevelScores(
        gain=by_node(found.gain) * context.unit[..., None],
        position=by_node(found.position),
        ordering=by_node(jnp.broadcast_to(ordering, found.gain.shape)),
        side=by_node(found.side),
        tolerance=tolerance(rule, total, context) * context.unit,
    )


def best_splits(scores: LevelScores, *, per_feature: bool = False) -> BestSplits:
    """Each node's best split: of those that are tied, the first feature's first."""
    require_x64("best_splits")
    winner = first_best(scores.gain, scores.tolerance[..., None])
    names = (_pick(array, winner) for array in (scores.position, scores.ordering, scores.side))
    best = BestSplits(lax.broadcasted_iota(jnp.int64, winner.shape, 1), scores.gain.max(-1), *names)
    if per_feature:
        return best
    winner = first_best(best.gain, scores.tolerance[:, :1])
    return jax.tree.map(lambda array: _pick(array, winner), best)._replace(gain=best.gain.max(-1))


def as_criterion(criterion: str | Criterion) -> Criterion:
    """Absolute error needs the targets' ranks, which only an estimator works out."""
    known = {name: one for name, one in CRITERIA.items() if one != ABSOLUTE_ERROR}
    return criterion if isinstance(criterion, Criterion) else _named("criterion", criterion, known)


def _objective(criterion: Criterion, n_channels: int) -> Objective:
    if not criterion.is_regression:
        return Classes(criterion, n_channels)
    if n_channels != 2:
        raise ValueError(f"Regression needs two channels, weight and weight × target, not {n_channels}.")
    return Mean(criterion)


def _pick(array: Array, index: Array) -> Array:
    return jnp.take_along_axis(array, index[..., None], -1, mode="clip")[..., 0]


def _within(values: Array, stop: int) -> Array:
    return (values >= 0) & (values <= min(stop - 1, jnp.iinfo(values.dtype).max))


def _terms(name: str, values: Any, n_rows: int) -> Array:
    """[rows, terms], where None stands for ones."""
    values = as_integers(name, jnp.ones(n_rows, jnp.int32) if values is None else values)
    if values.ndim not in (1, 2) or len(values) not in (n_rows, 1 if values.ndim == 2 else n_rows):
        raise ValueError(f"{name} has the shape {values.shape}, but bins has {n_rows} rows.")
    return values.reshape(len(values), -1)


def as_integers(name: str, values: Any, axes: str = "") -> Array:
    values = jnp.asarray(values)
    if axes and values.ndim != len(axes.split()):
        raise ValueError(f"{name} must have the axes [{axes}], not the shape {values.shape}.")
    if jnp.issubdtype(values.dtype, jnp.inexact):
        raise TypeError(f"{name} must be integers, so that sums are exact, not {values.dtype}. Scale and round them.")
    return values.astype(jnp.uint8) if values.dtype == bool else values


def _named(name: str, key: str, known: dict[str, Any]) -> Any:
    if key not in known:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, known))}, not {key!r}.")
    return known[key]


def require_x64(name: str) -> None:
    if jax.dtypes.canonicalize_dtype(jnp.int64) != jnp.int64:
        raise RuntimeError(
            f"Call {name} inside `with jax.enable_x64(True):`. Outside it JAX silently truncates sums to 32 bits."
        )
