"""The one scorer: the gain of each candidate split, from the integer sums of its left side.

Sums have one *channel* a class, or the two channels weight and weight × target. Where rows are weighted and must also
be counted, the count is one more channel, the last.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Integer

from jaxtree.split.criteria import POISSON, Criterion, class_sum
from jaxtree.split.gains import LN2, log_ratio

TIE_TOLERANCE = 2.0**-43  # scores this close, as a share of the node's impurity, are tied; about 500 roundings
C45_EPSILON = 1e-6  # J48's tolerance, on weights and on the gain of one row
C45_CUT_SHARE, C45_CUT_CAP = 0.1, 25  # a side of a numeric cut needs this share of the weight a class, up to the cap
SPARE_BITS = 9  # of a 62-bit sum, those that float64 cannot hold


class Rule(NamedTuple):
    """All that the scorer is compiled for."""

    criterion: Criterion
    weighted: bool = False  # weights are in fixed point, and not counts
    counts_rows: bool = False  # the last channel counts rows
    multiway: bool = False  # some groups may be multiway splits
    ratio: bool = False  # split information is wanted
    c45: bool = False

    @property
    def cache_name(self) -> str | None:
        return self.criterion.cache_name and repr((self.criterion.cache_name, *self[1:]))


class Context(NamedTuple):
    """What the scorer knows of each group's node. Kernels pass it on as the columns of one float64 matrix."""

    unit: Float[Array, " groups"]  # the weight of 1 in a weight channel
    centre: Float[Array, " groups"]  # a mean target is centre + step × (the target channel / the weight channel)
    step: Float[Array, " groups"]
    deviation: Float[Array, " groups"]  # the standard deviation of the targets
    weight: Float[Array, " groups"]  # the node's, missing values included
    least_rows: Float[Array, " groups"]  # that a branch needs. In C4.5, the number of declared classes instead.
    least_weight: Float[Array, " groups"]
    multiway: Float[Array, " groups"]  # 1 if the group's candidates are the branches of one multiway split, else 0


class Scores(NamedTuple):
    """A multiway split's gain and information are the sums of those of its branches."""

    gain: Float[Array, "groups candidates"]  # the decrease in weight × impurity; -inf where the split is not allowed
    slack: Float[Array, " groups"]  # gains within this of the best are tied
    information: Float[Array, "groups candidates"] | None  # weight × the entropy of the branches' shares, in bits
    allowed: Bool[Array, "groups candidates"] | None  # C4.5 counts these


def score(
    rule: Rule,
    left: Integer[Array, "groups candidates channels"],
    total: Integer[Array, "groups channels"],
    context: Context,
) -> Scores:
    """Score candidates in groups that share a node. Where C4.5 leaves missing values out, `total` lacks them too."""
    context = Context(*(column[:, None] for column in context))
    node = _side(rule, total[:, None, :])
    sides = _side(rule, left), _side(rule, total[:, None, :] - left)
    is_branch = context.multiway > 0 if rule.multiway else jnp.array(False)

    gain_of = _regression_gain if rule.criterion.is_regression else _class_gain
    gain, cost = gain_of(rule, node, sides, context, is_branch)
    first, second = (_is_enough(rule, side, node, context, is_branch) for side in sides)
    allowed = first & (second | is_branch) & jnp.isfinite(gain)
    # Every branch adds to the gain of a multiway split in C4.5, which asks only that two of them be large enough.
    gain = jnp.where(allowed | (is_branch & rule.c45), gain * context.unit, -jnp.inf)
    slack = C45_EPSILON * context.weight if rule.c45 else TIE_TOLERANCE * jnp.abs(cost) * context.unit
    information = _information(node, sides, context, is_branch) if rule.ratio else None
    return Scores(gain, slack[:, 0], information, allowed if rule.c45 else None)


class _Side(NamedTuple):
    sums: Array  # float64 [..., classes], or [..., 2] for regression
    weight: Array
    rows: Array  # where nothing counts rows, some positive number if there are any


def _side(rule: Rule, sums: Array) -> _Side:
    values = sums[..., :-1] if rule.counts_rows else sums
    if rule.criterion.is_regression:
        values = values.astype(float)
        weight = values[..., 0]
    else:
        if rule.weighted:
            # Rounded up to 53 bits, so that a total less one class is exact and no positive weight becomes zero.
            values = (values + (2**SPARE_BITS - 1)) & -(2**SPARE_BITS)
        values = values.astype(float)
        weight = class_sum(values)
    return _Side(values, weight, sums[..., -1].astype(float) if rule.counts_rows else weight)


def _class_gain(
    rule: Rule, node: _Side, sides: tuple[_Side, _Side], _: Context, is_branch: Array
) -> tuple[Array, Array]:
    impurity = rule.criterion.impurity
    assert impurity is not None
    before = lax.optimization_barrier(impurity(node.sums))  # or XLA computes it again for each candidate
    first, second = (side.weight * (before - impurity(side.sums)) for side in sides)
    return first + jnp.where(is_branch, 0, second), node.weight * before


def _regression_gain(
    rule: Rule, node: _Side, sides: tuple[_Side, _Side], context: Context, is_branch: Array
) -> tuple[Array, Array]:
    divergence = rule.criterion.divergence
    assert divergence is not None
    before = node.sums[..., 1] / node.weight
    mean = context.centre + context.step * before
    first, second = (
        side.weight * divergence(context.step * (side.sums[..., 1] / side.weight - before), mean) for side in sides
    )
    return first + jnp.where(is_branch, 0, second), node.weight * divergence(context.deviation, mean)


def _is_enough(rule: Rule, side: _Side, node: _Side, context: Context, is_branch: Array) -> Array:
    weight = side.weight * context.unit
    if rule.c45:
        least = C45_CUT_SHARE * node.weight * context.unit / context.least_rows
        least = jnp.where(
            is_branch | (least <= context.least_weight), context.least_weight, least.clip(max=C45_CUT_CAP)
        )
        return (weight > 0) & (least - weight < C45_EPSILON)
    enough = (side.rows >= context.least_rows) & (weight >= context.least_weight)
    if rule.criterion == POISSON:  # a mean of zero has no logarithm
        return enough & ((context.centre > 0) | (side.sums[..., 1] > 0))
    return enough


def _information(node: _Side, sides: tuple[_Side, _Side], context: Context, is_branch: Array) -> Array:
    """Weight that no side has, which C4.5 leaves out, counts as one more branch."""
    whole = jnp.maximum(context.weight / context.unit, node.weight)
    unknown = (whole - node.weight) * log_ratio(whole, whole - node.weight)
    each = lax.optimization_barrier(unknown / node.weight)
    first, second = (side.weight * (log_ratio(whole, side.weight) + each) for side in sides)
    return (first + jnp.where(is_branch, 0, second)) * (context.unit / LN2)


def impurities(criterion: Criterion, counts: Float[Array, "nodes classes"]) -> Float[Array, " nodes"]:
    assert criterion.impurity is not None
    return criterion.impurity(counts)


def divergences(criterion: Criterion, pairs: Float[Array, "rows 2"]) -> Float[Array, " rows"]:
    """The loss of each pair of a shift and a mean."""
    assert criterion.divergence is not None
    return criterion.divergence(pairs[:, 0], pairs[:, 1])
