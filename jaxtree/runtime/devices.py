"""Which devices and kernel a fit runs on."""

import importlib.util
import math
import os
import sys
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from jaxtree.runtime import forks

if TYPE_CHECKING:
    import jax

GPU_CELLS = 1 << 28  # device="auto" leaves a smaller table on the CPU, which is done before a GPU has compiled
PREALLOCATE = "XLA_PYTHON_CLIENT_PREALLOCATE"

_starting = threading.Lock()


class Placement(NamedTuple):
    kernel: str
    devices: "tuple[jax.Device, ...]" = ()  # that share the rows; none for the numba kernel, which works on host memory

    @property
    def device(self) -> "jax.Device | None":
        """The first that belongs to this process."""
        return next(filter(is_local, self.devices), None)

    @property
    def is_resident(self) -> bool:
        """Whether the bins are made on a device and stay there. Several devices get theirs from the host."""
        return len(self.devices) == 1

    @property
    def platform(self) -> str:
        return self.devices[0].platform if self.devices else "cpu"


def place_for(X: Any, device: Any, kernel: str) -> Placement:
    """Where to bin or fit a table, or a BinnedDataset."""
    return place(device, kernel, math.prod(getattr(X, "shape", [0])), device_of(getattr(X, "narrow", X)))


def place(device: Any, kernel: str, n_cells: int = 0, home: "jax.Device | None" = None) -> Placement:
    """Settle `device="auto"` and `kernel="auto"`, for a table of `n_cells` rows × features that lies on `home`."""
    forks.begin_fit()
    if not isinstance(device, str):
        devices = _checked(device if isinstance(device, Sequence) else [device])
    elif home and home.platform == "gpu" and device != "cpu" and kernel != "numba":
        devices = (home,)
    elif device == "gpu":
        devices = _first_gpu(required=True)
    elif device == "auto" and kernel != "numba" and n_cells >= GPU_CELLS and _has_plugin():
        devices = _first_gpu(required=False)
    else:
        devices = ()
    suits_numba = len(devices) < 2 and all(one.platform == "cpu" for one in devices)
    if kernel == "numba" and not suits_numba:
        raise ValueError(f'kernel="numba" runs on one CPU device only, not on {device}. Use kernel="auto".')
    if suits_numba and kernel != "xla":
        return Placement("numba")
    return Placement("xla", devices or (local_devices("cpu")[0],))


def device_of(X: Any) -> "jax.Device | None":
    """The one device that holds X, if it is a JAX matrix of real numbers. This never imports JAX."""
    jax: Any = sys.modules.get("jax")
    # Another thread may be partway through importing it.
    is_array = isinstance(X, getattr(jax, "Array", ())) and not isinstance(X, jax.core.Tracer)
    if not is_array:
        return None
    is_table = X.ndim == 2 and X.size and jax.numpy.isdtype(X.dtype, ("bool", "integral", "real floating"))
    return next(iter(X.devices())) if is_table and len(X.devices()) == 1 else None


def is_local(device: "jax.Device") -> bool:
    return device.process_index == device.client.process_index()


def local_devices(platform: str) -> "list[jax.Device]":
    """Starts JAX's backends, all of them, if they have not started.

    By default each process would then take three quarters of every GPU, and leave none for the next worker. JAX reads
    the variable that prevents this only as it starts, so the variable is set for that long.
    """
    import jax

    with _starting:
        chosen = PREALLOCATE in os.environ
        os.environ.setdefault(PREALLOCATE, "false")
        try:
            return jax.local_devices(backend=platform)
        finally:
            if not chosen:
                del os.environ[PREALLOCATE]


def _has_plugin() -> bool:
    """JAX reaches GPUs through plugins only, and looking for one starts nothing."""
    return importlib.util.find_spec("jax_plugins") is not None


def _first_gpu(required: bool) -> "tuple[jax.Device, ...]":
    try:
        return (local_devices("gpu")[0],)
    except RuntimeError as error:
        if not required:
            return ()
        raise ValueError(
            'device="gpu", but JAX finds no GPU. With an NVIDIA card, install the CUDA extra: '
            "pip install '.[cuda]' in a clone of jaxtree."
        ) from error


def _checked(devices: "Sequence[jax.Device]") -> "tuple[jax.Device, ...]":
    if len(set(devices)) < len(devices) or len({device.platform for device in devices}) != 1:
        raise ValueError(f"device must list one or more different devices of one platform, not {devices}.")
    if not any(map(is_local, devices)):
        raise ValueError(f"device must include a device of this process, but {devices} all belong to others.")
    return tuple(devices)
