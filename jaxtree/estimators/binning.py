"""From X and y to a BinnedDataset."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

import numpy as np

from jaxtree.data.bins import bin_limit
from jaxtree.data.dataset import BinnedDataset
from jaxtree.data.inputs import check_features, is_batched, learn_schema
from jaxtree.data.schema import Schema
from jaxtree.data.tables import Stream, Table
from jaxtree.data.target import Target, check_weights
from jaxtree.estimators import parameters
from jaxtree.kernels import binner_for
from jaxtree.kernels.binning import bin_table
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
    """Bin a table into JAX arrays once, to pass to any number of fits in place of X and y.

    X may be the path of a file, which is read in batches. `y` then names a column, as may `sample_weight`, and `ignore`
    names those to leave out.
    """
    from jaxtree.store.dataset import SavableDataset

    processes = Processes.of(device)
    with processes.together():
        parameters.check(locals())
        binning = {"max_bins": max_bins, "categorical_features": categorical_features}
        processes.require_same(parameters.comparable(binning))
        X, y, sample_weight = _opened(X, y, sample_weight, ignore, processes)
        placement = place_for(X, device, kernel)
    with processes.together(), Workers(n_jobs) as workers:
        report = FitReport(placement.platform, placement.kernel, workers.count)
        data = read_and_bin(X, y, sample_weight, max_bins, categorical_features, placement, workers, report)
    data.target.detach()
    return SavableDataset.of(data, placement.device)


def read_and_bin(
    X: Any,
    y: Any,
    sample_weight: Any,
    max_bins: int | str | None,
    categorical_features: Any,
    placement: Placement,
    workers: Workers,
    report: FitReport,
) -> BinnedDataset:
    guarded, processes = max_bins is not None, Processes.of(placement.devices)
    with report.stage("read"):
        X, y, sample_weight = _opened(X, y, sample_weight, (), processes)
        X = _checked(X, placement)
        weight = check_weights(sample_weight, X.shape[0])
        kept = None if weight is None or weight.all() else weight > 0
        target = Target(y, X.shape[0], kept)
        if weight is not None and kept is not None:
            X, weight = X[kept], weight[kept]
        limit = bin_limit(max_bins, sum(processes.gather(X.shape[0])))
        schema, table = _learn(X, categorical_features, guarded, limit, workers, processes)
    if len(table) > np.iinfo(np.uint32).max:
        raise ValueError(f"X has {len(table):,} rows, and the limit is {np.iinfo(np.uint32).max:,}.")
    with report.stage("bin"):
        if placement.is_resident:
            from jaxtree.estimators.resident import bin_on_device

            binned = bin_on_device(table, schema.columns, limit, placement.device, workers)
        else:
            binned = bin_table(table, schema.columns, limit, binner_for(placement), workers, processes=processes)
    return BinnedDataset(*binned, schema, target, weight, kept, guarded)


def _opened(X: Any, y: Any, sample_weight: Any, ignore: Sequence[str], processes: Processes) -> tuple[Any, Any, Any]:
    is_path = isinstance(X, str | PathLike)
    processes.require_same({"whether X is a path": is_path})
    if is_path:
        from jaxtree.estimators.streaming import open_examples

        return open_examples(X, y, sample_weight, ignore, processes)
    if len(ignore):
        raise ValueError("ignore is for a file. From a table in memory, drop the columns yourself.")
    return X, y, sample_weight


def _checked(X: Any, placement: Placement) -> Any:
    # An array on the CPU goes up to a GPU a block at a time, like any host data.
    if placement.is_resident and (home := device_of(X)) and home.platform == placement.platform:
        from jaxtree.kernels.xla.table import DeviceTable

        return DeviceTable(X, placement.devices[0])
    return X if is_batched(X) else check_features(X)


def _learn(
    X: Any, categorical_features: Any, guarded: bool, limit: int | None, workers: Workers, processes: Processes
) -> tuple[Schema, Table | Stream]:
    if isinstance(X, Table):  # on a device
        from jaxtree.estimators import resident

        return resident.learn_schema(X, categorical_features, guarded)
    if processes.count == 1 and not is_batched(X):
        return learn_schema(X, categorical_features, guarded, workers)
    from jaxtree.data import shards, survey

    shards.require_same_columns(X, processes)
    if is_batched(X):
        return survey.learn_schema(X, categorical_features, guarded, limit, workers, processes)
    return shards.learn_schema(X, categorical_features, guarded, workers, processes)
