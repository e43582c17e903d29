"""Row kernels: bin, accumulate, partition and traverse. Nothing here judges a split.

Each is imported when first chosen, so that predicting never imports JAX.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jaxtree.data.bins import Bins
    from jaxtree.kernels.binning import Binner
    from jaxtree.kernels.interface import Level, Plan, Roots
    from jaxtree.runtime.devices import Placement
    from jaxtree.runtime.threads import Workers


def binner_for(placement: "Placement") -> "Callable[[Bins], Binner]":
    from jaxtree.kernels.numba.binning import Binner

    return Binner


def first_level(plan: "Plan", roots: "Roots", placement: "Placement", workers: "Workers") -> "Level":
    from jaxtree.kernels.numba import level

    return level.first_level(plan, roots, workers)
