"""A round of boosting as one pure JAX function. It gives the bits that gradients.py and passes.py give on the host."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxtree.boost import fixed_point
from jaxtree.boost.autodiff import Autodiff, row_derivatives, row_losses
from jaxtree.boost.elementary import exp, log, rounded
from jaxtree.boost.fixed_point import Shrinkage, magnitude
from jaxtree.boost.losses import Loss, Pointwise
from jaxtree.boost.routing import Edges, leaf_of_rows
from jaxtree.boost.selection import leaf_quantiles
from jaxtree.data.matrices import DenseBins
from jaxtree.hashing import splitmix
from jaxtree.kernels.xla import growth
from jaxtree.kernels.xla.arrays import take
from jaxtree.kernels.xla.entries import AXIS, DeviceRows, Entries, Work
from jaxtree.kernels.xla.growth import DeviceTree
from jaxtree.kernels.xla.plan import Facts, Plan
from jaxtree.kernels.xla.sharding import OWN, SHARED
from jaxtree.portable import as_float, as_int
from jaxtree.runtime.programs import program
from jaxtree.split.objectives import Newton, newton_amounts
from jaxtree.split.scales import Scale


class Setting(NamedTuple):
    growth: Plan
    loss: Loss

    @property
    def newton(self) -> Newton:
        assert isinstance(self.growth.objective, Newton)
        return self.growth.objective

    def combined(self, values: Array, collective: Any = lax.psum) -> Array:
        """Over the devices."""
        return values if self.growth.n_devices == 1 else collective(values, AXIS)


class DeviceExamples(NamedTuple):
    target: Array
    weight: Array | None  # float64
    counts: Array  # False for padding, and for rows that are not trained on
    number: Array | None  # uint32: each row's in the whole table, if rows are drawn

    def weighted(self, values: Any) -> Array:
        return jnp.where(self.counts, values if self.weight is None else values * self.weight, 0.0)


class Sampling(NamedTuple):
    """What a round needs to draw its rows, and to find the leaves of the others."""

    limit: Any  # of a drawn row's hash
    edges: Edges


class Outcome(NamedTuple):
    """Of one tree, or with a leading axis of all a round's."""

    tree: DeviceTree
    values: Array  # what each node adds to its score; or under a quantile loss each leaf's quantile, unshrunk
    scale: Scale
    largest: Array  # the magnitudes of the largest gradient and hessian


@program(takes=(SHARED, OWN, OWN, OWN, SHARED, SHARED, SHARED), gives=(OWN, SHARED), donates=(3,))
def boost_round(
    setting: Setting, facts: Facts, bins: DenseBins, examples: DeviceExamples, scores: Array, seeds: Array,
    shrinkage: Shrinkage, sampling: Sampling | None,
) -> tuple[Array, Outcome]:  # fmt: skip
    """The [rows, scores] after one more tree for each score. The last seed is for the rows."""
    is_sampled = examples.counts if sampling is None else _draw(setting, examples, seeds[-1], sampling)

    def add_tree(own: tuple[Array, Array, Any]) -> tuple[Array, Outcome]:
        score, seed, operands = own
        gradient, hessian = map(examples.weighted, setting.loss.derivatives(*operands))
        largest = setting.combined(jnp.stack([magnitude(gradient).max(), magnitude(hessian).max()]), lax.pmax)
        newton = setting.newton
        scale = fixed_point.newton_scale(largest[0], largest[1], newton.gradient_bits, newton.hessian_bits)
        amounts = newton_amounts(gradient, hessian, scale, newton.count_bits)
        rows = DeviceRows(bins, jnp.stack(amounts, axis=1))
        tree, leaf = growth.grow(setting.growth, facts, rows, is_sampled, None, seed, scale)
        if (quantile := setting.loss.quantile) is None:
            values = steps = _newton_steps(setting, tree, leaf, (gradient, hessian, *amounts), scale, shrinkage)
        else:
            residuals = examples.target - score
            values = leaf_quantiles(residuals, examples.weight, leaf, tree.totals.rows, quantile, setting.combined)
            steps = rounded(shrinkage.learning_rate * values)
        if sampling is not None:
            entries = Entries(jnp.arange(len(leaf), dtype=jnp.int32), leaf.clip(0), None)
            weights = as_float(tree.totals.sums[:, 0] >> newton.count_bits)
            leaf = leaf_of_rows(Work(setting.growth, facts, rows, entries), sampling.edges, tree, weights)
        return score + jnp.where(examples.counts, take(steps, leaf), 0.0), Outcome(tree, values, scale, largest)

    moved, outcomes = lax.map(add_tree, (scores.T, seeds[:-1], _operands(setting.loss, examples.target, scores.T)))
    return moved.T, outcomes


@program(takes=(OWN, OWN))
def total_loss(setting: Setting, examples: DeviceExamples, scores: Array) -> Array:
    """NaN if a row's is not finite."""
    losses = examples.weighted(_losses(setting.loss, examples.target, scores.T))
    largest = setting.combined(magnitude(losses).max(), lax.pmax)
    scale = fixed_point.sum_scale(largest, setting.newton.count_bits)
    total = setting.combined(as_int(jnp.rint(losses * scale)).sum())
    return jnp.where(largest < fixed_point.TOO_LARGE, total / scale, jnp.nan)


@program()
def on_devices(_: None, sampling: Sampling) -> Sampling:
    """So that it is sent only once."""
    return sampling


def _draw(setting: Setting, examples: DeviceExamples, seed: Array, sampling: Sampling) -> Array:
    """bool [rows]. If none that counts is drawn, they all are."""
    assert examples.number is not None
    is_drawn = examples.counts & (splitmix(seed, examples.number.astype(jnp.uint64)) < sampling.limit)
    return jnp.where(setting.combined(is_drawn.sum()) > 0, is_drawn, examples.counts)


def _newton_steps(
    setting: Setting, tree: DeviceTree, leaf: Array, rows: tuple[Array, ...], scale: Scale, shrinkage: Shrinkage
) -> Array:
    totals = tree.totals
    fine = _remainders(setting, tree, leaf, rows, scale)
    bounds = (-jnp.inf, jnp.inf) if totals.floor is None else (totals.floor, totals.ceiling)
    return fixed_point.node_value(totals.sums.T, fine.T, bounds, scale, setting.newton.count_bits, shrinkage)


def _remainders(setting: Setting, tree: DeviceTree, leaf: Array, rows: tuple[Array, ...], scale: Scale) -> Array:
    """[nodes, 2]: their sums if any leaf is coarse, and otherwise zeros."""
    totals, count_bits = tree.totals, setting.newton.count_bits
    none = jnp.zeros_like(totals.sums)

    def summed() -> Array:
        gradient, hessian, mass, moment = rows
        lost = jnp.stack(fixed_point.newton_remainders(gradient, hessian, mass, moment, scale, count_bits), axis=1)
        return setting.combined(jax.ops.segment_sum(lost, leaf, len(none), mode="drop"))

    is_leaf = (tree.tests.n_branches == 0) & (jnp.arange(len(none)) < tree.n_nodes)
    terms = count_bits, setting.loss.usual_step * scale.target_scale, setting.newton.has_unit_hessians
    is_coarse = fixed_point.is_coarse(totals.rows, totals.sums[:, 0], totals.sums[:, 1], *terms)
    return lax.cond((is_leaf & is_coarse).any(), summed, lambda: none)


def _operands(loss: Loss, target: Array, scores: Array) -> tuple[Array, Array, Array]:
    """Those of each score, along the first axis."""
    if isinstance(loss, Autodiff):
        return *row_derivatives(loss, target, scores), jnp.zeros(len(scores))
    targets = jnp.broadcast_to(target, scores.shape)
    if isinstance(loss, Pointwise):
        return targets, scores, jnp.full(1, loss.parameter)
    odds, total = _odds(scores)
    return targets, rounded(odds * (1 / total)), jnp.arange(len(scores), dtype=float)


def _losses(loss: Loss, target: Array, scores: Array) -> Array:
    if isinstance(loss, Autodiff):
        return row_losses(loss, target, scores)
    if isinstance(loss, Pointwise):
        return loss.value(target, scores[0], loss.parameter)
    own = take(scores, target.astype(jnp.int32), jnp.arange(len(target)))
    return log(_odds(scores)[1]) + (scores.max(0) - own)


def _odds(scores: Array) -> tuple[Array, Array]:
    """Each class's against the likeliest, and their total. It is added up in order, as a reduction need not be."""
    odds = exp(scores - scores.max(0))
    return odds, lax.scan(lambda total, own: (total + own, None), jnp.zeros_like(odds[0]), odds)[0]
