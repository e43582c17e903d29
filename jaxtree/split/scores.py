"""The scorer in JAX: what a branch gains, from the integer sums of its channels (see split/objectives.py).

Arrays broadcast, and sums have the channels on one more axis. Gains are in the node's own fixed point.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Integer

from jaxtree.split import absolute, gains, several
from jaxtree.split.criteria import ABSOLUTE_ERROR, ENTROPY, GINI, POISSON, Criterion, class_sum
from jaxtree.split.objectives import Classes, Mean, Means, Newton, Objective, Ranks, Weighting
from jaxtree.split.policy import C45_EPSILON, Choice, is_monotonic


class Rule(NamedTuple):
    """All that the scorer is compiled for."""

    objective: Objective
    choice: Choice = Choice.GAIN


class Context(NamedTuple):
    """What the scorer knows of a node."""

    unit: Any  # the weight of 1 in a weight channel
    centre: Any  # a mean target is centre + step × (the target channel / the weight channel)
    step: Any
    deviation: Any  # the standard deviation of the targets
    weight: Any  # the node's, missing values included
    least_rows: Any  # that a branch needs
    least_weight: Any
    multiway: Any = False  # whether each candidate is one branch of a multiway split. The method of search sets it.
    values: Any = None  # the task's, under absolute error. They are the same for every node.


class Bounds(NamedTuple):
    """What monotonic constraints ask of the values of a node's branches."""

    floor: Any
    ceiling: Any
    span: Any  # the target that the context counts as 1
    direction: Any  # of the feature


class Scores(NamedTuple):
    """A multiway split's gain and information are the sums of those of its branches."""

    gain: Array  # the decrease in weight × impurity
    is_allowed: Array
    information: Array | None  # weight × the entropy of the branches' shares, in bits; unless the choice is by gain
    left_value: Array | None  # if there are bounds
    right_value: Array | None


class _Branch(NamedTuple):
    amounts: Array  # float64: each class's weight on a last axis, or the moment
    weight: Array
    rows: Array


def weight_of(objective: Objective, sums: Integer[Array, "*batch channels"]) -> Integer[Array, "*batch"]:
    if isinstance(objective, Classes):
        return sums[..., : objective.n_classes].sum(-1, dtype=sums.dtype)
    return sums[..., 0] >> objective.count_bits if isinstance(objective, Newton) else sums[..., 0]


def rows_of(objective: Objective, sums: Integer[Array, "*batch channels"]) -> Integer[Array, "*batch"]:
    """Where nothing counts rows, some positive number if there are any."""
    if isinstance(objective, Newton):
        return sums[..., 0] & ((1 << objective.count_bits) - 1)
    return sums[..., -1] if objective.counts_rows else weight_of(objective, sums)


def score(
    rule: Rule,
    left: Integer[Array, "*#batch channels"],
    total: Integer[Array, "*#batch channels"],
    context: Context,
    bounds: Bounds | None = None,
) -> Scores:
    """Where C4.5 leaves missing values out, `total` lacks them too."""
    objective = rule.objective
    sides = [left] if context.multiway else [left, total - left]
    node = _branch(objective, total)
    branches = [_branch(objective, sums) for sums in sides]
    if isinstance(objective, Means | Ranks):
        gain: Any = sum(_module_of(objective).gain(objective, sums, total, context) for sums in sides)
    else:
        gain = _gain(objective, node, branches, context, bounds)
    is_allowed = jnp.isfinite(gain)
    for branch in branches:
        is_allowed &= _is_enough(objective, branch, context)
    information: Any = None
    if rule.choice is not Choice.GAIN:
        whole = jnp.maximum(context.weight / context.unit, node.weight)
        information = sum(gains.information(whole, branch.weight, node.weight) for branch in branches)
    if bounds is None:
        return Scores(gain, is_allowed, information, None, None)
    values = [_value(objective, branch, context, bounds) for branch in branches]
    for value in values:
        is_allowed &= (bounds.direction == 0) | ((value >= bounds.floor) & (value <= bounds.ceiling))
    is_allowed &= is_monotonic(bounds.direction, values[0], values[-1])
    return Scores(gain, is_allowed, information, values[0], values[-1])


def tolerance(rule: Rule, total: Integer[Array, "*batch channels"], context: Context) -> Float[Array, "*batch"]:
    """Gains within this of the best are tied."""
    objective = rule.objective
    if rule.choice is Choice.C45:
        return C45_EPSILON * context.weight / context.unit
    node = _branch(objective, total)
    if isinstance(objective, Newton):
        cost = _newton_term(objective, node, context, None)
    elif isinstance(objective, Means | Ranks):
        cost = _module_of(objective).cost(objective, total, context)
    elif isinstance(objective, Mean):
        cost = node.weight * _divergence(objective, context.deviation, node, context)
    else:
        cost = node.weight * impurities(objective.criterion, node.amounts)
    return gains.TIE_TOLERANCE * jnp.abs(cost)


def chance(
    objective: Classes | Mean | Means, total: Integer[Array, "*batch channels"], context: Context
) -> Float[Array, "*batch"]:
    """A node's chance (see split/objectives.py), but for the factor of its concentration."""
    if isinstance(objective, Means | Ranks):
        return _module_of(objective).chance(objective, total, context)
    node = _branch(objective, total)
    if isinstance(objective, Mean):
        near = _divergence(objective, gains.SMALL_SHIFT * context.deviation, node, context)
        return node.weight * near / gains.SMALL_SHIFT**2
    impurity = impurities(objective.criterion, node.amounts)
    if objective.criterion == GINI:
        return node.weight * gains.gini_chance(impurity)
    return node.weight * (gains.entropy_chance(impurity) if objective.criterion == ENTROPY else impurity)


def impurities(criterion: Criterion, counts: Float[Array, "*batch classes"]) -> Float[Array, "*batch"]:
    assert criterion.impurity is not None
    return criterion.impurity(counts)


def divergences(criterion: Criterion, pairs: Float[Array, "rows 2"]) -> Float[Array, " rows"]:
    """The loss of each pair of a shift and a mean."""
    assert criterion.divergence is not None
    return criterion.divergence(pairs[:, 0], pairs[:, 1])


def _module_of(objective: Means | Ranks) -> Any:
    """That has its `gain`, `cost` and `chance`."""
    return absolute if objective.criterion == ABSOLUTE_ERROR else several


def _branch(objective: Objective, sums: Array) -> _Branch:
    if not isinstance(objective, Classes) or isinstance(objective, Ranks):
        return _Branch(sums[..., 1].astype(float), weight_of(objective, sums).astype(float), rows_of(objective, sums))
    classes = sums[..., : objective.n_classes]
    amounts = gains.class_weight(classes) if objective.weighting is Weighting.REAL else classes.astype(float)
    weight = class_sum(amounts)
    return _Branch(amounts, weight, sums[..., -1] if objective.counts_rows else weight)


def _gain(
    objective: Classes | Mean | Newton, node: _Branch, branches: list[_Branch], context: Context, bounds: Bounds | None
) -> Any:
    if isinstance(objective, Newton):
        share = branches[0].weight / node.weight if context.multiway else 1
        terms = sum(_newton_term(objective, branch, context, bounds) for branch in branches)
        return terms - share * _newton_term(objective, node, context, bounds)
    if isinstance(objective, Mean):
        shifts = (context.step * (branch.amounts / branch.weight - node.amounts / node.weight) for branch in branches)
        losses = (_divergence(objective, shift, node, context) for shift in shifts)
        return sum(branch.weight * loss for branch, loss in zip(branches, losses, strict=True))
    criterion = objective.criterion
    if criterion.gain is not None:
        if context.multiway:
            raise ValueError("A Criterion with a gain scores two branches, so it cannot score a multiway split.")
        return node.weight * criterion.gain(*(branch.amounts for branch in branches))
    before = lax.optimization_barrier(impurities(criterion, node.amounts))  # or XLA computes it for each candidate
    return sum(branch.weight * (before - impurities(criterion, branch.amounts)) for branch in branches)


def _divergence(objective: Mean, shift: Array, node: _Branch, context: Context) -> Array:
    assert objective.criterion.divergence is not None
    return objective.criterion.divergence(shift, context.centre + context.step * (node.amounts / node.weight))


def _newton_term(objective: Newton, branch: _Branch, context: Context, bounds: Bounds | None) -> Array:
    if bounds is None:
        return gains.newton_term(branch.weight, branch.amounts, objective.l2 / context.unit)
    return branch.amounts * _value(objective, branch, context, bounds)


def _value(objective: Objective, branch: _Branch, context: Context, bounds: Bounds) -> Array:
    if isinstance(objective, Newton):
        l2 = objective.l2 / context.unit
        return gains.newton_step(branch.weight, branch.amounts, l2, bounds.floor, bounds.ceiling)
    if isinstance(objective, Mean):
        return context.centre + context.step * bounds.span * (branch.amounts / branch.weight)
    return branch.amounts[..., -1] / branch.weight


def _is_enough(objective: Objective, branch: _Branch, context: Context) -> Array:
    is_enough = (branch.rows >= context.least_rows) & (branch.weight * context.unit >= context.least_weight)
    if isinstance(objective, Mean) and objective.criterion == POISSON:  # a mean of zero has no logarithm
        return is_enough & ((context.centre > 0) | (branch.amounts > 0))
    return is_enough
