"""A BinnedDataset to a file, and mapped back from it."""

from dataclasses import fields, replace
from typing import Any

import numpy as np

from jaxtree.data.bins import Bins
from jaxtree.data.dataset import BinnedDataset
from jaxtree.data.matrices import DenseBins, PackedBins
from jaxtree.data.schema import Kind
from jaxtree.data.target import MAX_CLASSES, Labels, Target
from jaxtree.data.weights import check_weights
from jaxtree.store import container, values
from jaxtree.store.checks import check_schema, require

KEY = "dataset"  # the one key of the file's document


class SavableDataset(BinnedDataset):
    """A BinnedDataset as users get it: in JAX arrays, and able to save itself."""

    @classmethod
    def of(cls, data: BinnedDataset, device: Any = None) -> "SavableDataset":
        """Dense bins are put on the device. On the CPU, which is the default, they share the memory of `data`."""
        import jax

        from jaxtree.runtime.devices import local_devices

        if device is None and isinstance(data.held, PackedBins):
            return cls(**_fields(data))
        return cls(**_fields(data) | {"held": jax.device_put(data.dense, device or local_devices("cpu")[0])})

    def save(self, path: container.Path) -> None:
        """Write the dataset to one file, which `jaxtree.load` maps back into memory."""
        y = self.target.portable()
        parts = _fields(self) | {"held": tuple(map(np.asarray, self.dense))}
        parts |= {"bins": _fields(self.bins), "target": tuple(y) if isinstance(y, Labels) else y}
        arrays: list[np.ndarray] = []
        try:
            document = {KEY: values.encode(parts, arrays)}
        except TypeError as error:
            raise ValueError(f"Cannot save {path}: in the classes or the levels of a column, {error}") from error
        container.write(path, document, arrays, compress=False)


def restore(document: dict[str, Any], arrays: list[np.ndarray]) -> SavableDataset:
    """The kernels index with these arrays and check no bounds, so each is checked here."""
    parts = values.decode(document[KEY], arrays)
    y = parts["target"]
    data = BinnedDataset(**parts | {"bins": Bins(**parts["bins"]), "held": DenseBins(*parts["held"])})
    check_schema(data.schema)
    _check_bins(data)
    _check_cells(data)
    _check_rows(data)
    if isinstance(y, tuple):
        target = Target.of_labels(_checked_labels(Labels(*y), len(data)))
    else:
        require(isinstance(y, np.ndarray) and y.ndim == 1 and y.dtype.kind in "biuf", "its target is invalid")
        target = Target(y, len(data if data.kept is None else data.kept), data.kept)
    return SavableDataset.of(replace(data, target=target))


def _fields(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in fields(record)}


def _require_array(array: Any, dtype: Any, shape: tuple[int, ...], name: str) -> None:
    fits = isinstance(array, np.ndarray) and array.dtype == dtype and array.shape == shape
    require(fits and array.flags.aligned, f"its {name} has the wrong type or shape")


def _check_bins(data: BinnedDataset) -> None:
    bins, n_features = data.bins, len(data.schema)
    _require_array(bins.start, np.int64, (n_features + 1,), "index of bins")
    _require_array(bins.lossless, bool, (n_features,), "mask of lossless columns")
    require(bins.start[0] == 0 and (bins.start[1:] > bins.start[:-1]).all(), "a column has no bins")
    _require_array(bins.upper, np.float64, (bins.start[-1],), "list of edges")
    require(np.array_equal(np.flatnonzero(np.isnan(bins.upper)), bins.start[1:] - 1), "a missing bin is misplaced")
    require(~(bins.upper[1:] <= bins.upper[:-1]), "a column's bins are out of order")
    for column, upper in zip(data.schema.columns, np.split(bins.upper, bins.start[1:-1]), strict=True):
        if column.kind is Kind.NOMINAL:
            require(np.array_equal(upper[:-1], np.arange(len(column.levels))), "a column's bins are not its levels")


def _check_cells(data: BinnedDataset) -> None:
    bins = data.bins
    require(0 < len(data) <= np.iinfo(np.uint32).max, "it has no rows, or too many")
    _require_array(data.has_missing, bool, (len(data.schema),), "mask of columns with missing values")
    for matrix, dtype, features in (data.dense.narrow, np.uint8, bins.narrow), (data.dense.wide, np.uint32, bins.wide):
        _require_array(matrix, dtype, (len(data), len(features)), "matrix of bins")
        highest = matrix.max(0)
        require(highest <= bins.missing[features], "a row lies in a bin that its column lacks")
        require((highest == bins.missing[features]) == data.has_missing[features], "its missing values are misstated")


def _check_rows(data: BinnedDataset) -> None:
    require(isinstance(data.guarded, bool), "its guard of rare levels is invalid")
    if data.weight is not None:
        _require_array(data.weight, np.float64, (len(data),), "list of weights")
        require(check_weights(data.weight, len(data)), "a row has no weight")
    if data.kept is not None:
        _require_array(data.kept, bool, (data.kept.size,), "mask of kept rows")
        require(data.weight is not None and np.count_nonzero(data.kept) == len(data), "its kept rows are miscounted")


def _checked_labels(labels: Labels, n_rows: int) -> Labels:
    classes, codes, n_declared = labels
    require(isinstance(classes, np.ndarray) and classes.ndim == 1 and len(classes) <= MAX_CLASSES, "it has no classes")
    _require_array(codes, np.uint16, (n_rows,), "list of labels")
    require(type(n_declared) is int and codes.max() < len(classes) <= n_declared, "a row has an unknown class")
    return labels
