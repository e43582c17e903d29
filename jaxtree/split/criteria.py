"""Criteria as functions of arrays. The formulas of the built-in ones are in split/gains.py."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxtree.portable import namespace
from jaxtree.split import gains
from jaxtree.split.gains import or_one

UNROLLED_TERMS = 16
UNROLLED_LOGARITHMS = 8
MOST_SLICES = 16  # more take too long to compile


@dataclass(frozen=True)
class Criterion:
    """What a split minimises, as a pure JAX function. Give `impurity` for classes or `divergence` for regression.

    `impurity(counts)` maps class weights, on the last axis and in any unit, to the impurity of one row.
    `divergence(shift, mean)` is the loss of predicting `mean` for the target `mean + shift`. It must be a Bregman
    divergence, so that a leaf's best prediction is its mean. A split that makes either one NaN is not taken.

    `gain(left, right)` scores both branches together, as Hellinger distance needs: from their class weights to what a
    split in two gains for each unit of the node's weight. `impurity` is then Gini by default, and only describes nodes.

    `symmetric` promises that `impurity` ignores the order of the classes, and classes of no weight. `concave` promises
    strict concavity. Neither changes a tree, and no engine relies on them.
    """

    impurity: Callable[[Array], Array] | None = None
    divergence: Callable[[Array, Array], Array] | None = None
    symmetric: bool = False
    concave: bool = False
    gain: Callable[[Array, Array], Array] | None = None

    def __post_init__(self) -> None:
        if self.gain is not None and self.impurity is None:
            object.__setattr__(self, "impurity", gini)
        if (self.impurity is None) == (self.divergence is None):
            raise ValueError("A Criterion takes either impurity or gain (for classes), or divergence (for regression).")

    @property
    def is_regression(self) -> bool:
        return self.divergence is not None

    @property
    def cache_name(self) -> str | None:
        """The name of a built-in criterion. A user's function may change between processes, so it has none."""
        return next((name for name, criterion in CRITERIA.items() if criterion == self), None)


def entropy(counts: Any, base: float = 2) -> Any:
    """The entropy of class counts or shares, over the last axis. JAX arrays give a JAX array, and others NumPy's."""
    counts = _as_float(counts)
    total = class_sum(counts)[..., None]
    is_series_best = isinstance(counts, jax.Array) and counts.dtype == jnp.float64
    term = gains.entropy_term if is_series_best else _library_entropy_term
    nats = class_sum(counts, lambda part: term(part, total), UNROLLED_LOGARITHMS)
    return nats / (or_one(total[..., 0]) * float(np.log(base)))


def gini(counts: Any) -> Any:
    """The Gini impurity of class counts or shares, over the last axis."""
    counts = _as_float(counts)
    total = class_sum(counts)[..., None]
    return class_sum(counts, lambda part: gains.gini_term(part, total)) / or_one(total[..., 0] ** 2)


def class_sum(counts: Any, term: Callable[[Any], Any] = lambda part: part, step: int = UNROLLED_TERMS) -> Any:
    """`term(counts).sum(-1)`, in slices. XLA puts candidates in vectors only around a sum short enough to unroll."""
    n_classes = counts.shape[-1]
    if not step < n_classes <= step * MOST_SLICES:
        return term(counts).sum(-1)
    return sum(term(counts[..., first : first + step]).sum(-1) for first in range(0, n_classes, step))


def _library_entropy_term(part: Any, total: Any) -> Any:
    """The series of `gains.log_ratio` needs float64, and NumPy would make a pass over the array for each term."""
    return part * namespace(part).log1p((total - part) / or_one(part))


def _as_float(counts: Any) -> Any:
    return (jnp if isinstance(counts, jax.Array) else np).asarray(counts, float)


GINI = Criterion(gini, symmetric=True, concave=True)
ENTROPY = Criterion(entropy, symmetric=True, concave=True)
SQUARED_ERROR = Criterion(divergence=gains.squared_error)
POISSON = Criterion(divergence=gains.poisson)
ABSOLUTE_ERROR = Criterion(divergence=gains.absolute_error)  # which has objectives of its own

CRITERIA = {
    "gini": GINI,
    "entropy": ENTROPY,
    "log_loss": ENTROPY,
    "squared_error": SQUARED_ERROR,
    "poisson": POISSON,
    "absolute_error": ABSOLUTE_ERROR,
}
