"""Small array operations that the programs share."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxtree.split.runs import take as take

IN_BOUNDS: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


def padded(array: Any, size: int, fill: Any = 0, axis: int = 0) -> Any:
    """On the host, unless the array is JAX's."""
    length = array.shape[axis]
    if length == size:
        return array
    shape = list(array.shape)
    shape[axis] = size - length
    if isinstance(array, Array):
        return jnp.concatenate([array, jnp.full(shape, fill, array.dtype, device=array.device)], axis)
    return np.concatenate([array, np.full(shape, fill, array.dtype)], axis)


def put(array: Array, places: Array, values: Array) -> Array:
    """Set items of the first axis. Places are all different, but for negative ones, which are padding."""
    # Unless it is promised that, a GPU writes 64 bits through a compare-and-swap loop.
    places = jnp.where(places < 0, len(array) + jnp.arange(places.size).reshape(places.shape), places)
    return array.at[places].set(values, mode="drop", unique_indices=True, wrap_negative_indices=False)


def find(ends: Array, places: Array) -> Array:
    """The range that each place is in, given where each range ends."""
    return jnp.searchsorted(ends, places, side="right", method="compare_all" if len(ends) <= 32 else "scan_unrolled")


def to_keys(values: Any) -> Any:
    """Integers in the order of the floats. XLA would compare subnormal floats as zeros, and has no atomics for them."""
    bits = values.view(f"int{8 * values.dtype.itemsize}")
    sign = bits >> 8 * bits.dtype.itemsize - 1
    return (bits & np.iinfo(bits.dtype).max ^ sign) - sign


def keys_up_to(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The key of the highest float of a type that does not exceed each value."""
    with np.errstate(over="ignore", under="ignore"):
        rounded = values.astype(dtype)
    return to_keys(rounded) - (rounded > values)


def from_keys(keys: Array) -> Array:
    return (abs(keys) | keys & np.iinfo(np.int64).min).view(np.float64)
