"""The engines, which move rows: they bin, accumulate, partition and traverse. What makes a split good is in split/.

Each is imported when first chosen, so that a process pays only for the one that it uses.
"""

from functools import partial
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

if TYPE_CHECKING:
    from jaxtree.data.dataset import BinnedDataset
    from jaxtree.kernels.binning import MakeBinner
    from jaxtree.kernels.interface import Engine
    from jaxtree.runtime.devices import Placement

_engines: "WeakKeyDictionary[BinnedDataset, dict[Placement, Engine]]" = WeakKeyDictionary()


def binner_for(placement: "Placement") -> "MakeBinner":
    if placement.is_resident:
        from jaxtree.kernels.xla import binning

        return partial(binning.XlaBinner, device=placement.device)
    from jaxtree.kernels.numba.binning.binner import NumbaBinner

    return NumbaBinner


def engine_for(data: "BinnedDataset", placement: "Placement") -> "Engine":
    """Made once, and kept while the dataset lives. So an engine must not refer to the dataset itself."""
    engines = _engines.setdefault(data, {})
    if placement not in engines:
        engines[placement] = _new_engine(data, placement)
    return engines[placement]


def _new_engine(data: "BinnedDataset", placement: "Placement") -> "Engine":
    if placement.kernel == "xla":
        from jaxtree.kernels.xla.engine import XlaEngine

        return XlaEngine(data, placement.devices)
    from jaxtree.kernels.numba.engine import NumbaEngine

    return NumbaEngine(data)
