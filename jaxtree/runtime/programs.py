"""JAX functions as programs: compiled ahead of time, and kept in memory and on disk.

    @program(donates=(0,))
    def add_rows(setting: Setting, totals: Array, rows: Rows) -> Array: ...

    totals = add_rows(setting, totals, rows, on=device)

A later process neither traces nor compiles it. It is traced and run under `exact()`, whatever the caller has set.

What is traced must depend only on the source, the setting and the arguments' shapes, since those are its key on disk.
A module's variable that a test or a benchmark changes belongs in the setting. A setting that holds something of the
user's, such as a function, keeps its program off the disk.
"""

import threading
from collections.abc import Callable, Hashable
from functools import cache, partial, update_wrapper
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jax.stages import Compiled, Lowered

from jaxtree.runtime import executables
from jaxtree.runtime.devices import host_device, is_local
from jaxtree.runtime.fingerprints import Foreign, fingerprint, is_ours, source_digest
from jaxtree.runtime.scopes import exact

REPLICATED = PartitionSpec()
MOST_LOADED = 1024  # a loop that makes a new criterion for each fit must not fill the memory

Target = Any  # a jax.Device or a Mesh

_loaded: dict[tuple[Any, ...], Compiled] = {}
_loading = threading.RLock()


class Program:
    """`function(setting, *arguments)`, of a hashable setting and pytrees of arrays or Python numbers.

    On a mesh the function sees one device's part of each argument, as under `jax.shard_map`: `takes` and `gives` are
    the partition specs of the arguments and of the results. `donates` lists the arguments whose buffers the results
    may take, counting from the first after the setting. Inside another traced function, call `function` itself.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        takes: Any = REPLICATED,
        gives: Any = REPLICATED,
        donates: tuple[int, ...] = (),
    ) -> None:
        update_wrapper(self, function)
        self.function = function
        self.takes = takes
        self.gives = gives
        self.donates = donates
        if is_ours(function.__module__):
            source_digest(function.__module__)  # read now, before anyone edits the files

    def __call__(self, setting: Hashable, *arguments: Any, on: Target, hasty: bool = False) -> Any:
        """Start the program on a device or a mesh. On a CPU, `hasty` compiles sooner and runs slower."""
        with exact():
            return self._executable(setting, arguments, on, hasty)(*arguments)

    def lower(self, setting: Hashable, *arguments: Any, on: Target) -> Lowered:
        """For arguments, or their `jax.ShapeDtypeStruct`s. The devices may be those of a topology, and not present."""
        function: Any = partial(self.function, setting)
        function.__name__ = self.function.__name__
        if isinstance(on, Mesh):
            function = jax.shard_map(function, mesh=on, in_specs=self.takes, out_specs=self.gives, check_vma=False)
            takes, gives = jax.tree.map(partial(NamedSharding, on), (self.takes, self.gives))
        else:
            takes = gives = jax.sharding.make_single_device_sharding(on)
        with exact():
            jitted = jax.jit(function, in_shardings=takes, out_shardings=gives, donate_argnums=self.donates)
            return jitted.lower(*jax.tree.map(_abstract, arguments))

    def _executable(self, setting: Hashable, arguments: tuple[Any, ...], on: Target, hasty: bool) -> Compiled:
        leaves, structure = jax.tree_util.tree_flatten(arguments)
        types = [(leaf.shape, leaf.dtype) if hasattr(leaf, "dtype") else type(leaf) for leaf in leaves]
        key = (self, setting, on, hasty, structure, *types)
        if found := _loaded.get(key):
            return found
        with _loading:
            if key not in _loaded:
                if len(_loaded) >= MOST_LOADED:
                    del _loaded[next(iter(_loaded))]
                options = _options(on, hasty)
                path = self._entry([setting, _nodes(structure), types], on, options)
                lower = partial(self.lower, setting, *arguments, on=on)
                _loaded[key] = executables.load_or_compile(path, lower, _devices(on), options)
            return _loaded[key]

    def _entry(self, call: list[Any], on: Target, options: dict[str, Any]) -> Path | None:
        devices = _devices(on)
        if not all(map(is_local, devices)):
            return None
        try:
            code = fingerprint([self.function, Program, call])
        except Foreign:
            return None
        layout = (dict(on.shape), on.axis_types, self.takes, self.gives) if isinstance(on, Mesh) else None
        return executables.entry(self.function.__name__, (code, layout, self.donates), devices, options)


def program(
    *, takes: Any = REPLICATED, gives: Any = REPLICATED, donates: tuple[int, ...] = ()
) -> Callable[[Callable[..., Any]], Program]:
    """Decorate a function at the top level of a module, to make it a `Program`."""
    return partial(Program, takes=takes, gives=gives, donates=donates)


_host_program = cache(Program)


def run_on_host(function: Callable[..., Any], setting: Hashable, *arguments: Any) -> Any:
    """`function(setting, *arguments)` as a program on the calling thread, from NumPy arrays to NumPy arrays."""
    with exact():
        results = _host_program(function)._executable(setting, arguments, host_device(), False)(*arguments)
        leaves, structure = jax.tree_util.tree_flatten(results)
        return jax.tree_util.tree_unflatten(structure, map(np.asarray, leaves))


def _abstract(leaf: Any) -> Any:
    """Of an array, only what the key holds. A Python number stays weakly typed, as under `jax.jit`."""
    return jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) if hasattr(leaf, "dtype") else leaf


def _nodes(structure: Any) -> list[Any]:
    """A pytree's classes and static fields, which tracing sees as it sees the setting."""
    return [structure.node_data(), *map(_nodes, structure.children())]


def _devices(on: Target) -> list[jax.Device]:
    return list(on.devices.flat) if isinstance(on, Mesh) else [on]


def _options(on: Target, hasty: bool) -> dict[str, Any]:
    if _devices(on)[0].platform != "cpu":
        return {}
    if hasty:
        return executables.HASTY_OPTIONS
    return executables.HOST_OPTIONS if on is host_device() else executables.CPU_OPTIONS
