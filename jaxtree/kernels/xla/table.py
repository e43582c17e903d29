"""A JAX array as a table. It is read on its device, and only rows that are asked for come to the host."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxtree.data.schema import EXACT_INTEGERS, UNSEEN, Column
from jaxtree.data.tables import EVERY, Matrix, Rows, Table, exact_float
from jaxtree.kernels.xla.arrays import padded, take, to_keys
from jaxtree.kernels.xla.strategy import size_class
from jaxtree.runtime.programs import program
from jaxtree.runtime.scopes import exact

DEVICE_BLOCK_CELLS = 1 << 23
LEAST_HEIGHT = 1024


class Coding(NamedTuple):
    """The categories of one column."""

    keys: Any  # ascending
    codes: Any


def block_height(n_rows: int, width: int) -> int:
    """The rows of a block on a device, a power of two. Each height is a program to compile, so there are few."""
    most = max(64, DEVICE_BLOCK_CELLS // max(width, 16))
    return min(size_class(n_rows, LEAST_HEIGHT), 1 << (most.bit_length() - 1))


def blocks_of(n_rows: int, width: int) -> list[slice]:
    """Of nearly equal lengths, so that all have one `block_height`."""
    count = -(-n_rows // block_height(n_rows, width))
    return [slice(n_rows * at // count, n_rows * (at + 1) // count) for at in range(count)]


def put_on(device: jax.Device, arrays: Any) -> Any:
    with exact():
        return jax.device_put(arrays, device)


def widened(values: Array) -> Array:
    """Floats of 32 bits or more, or the widest integers, which round nothing."""
    if values.dtype == jnp.bfloat16:  # by its bits, as a conversion would flush subnormals
        return (values.view(jnp.uint16).astype(jnp.uint32) << 16).view(jnp.float32)
    return values.astype(_wide_type(values.dtype))


def in_float64(values: Array) -> Array:
    """Floats of 32 or 64 bits, unchanged. A plain conversion would flush subnormals."""
    if values.dtype == jnp.float64:
        return values
    keys = to_keys(values)  # of a subnormal, this is how many of the least it is
    limits = np.finfo(np.float32)
    subnormal = keys.astype(jnp.float64) * float(limits.smallest_subnormal)
    return jnp.where(abs(keys) < 1 << limits.nmant, subnormal, values.astype(jnp.float64))


def codings_of(columns: Sequence[Column], dtype: np.dtype) -> dict[int, Coding]:
    """By feature, for values of this type. The categories must be numbers."""
    return {at: _coding(column.levels, dtype) for at, column in enumerate(columns) if column.has_categories}


def coded(values: Array, codings: dict[int, Coding], dtype: Any) -> Array:
    """Rows as floats of this type, with each category's code in its place."""
    block = values.astype(dtype)
    for feature, coding in codings.items():
        keys = _ordered(values[:, feature])
        at = jnp.searchsorted(coding.keys, keys)
        codes = jnp.where(take(coding.keys, at) == keys, take(coding.codes, at), UNSEEN).astype(dtype)
        block = block.at[:, feature].set(jnp.where(jnp.isnan(values[:, feature]), jnp.nan, codes))
    return block


@program()
def read_rows(height: int | None, array: Array, rows: Array, codings: dict[int, Coding]) -> Array:
    """The rows that are listed, or `height` of them from one on. Past the end, the last row repeats."""
    listed = rows if height is None else rows + jnp.arange(height)
    return coded(widened(take(array, listed)), codings, exact_float(array.dtype))


@program()
def join_rows(lengths: tuple[int, ...], parts: list[Any]) -> Any:
    """The first rows of each part, in turn. A part may be a tuple of arrays."""

    def join(*arrays: Array) -> Array:
        return jnp.concatenate([array[:length] for array, length in zip(arrays, lengths, strict=True)])

    return jax.tree.map(join, *parts)


@program()
def sort_column(_: None, array: Array, feature: Array) -> tuple[Array, Array]:
    """A column's distinct values, which come before the repeats, and how many they are."""
    values = widened(array[:, feature])
    keys, values = lax.sort((_ordered(values), values), num_keys=1)
    is_last = jnp.append(keys[:-1] != keys[1:], True)
    return take(values, jnp.flatnonzero(is_last, size=len(values)))[:, None], is_last.sum()


class DeviceTable(Table):
    def __init__(self, array: Array, device: jax.Device, columns: Sequence[Column] = ()) -> None:
        """Categories of `columns` are read as their codes."""
        self.device = device
        self.shape = (array.shape[0], array.shape[1])
        self.dtype = array.dtype
        self._array = put_on(device, array)
        self._codings = put_on(device, codings_of(columns, _wide_type(array.dtype)))

    def __getitem__(self, kept: np.ndarray) -> "DeviceTable":
        """The rows that a mask marks."""
        return DeviceTable(_take_rows(None, self._array, np.flatnonzero(kept), on=self.device), self.device)

    def fits_float64(self) -> bool:
        """Whether no value would be rounded."""
        if self.dtype not in (np.int64, np.uint64):
            return True
        lowest, highest = jax.device_get(_extremes(None, self._array, on=self.device))
        return max(-int(lowest), int(highest)) <= EXACT_INTEGERS

    def following(self, columns: Sequence[Column]) -> "DeviceTable":
        return DeviceTable(self._array, self.device, columns)

    def read(self, rows: Rows, columns: slice = EVERY) -> Any:
        """One of `blocks_of`, as a `Block`."""
        assert isinstance(rows, slice) and columns == EVERY
        return Block(self, rows)

    def block(self, first: int, height: int) -> Array:
        """Rows as floats, on the device. Past the end, the last row repeats."""
        return read_rows(height, self._array, np.int64(first), self._codings, on=self.device)

    def fetch(self, rows: np.ndarray) -> np.ndarray:
        """Brings these rows to the host."""
        found = read_rows(None, self._array, _padded_rows(rows), self._codings, on=self.device)
        return jax.device_get(found)[: len(rows)]

    def select(self, rows: Rows) -> Table:
        return Matrix(self.fetch(np.arange(len(self)) if isinstance(rows, slice) else rows))

    def distinct(self, feature: int) -> np.ndarray:
        """Brings each value of a column to the host once."""
        values, count = sort_column(None, self._array, np.int64(feature), on=self.device)
        rows = np.arange(jax.device_get(count))
        found = jax.device_get(_take_rows(None, values, _padded_rows(rows), on=self.device))[: len(rows), 0]
        return found.astype(bool) if self.dtype == bool else found


class Block:
    """A range of a `DeviceTable`'s rows, not yet read."""

    def __init__(self, table: DeviceTable, rows: slice) -> None:
        self._table = table
        self._first = rows.start
        self._fetched: tuple[Any, Any] = (None, None)

    def on_device(self, height: int) -> Array:
        return self._table.block(self._first, height)

    def __getitem__(self, cells: tuple[np.ndarray, int]) -> np.ndarray:
        """One feature of the listed rows, on the host. They come over once for all their features."""
        rows, feature = cells
        if rows is not self._fetched[0]:
            self._fetched = rows, self._table.fetch(self._first + rows)
        return self._fetched[1][:, feature]


@program()
def _extremes(_: None, array: Array) -> tuple[Array, Array]:
    return array.min(), array.max()


@program()
def _take_rows(_: None, array: Array, rows: Array) -> Array:
    return take(array, rows)


def _padded_rows(rows: np.ndarray) -> np.ndarray:
    return padded(rows.astype(np.int64), size_class(len(rows), 64, 2))


def _wide_type(dtype: np.dtype) -> np.dtype:
    if jnp.issubdtype(dtype, jnp.floating):
        return np.dtype(exact_float(dtype))
    return np.dtype(np.uint64 if dtype == np.uint64 else np.int64)


def _ordered(values: Any) -> Any:
    return to_keys(values) if values.dtype.kind == "f" else values


def _coding(categories: Sequence[Any], dtype: np.dtype) -> Coding:
    """A category that the type cannot hold equals no value. The last entry is there for when that leaves none."""
    codes = [code for code, category in enumerate(categories) if holds(dtype, category)]
    keys = _ordered(np.array([*(categories[code] for code in codes), 0], dtype))
    order = keys.argsort(kind="stable")
    return Coding(keys[order], np.array([*codes, UNSEEN], np.int32)[order])


def holds(dtype: np.dtype, number: float) -> bool:
    try:
        with np.errstate(all="ignore"):
            return dtype.type(number).item() == number
    except OverflowError:
        return False
