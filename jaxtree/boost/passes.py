"""The loops over rows that a round needs outside the engine. All but the scattering ones compile to vectors.

A `weight` is None for ones, or an array of floats or of flags. Rows that are not trained on have weight 0.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from jaxtree.boost.elementary import exp, log, rounded
from jaxtree.boost.fixed_point import (
    Shrinkage,
    is_coarse,
    magnitude,
    newton_remainders,
    newton_scale,
    node_value,
    sum_scale,
)
from jaxtree.hashing import splitmix
from jaxtree.kernels.numba.intrinsics import pointer
from jaxtree.kernels.numba.jit import helper, kernel
from jaxtree.portable import as_int, maximum, rint
from jaxtree.split.objectives import newton_amounts, to_word
from jaxtree.split.scales import Scale

BLOCK_ROWS = 512  # that go through several loops while they are in the nearest cache

Weight = np.ndarray | None
Formula = Callable[..., Any]


@helper
def weighted(value: float, weight: Weight, row: int) -> float:
    if weight is None:
        return value
    return value * weight[row]


@helper
def move(scores: np.ndarray, leaf: np.ndarray, values: np.ndarray, start: int, stop: int) -> None:
    """`values` begins with a 0 for NO_LEAF."""
    value_of = pointer(values, 1)
    for row in range(np.uint64(start), np.uint64(stop)):
        scores[row] += value_of[leaf[row]]


@kernel
def move_scores(scores: np.ndarray, leaf: np.ndarray, values: np.ndarray) -> None:
    move(scores, leaf, values, 0, len(scores))


@cache
def amounts_pass(derivatives: Formula, in_words: bool) -> Any:
    @kernel
    def fill_amounts(
        target: np.ndarray, scores: np.ndarray, parameter: float, weight: Weight, leaf: np.ndarray, values: np.ndarray,
        weight_scale: float, target_scale: float, count_bits: int, moment_shift: int, amounts: np.ndarray,
    ) -> tuple[int, int]:  # fmt: skip
        """Move the scores by `values`, if there are any. Returns the largest magnitudes of a gradient and a hessian."""
        scale = Scale(weight_scale, 0.0, target_scale)
        held = pointer(amounts, 0)
        largest_gradient = largest_hessian = 0
        for start in range(0, len(scores), BLOCK_ROWS):
            stop = min(start + BLOCK_ROWS, len(scores))
            if len(values):
                move(scores, leaf, values, start, stop)
            for row in range(np.uint64(start), np.uint64(stop)):
                gradient, hessian = derivatives(target[row], scores[row], parameter)
                gradient = weighted(gradient, weight, row)
                hessian = weighted(hessian, weight, row)
                largest_gradient = max(largest_gradient, magnitude(gradient))
                largest_hessian = max(largest_hessian, magnitude(hessian))
                mass, moment = newton_amounts(gradient, hessian, scale, count_bits)
                if in_words:
                    held[row] = to_word(mass, moment, count_bits, moment_shift)
                else:
                    held[2 * as_int(row)] = mass
                    held[2 * as_int(row) + 1] = moment
        return largest_gradient, largest_hessian

    return fill_amounts


@cache
def remainders_pass(derivatives: Formula) -> Any:
    @kernel
    def add_remainders(
        target: np.ndarray, scores: np.ndarray, parameter: float, weight: Weight, leaf: np.ndarray,
        weight_scale: float, target_scale: float, count_bits: int, spare: np.ndarray, fine: np.ndarray,
    ) -> None:  # fmt: skip
        """`spare` is [2, BLOCK_ROWS], and `fine` begins with a row for NO_LEAF."""
        scale = Scale(weight_scale, 0.0, target_scale)
        sums = pointer(fine, 2)
        for start in range(0, len(scores), BLOCK_ROWS):
            stop = min(start + BLOCK_ROWS, len(scores))
            lost_mass = pointer(spare[0], -start)
            lost_moment = pointer(spare[1], -start)
            for row in range(np.uint64(start), np.uint64(stop)):
                gradient, hessian = derivatives(target[row], scores[row], parameter)
                gradient = weighted(gradient, weight, row)
                hessian = weighted(hessian, weight, row)
                mass, moment = newton_amounts(gradient, hessian, scale, count_bits)
                lost_mass[row], lost_moment[row] = newton_remainders(gradient, hessian, mass, moment, scale, count_bits)
            for row in range(np.uint64(start), np.uint64(stop)):
                sums[2 * leaf[row]] += lost_mass[row]
                sums[2 * leaf[row] + 1] += lost_moment[row]

    return add_remainders


@cache
def losses_pass(loss: Formula) -> Any:
    @kernel
    def fill_losses(target: np.ndarray, scores: np.ndarray, parameter: float, losses: np.ndarray) -> None:
        for row in range(len(scores)):
            losses[row] = loss(target[row], scores[row], parameter)

    return fill_losses


@helper
def fill_highest(scores: np.ndarray, start: int, count: int, highest: np.ndarray) -> None:
    for row in range(count):
        highest[row] = -np.inf
    for index in range(len(scores)):
        own = pointer(scores[index], start)
        for row in range(count):
            highest[row] = maximum(highest[row], own[row])


@kernel
def fill_probabilities(scores: np.ndarray, start: int, stop: int, spare: np.ndarray, found: np.ndarray) -> None:
    """The softmax of [classes, rows]. `spare` is [2, BLOCK_ROWS]."""
    highest = spare[0]
    total = spare[1]
    for first in range(start, stop, BLOCK_ROWS):
        count = min(BLOCK_ROWS, stop - first)
        fill_highest(scores, first, count, highest)
        for row in range(count):
            total[row] = 0.0
        for index in range(len(scores)):
            own = pointer(scores[index], first)
            odds = pointer(found[index], first)
            for row in range(count):
                odds[row] = exp(own[row] - highest[row])
                total[row] += odds[row]
        for row in range(count):
            total[row] = 1 / total[row]
        for index in range(len(scores)):
            odds = pointer(found[index], first)
            for row in range(count):
                odds[row] = rounded(odds[row] * total[row])


@kernel
def fill_softmax_losses(
    labels: np.ndarray, scores: np.ndarray, start: int, stop: int, highest: np.ndarray, losses: np.ndarray
) -> None:
    for first in range(start, stop, BLOCK_ROWS):
        count = min(BLOCK_ROWS, stop - first)
        total = pointer(losses, first)
        fill_highest(scores, first, count, highest)
        for row in range(count):
            total[row] = 0.0
        for index in range(len(scores)):
            own = pointer(scores[index], first)
            for row in range(count):
                total[row] += exp(own[row] - highest[row])
        for row in range(count):
            highest[row] -= scores[labels[first + row], first + row]
        for row in range(count):
            total[row] = log(total[row]) + highest[row]


@kernel
def largest_magnitude(values: np.ndarray, weight: Weight) -> int:
    largest = 0
    for row in range(len(values)):
        largest = max(largest, magnitude(weighted(values[row], weight, row)))
    return largest


@kernel
def whole_sum(values: np.ndarray, weight: Weight, scale: float) -> int:
    total = 0
    for row in range(len(values)):
        total += as_int(rint(weighted(values[row], weight, row) * scale))
    return total


@kernel
def fill_drawn(seed: np.uint64, first_row: int, limit: np.uint64, is_drawn: np.ndarray) -> None:
    for row in range(len(is_drawn)):
        is_drawn[row] = splitmix(seed, np.uint64(first_row + row)) < limit


scale_for_sum = kernel(sum_scale)


@kernel
def scales_for(gradient: int, hessian: int, gradient_bits: int, hessian_bits: int) -> tuple[float, float]:
    scale = newton_scale(gradient, hessian, gradient_bits, hessian_bits)
    return scale.weight_scale, scale.target_scale


@kernel
def has_coarse_leaf(n_branches: np.ndarray, rows: np.ndarray, sums: np.ndarray, terms: tuple[int, float, bool]) -> bool:
    found = False
    for node in range(len(rows)):
        found |= n_branches[node] == 0 and is_coarse(rows[node], sums[node, 0], sums[node, 1], *terms)
    return found


@kernel
def fill_values(
    sums: np.ndarray, fine: np.ndarray, bounds: np.ndarray, weight_scale: float, target_scale: float, count_bits: int,
    settings: tuple[float, float, float, float], values: np.ndarray,
) -> None:  # fmt: skip
    scale = Scale(weight_scale, 0.0, target_scale)
    shrinkage = Shrinkage(*settings)
    for node in range(len(values)):
        values[node] = node_value(sums[node], fine[node], bounds[node], scale, count_bits, shrinkage)
