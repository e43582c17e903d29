"""A file as the X, y and weights of a fit."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

import numpy as np
import pyarrow as pa

from jaxtree.data.batches import Batches, as_target
from jaxtree.data.columns import from_arrow
from jaxtree.files.options import ReadOptions
from jaxtree.files.spelling import Holds
from jaxtree.files.table import TableFile


def open_examples(
    path: str | PathLike[str], target: Any, sample_weight: Any, ignore: Sequence[str]
) -> tuple[Batches, Any, Any]:
    """The target and the weights are read now, and the features as they are needed."""
    if not isinstance(target, str):
        raise TypeError(f"With a file as X, y must be the name of a column, not a {type(target).__name__}.")
    file = TableFile(path, ReadOptions(expected=(target,)))
    roles = [target, sample_weight] if isinstance(sample_weight, str) else [target]
    held = [file.names[position] for position in file.find(roles)]
    if len(set(held)) < len(held):
        raise ValueError(f"{target!r} cannot be both y and sample_weight.")
    unused = set(file.find([ignore] if isinstance(ignore, str) else ignore)) | ({0} if file.source.has_index else set())
    features = [name for at, name in enumerate(file.names) if at not in unused and name not in held]
    if not features:
        raise ValueError(f"{path}: There is no column to predict {target!r} from.")
    names = features + held
    reader = file.select(dict(zip(names, file.find(names), strict=True)), dict.fromkeys(held[1:], Holds.NUMBER))
    pieces = reader.scan(lambda batch: batch.select(held), held)
    if not (n_rows := sum(map(len, pieces))):
        raise ValueError(f"{path}: The file has no rows.")
    table = pa.Table.from_batches(pieces)
    weights = from_arrow(table[held[1]]).to_numpy(np.float64, na_value=np.nan) if held[1:] else sample_weight
    return Batches(reader.batches, features, pa.repeat(True, n_rows)), as_target(table[held[0]]), weights
