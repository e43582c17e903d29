"""A file as the X, y and weights of a fit."""

import warnings
from collections.abc import Sequence
from os import PathLike
from typing import Any

import numpy as np
import pyarrow as pa

from jaxtree.data.batches import Batches, as_target
from jaxtree.data.columns import from_arrow
from jaxtree.files.cells import BLANK, NO_VALUE
from jaxtree.files.options import ReadOptions
from jaxtree.files.spelling import Holds, Spelling
from jaxtree.files.table import Reader, TableFile
from jaxtree.runtime.processes import Processes


def open_examples(
    path: str | PathLike[str], target: Any, sample_weight: Any, ignore: Sequence[str], processes: Processes
) -> tuple[Batches, Any, Any]:
    """The target and the weights are read now, and the features as they are needed."""
    if not isinstance(target, str):
        raise TypeError(f"With a file as X, y must be the name of a column, not a {type(target).__name__}.")
    file = TableFile(path, ReadOptions(expected=(target,)))
    for note in file.source.notes:
        warnings.warn(f"{path}: Passed over {note}.", stacklevel=5)
    features, held = _roles(file, [target, sample_weight] if isinstance(sample_weight, str) else [target], ignore)
    holds = dict.fromkeys(held[1:], Holds.NUMBER)
    reader, table = _scan(file, features, held, holds)
    if corrected := _corrections(reader.spellings, processes):
        del reader, table
        # A column that is said to be text has no missing values but those that are named.
        file = TableFile(path, ReadOptions(expected=(target,), missing=BLANK))
        reader, table = _scan(file, features, held, holds | corrected)
    weights = from_arrow(table[held[1]]).to_numpy(np.float64, na_value=np.nan) if held[1:] else sample_weight
    return Batches(reader.batches, features, pa.repeat(True, len(table))), as_target(table[held[0]]), weights


def _roles(file: TableFile, wanted: list[str], ignore: Sequence[str]) -> tuple[list[str], list[str]]:
    """The names of the features, and those of the `wanted` target and weights as the file spells them."""
    held = [file.names[position] for position in file.find(wanted)]
    if len(set(held)) < len(held):
        raise ValueError(f"{wanted[0]!r} cannot be both y and sample_weight.")
    unused = set(file.find([ignore] if isinstance(ignore, str) else ignore)) | ({0} if file.source.has_index else set())
    features = [name for at, name in enumerate(file.names) if at not in unused and name not in held]
    if not features:
        raise ValueError(f"{file.data}: There is no column to predict {wanted[0]!r} from.")
    return features, held


def _scan(file: TableFile, features: list[str], held: list[str], holds: dict[str, Holds]) -> tuple[Reader, pa.Table]:
    """A reader whose types are settled, and the `held` columns."""
    names = features + held
    reader = file.select(dict(zip(names, file.find(names), strict=True)), holds)
    pieces = reader.scan(lambda batch: batch.select(held), held)
    if not sum(map(len, pieces)):
        raise ValueError(f"{file.data}: The file has no rows.")
    return reader, pa.Table.from_batches(pieces)


def _corrections(own: dict[str, Spelling], processes: Processes) -> dict[str, Holds]:
    """What columns of text cells hold, where the other processes' files show that this one's guess was wrong."""
    found = processes.gather({name: one for name, one in own.items() if _has_values(one)})
    shown = {name: [theirs[name] for theirs in found if name in theirs] for name in own}
    agreed = {name: _agreed(name, spellings) for name, spellings in shown.items() if spellings}
    return {name: holds for name, holds in agreed.items() if holds is not own[name].holds}


def _has_values(spelling: Spelling) -> bool:
    return spelling.words is None or not set(spelling.words).issubset(NO_VALUE)


def _agreed(name: str, spellings: list[Spelling]) -> Holds:
    """Text in one file makes the column text, as it does in the late rows of a single file."""
    if any(one.holds is Holds.TEXT for one in spellings):
        return Holds.TEXT
    if len(kinds := {f"{one.holds}s" + (one.unit and f" in {one.unit!r}") for one in spellings}) > 1:
        raise ValueError(f"The processes' files hold column {name!r} as {' and '.join(sorted(kinds))}. Convert it.")
    if len({one.decimal for one in spellings if not one.unmarked}) > 1:
        raise ValueError(f"The processes' files do not show the same decimal mark in column {name!r}. Convert it.")
    return spellings[0].holds
