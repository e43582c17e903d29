"""What tells one algorithm from another."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from jaxtree.data.dataset import BinnedDataset
from jaxtree.data.schema import Kind
from jaxtree.kernels.interface import Plan
from jaxtree.split.candidates import GUARDED_LEVELS, METHODS, MULTIWAY, ORDERED, SUBSET
from jaxtree.split.criteria import Criterion
from jaxtree.split.scores import Rule

EVEN_WEIGHTS = 2.0**12  # no row is lost in the tie tolerance while the heaviest is within this factor of the lightest


@dataclass(frozen=True)
class Settings:
    criterion: Criterion
    categorical_split: str = "subset"
    choose_by: Literal["gain", "gain_ratio", "c45"] = "gain"
    max_depth: int | None = None
    min_rows_split: int = 2
    min_rows_leaf: int = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    min_gain: float | None = None  # ID3: the least gain a row, or gain ratio; a gain of zero is then never enough
    min_branch_weight: float = 0.0  # C4.5
    max_features: int | None = None  # None is all of them, in column order
    max_leaf_nodes: int | None = None

    def spreads(self, data: BinnedDataset) -> bool:
        return self.choose_by == "c45" and bool(data.has_missing.any())


class Sample(NamedTuple):
    """What one tree is grown on."""

    rows: np.ndarray | None  # uint32, ascending; None for all
    weights: np.ndarray | None  # positive, one for each of `rows`: float64, or int32 if they count draws
    seed: int = 0  # for max_features

    @classmethod
    def of(cls, weights: np.ndarray | None, seed: int = 0) -> "Sample":
        """From one weight for each row of the dataset, zeros included."""
        if weights is None or weights.all():
            return cls(None, None if weights is None or (weights == 1).all() else weights, seed)
        rows = np.flatnonzero(weights > 0)
        return cls.of(weights[rows], seed)._replace(rows=rows.astype(np.uint32))

    def size(self, n_rows: int) -> int:
        return n_rows if self.rows is None else len(self.rows)

    def row_indices(self, n_rows: int) -> np.ndarray:
        return np.arange(n_rows, dtype=np.uint32) if self.rows is None else self.rows

    def row_weights(self, n_rows: int) -> np.ndarray:
        return np.ones(self.size(n_rows), np.int32) if self.weights is None else self.weights


def entry_weights(data: BinnedDataset, settings: Settings, samples: Sequence[Sample]) -> np.ndarray | None:
    """The samples' weights in turn. Integers that can be summed as they are stay so, and need no fixed point."""
    spreads = settings.spreads(data)
    if not spreads and not any(data.processes.gather(any(one.weights is not None for one in samples))):
        return None
    parts = [one.row_weights(len(data)) for one in samples]
    weights = np.concatenate(parts) if len(parts) > 1 else parts[0]
    counts = weights.dtype == np.int32 and not spreads and not settings.criterion.is_regression
    total = sum(data.processes.gather(weights.sum() if counts else np.inf))
    return weights if total < 2**31 else weights.astype(float, copy=False)


def make_plan(data: BinnedDataset, settings: Settings, weights: np.ndarray | None) -> Plan:
    """`weights` are those of all the entries, if any."""
    criterion, c45 = settings.criterion, settings.choose_by == "c45"
    nominal = np.array([column.kind is Kind.NOMINAL for column in data.schema.columns])
    method = np.where(nominal, METHODS[settings.categorical_split], ORDERED).astype(np.int8)
    guarded = (method == SUBSET) & (data.bins.missing > GUARDED_LEVELS) & data.guarded
    weighted = weights is not None and weights.dtype == float
    counts_rows = weights is not None and bool(settings.min_rows_leaf > 1 or guarded.any())
    rule = Rule(criterion, weighted, counts_rows, bool((method == MULTIWAY).any()), settings.choose_by != "gain", c45)

    unlimited = settings.min_rows_leaf == 1 and not settings.min_weight_fraction_leaf and not c45
    even = weights is None or not len(weights) or weights.max() <= EVEN_WEIGHTS * weights.min()
    skips_runs = criterion.concave and unlimited and even
    target = data.target.values if criterion.is_regression else data.target.labels.codes
    n_classes = 0 if criterion.is_regression else len(data.target.labels.classes)
    draws, spreads = settings.max_features is not None, settings.spreads(data)
    return Plan(data, rule, target, n_classes, method, guarded, draws, spreads, bool(skips_runs))
