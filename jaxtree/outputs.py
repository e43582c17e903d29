"""A model has an output for each column of y. They lie side by side on the last axis of a tree's `output`.

`widths` says how many columns each takes: one for each of its classes, or in regression just one.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from jaxtree.portable import namespace

Widths = tuple[int, ...]
Classes = Any  # a model's `classes_`: a sorted array, or with several outputs a list of them. None in regression.


def widths_of(classes: Classes, n_columns: int) -> Widths:
    if classes is None:
        return (1,) * n_columns
    return tuple(map(len, classes)) if isinstance(classes, list) else (n_columns,)


def spans(widths: Widths) -> list[slice]:
    """Each output's columns."""
    return [slice(start, stop) for start, stop in pairwise(accumulate(widths, initial=0))]


def by_output(array: Any, widths: Widths) -> list[Any]:
    return [array[..., span] for span in spans(widths)]


def one_or_list(items: Sequence[Any]) -> Any:
    """As scikit-learn gives what each output has: a list only if there are several."""
    return items[0] if len(items) == 1 else list(items)


def as_list(classes: Classes) -> list[np.ndarray]:
    """The classes of each output, however many there are."""
    if classes is None:
        return []
    return classes if isinstance(classes, list) else [classes]


def as_y(columns: Sequence[np.ndarray]) -> np.ndarray:
    """[rows, outputs], or [rows] for one."""
    return columns[0] if len(columns) == 1 else np.column_stack(columns)


def stacked(array: np.ndarray, widths: Widths) -> np.ndarray:
    """From [rows, columns] to [rows, outputs, the greatest width]. Zeros fill what a narrower output leaves."""
    if min(widths) == max(widths):
        return array.reshape(len(array), len(widths), widths[0])
    found = np.zeros((len(array), len(widths), max(widths)))
    for output, own in enumerate(by_output(array, widths)):
        found[:, output, : own.shape[1]] = own
    return found


def likeliest(shares: Any, widths: Widths) -> Any:
    """[rows, outputs]: the column of each output's largest share; of several, the first. In NumPy or in JAX."""
    return namespace(shares).stack([span.start + shares[:, span].argmax(1) for span in spans(widths)], axis=1)


def column_classes(classes: Classes) -> np.ndarray:
    """The class that each column stands for. Outputs of unlike types give objects, so that none is converted."""
    if not isinstance(classes, list):
        return classes
    is_alike = len({own.dtype.kind for own in classes}) == 1
    if is_alike or all(map(_are_small_numbers, classes)):
        return np.concatenate(classes)
    return np.array([name for own in classes for name in own], object)


def _are_small_numbers(classes: np.ndarray) -> bool:
    """Such as any common type holds exactly."""
    return classes.dtype.kind in "biuf" and float(np.abs(classes.astype(float)).max()) < 2**53
