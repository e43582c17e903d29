"""A path as the X of a fit."""

import warnings
from collections.abc import Sequence
from os import PathLike, fspath
from typing import Any

from jaxtree.data.batches import Batches, as_target
from jaxtree.files.examples import IGNORED, FileExamples, Roles
from jaxtree.files.options import ReadOptions
from jaxtree.runtime.processes import Processes


def open_examples(
    path: str | PathLike[str], target: Any, sample_weight: Any, ignore: Sequence[str], processes: Processes
) -> tuple[Batches, Any, Any]:
    """X, y and the weights. What the command line would list as passed over is a warning here."""
    if not isinstance(target, str):
        raise TypeError(f"With a file as X, y must be the name of a column, not a {type(target).__name__}.")
    weight = sample_weight if isinstance(sample_weight, str) else None
    roles = Roles(target, weight, (ignore,) if isinstance(ignore, str) else tuple(ignore))
    examples = FileExamples(fspath(path), roles, ReadOptions(), processes)
    left_out = [f"column {name!r}: {reason}" for name, reason in examples.left_out.items() if reason != IGNORED]
    for note in (*examples.file.source.notes, *left_out):
        warnings.warn(f"{path}: Passed over {note}.", stacklevel=5)
    weights = examples.answers[1].to_numpy() if weight else sample_weight
    return examples.features, as_target(examples.answers[0]), weights
