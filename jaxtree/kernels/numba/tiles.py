"""A tile of candidates: handed to the JAX scorer, and then searched for each job's best."""

from typing import Any, NamedTuple

import numpy as np
from jax import Array

from jaxtree.kernels.numba.intrinsics import Pointer, bits_float, float_bits, pointer
from jaxtree.kernels.numba.jit import helper, kernel
from jaxtree.runtime.memory import aligned
from jaxtree.runtime.programs import run_on_host
from jaxtree.split.candidates import FEATURE_SHIFT
from jaxtree.split.choice import Offers
from jaxtree.split.scores import Context, Rule, Scores, score

LANES = 16  # candidates in a block
FEWEST_BLOCKS, GROWTH = 32, 4  # the scorer is compiled for 32, 128, 512... blocks, whatever the table
FULL_SUMS = 1 << 18  # a tile holds about this many sums, unless one feature needs more
N_FIELDS, MULTIWAY_FIELD = len(Context._fields), Context._fields.index("multiway")


class Tile(NamedTuple):
    left: np.ndarray  # [channels, blocks, LANES]
    total: np.ndarray  # [channels, blocks]
    context: np.ndarray  # [fields, blocks]
    cuts: np.ndarray  # int64 [blocks × LANES]


class Tiles:
    """One thread's tiles, each made when first needed."""

    def __init__(self, dtype: np.dtype) -> None:
        self._dtype = dtype
        self._made: dict[tuple[int, int], Tile] = {}

    def get(self, width: int, n_blocks: int) -> Tile:
        if (width, n_blocks) not in self._made:
            left, total = aligned((width, n_blocks, LANES), self._dtype), aligned((width, n_blocks), self._dtype)
            context, cuts = aligned((N_FIELDS, n_blocks), np.float64), np.empty(n_blocks * LANES, np.int64)
            self._made[width, n_blocks] = Tile(left, total, context, cuts)
        return self._made[width, n_blocks]


def size_class(n_blocks: int) -> int:
    size = FEWEST_BLOCKS
    while size < n_blocks:
        size *= GROWTH
    return size


def full_blocks(width: int) -> int:
    return size_class(min(FULL_SUMS // (LANES * width * GROWTH) + 1, 2048))


def tile_widths(n_classes: np.ndarray) -> np.ndarray:
    """Nodes share a tile if their numbers of classes round up to the same of 2, 4, 8, 16, 24, 32, 48, 64, 96..."""
    return _WIDTHS[_WIDTHS.searchsorted(n_classes)]


_WIDTHS = np.array(sorted([2**power for power in range(1, 17)] + [3 * 2**power for power in range(3, 15)]))


def score_tile(rule: Rule, left: Array, total: Array, context: Array) -> Scores:
    return score(rule, left.transpose(1, 2, 0), total.T, Context(*context))


def judge(
    rule: Rule,
    tiles: Tiles,
    tile: Tile,
    n_blocks: int,
    begin: np.ndarray,
    end: np.ndarray,
    offers: Offers,
    first_job: int,
) -> None:
    """Fill in the offers of the jobs whose candidates lie from `begin` to `end`."""
    inputs = tiles.get(len(tile.left), size_class(n_blocks))
    if inputs is not tile:
        for source, target in zip(tile[:3], inputs, strict=False):
            target[:, :n_blocks] = source[:, :n_blocks]
    pick(first_job, begin, end, tile, offers, *run_on_host(score_tile, rule, *inputs[:3]))


@helper
def in_order(bits: int) -> int:
    """Turns a float's bits into an integer of the same order, and back."""
    return bits ^ (bits >> 63 & 2**63 - 1)


@helper
def highest(gains: Pointer, begin: int, end: int) -> float:
    best = in_order(float_bits(-np.inf))
    for at in range(begin, end):  # the maximum of integers is taken in vectors, and that of floats is not
        best = max(best, in_order(float_bits(gains[at])))
    return bits_float(in_order(best))


@helper
def first_reaching(gains: Pointer, at: int, floor: float) -> int:
    while gains[at] < floor:
        at += 1
    return at


@helper
def first_best(gains: Pointer, cuts: Pointer, begin: int, end: int, slack: float) -> tuple[float, int]:
    best = highest(gains, begin, end)
    at = first_reaching(gains, begin, best - slack)
    if gains[at] < best:  # the feature is settled, and the threshold is judged against that feature's own best
        low, high, feature = at, at, cuts[at] >> FEATURE_SHIFT
        while low > begin and cuts[low - 1] >> FEATURE_SHIFT == feature:
            low -= 1
        while high < end and cuts[high] >> FEATURE_SHIFT == feature:
            high += 1
        at = first_reaching(gains, low, highest(gains, at, high) - slack)
    return best, at


@helper
def scanned_best(gains: Pointer, begin: int, end: int, slack: float) -> tuple[float, int]:
    best, winner = 0.0, begin
    for at in range(begin, end):
        if gains[at] - best > slack:
            best, winner = gains[at], at
    return best if best else -np.inf, winner


@kernel
def pick(
    first_job: int, begins: np.ndarray, ends: np.ndarray, tile: Tile, offers: Offers,
    gain: np.ndarray, slack: np.ndarray, information: Any, allowed: Any,
) -> None:  # fmt: skip
    gains, cuts, bits, allows = pointer(gain, 0), pointer(tile.cuts, 0), pointer(information, 0), pointer(allowed, 0)
    for index in range(len(begins)):
        job, begin, end = first_job + index, begins[index], ends[index]
        if begin == end:
            continue
        offers.slack[job] = tolerance = slack[begin >> 4]
        if tile.context[MULTIWAY_FIELD, begin >> 4]:
            best, low, high = 0.0, begin, end
            for at in range(begin, end):
                best += gains[at]
        else:
            if allowed is None:
                best, low = first_best(gains, cuts, begin, end, tolerance)
            else:
                best, low = scanned_best(gains, begin, end, tolerance)
            high = low + 1
        offers.gain[job], offers.cut[job] = best, cuts[low]
        if information is not None:
            for at in range(low, high):
                offers.information[job] += bits[at]
        if allowed is not None:
            for at in range(begin, end):
                offers.n_allowed[job] += allows[at]
