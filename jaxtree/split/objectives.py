"""An objective says what an entry adds to the sums, and what the sums mean. Each is hashable, and holds no array.

    Objective   Channels                      A branch's value        The node's cost
    Classes     the weight of each class      the last class's share  weight × impurity
    Mean        mass and moment               the mean target         weight × divergence(deviation, mean)
    Newton      mass and moment, as packed    the Newton step         its own `newton_term`
    Ranks       the weight of each rank       none                    its absolute error about the median
    Means       mass, and a moment a column   none                    as Mean, at `pooled_deviation`, times the columns

Where weighted rows must also be counted, the count is one more channel, the last. Gains within TIE_TOLERANCE × cost
are tied. Values matter only under monotonic constraints: a split on a constrained feature must have them in order and,
but for Newton's, which are clipped, within the node's bounds. Any other split is free, and the finished tree's values
are clipped.

A subset of many categories is charged by the node's *chance*: what one free parameter gains on average.

    Classes     weight × concentration × the criterion's chance at the node's impurity (a user's: the impurity itself)
    Mean        weight × concentration × divergence(SMALL_SHIFT × deviation, mean) / SMALL_SHIFT²
    Newton      `newton_chance`
    Ranks       concentration × cost, and so also for Means under absolute error
    Means       as Mean, times the columns
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, ClassVar, NamedTuple

import numpy as np

from jaxtree.portable import as_float, as_int, clip, maximum, portable, rint, sqrt, where
from jaxtree.runtime.memory import row_sums
from jaxtree.split import gains
from jaxtree.split.criteria import ENTROPY, POISSON, SQUARED_ERROR, Criterion
from jaxtree.split.scales import FINE_BITS, SUM_BITS

WORD_COUNT_BITS = 11
WORD_ROWS = (1 << WORD_COUNT_BITS) - 1  # the most whose words may be added up
UNIT_HESSIAN_BITS = 1  # at which a hessian of 1 is scaled to 1
RANK_BITS = 11  # Ranks has at most 2 to this power


class Weighting(IntEnum):
    EQUAL = 0  # each entry adds 1
    COUNTS = 1  # int32 weights, which are added as they are, and total less than 2^31
    REAL = 2  # float64 weights, which are added as masses in the node's scale


class Totals(NamedTuple):
    """What an engine knows of each node. What the objective has no use for may be any one number."""

    rows: Any  # int64: entries
    sums: Any  # int64 [nodes, channels]
    squares: Any  # int64: this and the next two for Mean, as in split/scales.py
    fine_mass: Any  # the sum of the masses' remainders
    fine_moment: Any
    lowest: Any  # of the targets
    highest: Any
    weight_scale: Any  # these three are the node's Scale
    centre: Any
    target_scale: Any
    floor: Any  # of the value, under monotonic constraints, and otherwise infinite. Newton's are in fixed point.
    ceiling: Any


class Summary(NamedTuple):
    """What a tree keeps of each node."""

    weight: np.ndarray
    output: np.ndarray  # [nodes, outputs]
    deviation: np.ndarray | None  # of the targets

    @classmethod
    def of_weight(cls, weight: np.ndarray) -> "Summary":
        """Where the sums do not tell the true outputs. A pass over the rows' leaves adds them."""
        return cls(weight, np.empty((len(weight), 0)), None)


@dataclass(frozen=True)
class Classes:
    """The target is a uint16 label."""

    criterion: Criterion
    n_classes: int
    weighting: Weighting = Weighting.EQUAL
    counts_rows: bool = False

    @property
    def n_channels(self) -> int:
        return self.n_classes + self.counts_rows

    @property
    def is_scaled(self) -> bool:
        """Whether each node chooses its own scale."""
        return self.weighting is Weighting.REAL

    def summarise(self, totals: Totals) -> Summary:
        counts = totals.sums[:, : self.n_classes]
        total = row_sums(counts)
        shares = counts / total[:, None]
        return Summary(total * unit_of(totals, self.is_scaled), shares, None)


@dataclass(frozen=True)
class Mean:
    """The target is a float64. Squared error is scored in the node's *span*, 1 / target_scale, where none overflows."""

    criterion: Criterion = SQUARED_ERROR
    weighting: Weighting = Weighting.EQUAL  # never COUNTS
    counts_rows: bool = False

    is_scaled: ClassVar = True

    @property
    def n_channels(self) -> int:
        return 2 + self.counts_rows

    def summarise(self, totals: Totals) -> Summary:
        unit = unit_of(totals, self.weighting is Weighting.REAL)
        mass, mean, deviation = moments(totals, totals.sums[:, 0], totals.sums[:, 1], unit)
        return Summary(mass * unit, mean[:, None], deviation * (1 / totals.target_scale))


@dataclass(frozen=True)
class Newton:
    """One round of boosting. The target is int64 [rows, 2]: each row's mass and moment, from `newton_amounts`.

    Where they fit, the CPU's engine also takes them as int64 [rows, 1], from `to_word`.
    All the nodes have the sample's scale, and no node is pure. Weights are in the gradients and hessians already.
    """

    count_bits: int  # the low bits of a mass count rows, so that two channels do for three sums
    hessian_bits: int  # every hessian × weight_scale is at most 2 to this power
    gradient_bits: int  # and likewise every |gradient| × weight_scale × target_scale
    l2: float = 0.0

    weighting: ClassVar = Weighting.EQUAL
    counts_rows: ClassVar = False
    is_scaled: ClassVar = False
    n_channels: ClassVar = 2

    @classmethod
    def for_rows(cls, n_rows: int, l2: float) -> "Newton":
        """With as many bits as the sums of so many rows leave."""
        count_bits = n_rows.bit_length()
        return cls(count_bits, 63 - 2 * count_bits, SUM_BITS - count_bits, l2)

    def in_words(self, hessian_bits: int) -> "Newton":
        """With no more bits than fit in a word."""
        gradient_bits = min(self.gradient_bits, 63 - WORD_COUNT_BITS - _moment_shift(hessian_bits))
        return replace(self, hessian_bits=min(self.hessian_bits, hessian_bits), gradient_bits=gradient_bits)

    @property
    def has_unit_hessians(self) -> bool:
        return self.hessian_bits == UNIT_HESSIAN_BITS

    @property
    def square_scale(self) -> float:
        """Of squared moments."""
        return 2.0 ** (SUM_BITS - self.count_bits - 2 * self.gradient_bits)

    @property
    def moment_shift(self) -> int:
        """Where the moment begins in a word."""
        return _moment_shift(self.hessian_bits)

    @property
    def fits_in_words(self) -> bool:
        """Whether one int64, a *word*, can hold the count, hessian and moment of WORD_ROWS rows."""
        return self.moment_shift + self.gradient_bits + WORD_COUNT_BITS <= 63

    def summarise(self, totals: Totals) -> Summary:
        hessian = as_float(totals.sums[:, 0] >> self.count_bits)
        step = totals.sums[:, 1] / (hessian + self.l2 * totals.weight_scale)
        output = step.clip(totals.floor, totals.ceiling) / totals.target_scale
        return Summary(hessian / totals.weight_scale, output[:, None], None)


def _moment_shift(hessian_bits: int) -> int:
    """Hessians that are all 1 need no place in a word, since they add up to the count."""
    return WORD_COUNT_BITS + (0 if hessian_bits == UNIT_HESSIAN_BITS else hessian_bits + WORD_COUNT_BITS)


@dataclass(frozen=True)
class Ranks(Classes):
    """Absolute error. A row's class is the place of its target among the task's ascending `values`."""

    @property
    def rank_shift(self) -> int:
        """The bits that a mass gives up, so that a sum of masses times ranks fits in an int64."""
        return RANK_BITS if self.is_scaled else 0

    def summarise(self, totals: Totals) -> Summary:
        return Summary.of_weight(row_sums(totals.sums[:, : self.n_classes]) * unit_of(totals, self.is_scaled))


@dataclass(frozen=True)
class Means:
    """Several targets, as float64 [rows, columns]. A branch gains the sum of what it gains in each column.

    Classes are one-hot columns, whose squared error is Gini and whose Poisson divergence is entropy in nats. Under
    absolute error a column is 1 where a target is at most that column's item of the task's `values`.

    A node's scale is centred on 0 and holds its largest magnitude. Its `squares` are a mean over the columns.
    """

    criterion: Criterion
    n_columns: int
    weighting: Weighting = Weighting.EQUAL  # never COUNTS
    counts_rows: bool = False

    is_scaled: ClassVar = True

    @property
    def n_channels(self) -> int:
        return 1 + self.n_columns + self.counts_rows

    @property
    def divergence(self) -> Callable[[Any, Any], Any]:
        return gains.poisson if self.criterion in (POISSON, ENTROPY) else gains.squared_error

    def summarise(self, totals: Totals) -> Summary:
        return Summary.of_weight(totals.sums[:, 0] * unit_of(totals, self.weighting is Weighting.REAL))


Objective = Classes | Mean | Means | Newton


@portable
def unit_of(totals: Any, has_masses: Any) -> Any:
    """The weight of 1 in a weight channel."""
    return where(has_masses, 1 / totals.weight_scale, 1.0)


@portable
def step_of(totals: Any, unit: Any) -> Any:
    """A mean target lies step × moment / mass spans from the centre."""
    return 1 / (totals.weight_scale * unit)


@portable
def moments(totals: Any, mass: Any, moment: Any, unit: Any) -> tuple[Any, Any, Any]:
    """A node's mass with its remainders, its mean, and its deviation in spans."""
    step = step_of(totals, unit)
    mass = mass + totals.fine_mass * 2.0**-FINE_BITS
    offset = (moment + totals.fine_moment * 2.0**-FINE_BITS) / mass * step
    deviation = sqrt(maximum(totals.squares / mass * step - offset * offset, 0.0))
    mean = clip(totals.centre + offset * (1 / totals.target_scale), totals.lowest, totals.highest)
    return mass, mean, deviation


@portable
def pooled_deviation(squares: Any, mass: Any, step: Any, mean_square: Any) -> Any:
    """In spans, the root of the mean of the columns' variances, given the mean of the squares of their means."""
    return sqrt(maximum(squares / mass * step - mean_square, 0.0))


@portable
def concentration(weight_squares: Any, weight: Any, heaviest: Any) -> Any:
    """One over Kish's effective number of rows, from the sum of each `weight_square`. Only REAL weights have this.

    Under the others it is one over the number of entries.
    """
    rows = weight / heaviest
    return weight_squares * 2.0**-FINE_BITS / (rows * rows)


@portable
def newton_amounts(gradient: Any, hessian: Any, scale: Any, count_bits: Any) -> tuple[Any, Any]:
    """A row's mass and moment. No hessian rounds to zero."""
    mass = maximum(as_int(rint(hessian * scale.weight_scale)), 1)
    moment = as_int(rint(-gradient * scale.weight_scale * scale.target_scale))
    return (mass << count_bits) | 1, moment


@portable
def to_word(mass: Any, moment: Any, count_bits: Any, moment_shift: Any) -> Any:
    """Of one row. From its lowest bit a word has a count, then hessians unless they are all 1, and then a moment."""
    hessian = where(moment_shift > WORD_COUNT_BITS, mass >> count_bits, 0)
    return (moment << moment_shift) | (hessian << WORD_COUNT_BITS) | 1


@portable
def from_word(word: Any, count_bits: Any, moment_shift: Any) -> tuple[Any, Any]:
    """The mass and moment of a sum of words."""
    rows = word & WORD_ROWS
    hessian = (word & ((1 << moment_shift) - 1)) >> where(moment_shift > WORD_COUNT_BITS, WORD_COUNT_BITS, 0)
    return (hessian << count_bits) | rows, word >> moment_shift


@portable
def newton_square(moment: Any, square_scale: Any) -> Any:
    """A row's squared moment, scaled so that their sum fits."""
    return as_int(as_float(moment) * as_float(moment) * square_scale)


@portable
def newton_chance(squares: Any, rows: Any, hessian: Any, descent: Any, square_scale: Any) -> Any:
    """The gradients' sum of squares about their mean, for each unit of hessian."""
    about_zero = squares / square_scale
    return maximum(about_zero - descent * descent / rows, 0.0) / hessian
