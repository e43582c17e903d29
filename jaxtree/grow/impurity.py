"""The impurities of a finished tree. They are always computed on the host, so that no device changes a digit."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxtree.runtime.programs import run_on_host
from jaxtree.split.criteria import SQUARED_ERROR, Criterion
from jaxtree.split.objectives import Classes, Mean, Means, Objective, Ranks, Summary
from jaxtree.split.scores import divergences, impurities

FEW_ROWS, MANY_ROWS = 64, 4096  # the two shapes that a criterion is compiled for


def impurities_of(objective: Objective, summary: Summary) -> np.ndarray:
    """So that a split gains the decrease in weight × impurity. For Newton's that makes them negative."""
    if isinstance(objective, Means | Ranks):  # grow/leaves.py finds theirs
        return np.full(len(summary.weight), np.nan)
    if isinstance(objective, Classes):
        return class_impurity(objective.criterion, summary.output, summary.weight)
    if isinstance(objective, Mean):
        assert summary.deviation is not None
        return np.square(summary.deviation)
    return -np.square(summary.output[:, 0]) * (1 + objective.l2 / summary.weight)


def class_impurity(criterion: Criterion, shares: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return _evaluate(impurities, criterion, shares, weight[:, None])


def losses_of(criterion: Criterion, shift: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Of predicting each `mean` for the target `mean + shift`."""
    if criterion == SQUARED_ERROR:
        return np.square(shift)
    return _evaluate(divergences, criterion, np.column_stack([shift, mean]))


def _evaluate(function: Callable[..., Any], criterion: Criterion, rows: np.ndarray, scale: Any = 1.0) -> np.ndarray:
    """Of `rows * scale`, a tile at a time, since with many classes a second copy of them all would be large."""
    size = FEW_ROWS if len(rows) <= 4 * FEW_ROWS or rows.shape[1] > MANY_ROWS else MANY_ROWS
    scale = np.broadcast_to(scale, (len(rows), 1))
    tile = np.ones((size, rows.shape[1]))
    found = np.empty(len(rows))
    for first in range(0, len(rows), size):
        part = slice(first, first + size)
        count = min(size, len(rows) - first)
        np.multiply(rows[part], scale[part], out=tile[:count])
        found[part] = run_on_host(function, criterion, tile)[:count]
    return found
