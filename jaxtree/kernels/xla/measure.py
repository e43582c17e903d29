"""The totals of a batch of nodes, and what they mean to the search."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxtree.kernels.xla.arrays import from_keys, take, to_keys
from jaxtree.kernels.xla.entries import LIFT, LIFT_BITS, Chunk, Entries, Ranges, Work
from jaxtree.split import scores
from jaxtree.split.criteria import SQUARED_ERROR
from jaxtree.split.objectives import (
    Classes,
    Mean,
    Means,
    Newton,
    Objective,
    Totals,
    Weighting,
    concentration,
    moments,
    newton_chance,
    newton_square,
    pooled_deviation,
    step_of,
)
from jaxtree.split.policy import may_split
from jaxtree.split.scales import Scale, choose_scale, remainder, weight_square, whole_mass
from jaxtree.split.scores import Context

NO_TOTALS = Totals(*[None] * len(Totals._fields))
COMPARED_CLASSES = 16  # up to here, a piece is summed for each class in turn sooner than scattered


class Measures(NamedTuple):
    """[nodes]. What the plan has no use for is None."""

    totals: Totals  # lifted, and without the bounds
    scale: Scale | None  # lifted
    is_inherited: Any  # whether that is the parent's
    context: Context  # but for what a branch needs
    span: Any  # the target that the context counts as 1
    may_split: Array
    chance: Array | None


def measure(work: Work, ranges: Ranges, parent: Scale | None, newton: Scale, depth: Array) -> Measures:
    """`parent` is each one's parent's scale, if nodes choose their own, and `newton` is the sample's."""
    objective = work.plan.objective
    totals = NO_TOTALS._replace(rows=work.combined(ranges.size))
    scale = None
    heaviest = None
    is_inherited = jnp.ones(len(ranges.size), bool)
    if objective.is_scaled:
        lowest, highest, heaviest = _extremes(work, ranges)
        if isinstance(objective, Means):
            highest, is_uniform = _extremes_of_columns(work, ranges, objective.n_columns)
        scale, is_inherited = choose_scale(lowest, highest, heaviest, totals.rows, parent, LIFT_BITS)
        totals = totals._replace(lowest=lowest, highest=highest, **scale._asdict())
    sums, extras = _sums(work, ranges, scale, heaviest)
    weight_squares = extras.pop("weight_squares", None)
    totals = totals._replace(sums=sums, **extras)

    context, span = _context(objective, totals, newton)
    errors = context.weight
    is_pure = totals.lowest == totals.highest if isinstance(objective, Mean) else False
    if isinstance(objective, Means):
        is_pure = is_uniform
    if isinstance(objective, Classes):
        others = scores.weight_of(objective, sums) - sums[:, : objective.n_classes].max(1)
        errors = others * context.unit
        is_pure = others == 0
    is_open = jnp.logical_not(is_pure) & may_split(work.facts.limits, depth, totals.rows, context.weight, errors)
    chance = None
    if work.plan.is_charged:
        chance = _chance(objective, totals, context._replace(values=work.facts.values), weight_squares, heaviest)
    return Measures(totals, scale, is_inherited, context, span, is_open, chance)


def unlifted(totals: Totals) -> Totals:
    """Of nodes that choose their own scale. Only NumPy keeps subnormal results."""
    return totals._replace(
        lowest=totals.lowest / LIFT,
        highest=totals.highest / LIFT,
        weight_scale=totals.weight_scale * LIFT,
        centre=totals.centre / LIFT,
        target_scale=totals.target_scale * LIFT,
    )


def mean_moments(objective: Mean, totals: Totals) -> tuple[Any, Any, Any]:
    """`moments`, of unlifted totals."""
    return moments(totals, totals.sums[:, 0], totals.sums[:, 1], _unit(objective, totals))


def _unit(objective: Objective, totals: Totals) -> Any:
    return 1 / totals.weight_scale if objective.weighting is Weighting.REAL else 1.0


def _context(objective: Objective, totals: Totals, newton: Scale) -> tuple[Context, Array]:
    totals = unlifted(totals) if objective.is_scaled else totals
    unit = 1 / newton.weight_scale if isinstance(objective, Newton) else _unit(objective, totals)
    context = Context(unit, 0, 0, 0, scores.weight_of(objective, totals.sums) * unit, 0, 0)
    span = 1 / newton.target_scale if isinstance(objective, Newton) else 1
    if isinstance(objective, Mean):
        mass, _, deviation = mean_moments(objective, totals)
        span, factor = _span(objective, totals)
        context = Context(unit, totals.centre, step_of(totals, unit) * factor, deviation * factor, mass * unit, 0, 0)
    if isinstance(objective, Means):
        mass = totals.sums[:, 0].astype(float)
        step = step_of(totals, unit)
        means = totals.sums[:, 1 : 1 + objective.n_columns] / mass[:, None] * step[:, None]
        deviation = pooled_deviation(totals.squares, mass, step, jnp.square(means).mean(1))
        span, factor = _span(objective, totals)
        context = context._replace(step=step * factor, deviation=deviation * factor)
    return jax.tree.map(lambda field: jnp.broadcast_to(jnp.asarray(field, float), totals.rows.shape), (context, span))


def _span(objective: Mean | Means, totals: Totals) -> tuple[Any, Any]:
    """The target that the context counts as 1, and what it counts the node's own span as."""
    own = 1 / totals.target_scale
    return (own, 1) if objective.criterion == SQUARED_ERROR else (1, own)


def _chance(objective: Objective, totals: Totals, context: Context, weight_squares: Any, heaviest: Any) -> Array:
    if isinstance(objective, Newton):
        hessian = scores.weight_of(objective, totals.sums).astype(float)
        return newton_chance(
            totals.squares, totals.rows, hessian, totals.sums[:, 1].astype(float), objective.square_scale
        )
    share = 1 / totals.rows.astype(float)
    if objective.weighting is Weighting.REAL:
        share = concentration(weight_squares, context.weight * LIFT, heaviest)
    return share * scores.chance(objective, totals.sums, context)


def _extremes(work: Work, ranges: Ranges) -> tuple[Array, Array, Array]:
    """The lowest and highest target, and the heaviest weight."""

    def terms(chunk: Chunk) -> list[tuple[Any, Any]]:
        target = work.target(chunk.entries)
        weight = chunk.entries.weight
        found = [] if weight is None else [(2, -to_keys(weight))]
        return [(0, to_keys(target)), (1, -to_keys(target)), *found] if has_target else found

    has_target = isinstance(work.plan.objective, Mean)
    keys = work.combined(_reduce(work, ranges, terms, 3, np.int64, least=True), lax.pmin)
    lowest, highest, heaviest = from_keys(keys * np.array([1, -1, -1])).T
    if not has_target:
        lowest = highest = jnp.zeros_like(heaviest)
    if work.entries.weight is None:
        heaviest = jnp.full_like(lowest, LIFT)
    return lowest, highest, heaviest


def _extremes_of_columns(work: Work, ranges: Ranges, n_columns: int) -> tuple[Array, Array]:
    """The largest magnitude of several targets, and whether every row has the same ones."""

    def terms(chunk: Chunk) -> list[tuple[Any, Any]]:
        keys = to_keys(jnp.moveaxis(work.target(chunk.entries), -1, 0))
        return [(slice(0, n_columns), keys), (slice(n_columns, None), -keys)]

    keys = work.combined(_reduce(work, ranges, terms, 2 * n_columns, np.int64, least=True), lax.pmin)
    lowest = from_keys(keys[:, :n_columns])
    highest = from_keys(-keys[:, n_columns:])
    return jnp.maximum(abs(lowest), abs(highest)).max(1), (lowest == highest).all(1)


def _sums(work: Work, ranges: Ranges, scale: Scale | None, heaviest: Any) -> tuple[Array, dict[str, Array]]:
    """The channels, and the other sums that the objective needs, by name."""
    objective = work.plan.objective
    n_channels = objective.n_channels

    def extras(entries: Entries, scale: Any, heaviest: Any) -> dict[str, Array]:
        found = {}
        if isinstance(objective, Mean):
            mass, moment, square = work.exact_amounts(entries, scale)
            found["squares"] = square.astype(jnp.int64)
            found["fine_mass"] = remainder(mass, whole_mass(mass))
            found["fine_moment"] = remainder(moment, moment.astype(jnp.int64))
        if isinstance(objective, Means):
            square = work.exact_amounts(entries, scale)[2]
            found["squares"] = (square * (1 / objective.n_columns)).astype(jnp.int64).sum(0)
        if work.plan.is_charged and isinstance(objective, Newton):
            found["squares"] = newton_square(work.target(entries)[..., 1], objective.square_scale)
        if work.plan.is_charged and objective.weighting is Weighting.REAL:
            found["weight_squares"] = weight_square(entries.weight, heaviest)
        return found

    def terms(chunk: Chunk) -> list[tuple[Any, Any]]:
        own, most = jax.tree.map(lambda field: take(field, chunk.owner), (scale, heaviest))
        found = extras(chunk.entries, own, most)
        return [*work.terms(chunk.entries, own), *enumerate((found[name] for name in names), n_channels)]

    names = list(jax.eval_shape(extras, work.entries, Scale(1.0, 0.0, 1.0), 1.0))
    sums = work.combined(_reduce(work, ranges, terms, n_channels + len(names), work.plan.sum_type))
    return sums[:, :n_channels], dict(zip(names, sums[:, n_channels:].T, strict=True))


def _reduce(
    work: Work, ranges: Ranges, terms: Callable[[Chunk], list], width: int, dtype: type, least: bool = False
) -> Array:
    """[nodes, width]: the sum of each column's terms on this device, or the least. Pieces are reduced first."""
    nothing = np.iinfo(dtype).max if least else 0

    def add(found: Array, chunk: Chunk) -> Array:
        for column, amount in terms(chunk):
            amount = jnp.where(chunk.is_real, amount, nothing).astype(dtype)
            if isinstance(column, int | slice):
                places = found.at[chunk.owner[:, 0], column]
                found = places.min(amount.min(-1).T) if least else places.add(amount.sum(-1, dtype=dtype).T)
            elif width <= COMPARED_CLASSES:
                by_class = jnp.where(column == jnp.arange(width, dtype=jnp.int32)[:, None, None], amount, 0)
                found = found.at[chunk.owner[:, 0]].add(by_class.sum(2, dtype=dtype).T)
            else:
                found = found.at[chunk.owner, column].add(amount)
        return found

    return work.fold(ranges, add, jnp.full((len(ranges.size), width), nothing, dtype))
