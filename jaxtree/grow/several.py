"""Several targets as the columns of the objective `Means`."""

from typing import NamedTuple

import numpy as np

from jaxtree.data.dataset import BinnedDataset
from jaxtree.grow.ranks import FEWEST_VALUES, Ranking
from jaxtree.runtime.memory import require_memory
from jaxtree.split.candidates import ORDERINGS
from jaxtree.split.criteria import ABSOLUTE_ERROR, SQUARED_ERROR, Criterion

RANK_CELLS = 1 << 25  # rows × columns, under absolute error


class TargetColumns(NamedTuple):
    matrix: np.ndarray  # float64 [this process's rows, columns]
    values: np.ndarray | None = None  # under absolute error


def columns_for(data: BinnedDataset, criterion: Criterion, most_values: int) -> TargetColumns:
    if criterion.cache_name is None:
        raise ValueError(
            f"A Criterion of your own scores one target, and y has {data.target.n_outputs} columns. "
            "Name a built-in criterion, or fit a model for each column."
        )
    if criterion == ABSOLUTE_ERROR:
        return _at_most(data, most_values)
    if not criterion.is_regression:
        return TargetColumns(_one_hot(data))
    targets = [output.values for output in data.target.outputs]
    if criterion == SQUARED_ERROR:
        targets = [y - _centre(data, y) for y in targets]
    if data.schema.is_nominal.any():  # whose categories are sorted by the first few
        targets.sort(key=lambda y: -_variance(data, y))
    return TargetColumns(np.column_stack(targets))


def _centre(data: BinnedDataset, y: np.ndarray) -> float:
    """The point of the targets' range that is nearest to 0, so that none loses a digit that it had."""
    ends = np.array(data.processes.gather((y.min(), y.max())))
    return float(np.clip(0, ends.min(), ends.max()))


def _variance(data: BinnedDataset, y: np.ndarray) -> float:
    """Times the total weight."""
    weight = np.ones(len(y)) if data.weight is None else data.weight
    together = np.zeros(len(y), np.intp)
    mean = data.processes.bincount(together, weight * y) / data.processes.bincount(together, weight)
    return data.processes.bincount(together, weight * np.square(y - mean))[0]


def _one_hot(data: BinnedDataset) -> np.ndarray:
    """Each output's heaviest class comes first, then each one's next, and so on."""
    labels = [output.labels for output in data.target.outputs]
    weights = [data.processes.bincount(one.codes, data.weight, len(one.classes)) for one in labels]
    turns = [(-weight).argsort(kind="stable").argsort() for weight in weights]
    places = np.concatenate(turns).argsort(kind="stable").argsort()
    matrix = _zeros(len(data), len(places))
    first = 0
    for one in labels:
        matrix[np.arange(len(data)), places[first:][one.codes]] = 1
        first += len(one.classes)
    return matrix


def _at_most(data: BinnedDataset, most_values: int) -> TargetColumns:
    """A column for each value of each output, after a few of ranks that only sort categories.

    A column scores by how far the next one's value is above its own. Those first few are at no distance, and an
    output's last is 1 in every row, so none of them scores.
    """
    n_rows = data.total_rows
    most = min(most_values, max(RANK_CELLS // (n_rows * data.target.n_outputs), FEWEST_VALUES))
    rankings = [Ranking.of(output.values, most, data.processes) for output in data.target.outputs]
    leading = (rankings * ORDERINGS)[:ORDERINGS]
    values = np.concatenate([np.full(ORDERINGS, rankings[0].values[0]), *(one.values for one in rankings)])
    matrix = _zeros(len(data), len(values))
    matrix[:, :ORDERINGS] = np.column_stack([one.ranks / len(one.values) for one in leading])
    matrix[:, ORDERINGS:] = np.hstack([one.ranks[:, None] <= np.arange(len(one.values)) for one in rankings])
    return TargetColumns(matrix, values)


def _zeros(n_rows: int, n_columns: int) -> np.ndarray:
    what = f"The {n_columns:,} columns that these targets are searched as"
    require_memory(8 * n_rows * n_columns, what, "Fit a model for each column of y.")
    return np.zeros((n_rows, n_columns))
