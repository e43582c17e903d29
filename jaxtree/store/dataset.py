"""A BinnedDataset to a file, and mapped back from it."""

from dataclasses import fields, replace
from typing import Any

import numpy as np

from jaxtree import ragged
from jaxtree.data.bins import NARROW_BINS, Bins
from jaxtree.data.dataset import BinnedDataset, side_by_side
from jaxtree.data.inputs import follow_schema
from jaxtree.data.matrices import DenseBins
from jaxtree.data.schema import Schema
from jaxtree.data.target import MAX_CLASSES, Labels, Target, joined
from jaxtree.data.weights import check_weights
from jaxtree.kernels.numba.binning.transform import transform
from jaxtree.outputs import one_or_list
from jaxtree.runtime.devices import local_devices
from jaxtree.runtime.threads import Workers
from jaxtree.store import cells, container, values
from jaxtree.store.checks import check_schema, require, require_array

KEY = "dataset"  # the one key of the file's document


class SavableDataset(BinnedDataset):
    """A BinnedDataset as users get it: able to bin new rows, and to save itself."""

    @classmethod
    def of(cls, data: BinnedDataset, device: Any = None) -> "SavableDataset":
        """The bins are put on the device if it is no CPU. A CPU reads them where they are, so sparse ones stay so."""
        if device is None or device.platform == "cpu":
            return cls(**_fields(data))
        import jax

        return cls(**_fields(data) | {"held": jax.device_put(data.dense, device)})

    def transform(self, X: Any) -> Any:
        """The `matrix` of new rows, by the same edges and on the same device.

        A value above every edge takes its column's last bin, and an unseen category the missing bin.
        """
        import jax

        table = follow_schema(X, self.schema, "BinnedDataset", n_jobs=None)
        with Workers() as workers:
            dense = transform(table, self.bins, self.schema.has_categories, workers)
        home = self.narrow.device if isinstance(self.held, DenseBins) else local_devices("cpu")[0]
        narrow, wide = jax.device_put((dense.narrow, dense.wide), home)
        return side_by_side(narrow, wide, self.bins)

    def save(self, path: container.Path) -> None:
        """Write the dataset to one file, which `jaxtree.load` maps back into memory."""
        columns = [output.portable() for output in self.target.outputs]
        y = one_or_list([tuple(column) if isinstance(column, Labels) else column for column in columns])
        parts = _fields(self) | {"held": cells.saved_form(self.packed)}
        parts |= {"bins": _fields(self.bins), "target": y}
        arrays: list[np.ndarray] = []
        try:
            document = {KEY: values.encode(parts, arrays)}
        except TypeError as error:
            raise ValueError(f"Cannot save {path}: in the classes or the categories of a column, {error}") from error
        container.write(path, document, arrays, compress=False)


def restore(document: dict[str, Any], arrays: list[np.ndarray]) -> SavableDataset:
    """The kernels index with these arrays and check no bounds, so each is checked here."""
    parts = values.decode(document[KEY], arrays)
    y = parts["target"]
    bins = Bins(**parts["bins"])
    check_schema(parts["schema"])
    _check_bins(bins, parts["schema"])
    held: Any
    if "held" in parts:
        held, has_missing = cells.restore_packed(parts["held"], bins)
    else:
        held, has_missing = cells.restore_dense(parts.pop("narrow"), parts.pop("wide"), bins)
    data = BinnedDataset(**parts | {"held": held, "bins": bins})
    require_array(data.has_missing, bool, has_missing.shape, "mask of columns with missing values")
    require(data.has_missing == has_missing, "its missing values are misstated")
    _check_rows(data)
    columns = y if isinstance(y, list) and len(y) > 1 else [y]
    return SavableDataset.of(replace(data, target=joined([_restore_output(column, data) for column in columns])))


def _restore_output(y: Any, data: BinnedDataset) -> Target:
    if isinstance(y, tuple):
        return Target.of_labels(_checked_labels(Labels(*y), len(data)))
    require(isinstance(y, np.ndarray) and y.ndim == 1 and y.dtype.kind in "biuf", "its target is invalid")
    return Target(y, len(data if data.kept is None else data.kept), data.kept)


def _fields(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in fields(record)}


def _check_bins(bins: Bins, schema: Schema) -> None:
    n_features = len(schema)
    require_array(bins.start, np.int64, (n_features + 1,), "index of bins")
    require_array(bins.lossless, bool, (n_features,), "mask of lossless columns")
    require(bins.start[0] == 0 and (bins.start[1:] > bins.start[:-1]).all(), "a column has no bins")
    require_array(bins.upper, np.float64, (bins.start[-1],), "list of edges")
    require(np.array_equal(np.flatnonzero(np.isnan(bins.upper)), bins.start[1:] - 1), "a missing bin is misplaced")
    require(~(bins.upper[1:] <= bins.upper[:-1]), "a column's bins are out of order")
    require(
        isinstance(bins.divided, bool) and (bins.missing[bins.stepped] <= NARROW_BINS).all(), "its steps are invalid"
    )
    nominal = bins.take(np.flatnonzero(schema.is_nominal))
    is_complete = np.all(nominal.lossless & (nominal.missing == schema.n_categories[schema.is_nominal]))
    codes = nominal.upper[~np.isnan(nominal.upper)]
    are_categories = is_complete and (codes == ragged.ranges(0, nominal.missing)).all()
    require(are_categories, "a column's bins are not its categories")


def _check_rows(data: BinnedDataset) -> None:
    require(isinstance(data.guarded, bool), "its guard of rare categories is invalid")
    if data.weight is not None:
        require_array(data.weight, np.float64, (len(data),), "list of weights")
        require(check_weights(data.weight, len(data)), "a row has no weight")
    if data.kept is not None:
        require_array(data.kept, bool, (data.kept.size,), "mask of kept rows")
        require(data.weight is not None and np.count_nonzero(data.kept) == len(data), "its kept rows are miscounted")


def _checked_labels(labels: Labels, n_rows: int) -> Labels:
    classes, codes, n_declared = labels
    require(isinstance(classes, np.ndarray) and classes.ndim == 1 and len(classes) <= MAX_CLASSES, "it has no classes")
    require_array(codes, np.uint16, (n_rows,), "list of labels")
    require(type(n_declared) is int and codes.max() < len(classes) <= n_declared, "a row has an unknown class")
    return labels
