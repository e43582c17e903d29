"""Which devices and kernel a fit runs on."""

import importlib.util
import os
import sys
import threading
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from jaxtree.runtime import forks

if TYPE_CHECKING:
    import jax

# Generous bounds on the GPU memory that a fit takes beside its table: bins, each row's state, and histograms.
BYTES_PER_VALUE = 8
BYTES_PER_ROW = 128
BYTES_PER_FIT = 2 << 30
PREALLOCATE = "XLA_PYTHON_CLIENT_PREALLOCATE"
HOST_PLATFORMS = ("cpu",)  # their memory is the host's, where Numba bins several times as fast as XLA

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
        return len(self.devices) == 1 and self.platform not in HOST_PLATFORMS

    @property
    def platform(self) -> str:
        return self.devices[0].platform if self.devices else "cpu"


def place_for(X: Any, device: Any, kernel: str) -> Placement:
    """Where to bin or fit a table, or a BinnedDataset."""
    home = device_of(getattr(X.held, "narrow", None) if hasattr(type(X), "packed") else X)
    if device == "auto" and home and not _has_capacity(home, *X.shape):
        home = None
    return place(device, kernel, home)


def place(device: Any, kernel: str, home: "jax.Device | None" = None) -> Placement:
    """Settle `device="auto"` and `kernel="auto"` for a table that lies on `home`. Host data stays on the host."""
    forks.begin_fit()
    if not isinstance(device, str):
        devices = _checked(device if isinstance(device, Sequence) else [device])
    elif home and home.platform == "gpu" and device != "cpu" and kernel != "numba":
        devices = (home,)
    elif device == "gpu":
        devices = (first_gpu(),)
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


@cache
def host_device() -> "jax.Device":
    """A CPU device of our own. JAX's queues the calls of all threads behind one another, and would start the GPUs."""
    try:
        from jaxlib.xla_client import make_cpu_client

        client: Any = make_cpu_client(asynchronous=False, num_devices=1)
    except (ImportError, AttributeError, TypeError):  # the function is private to jaxlib, and may move or change
        return local_devices("cpu")[0]
    return client.devices()[0]


def first_gpu() -> "jax.Device":
    """Or a ValueError that says why there is none."""
    errors = []
    # JAX gives the reason why CUDA did not start only when asked for it by name. "gpu" covers other makers' cards.
    for platform in ("cuda", "gpu"):
        try:
            return local_devices(platform)[0]
        except RuntimeError as error:
            errors.append(error)
    if _has_plugin():
        raise ValueError(
            f'device="gpu", but JAX could not start one: {errors[0]}\n'
            "Check that nvidia-smi lists the card. The cuda extra needs driver 580 or later, and cuda12 needs 525."
        ) from errors[0]
    raise ValueError(
        'device="gpu", but JAX has no GPU plugin. On Linux with an NVIDIA card, run '
        "pip install '.[cuda]' in a clone of jaxtree, or '.[cuda12]' if the driver is older than 580."
    ) from errors[0]


def free_bytes(device: "jax.Device") -> int | None:
    """Of a device's own memory, or None if it does not tell, as a CPU does not."""
    memory = device.memory_stats() or {}
    return memory["bytes_limit"] - memory["bytes_in_use"] if memory.get("bytes_limit") else None


def _has_plugin() -> bool:
    """JAX reaches GPUs through plugins only."""
    return importlib.util.find_spec("jax_plugins") is not None


def _has_capacity(device: "jax.Device", n_rows: int, n_features: int) -> bool:
    """Whether a fit would find enough free memory there, as far as the device tells."""
    free = free_bytes(device)
    needed = BYTES_PER_FIT + n_rows * (BYTES_PER_ROW + n_features * BYTES_PER_VALUE)
    return free is None or needed <= free


def _checked(devices: "Sequence[jax.Device]") -> "tuple[jax.Device, ...]":
    if len(set(devices)) < len(devices) or len({device.platform for device in devices}) != 1:
        raise ValueError(f"device must list one or more different devices of one platform, not {devices}.")
    if not any(map(is_local, devices)):
        raise ValueError(f"device must include a device of this process, but {devices} all belong to others.")
    return tuple(devices)
