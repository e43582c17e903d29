"""A level's search as three pure JAX functions: histograms, then scores, then best splits.

The xla kernel runs these very functions. They work under `jit` and `vmap`, inside `with jax.enable_x64(True)`.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import ArrayLike, Float, Integer

from jaxtree.split.candidates import METHODS, MULTIWAY, ORDERED
from jaxtree.split.choice import first_best, scanned_best
from jaxtree.split.criteria import CRITERIA, Criterion
from jaxtree.split.scores import Context, Rule, score
from jaxtree.split.sides import Cells, add_up, list_sides, weight_of

METHOD_NAMES = {"ordered": ORDERED, **METHODS}


class LevelScores(NamedTuple):
    """Every candidate split. `position`, `ordering` and `side` name it, as split/candidates.py defines them."""

    gain: Float[Array, "nodes features candidates"]  # the decrease in weight × impurity; -inf where there is no split
    position: Integer[Array, "nodes features candidates"]
    ordering: Integer[Array, "nodes features candidates"]
    side: Integer[Array, "nodes features candidates"]
    information: Float[Array, "nodes features candidates"] | None  # if the rule has `ratio`
    slack: Float[Array, "nodes features"]  # gains within this of the best are tied
    n_allowed: Integer[Array, "nodes features"] | None  # if the rule is C4.5's


class BestSplits(NamedTuple):
    """Each is [nodes], or with `per_feature` [nodes, features]. `gain` is the highest, or -inf without a split."""

    feature: Array
    gain: Array
    position: Array
    ordering: Array
    side: Array
    information: Array | None
    slack: Array
    n_allowed: Array | None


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
    _require_x64("level_histograms")
    bins = _integers("bins", bins, "rows features")
    n_rows, n_features = bins.shape
    labels, amounts = (_terms(*named, n_rows) for named in [("labels", labels), ("weights", weights)])
    labels, amounts = jnp.broadcast_arrays(labels, amounts)
    shape = n_nodes, n_features, n_bins, n_channels
    if onto is None:
        onto = jnp.zeros(shape, jnp.int32 if weights is None else jnp.int64)
    # Indices are flat, since XLA's scatter on a CPU is fastest so. Any from `size` up is dropped.
    size, index = onto.size, jnp.int32 if 3 * onto.size < 2**31 else jnp.int64
    nodes = _terms("nodes", jnp.zeros(n_rows, index) if nodes is None else nodes, n_rows)
    counted = _within(nodes, n_nodes) & _within(labels, n_channels)
    bases = jnp.where(counted, nodes.astype(index) * (size // n_nodes) + labels.astype(index), size).T
    amounts = amounts.astype(onto.dtype).T

    def add(sums: Array, features: Array, columns: Array) -> Array:
        cells = (features.astype(index) * n_bins + columns.astype(index)) * n_channels
        cells = jnp.where(_within(columns, n_bins), cells, size)
        for base, amount in zip(bases, amounts, strict=True):
            if one_scatter:
                base, amount = base[:, None], amount[:, None]
            sums = sums.at[base + cells].add(amount, mode="drop", wrap_negative_indices=False)
        return sums

    if one_scatter:
        return add(onto.ravel(), jnp.arange(n_features), bins).reshape(shape)
    by_feature = jnp.arange(n_features), bins.T
    return lax.scan(lambda sums, one: (add(sums, *one), None), onto.ravel(), by_feature)[0].reshape(shape)


def level_scores(
    histograms: Integer[ArrayLike, "nodes features slots channels"],
    criterion: str | Criterion | Rule = "gini",
    context: Context | None = None,
    *,
    method: str = "ordered",
    missing: Integer[ArrayLike, "*#features"] | int | None = None,
    bins: Integer[ArrayLike, "nodes features slots"] | None = None,
    guarded: bool = False,
) -> LevelScores:
    """Score every split of every node and feature.

    `method` is "ordered", "onehot", "subset" or "multiway". `missing` gives each feature's bin of missing values, its
    last. Without it, candidate `b` of an ordered feature sends the bins up to `b` left. `context` has one item a node
    in each field; by default a channel's 1 weighs 1 and a branch needs one row. `bins` gives the bin that each slot
    stands for, ascending, if that is not its index. `guarded` moves the rare levels of a subset together.
    """
    _require_x64("level_scores")
    histograms = _integers("histograms", histograms, "nodes features slots channels")
    histograms = histograms.astype(jnp.int32 if histograms.dtype == jnp.int32 else jnp.int64)
    kind = _named("method", method, METHOD_NAMES)
    rule = _rule(criterion, histograms.shape[3])._replace(multiway=kind == MULTIWAY)
    cells = Cells.of(histograms, bins, missing)
    left, valid, *names = list_sides(rule, cells, kind, guarded, missing is not None)
    total = add_up(cells.sums if rule.c45 else histograms, 2)

    pairs = histograms.shape[:2]
    fields = context or (1, 0, 1, 0, weight_of(rule, add_up(histograms[:, 0], 1)), 1, 0, 0)
    context = Context(*(jnp.broadcast_to(jnp.asarray(field, float)[..., None], pairs).ravel() for field in fields))
    context = context._replace(multiway=jnp.full_like(context.unit, rule.multiway))
    scores = score(rule, lax.collapse(left, 0, 2), lax.collapse(total, 0, 2), context)
    gain, slack, information, allowed = jax.tree.map(lambda array: array.reshape(pairs + array.shape[1:]), scores)

    n_allowed = None if allowed is None else (allowed & valid).sum(2)
    if rule.multiway:
        gain, information = jax.tree.map(lambda x: jnp.where(valid, x, 0).sum(2, keepdims=True), (gain, information))
        names = [jnp.take_along_axis(name, valid.argmax(2, keepdims=True), 2) for name in names]
        valid = valid.any(2, keepdims=True)
    position, ordering, side = names
    return LevelScores(jnp.where(valid, gain, -jnp.inf), position, ordering, side, information, slack, n_allowed)


def best_splits(scores: LevelScores, *, per_feature: bool = False, sequential: bool = False) -> BestSplits:
    """Each node's best split, by the tie rule of `split.choice.Offers`. `sequential` scans a feature as C4.5 does."""
    _require_x64("best_splits")
    if sequential:
        gain, winner = scanned_best(scores.gain, scores.slack)
        gain = jnp.where(gain > 0, gain, -jnp.inf)
    else:
        gain, winner = first_best(scores.gain, scores.slack[..., None])
    names = scores.position, scores.ordering, scores.side, scores.information
    position, ordering, side, information = jax.tree.map(lambda array: _pick(array, winner), names)
    feature = lax.broadcasted_iota(jnp.int64, gain.shape, 1)
    best = BestSplits(feature, gain, position, ordering, side, information, scores.slack, scores.n_allowed)
    if per_feature:
        return best
    gain, winner = first_best(gain, scores.slack[:, :1])
    return jax.tree.map(lambda array: _pick(array, winner), best)._replace(gain=gain)


def _rule(criterion: str | Criterion | Rule, n_channels: int) -> Rule:
    if isinstance(criterion, Rule):
        return criterion
    rule = Rule(criterion if isinstance(criterion, Criterion) else _named("criterion", criterion, CRITERIA))
    if rule.criterion.is_regression and n_channels != 2:
        raise ValueError(f"Regression needs two channels, weight and weight × target, not {n_channels}.")
    return rule


def _pick(array: Array, index: Array) -> Array:
    return jnp.take_along_axis(array, index[..., None], -1, mode="clip")[..., 0]


def _within(values: Array, stop: int) -> Array:
    return (values >= 0) & (values <= min(stop - 1, jnp.iinfo(values.dtype).max))


def _terms(name: str, values: Any, n_rows: int) -> Array:
    """[rows, terms], where None stands for ones."""
    values = _integers(name, jnp.ones(n_rows, jnp.int32) if values is None else values)
    if values.ndim not in (1, 2) or len(values) not in (n_rows, 1 if values.ndim == 2 else n_rows):
        raise ValueError(f"{name} has the shape {values.shape}, but bins has {n_rows} rows.")
    return values.reshape(len(values), -1)


def _integers(name: str, values: Any, axes: str = "") -> Array:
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


def _require_x64(name: str) -> None:
    if jax.dtypes.canonicalize_dtype(jnp.int64) != jnp.int64:
        raise RuntimeError(
            f"Call {name} inside `with jax.enable_x64(True):`. Outside it JAX silently truncates sums to 32 bits."
        )
