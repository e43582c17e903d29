"""Steps divide each bin of a lossy column evenly, so that a tree can cut inside it.

A value's *code* is its bin × 256 + its step; a missing value has step 0. A step's width is a round number, so its edges
print as short decimals, and whole numbers that share a bin are told apart.
"""

from typing import Any, NamedTuple

import numpy as np

from jaxtree.portable import as_int, clip, portable, rint

STEP_BITS = 8
LAST_STEP = (1 << STEP_BITS) - 1
MOST_STEPS_FROM_ZERO = 2.0**50  # so that float64 counts them exactly

# Steps to a unit. Below 1 they are powers of two, since a tenth is no float.
DENSITIES = np.concatenate(
    [2.0 ** np.arange(-1000, 0), [float(f"{digit}e{power}") for power in range(290) for digit in (1, 2, 5)]]
)


class Steps(NamedTuple):
    """float64, by bin. Step `s` ends at `(origin + s) / density`, or at the bin's edge if that comes first."""

    density: np.ndarray
    origin: np.ndarray

    @classmethod
    def of(cls, upper: np.ndarray) -> "Steps":
        """From `Bins.upper`. A bin that has no end on one side is taken to be as wide as its neighbour."""
        lower = np.roll(upper, 1)
        with np.errstate(all="ignore"):
            width = np.nan_to_num(upper - lower, nan=0, posinf=0)
            beside = np.maximum(np.roll(width, 1), np.roll(width, -1))
            width = np.where(width > 0, width, np.where(beside > 0, beside, 1))
            lower = np.nan_to_num(np.where(np.isfinite(lower), lower, upper - width), posinf=0, neginf=0)
            finest = np.minimum((LAST_STEP - 1) / width, MOST_STEPS_FROM_ZERO / (np.abs(lower) + width))
        density = DENSITIES[(DENSITIES.searchsorted(finest, side="right") - 1).clip(0)]
        return cls(density, steps_up_to(lower, density))

    def edge(self, upper: np.ndarray, at: np.ndarray, step: np.ndarray) -> np.ndarray:
        """The highest value of each `step` of the bins `at` these places in `upper`."""
        inner = np.minimum((self.origin[at] + step) / self.density[at], upper[at])
        return np.where(step < LAST_STEP, inner, upper[at])


@portable
def steps_up_to(value: Any, density: Any) -> Any:
    """The least whole `n` with `value <= n / density`, as that quotient rounds. The product alone may miss it."""
    nearest = rint(value * density)
    return nearest + (value > nearest / density)


@portable
def step_of(value: Any, density: Any, origin: Any) -> Any:
    """Of a value that is not missing, given its bin's steps."""
    return as_int(clip(steps_up_to(value, density) - origin, 0.0, float(LAST_STEP)))
