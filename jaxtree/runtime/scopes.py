"""JAX's settings as jaxtree needs them, for a while and on one thread."""

from contextlib import suppress
from typing import Any

import jax

_USUAL: list[tuple[Any, Any]] = [
    (jax.enable_x64, True),
    (jax.numpy_rank_promotion, "allow"),
    (jax.numpy_dtype_promotion, "standard"),
    (jax.default_matmul_precision, None),
    (jax.debug_infs, False),
    (jax.debug_nans, False),
    (jax.no_tracing, False),
    (jax.transfer_guard_host_to_device, None),
    (jax.transfer_guard_device_to_device, None),
    (jax.transfer_guard_device_to_host, None),
]
_config: Any = jax.config


class exact:
    """A context of 64 bits, no mesh and JAX's usual rules, whatever the caller has set.

    It is entered for every call of a program, and a generator with an `ExitStack` would cost several times as much.
    """

    def __enter__(self) -> None:
        self._scopes = [option(value) for option, value in _USUAL if option.value != value]
        if _config.jax_disable_jit:
            self._scopes.append(jax.disable_jit(False))
        if not jax.sharding.get_abstract_mesh().empty:
            with suppress(ValueError):  # inside the caller's own trace, the mesh is theirs and cannot be changed
                self._scopes.append(jax.set_mesh(None))
        for scope in self._scopes:
            scope.__enter__()

    def __exit__(self, *_: object) -> None:
        for scope in reversed(self._scopes):
            scope.__exit__(None, None, None)
