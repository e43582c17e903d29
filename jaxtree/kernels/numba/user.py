"""Scoring by a user's `Criterion`, which is a JAX function.

The scorer lays the function's arguments out as spare rows of the tile, and the step `evaluate` makes a row of results.
That step is the function translated for Numba or, if it cannot be, a call back into JAX.
"""

import ctypes
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numba
import numpy as np

from jaxtree.kernels.numba.intrinsics import Pointer, pointer
from jaxtree.kernels.numba.jit import addressable, helper
from jaxtree.kernels.numba.scorers import add_up_sides, allowed, describe_mean, spare_of, weigh, weight_of_a_row
from jaxtree.kernels.numba.state import Open, Workspace
from jaxtree.kernels.numba.structs import call, step
from jaxtree.kernels.numba.team import STOPPED, fail
from jaxtree.kernels.numba.tiles import left_of
from jaxtree.portable import as_float
from jaxtree.runtime.programs import run_on_host
from jaxtree.split.criteria import Criterion
from jaxtree.split.gains import SMALL_SHIFT

FIRST, SECOND, ARGUMENTS = 2, 3, 4  # spare rows: the results for each side, and the first of the arguments
FEW, MANY = 64, 4096  # the two lengths that a callback is compiled for

Evaluate = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 5)
FLOATS = numba.types.CPointer(numba.float64)


@helper
def _evaluate(work: Workspace, address: int, first_argument: int, result: int, count: int) -> None:
    """An evaluator ends by clearing the item after its results. Ctrl-C can stop a callback before it has begun."""
    tile = work.tile
    results = spare_of(tile, result)
    results[count] = 1
    call(address, spare_of(tile, ARGUMENTS + first_argument), tile.capacity, results, count)
    if results[count]:
        fail(work.team, STOPPED)


@step
def score_classes(work: Workspace, node: Open, count: int) -> int:
    """The node itself is evaluated as one more left side."""
    tile, n_classes = work.tile, work.tile.n_live
    mass = add_up_sides(work, count)
    for channel in range(n_classes):
        sums = left_of(tile, channel)
        total = tile.totals[channel]
        left = spare_of(tile, ARGUMENTS + channel)
        right = spare_of(tile, ARGUMENTS + n_classes + channel)
        for at in range(count):
            left[at] = weigh(work, sums[at])
            right[at] = weigh(work, total - sums[at])
        left[count] = weigh(work, total)
    _evaluate(work, work.steps.evaluate, 0, FIRST, count + 1)
    before = spare_of(tile, FIRST)[count]
    tile.cost = mass * before
    if work.rules.is_charged:
        tile.chance = weight_of_a_row(work, node, mass) * before

    is_pair = work.steps.evaluate_pair != 0
    _evaluate(work, work.steps.evaluate_pair or work.steps.evaluate, 0 if is_pair else n_classes, SECOND, count)
    on_left = spare_of(tile, 0)
    on_right = spare_of(tile, 1)
    firsts = spare_of(tile, FIRST)
    seconds = spare_of(tile, SECOND)
    found = tile.gains
    least = tile.least_mass
    is_one_sided = tile.is_one_sided != 0
    for at in range(count):
        first = 0.0 if is_pair else on_left[at] * (before - firsts[at])
        second = mass * seconds[at] if is_pair else on_right[at] * (before - seconds[at])
        found[at] = allowed(first, second, on_left[at], on_right[at], least, is_one_sided)
    return 0


@step
def score_mean(work: Workspace, node: Open, count: int) -> int:
    """The node's cost and chance are evaluated as two more shifts."""
    tile = work.tile
    before, stride, mean, deviation = describe_mean(work, node)
    masses = left_of(tile, 0)
    products = left_of(tile, 1)
    mass = tile.totals[0]
    moment = tile.totals[1]
    shifts = spare_of(tile, ARGUMENTS)
    means = spare_of(tile, ARGUMENTS + 1)
    for at in range(count + 2):
        means[at] = mean
    for at in range(count):
        shifts[at] = stride * (as_float(products[at]) / as_float(masses[at]) - before)
    shifts[count] = deviation
    shifts[count + 1] = SMALL_SHIFT * deviation
    _evaluate(work, work.steps.evaluate, 0, FIRST, count + 2)
    for at in range(count):
        shifts[at] = stride * (as_float(moment - products[at]) / as_float(mass - masses[at]) - before)
    _evaluate(work, work.steps.evaluate, 0, SECOND, count)

    firsts = spare_of(tile, FIRST)
    seconds = spare_of(tile, SECOND)
    tile.cost = mass * firsts[count]
    if work.rules.is_charged:
        tile.chance = weight_of_a_row(work, node, as_float(mass)) * firsts[count + 1] / SMALL_SHIFT**2
    found = tile.gains
    least = tile.least_mass
    is_one_sided = tile.is_one_sided != 0
    for at in range(count):
        left, right = as_float(masses[at]), as_float(mass - masses[at])
        found[at] = allowed(left * firsts[at], right * seconds[at], left, right, least, is_one_sided)
    return 0


def impurity(criterion: Any, arguments: Any) -> Any:
    return criterion.impurity(arguments.T)


def pair_gain(criterion: Any, arguments: Any) -> Any:
    n_classes = len(arguments) // 2
    return criterion.gain(arguments[:n_classes].T, arguments[n_classes:].T)


def divergence(criterion: Any, arguments: Any) -> Any:
    return criterion.divergence(*arguments)


def evaluator(
    function: Callable[..., Any], criterion: Criterion, n_arguments: int, on_error: Callable[..., None]
) -> "Native | Callback":
    """One of the three functions above as a step: `(arguments, stride, results, count)`."""
    return _native(function, criterion, n_arguments) or Callback(function, criterion, n_arguments, on_error)


@lru_cache(maxsize=64)
def _native(function: Callable[..., Any], criterion: Criterion, n_arguments: int) -> "Native | None":
    from jaxtree.kernels.numba.translate import translate

    translated = translate(partial(function, criterion), (n_arguments,))
    return translated and Native(translated)


class Native:
    def __init__(self, translated: Any) -> None:
        def evaluate(arguments: Pointer, stride: int, results: Pointer, count: int) -> int:
            for at in range(count):
                results[at] = translated(pointer(arguments, at), stride)
            results[count] = 0
            return 0

        self._compiled = addressable(evaluate)
        self.address = self._compiled(numba.int64(FLOATS, numba.int64, FLOATS, numba.int64))


class Callback:
    def __init__(
        self, function: Callable[..., Any], criterion: Criterion, n_arguments: int, on_error: Callable[..., None]
    ) -> None:
        def evaluate(arguments: int, stride: int, results: int, count: int) -> int:
            try:
                given = _floats(arguments, n_arguments * stride).reshape(n_arguments, stride)[:, :count]
                found = _floats(results, count + 1)
                _apply(function, criterion, given, found[:count])
                found[count] = 0
            except BaseException as error:  # which cannot pass through compiled code
                on_error(error)
            return 0

        self._callback = Evaluate(evaluate)
        self.address = ctypes.cast(self._callback, ctypes.c_void_p).value


def _floats(address: int, count: int) -> np.ndarray:
    return np.frombuffer(memoryview((ctypes.c_double * count).from_address(address)))


def _apply(function: Callable[..., Any], criterion: Criterion, arguments: np.ndarray, results: np.ndarray) -> None:
    size = FEW if len(results) <= 4 * FEW else MANY
    block = np.ones((len(arguments), size))
    for first in range(0, len(results), size):
        part = arguments[:, first : first + size]
        block[:, : part.shape[1]] = part
        results[first : first + size] = run_on_host(function, criterion, block)[: part.shape[1]]
