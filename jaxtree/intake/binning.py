"""From X and y to a BinnedDataset."""

import time
from collections.abc import Sequence
from os import PathLike
from typing import Any

import numpy as np

from jaxtree import parameters
from jaxtree.data.bins import bin_limit
from jaxtree.data.dataset import BinnedDataset
from jaxtree.data.inputs import check_features, is_batched, learn_schema
from jaxtree.data.schema import Schema
from jaxtree.data.tables import SparseMatrix, Stream, Table
from jaxtree.data.target import read_target
from jaxtree.data.weights import check_weights
from jaxtree.kernels import binner_for
from jaxtree.kernels.binning import Binned, bin_table
from jaxtree.runtime.devices import Placement, device_of, place_for
from jaxtree.runtime.processes import Processes
from jaxtree.runtime.report import FitReport
from jaxtree.runtime.threads import Workers


def bin_dataset(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    max_bins: int | str | None = "auto",
    *,
    categorical_features: Any = "from_dtype",
    ignore: Sequence[str] = (),
    device: Any = "auto",
    kernel: str = "auto",
    n_jobs: int | None = None,
) -> BinnedDataset:
    """Bin a table once, to pass to any number of fits in place of X and y.

    X may be the path of a file, which is read in batches. `y` then names a column, as may `sample_weight`, and `ignore`
    names those to leave out.
    """
    from jaxtree.store.dataset import SavableDataset

    processes = Processes.of(device)
    with processes.together():
        parameters.check(locals())
        binning = {"max_bins": max_bins, "categorical_features": categorical_features}
        processes.require_same(parameters.comparable(binning))
        intake = Intake(X, y, sample_weight, device, kernel, n_jobs, ignore)
    with processes.together(), intake.workers:
        data = intake.bin(max_bins, categorical_features)
    data.target.detach()
    return SavableDataset.of(data, intake.placement.device)


class Intake:
    """X and y on their way to bins. A file is opened first, since its size decides where they go."""

    def __init__(
        self, X: Any, y: Any, sample_weight: Any, device: Any, kernel: str, n_jobs: Any, ignore: Sequence[str] = ()
    ) -> None:
        began = time.perf_counter()
        self._processes = Processes.of(device)
        self._given = _opened(X, y, sample_weight, ignore, self._processes)
        stages = {"read": time.perf_counter() - began}
        self.placement = place_for(self._given[0], device, kernel)
        self.workers = Workers(n_jobs)
        self.report = FitReport(self.placement.platform, self.placement.kernel, self.workers.count, stages)
        self.keeps_table = False
        self.table: Table | None = None  # the numbers that were binned, if asked for and if they are in memory

    def for_fit(self, max_bins: int | str | None, categorical_features: Any) -> tuple[BinnedDataset, np.ndarray | None]:
        """The dataset, which X may already be, and the weights to train with."""
        X, y, sample_weight = self._given
        if isinstance(X, BinnedDataset):
            return X, _reweighted(X, y, sample_weight)
        data = self.bin(max_bins, categorical_features)
        return data, data.weight

    def bin(self, max_bins: int | str | None, categorical_features: Any) -> BinnedDataset:
        if categorical_features is None:  # scikit-learn's default
            categorical_features = "from_dtype"
        guarded = max_bins is not None
        X, y, sample_weight = self._given
        del self._given  # a file's parsed table need not outlive its bins
        with self.report.stage("read"):
            X = _checked(X, self.placement)
            weight = check_weights(sample_weight, X.shape[0])
            kept = None if weight is None or weight.all() else weight > 0
            target = read_target(y, X.shape[0], kept)
            if weight is not None and kept is not None:
                X = X[kept]
                weight = weight[kept]
            limit = bin_limit(max_bins, sum(self._processes.gather(X.shape[0])))
            schema, table = _learn(X, categorical_features, guarded, limit, self.workers, self._processes)
        if self.keeps_table and isinstance(table, Table):
            self.table = table
        with self.report.stage("bin"):
            binned = self._fill(table, schema, limit, divided=max_bins == "auto")
            return BinnedDataset(*binned, schema, target, weight, kept, guarded)

    def _fill(self, table: Table | Stream, schema: Schema, limit: int | None, divided: bool) -> Binned:
        if len(table) > np.iinfo(np.uint32).max:
            raise ValueError(f"X has {len(table):,} rows, and the limit is {np.iinfo(np.uint32).max:,}.")
        binner = binner_for(Placement("numba") if isinstance(table, SparseMatrix) else self.placement)
        return bin_table(table, schema, limit, divided, binner, self.workers, self._processes)


def _reweighted(data: BinnedDataset, y: Any, sample_weight: Any) -> np.ndarray | None:
    if y is not None:
        raise ValueError("A BinnedDataset holds its own y. Pass none, and name sample_weight if you give one.")
    weights = check_weights(sample_weight, len(data if data.kept is None else data.kept))
    if weights is None or data.weight is None:
        return data.weight if weights is None else weights
    return check_weights(data.weight * (weights if data.kept is None else weights[data.kept]), len(data))


def _opened(X: Any, y: Any, sample_weight: Any, ignore: Sequence[str], processes: Processes) -> tuple[Any, Any, Any]:
    is_path = isinstance(X, str | PathLike)
    processes.require_same({"whether X is a path": is_path})
    if is_path:
        from jaxtree.intake.paths import open_examples

        return open_examples(X, y, sample_weight, ignore, processes)
    if len(ignore):
        raise ValueError("ignore is for a file. From a table in memory, drop the columns yourself.")
    return X, y, sample_weight


def _checked(X: Any, placement: Placement) -> Any:
    # An array on the CPU goes up to a GPU a block at a time, like any host data.
    if placement.is_resident and (home := device_of(X)) and home.platform == placement.platform:
        from jaxtree.kernels.xla.table import DeviceTable

        table = DeviceTable(X, placement.devices[0])
        if table.fits_float64():  # or else the host counts its numbers from an origin
            return table
    return X if is_batched(X) else check_features(X)


def _learn(
    X: Any, categorical_features: Any, guarded: bool, limit: int | None, workers: Workers, processes: Processes
) -> tuple[Schema, Table | Stream]:
    if isinstance(X, Table):  # on a device
        from jaxtree.intake import resident

        return resident.learn_schema(X, categorical_features, guarded)
    if processes.count == 1 and not is_batched(X):
        return learn_schema(X, categorical_features, guarded, workers)
    from jaxtree.data import shards, streamed

    shards.require_same_columns(X, processes)
    if is_batched(X):
        return streamed.learn_schema(X, categorical_features, guarded, limit, workers, processes)
    return shards.learn_schema(X, categorical_features, guarded, workers, processes)
