"""A threshold between two values."""

from typing import Any

import numpy as np

from jaxtree.portable import portable, where


@portable
def between(below: Any, above: Any) -> Any:
    """A threshold `t` with `below <= t < above`: the midpoint, or `below` where there is none."""
    middle = below / 2 + above / 2
    return where((below <= middle) & (middle < above), middle, below)


def midway(below: np.ndarray, above: np.ndarray) -> np.ndarray:
    """`between` for NumPy's arrays, which would warn of opposite infinities."""
    with np.errstate(invalid="ignore"):
        return between(below, above)
