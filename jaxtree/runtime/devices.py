"""Which device and kernel a fit runs on."""

import os
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import jax

_first_process = cache(os.getpid)


class Placement(NamedTuple):
    kernel: str
    device: "jax.Device | None"  # None for the numba kernel, which works on host memory

    @property
    def platform(self) -> str:
        return self.device.platform if self.device else "cpu"


def place(device: Any, kernel: str) -> Placement:
    """Settle `device="auto"` and `kernel="auto"`."""
    import jax

    _refuse_forked_child()
    if device == "gpu":
        try:
            device = jax.local_devices(backend="gpu")[0]
        except RuntimeError as error:
            raise ValueError(
                'device="gpu", but JAX finds no GPU. With an NVIDIA card, install the CUDA extra: '
                "pip install '.[cuda]' in a clone of jaxtree."
            ) from error
    on_cpu = isinstance(device, str) or device.platform == "cpu"
    if kernel == "numba" and not on_cpu:
        raise ValueError(f'kernel="numba" runs on the CPU only, not on {device}. Use kernel="auto".')
    if on_cpu and kernel != "xla":
        return Placement("numba", None)
    return Placement("xla", jax.local_devices(backend="cpu")[0] if isinstance(device, str) else device)


def _refuse_forked_child() -> None:
    """JAX's threads do not survive a fork, and a child that waits for them waits for ever."""
    if _first_process() != os.getpid():
        raise RuntimeError(
            "Cannot fit in a process that was forked after JAX started. Start workers with "
            'multiprocessing.get_context("spawn"), or use joblib. Predicting does work here.'
        )
