"""A table's rows on the devices of a fit, which may be one, or belong to several processes."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxtree.kernels.xla.entries import AXIS
from jaxtree.kernels.xla.strategy import Strategy, size_class
from jaxtree.runtime.devices import is_local
from jaxtree.runtime.memory import aligned
from jaxtree.runtime.processes import Processes
from jaxtree.runtime.programs import program
from jaxtree.runtime.scopes import exact

OWN = PartitionSpec(AXIS)  # divided among the devices along the first axis
SHARED = PartitionSpec()
LEAST_ROWS = 1024
MOST_ENTRIES = 7 << 27  # on one device, so that twice as many nodes can be numbered in int32


def row_class(n_rows: int, strategy: Strategy) -> int:
    """So many rows are padded to one of four sizes an octave, or to one of very few if they are a small table."""
    if n_rows <= strategy.small_rows:
        return size_class(n_rows, LEAST_ROWS, 8)
    step = size_class(n_rows, LEAST_ROWS, 2) // 8
    return -(-n_rows // step) * step


class Sharding:
    """A process gives its own rows, and each of its devices gets an equal run of them, with padding."""

    def __init__(self, devices: Sequence[jax.Device], n_rows: int, processes: Processes, strategy: Strategy) -> None:
        self.target = devices[0] if len(devices) == 1 else Mesh(np.array(devices), (AXIS,))
        self.n_devices = len(devices)
        self._local = list(filter(is_local, devices))
        self._n_rows = n_rows
        self._run = max(1, -(-n_rows // len(self._local)))
        longest = max(processes.gather(self._run))
        if longest > MOST_ENTRIES:
            raise ValueError(f"{longest:,} rows are too many for one device: the limit is {MOST_ENTRIES:,}.")
        self.height = row_class(longest, strategy)

    def put(self, values: Any) -> Array:
        """An OWN array, from NumPy's or JAX's with an item for each of this process's rows."""
        if isinstance(values, Array) and values.devices() == {self.target}:
            return values if len(values) == self.height else _pad(self.height, values, on=self.target)
        with exact():
            values = np.asarray(values)
            parts = [jax.device_put(self._part(values, at), device) for at, device in enumerate(self._local)]
            if self.n_devices == 1:
                return parts[0]
            shape = (self.height * self.n_devices, *values.shape[1:])
            return jax.make_array_from_single_device_arrays(shape, NamedSharding(self.target, OWN), parts)

    def fetch(self, values: Array) -> np.ndarray:
        """The inverse of `put`."""
        parts = {shard.device: shard.data for shard in values.addressable_shards}
        with exact():
            return np.concatenate([np.asarray(parts[device])[: self._run] for device in self._local])[: self._n_rows]

    def _part(self, values: np.ndarray, at: int) -> np.ndarray:
        own = values[at * self._run : (at + 1) * self._run]
        part = aligned((self.height, *values.shape[1:]), values.dtype)
        part[: len(own)] = own
        part[len(own) :] = 0
        return part


@program()
def _pad(height: int, values: Array) -> Array:
    return jnp.pad(values, [(0, height - len(values))] + [(0, 0)] * (values.ndim - 1))
