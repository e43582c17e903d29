"""A JAX array as a table. It is read on its device, and only rows that are asked for come to the host."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxtree.data.schema import UNSEEN, Column, Kind
from jaxtree.data.tables import EVERY, Matrix, Rows, Table, exact_float
from jaxtree.kernels.xla.arrays import padded, take, to_keys
from jaxtree.kernels.xla.shards import SHARED, Shards, program
from jaxtree.kernels.xla.strategy import size_class
from jaxtree.runtime.programs import exact

DEVICE_BLOCK_CELLS = 1 << 24


class Coding(NamedTuple):
    """The levels of one column."""

    keys: Any  # ascending
    codes: Any


def _widened(values: Array) -> Array:
    """Floats of 32 bits or more, or integers of 64, which round nothing."""
    if values.dtype == jnp.bfloat16:  # by its bits, as a conversion would flush subnormals
        return (values.view(jnp.uint16).astype(jnp.uint32) << 16).view(jnp.float32)
    if jnp.issubdtype(values.dtype, jnp.floating):
        return values.astype(exact_float(values.dtype))
    return values if values.dtype == jnp.uint64 else values.astype(jnp.int64)


def _ordered(values: Any) -> Any:
    return to_keys(values) if values.dtype.kind == "f" else values


@program(SHARED, SHARED, SHARED)
def read_rows(height: int | None, array: Array, rows: Array, codings: dict[int, Coding]) -> Array:
    """The rows that are listed, or `height` of them from one on. Past the end, the last row repeats."""
    values = _widened(take(array, rows if height is None else rows + jnp.arange(height)))
    block = values.astype(exact_float(array.dtype))
    for feature, coding in codings.items():
        keys = _ordered(values[:, feature])
        at = jnp.searchsorted(coding.keys, keys)
        codes = jnp.where(take(coding.keys, at) == keys, take(coding.codes, at), UNSEEN).astype(block.dtype)
        block = block.at[:, feature].set(jnp.where(jnp.isnan(values[:, feature]), jnp.nan, codes))
    return block


class Block:
    """Rows on the device, as floats. `values` may repeat the last of them to fill a usual height."""

    def __init__(self, shards: Shards, values: Array, n_rows: int) -> None:
        self._shards, self.values, self.shape = shards, values, (n_rows, values.shape[1])

    def __getitem__(self, cells: tuple[np.ndarray, int]) -> np.ndarray:
        """Brings one feature of the listed rows to the host."""
        rows, feature = cells
        with exact():
            return _fetch_rows(self._shards, self.values[:, feature], rows, {})

    def fetch(self, rows: np.ndarray) -> np.ndarray:
        return _fetch_rows(self._shards, self.values, rows, {})


class DeviceTable(Table):
    def __init__(self, array: Array, device: jax.Device, columns: Sequence[Column] = ()) -> None:
        """Levels of `columns` are read as their codes. They must be numbers."""
        self.device, self.shape, self._shards = device, (array.shape[0], array.shape[1]), Shards([device])
        self._array, self.dtype = self._shards.share(array), array.dtype
        self._step = max(64, DEVICE_BLOCK_CELLS // max(self.shape[1], 16))
        with exact():
            dtype = jax.eval_shape(_widened, array).dtype
        coded = {at: column for at, column in enumerate(columns) if column.kind in (Kind.NOMINAL, Kind.ORDINAL)}
        self._codings = self._shards.share({at: _coding(column.levels, dtype) for at, column in coded.items()})

    def __getitem__(self, kept: np.ndarray) -> "DeviceTable":
        """The rows that a mask marks."""
        with exact():
            return DeviceTable(take(self._array, np.flatnonzero(kept)), self.device)

    def following(self, columns: Sequence[Column]) -> "DeviceTable":
        return DeviceTable(self._array, self.device, columns)

    def blocks(self, threads: int = 1) -> list[slice]:
        """Of one size whatever the threads, since each size is a program to compile."""
        return [slice(start, min(start + self._step, len(self))) for start in range(0, len(self), self._step)]

    def read(self, rows: Rows, columns: slice = EVERY) -> Any:
        """One of `blocks`, as a `Block`."""
        assert isinstance(rows, slice) and columns == EVERY
        n_rows = rows.stop - rows.start
        height = min(size_class(n_rows, 1024), self._step)
        values = self._shards.run(read_rows, height, self._array, np.int64(rows.start), self._codings)
        return Block(self._shards, values, n_rows)

    def select(self, rows: Rows) -> Table:
        """Brings these rows to the host."""
        listed = np.arange(len(self)) if isinstance(rows, slice) else rows
        return Matrix(_fetch_rows(self._shards, self._array, listed, self._codings))

    def distinct(self, feature: int) -> np.ndarray:
        """Brings each value of a column to the host once."""
        with exact():
            values = _widened(self._array[:, feature])
            keys, values = lax.sort((_ordered(values), values), num_keys=1)
            found = self._shards.fetch(take(values, jnp.flatnonzero(jnp.append(keys[:-1] != keys[1:], True))))
        return found.astype(bool) if self.dtype == bool else found


def _fetch_rows(shards: Shards, array: Array, rows: np.ndarray, codings: dict[int, Coding]) -> np.ndarray:
    listed = padded(rows.astype(np.int64), size_class(len(rows), 64, 2))
    return shards.fetch(shards.run(read_rows, None, array, listed, codings))[: len(rows)]


def _coding(levels: Sequence[Any], dtype: np.dtype) -> Coding:
    """A level that the type cannot hold equals no value. The last entry is there for when that leaves none."""
    codes = [code for code, level in enumerate(levels) if _holds(dtype, level)]
    keys = _ordered(np.array([*(levels[code] for code in codes), 0], dtype))
    order = keys.argsort(kind="stable")
    return Coding(keys[order], np.array([*codes, UNSEEN], np.int32)[order])


def _holds(dtype: np.dtype, level: float) -> bool:
    try:
        with np.errstate(all="ignore"):
            return dtype.type(level).item() == level
    except OverflowError:
        return False
