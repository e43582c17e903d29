"""Programs over the devices of a fit, which may be one, or belong to several processes.

An argument is either OWN, divided among the devices along its first axis, or SHARED, the same on all of them.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array, lax
from jax.experimental import multihost_utils
from jax.flatten_util import ravel_pytree
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxtree.runtime.devices import is_local
from jaxtree.runtime.programs import COMPILER_OPTIONS, exact, known_options

AXIS = "rows"
OWN, SHARED = PartitionSpec(AXIS), PartitionSpec()

# Here one thread calls the programs, so XLA keeps its own threads.
CPU_OPTIONS = {name: value for name, value in COMPILER_OPTIONS.items() if name != "xla_disable_hlo_passes"}
# On a small table nearly all the time goes to compiling, and these make that several times faster.
HASTY_OPTIONS: dict[str, Any] = {
    "xla_backend_optimization_level": 0,
    "xla_cpu_parallel_codegen_split_count": 1,
    "xla_cpu_use_fusion_emitters": False,
}


class Program(NamedTuple):
    function: Callable[..., Any]  # of a hashable setting, and then of one device's part of each argument
    takes: tuple[PartitionSpec, ...]
    gives: Any
    donates: tuple[int, ...]
    light: bool  # it only keeps the books, so it is always compiled in haste


def program(
    *takes: PartitionSpec, gives: Any = SHARED, donates: tuple[int, ...] = (), light: bool = False
) -> Callable[..., Program]:
    return lambda function: Program(function, takes, gives, donates, light)


@lru_cache(maxsize=1024)
def jitted(program: Program, setting: Hashable, mesh: Mesh, hasty: bool = False) -> Any:
    function = partial(program.function, setting)
    function.__name__ = program.function.__name__  # type: ignore[attr-defined]
    device, options = mesh.devices[0], CPU_OPTIONS | HASTY_OPTIONS if hasty else CPU_OPTIONS
    return jax.jit(
        jax.shard_map(function, mesh=mesh, in_specs=program.takes, out_specs=program.gives, check_vma=False),
        in_shardings=tuple(NamedSharding(mesh, spec) for spec in program.takes),
        donate_argnums=program.donates,
        compiler_options=known_options(device.client, options) if device.platform == "cpu" else None,
    )


@program(OWN)
def _add_across(_: None, parts: Any) -> Any:
    flat, restore = ravel_pytree(parts)
    return restore(lax.psum(flat, AXIS))


class Shards:
    """Where devices span processes, each process must make the same calls in the same order."""

    def __init__(self, devices: Sequence[jax.Device], hasty: bool = False) -> None:
        self.mesh, self._hasty = Mesh(np.array(devices), (AXIS,)), hasty
        self.local = list(filter(is_local, devices))
        self.count = len(devices)
        # CPU devices deadlock once a few dozen programs are queued behind a collective.
        self._in_step = self.count > 1 and devices[0].platform == "cpu"

    def run(self, program: Program, setting: Hashable, *arguments: Any) -> Any:
        """Start a program. Only several CPU devices are waited for."""
        with exact():
            results = jitted(program, setting, self.mesh, self._hasty or program.light)(*arguments)
        return jax.block_until_ready(results) if self._in_step else results

    def fetch(self, results: Any) -> Any:
        """SHARED results as NumPy arrays. Nothing else comes to the host while a tree grows."""
        return jax.device_get(results)

    def add_across(self, parts: Any) -> Any:
        """The SHARED sums of OWN integer arrays, by one `psum`."""
        return parts if self.count == 1 else self.run(_add_across, None, parts)

    def put(self, parts: Sequence[Any]) -> Array:
        """An OWN array from parts of one shape, one for each local device."""
        shape = (len(parts[0]) * self.count, *parts[0].shape[1:])
        with exact():
            placed = [jax.device_put(part, device) for part, device in zip(parts, self.local, strict=True)]
            return jax.make_array_from_single_device_arrays(shape, NamedSharding(self.mesh, OWN), placed)

    def share(self, arrays: Any) -> Any:
        """SHARED arguments that are used often enough to keep on the devices."""
        with exact():
            return jax.device_put(arrays, NamedSharding(self.mesh, SHARED))

    def most(self, count: int) -> int:
        """The highest of all the processes' counts."""
        if len(self.local) == self.count:
            return count
        with exact():
            return int(multihost_utils.process_allgather(np.int64(count)).max())


def combined(values: Any, collective: Callable[..., Any] = lax.psum) -> Any:
    """Inside a program: the sum over the devices, or another reduction."""
    return values if lax.axis_size(AXIS) == 1 else collective(values, AXIS)


def of_each(values: Array) -> Array:
    """Inside a program: every device's values, along a new first axis."""
    return values[None] if lax.axis_size(AXIS) == 1 else lax.all_gather(values, AXIS)


def own(values: Array) -> Array:
    """Inside a program: this device's item of the first axis."""
    return values[0] if lax.axis_size(AXIS) == 1 else values[lax.axis_index(AXIS)]
