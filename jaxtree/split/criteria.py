"""Measures of impurity."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

LN2 = float(np.log(2))
UNROLLED_TERMS, UNROLLED_LOGARITHMS = 16, 8
MOST_SLICES = 16  # more take too long to compile


@dataclass(frozen=True)
class Criterion:
    """What a split minimises, as a pure JAX function. Give `impurity` for classes or `divergence` for regression.

    `impurity(counts)` maps class weights, on the last axis and in any unit, to the impurity of one row.
    `divergence(shift, mean)` is the loss of predicting `mean` for the target `mean + shift`. It must be a Bregman
    divergence, so that a leaf's best prediction is its mean. A split that makes either one NaN is not taken.

    `symmetric` promises that `impurity` ignores the order of the classes, and classes of no weight, so that each node
    is scored on the classes it has. `concave` promises strict concavity, so that no best cut lies inside a run of one
    class, and such cuts are skipped.
    """

    impurity: Callable[[Array], Array] | None = None
    divergence: Callable[[Array, Array], Array] | None = None
    symmetric: bool = False
    concave: bool = False

    def __post_init__(self) -> None:
        if (self.impurity is None) == (self.divergence is None):
            raise ValueError("A Criterion takes either impurity (for classes) or divergence (for regression).")

    @property
    def is_regression(self) -> bool:
        return self.divergence is not None

    @property
    def cache_name(self) -> str | None:
        """The name of a built-in criterion. A user's function may change between processes, so it has none."""
        return next((name for name, criterion in CRITERIA.items() if criterion == self), None)


def entropy(counts: Any, base: float = 2) -> Any:
    """The entropy of class counts or shares, over the last axis. JAX arrays give a JAX array, and others NumPy's."""
    xp, counts = _as_float(counts)
    total = class_sum(counts)[..., None]
    nats = class_sum(counts, lambda part: part * log_ratio(total, part, xp), UNROLLED_LOGARITHMS)
    return nats / (_or_one(total[..., 0], xp) * float(np.log(base)))


def gini(counts: Any) -> Any:
    """The Gini impurity of class counts or shares, over the last axis."""
    xp, counts = _as_float(counts)
    total = class_sum(counts)[..., None]
    # Unlike 1 - sum(p²), this loses no digits in a nearly pure node.
    return class_sum(counts, lambda part: part * (total - part)) / _or_one(total[..., 0] ** 2, xp)


def class_sum(counts: Any, term: Callable[[Any], Any] = lambda part: part, step: int = UNROLLED_TERMS) -> Any:
    """`term(counts).sum(-1)`, in slices. XLA puts candidates in vectors only around a sum short enough to unroll."""
    n_classes = counts.shape[-1]
    if not step < n_classes <= step * MOST_SLICES:
        return term(counts).sum(-1)
    return sum(term(counts[..., first : first + step]).sum(-1) for first in range(0, n_classes, step))


def log_ratio(whole: Any, part: Any, xp: Any = jnp) -> Any:
    """log(whole / part) for 0 < part <= whole, to the last digits even near 1. Finite where `part` is 0."""
    if xp is np or part.dtype != jnp.float64:
        return xp.log1p((whole - part) / _or_one(part, xp))
    # XLA takes float64 logarithms one at a time, and this series in vectors: three times as fast, and the same on
    # every device. With whole / part = 2^k · r and r near 1, log r = 2 atanh((r - 1) / (r + 1)).
    whole, part = _or_one(whole, jnp), _or_one(part, jnp)
    whole_bits, part_bits = (lax.bitcast_convert_type(x, jnp.int64) for x in (whole, part))
    k = (whole_bits - part_bits + (1 << 51)) >> 52
    scaled = lax.bitcast_convert_type(part_bits + (k << 52), jnp.float64)
    s = (whole - scaled) / (whole + scaled)
    series = jnp.zeros_like(s)
    for power in range(21, 0, -2):
        series = series * (s * s) + 2 / power
    return k * LN2 + s * series


def squared_error(shift: Float[Array, "*shape"], mean: Float[Array, "*#shape"]) -> Float[Array, "*shape"]:
    return shift * shift


def poisson(shift: Float[Array, "*shape"], mean: Float[Array, "*#shape"]) -> Float[Array, "*shape"]:
    """Half the Poisson deviance."""
    target = mean + shift
    ratio = log_ratio(jnp.maximum(target, mean), jnp.minimum(target, mean))
    return jnp.where(target > 0, target * jnp.sign(shift) * ratio, 0) - shift


def _as_float(counts: Any) -> tuple[Any, Any]:
    xp = jnp if isinstance(counts, jax.Array) else np
    return xp, xp.asarray(counts, float)


def _or_one(values: Any, xp: Any) -> Any:
    return xp.where(values > 0, values, 1)


GINI = Criterion(gini, symmetric=True, concave=True)
ENTROPY = Criterion(entropy, symmetric=True, concave=True)
SQUARED_ERROR = Criterion(divergence=squared_error)
POISSON = Criterion(divergence=poisson)

CRITERIA = {"gini": GINI, "entropy": ENTROPY, "log_loss": ENTROPY, "squared_error": SQUARED_ERROR, "poisson": POISSON}
