"""From X and y to a BinnedDataset."""

from dataclasses import replace
from typing import Any

import numpy as np

from jaxtree.data.bins import bin_limit
from jaxtree.data.dataset import BinnedDataset
from jaxtree.data.inputs import check_features, learn_schema
from jaxtree.data.target import Target, check_weights
from jaxtree.estimators import parameters
from jaxtree.kernels import binner_for
from jaxtree.kernels.binning import bin_table
from jaxtree.runtime.devices import Placement, place
from jaxtree.runtime.report import FitReport
from jaxtree.runtime.threads import Workers


def bin_dataset(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    max_bins: int | str | None = "auto",
    *,
    categorical_features: Any = "from_dtype",
    device: Any = "auto",
    kernel: str = "auto",
    n_jobs: int | None = None,
) -> BinnedDataset:
    """Bin a table into JAX arrays once, to pass to any number of fits in place of X and y."""
    import jax

    parameters.check(locals())
    placement = place(device, kernel)
    with Workers(n_jobs) as workers:
        report = FitReport(placement.platform, placement.kernel, workers.count)
        data = bin_on_host(X, y, sample_weight, max_bins, categorical_features, placement, workers, report)
    data.target.detach()
    narrow, wide = jax.device_put((data.narrow, data.wide), placement.device or jax.local_devices(backend="cpu")[0])
    return replace(data, narrow=narrow, wide=wide)


def bin_on_host(
    X: Any,
    y: Any,
    sample_weight: Any,
    max_bins: int | str | None,
    categorical_features: Any,
    placement: Placement,
    workers: Workers,
    report: FitReport,
) -> BinnedDataset:
    guarded = max_bins is not None
    with report.stage("read"):
        X = check_features(X)
        weight = check_weights(sample_weight, X.shape[0])
        kept = None if weight is None or weight.all() else weight > 0
        target = Target(y, X.shape[0], kept)
        if weight is not None and kept is not None:
            X, weight = X[kept], weight[kept]
        schema, table = learn_schema(X, categorical_features, guarded, workers)
    if len(table) > np.iinfo(np.uint32).max:
        raise ValueError(f"X has {len(table):,} rows, and the limit is {np.iinfo(np.uint32).max:,}.")
    with report.stage("bin"):
        binned = bin_table(table, schema.columns, bin_limit(max_bins, len(table)), binner_for(placement), workers)
    return BinnedDataset(*binned, schema, target, weight, kept, guarded)
