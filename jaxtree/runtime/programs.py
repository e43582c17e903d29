"""JAX functions compiled for host arrays, run on the calling thread and cached on disk."""

import contextlib
import hashlib
import os
import pickle
import tempfile
import threading
from collections.abc import Callable, Hashable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import jax
import jaxlib
import llvmlite.binding
import numpy as np
from jax.experimental import serialize_executable
from jaxlib import xla_client

from jaxtree.runtime.cache import private_folder, source_digest

COMPILER_OPTIONS: dict[str, Any] = {
    "xla_cpu_prefer_vector_width": 512,
    # The caller's threads already fill the cores; and a sum over more than 32 classes must stay in its loop.
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner,tree_reduction_rewriter",
    # Handing a sum over classes to YNNPACK breaks the loop apart, and is ten times slower.
    "xla_cpu_experimental_ynn_fusion_type": "",
}

_USUAL: list[tuple[Any, Any]] = [
    (jax.enable_x64, True),
    (jax.numpy_rank_promotion, "allow"),
    (jax.numpy_dtype_promotion, "standard"),
    (jax.debug_infs, False),
    (jax.debug_nans, False),
]

_compiled: dict[Hashable, jax.stages.Compiled] = {}
_compiling = threading.Lock()


def run_on_host(function: Callable[..., Any], setting: Any, *arrays: np.ndarray) -> Any:
    """`function(setting, *arrays)` in 64-bit precision, as NumPy arrays.

    `setting` is hashable, and its `cache_name` says what it stands for in any process, or is None if nothing can.
    """
    key = (function, setting, *[(array.shape, array.dtype) for array in arrays])
    with exact():
        if key not in _compiled:
            with _compiling:
                _compiled[key] = _compiled.get(key) or _load_or_compile(function, setting, arrays)
        return jax.tree.map(np.asarray, _compiled[key](*arrays))


@contextlib.contextmanager
def exact() -> Iterator[None]:
    """64 bits and JAX's usual rules, whatever the caller has set, on this thread only."""
    with contextlib.ExitStack() as scopes:
        for option, value in _USUAL:
            if option.value != value:
                scopes.enter_context(option(value))
        if jax.config.jax_disable_jit:  # type: ignore[attr-defined]
            scopes.enter_context(jax.disable_jit(False))
        if jax.config.jax_transfer_guard:  # type: ignore[attr-defined]
            scopes.enter_context(jax.transfer_guard("allow"))
        yield


def known_options(client: Any, options: dict[str, Any]) -> dict[str, Any]:
    """Options come and go between releases of XLA, which refuses any that it does not know."""
    return {name: value for name, value in options.items() if _is_known(client, name, value)}


@cache
def _is_known(client: Any, name: str, value: Any) -> bool:
    here = jax.sharding.make_single_device_sharding(client.local_devices()[0])
    try:
        jax.jit(lambda x: x, in_shardings=here).lower(np.int32(0)).compile({name: value})
    except jax.errors.JaxRuntimeError:
        return False
    return True


@cache
def _device() -> jax.Device:
    """A CPU device of our own. JAX's queues the calls of all threads behind one another, and would start the GPUs."""
    client: Any = xla_client.make_cpu_client(asynchronous=False, num_devices=1)
    return client.devices()[0]


def _load_or_compile(function: Callable[..., Any], setting: Any, arrays: tuple[np.ndarray, ...]) -> jax.stages.Compiled:
    path = _entry(function, setting, arrays)
    if path:
        # Whatever is wrong with an entry, compiling again mends it.
        with contextlib.suppress(Exception):
            code, takes, gives = pickle.loads(path.read_bytes())
            return serialize_executable.deserialize_and_load(code, takes, gives, _device().client)
    here = jax.sharding.make_single_device_sharding(_device())
    jitted = jax.jit(partial(function, setting), in_shardings=here, out_shardings=here)
    program = jitted.lower(*arrays).compile(known_options(_device().client, COMPILER_OPTIONS))
    if path:
        with contextlib.suppress(OSError):
            with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
                pickle.dump(serialize_executable.serialize(program), file)
            os.replace(file.name, path)
    return program


def _entry(function: Callable[..., Any], setting: Any, arrays: tuple[np.ndarray, ...]) -> Path | None:
    folder = setting.cache_name and private_folder()
    if not folder:
        return None
    facts = (
        source_digest("split/criteria.py", "split/scores.py", "kernels/numba/tiles.py", "runtime/programs.py"),
        jax.__version__,
        jaxlib.__version__,
        os.environ.get("XLA_FLAGS"),
        llvmlite.binding.get_host_cpu_features().flatten(),
        setting.cache_name,
        [(array.shape, array.dtype.str) for array in arrays],
    )
    return folder / f"{function.__name__}-{hashlib.sha256(repr(facts).encode()).hexdigest()[:32]}"
