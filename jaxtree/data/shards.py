"""The schema and the classes of a table whose rows lie with several processes: those of the shards joined."""

import hashlib
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from jaxtree.data import columns, frames, inputs
from jaxtree.data.dataset import BinnedDataset, Shard
from jaxtree.data.schema import Schema
from jaxtree.data.survey import Evidence, Survey
from jaxtree.data.tables import Table
from jaxtree.data.target import Labels, Target
from jaxtree.runtime.processes import Processes
from jaxtree.runtime.threads import Workers


def learn_schema(
    X: Any, categorical_features: Any, guarded: bool, workers: Workers, processes: Processes
) -> tuple[Schema, Table]:
    """`inputs.learn_schema`, for this process's shard."""
    if inputs.is_batched(X):
        raise ValueError("Several processes cannot stream files. Read each one's rows into a DataFrame.")
    named, typed = inputs.has_names(X), hasattr(X, "columns") or X.dtype.kind not in inputs.NUMERIC
    names = [str(name) for name in X.columns] if named else Schema.of_numbers(X.shape[1]).names
    forced = frames.nominal_names(categorical_features, names) if len(categorical_features) else set()
    processes.require_same({"the number of columns": len(names), "whether X is all plain numbers": not typed})
    processes.require_same({f"the name of column {at}": name for at, name in enumerate(names)})
    if not (typed or forced) or hasattr(X, "tocsr"):
        return inputs.learn_schema(X, categorical_features, guarded, workers)
    frames.refuse_repeats(names, names)
    frame = pd.DataFrame(X, copy=False).set_axis(names, axis=1)
    survey = _survey(frame, forced, processes, every_time=False)
    if times := survey.lacking_origin(forced):
        survey.evidence |= _survey(frame[times], forced, processes, every_time=True).evidence
    schema = replace(survey.schema(forced, guarded), named=named)
    frames.warn_of_identifiers(schema)
    return schema, frames.follow_schema(frame, schema, True, workers.count)


def as_shard(data: BinnedDataset, has_classes: bool, processes: Processes) -> Shard:
    """These rows as part of a larger table, with its classes and its gaps."""
    bins = data.bins.upper.tobytes() + data.bins.lossless.tobytes()
    own = data.schema, data.guarded, hashlib.sha256(bins).digest()
    if any(theirs != own for theirs in processes.gather(own)):
        raise ValueError(
            "The processes' datasets have different bins. Make them with bin_dataset(device=jax.devices())."
        )
    target = Target.of_labels(_shared_labels(data.target.labels, processes)) if has_classes else data.target
    if not has_classes:
        _ = target.values  # which checks them, while the others can still be told
    has_missing = np.any(processes.gather(data.has_missing), axis=0)
    return Shard(**vars(replace(data, has_missing=has_missing, target=target)), processes=processes)


def _survey(frame: pd.DataFrame, forced: set[str], processes: Processes, every_time: bool) -> Survey:
    found = processes.gather({name: Evidence.of(name, one, name in forced, every_time) for name, one in frame.items()})
    return Survey({name: _joined(name, [shard[name] for shard in found], name in forced) for name in frame.columns})


def _joined(name: str, shards: list[Evidence], nominal: bool) -> Evidence:
    """A shard in which the column is always missing has no say in its type."""
    pieces = [one.pieces[0] for one in shards if one.n_known] or shards[0].pieces
    if len({_family(piece, nominal) for piece in pieces}) > 1:
        types = " and ".join(dict.fromkeys(repr(piece.dtype) for piece in pieces))
        raise ValueError(f"The processes hold column {name!r} as {types}. Give it one type on all of them.")
    values = columns.distinct(name, pd.concat(pieces, ignore_index=True))
    return Evidence(sum(one.n_rows for one in shards), sum(one.n_known for one in shards), [values])


def _family(values: pd.Series, nominal: bool) -> Any:
    """The same for types that keep their meaning when they are joined."""
    if getattr(values.dtype, "ordered", False):
        return tuple(values.dtype.categories)
    if values.dtype.kind in "mMc":
        return str(values.dtype)
    return columns.has_levels(values, nominal), values.dtype.kind == "b", values.dtype.kind in "iuf"


def _shared_labels(own: Labels, processes: Processes) -> Labels:
    found, declared = zip(*processes.gather((own.classes, own.n_declared)), strict=True)
    if len({classes.dtype.kind in inputs.NUMERIC for classes in found}) > 1:
        raise ValueError("y holds numbers on some processes and not on others. Give it one type on all of them.")
    joined = np.concatenate(found)
    classes, codes, _ = Target(joined, len(joined)).labels
    start = sum(map(len, found[: processes.index]))
    return Labels(classes, codes[start:].take(own.codes), max(len(classes), *declared))
