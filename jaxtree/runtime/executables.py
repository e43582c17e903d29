"""From a lowered JAX function to an executable: by XLA's compiler, or from the cache on disk."""

import contextlib
import os
import pickle
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import jaxlib
import llvmlite.binding
from jax.stages import Compiled, Lowered

from jaxtree.runtime import cache

CPU_OPTIONS: dict[str, Any] = {
    "xla_cpu_prefer_vector_width": 512,
    # Handing a sum over classes to YNNPACK breaks the loop apart, and is ten times slower.
    "xla_cpu_experimental_ynn_fusion_type": "",
}
# The caller's threads already fill the cores; and a sum over more than 32 classes must stay in its loop.
HOST_OPTIONS = CPU_OPTIONS | {"xla_disable_hlo_passes": "cpu-parallel-task-assigner,tree_reduction_rewriter"}
# On a small table nearly all the time goes to compiling, and these make that several times faster.
HASTY_OPTIONS = CPU_OPTIONS | {
    "xla_backend_optimization_level": 0,
    "xla_cpu_parallel_codegen_split_count": 1,
    "xla_cpu_use_fusion_emitters": False,
}

_JAX_CACHE_HIT = "/jax/compilation_cache/cache_hits"


def entry(name: str, facts: object, devices: Sequence[jax.Device], options: dict[str, Any]) -> Path | None:
    """The cache's file for the program that these facts determine, as this machine and this JAX would compile it."""
    toolchain = (
        jax.__version__,
        jaxlib.__version__,
        devices[0].client.platform_version,
        os.environ.get("XLA_FLAGS"),
        [(setting, value) for setting, value in jax.config.values.items() if "optimization" in setting],
        options,
    )
    hardware = (
        llvmlite.binding.get_host_cpu_features().flatten(),
        [(device.platform, device.device_kind, device.id) for device in devices],
    )
    return cache.entry(f"program-{name}", (facts, toolchain, hardware))


def load_or_compile(
    path: Path | None, lower: Callable[[], Lowered], devices: Sequence[jax.Device], options: dict[str, Any]
) -> Compiled:
    if path and (loaded := _load(path, devices)):
        return loaded
    with _jax_events() as events:
        compiled = _compile(lower(), options)
    # What JAX took from its own persistent cache is serialised without its machine code: it would load, and not run.
    if path and _JAX_CACHE_HIT not in events:
        _store(path, compiled)
    return compiled


def _compile(lowered: Lowered, options: dict[str, Any]) -> Compiled:
    """Options come and go between releases of XLA, which refuses by name any that it does not know."""
    try:
        return lowered.compile(options)
    except jax.errors.JaxRuntimeError as error:
        known = {name: value for name, value in options.items() if name not in str(error)}
        if known == options:
            raise
    return _compile(lowered, known)


def _load(path: Path, devices: Sequence[jax.Device]) -> Compiled | None:
    """Serialising is experimental in JAX, so here and in `_store` any failure only means compiling again."""
    with contextlib.suppress(Exception):
        from jax.experimental.serialize_executable import deserialize_and_load

        if content := cache.read(path):
            code, takes, gives = pickle.loads(content)
            return deserialize_and_load(code, takes, gives, devices[0].client, devices)
    return None


def _store(path: Path, compiled: Compiled) -> None:
    with contextlib.suppress(Exception):
        from jax.experimental.serialize_executable import serialize

        cache.write(path, pickle.dumps(serialize(compiled)))


@contextlib.contextmanager
def _jax_events() -> Iterator[list[str]]:
    events: list[str] = []

    def listen(event: str, **_: Any) -> None:
        events.append(event)

    jax.monitoring.register_event_listener(listen)
    try:
        yield events
    finally:
        jax.monitoring.unregister_event_listener(listen)
