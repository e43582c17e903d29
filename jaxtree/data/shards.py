"""The schema and the classes of a table whose rows lie with several processes: those of the shards joined."""

import hashlib
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from jaxtree.data import frames, inputs
from jaxtree.data.dataset import BinnedDataset, Shard
from jaxtree.data.evidence import Evidence, Inquiry, concatenate
from jaxtree.data.schema import Schema
from jaxtree.data.tables import Table, is_numeric_array
from jaxtree.data.target import Labels, Target, find_classes, joined
from jaxtree.runtime.processes import Processes
from jaxtree.runtime.threads import Workers


def require_same_columns(X: Any, processes: Processes) -> None:
    names = X.names if inputs.is_batched(X) else inputs.column_names(X)
    processes.require_same({"the number of columns": len(names), "whether X is all plain numbers": _is_plain(X)})
    processes.require_same({f"the name of column {at}": name for at, name in enumerate(names)})


def learn_schema(
    X: Any, categorical_features: Any, guarded: bool, workers: Workers, processes: Processes
) -> tuple[Schema, Table]:
    """`inputs.learn_schema`, for this process's shard."""
    names = inputs.column_names(X)
    forced = frames.nominal_names(categorical_features, names)
    has_large_integers = any(processes.gather(inputs.has_large_integers(X)))
    if (_is_plain(X) and not forced and not has_large_integers) or sparse.issparse(X):
        return inputs.learn_schema(X, categorical_features, guarded, workers)
    frames.refuse_repeats(names, names)
    frame = pd.DataFrame(X, copy=False).set_axis(names, axis=1)

    def examine(names: list[str], every_value: bool = True) -> dict[str, Evidence]:
        return {name: Evidence.of(name, frame[name], name in forced, every_value) for name in names}

    inquiry = Inquiry(forced, guarded, processes, concatenate)
    schema = inquiry.schema(examine(names, every_value=False), examine, inputs.has_names(X))
    return schema, frames.follow_schema(frame, schema, True, workers.count)


def as_shard(data: BinnedDataset, has_classes: bool, processes: Processes) -> Shard:
    """These rows as part of a larger table, with its classes and its missing values."""
    _require_same_bins(data, processes)
    processes.require_same({"the number of columns of y": data.target.n_outputs})
    if has_classes:
        shared = [_shared_labels(output.labels, processes) for output in data.target.outputs]
        data = replace(data, target=joined([Target.of_labels(labels) for labels in shared]))
    else:
        _ = [output.values for output in data.target.outputs]  # which checks them, while the others can still be told
    has_missing = np.any(processes.gather(data.has_missing), axis=0)
    own, total_rows = processes.span(len(data))
    parts = vars(replace(data, has_missing=has_missing))
    return Shard(**parts, processes=processes, first_row=own.start, total_rows=total_rows)


def _is_plain(X: Any) -> bool:
    return is_numeric_array(X) or sparse.issparse(X)


def _require_same_bins(data: BinnedDataset, processes: Processes) -> None:
    bins = data.bins.upper.tobytes() + data.bins.lossless.tobytes()
    own = data.schema, data.guarded, data.bins.divided, hashlib.sha256(bins).digest()
    if any(theirs != own for theirs in processes.gather(own)):
        raise ValueError("The processes have different bins. Make the datasets with bin_dataset(device=jax.devices()).")


def _shared_labels(own: Labels, processes: Processes) -> Labels:
    found, declared = zip(*processes.gather((own.classes, own.n_declared)), strict=True)
    if len(set(map(is_numeric_array, found))) > 1:
        raise ValueError("y holds numbers on some processes and not on others. Give it one type on all of them.")
    classes, codes = find_classes(np.concatenate(found))
    start = sum(map(len, found[: processes.index]))
    return Labels(classes, codes[start:].take(own.codes), max(len(classes), *declared))
