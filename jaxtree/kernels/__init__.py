"""Row kernels: bin, accumulate, partition and traverse. Nothing here judges a split.

Each is imported when first chosen, so that predicting never imports JAX.
"""

from functools import partial
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jaxtree.kernels.binning import MakeBinner
    from jaxtree.kernels.interface import Level, Plan, Roots
    from jaxtree.runtime.devices import Placement
    from jaxtree.runtime.threads import Workers


def binner_for(placement: "Placement") -> "MakeBinner":
    if placement.kernel == "xla":
        from jaxtree.kernels.xla import binning

        return partial(binning.Binner, device=placement.device)
    from jaxtree.kernels.numba.binning import Binner

    return Binner


def first_level(plan: "Plan", roots: "Roots", placement: "Placement", workers: "Workers") -> "Level":
    if placement.kernel == "xla":
        from jaxtree.kernels.xla import level as xla

        return xla.first_level(plan, roots, placement.devices)
    from jaxtree.kernels.numba import level

    return level.first_level(plan, roots, workers)
