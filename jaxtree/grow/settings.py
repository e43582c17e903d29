"""What tells one algorithm from another."""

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


class Sample(NamedTuple):
    """What one tree is grown on."""

    rows: np.ndarray | None  # uint32, ascending; None for all
    weights: np.ndarray | None  # float64, positive, one for each of `rows`
    seed: int = 0  # for max_features

    @classmethod
    def of(cls, weights: np.ndarray | None, seed: int = 0) -> "Sample":
        """From one weight for each row of the dataset, zeros included."""
        if weights is None or weights.all():
            return cls(None, None if weights is None or (weights == 1).all() else weights, seed)
        rows = np.flatnonzero(weights > 0)
        return cls.of(weights[rows], seed)._replace(rows=rows.astype(np.uint32))

    def row_indices(self, n_rows: int) -> np.ndarray:
        return np.arange(n_rows, dtype=np.uint32) if self.rows is None else self.rows


def make_plan(data: BinnedDataset, settings: Settings, weights: np.ndarray | None) -> Plan:
    """`weights` are those of all the entries, if any."""
    criterion, c45 = settings.criterion, settings.choose_by == "c45"
    nominal = np.array([column.kind is Kind.NOMINAL for column in data.schema.columns])
    method = np.where(nominal, METHODS[settings.categorical_split], ORDERED).astype(np.int8)
    guarded = (method == SUBSET) & (data.bins.missing > GUARDED_LEVELS) & data.guarded
    weighted = weights is not None
    counts_rows = weighted and bool(settings.min_rows_leaf > 1 or guarded.any())
    rule = Rule(criterion, weighted, counts_rows, bool((method == MULTIWAY).any()), settings.choose_by != "gain", c45)

    unlimited = settings.min_rows_leaf == 1 and not settings.min_weight_fraction_leaf and not c45
    even = weights is None or weights.max(initial=0) <= EVEN_WEIGHTS * weights.min(initial=np.inf)
    skips_runs = criterion.concave and unlimited and even
    target = data.target.values if criterion.is_regression else data.target.labels.codes
    n_classes = 0 if criterion.is_regression else len(data.target.labels.classes)
    return Plan(data, rule, target, n_classes, method, guarded, settings.max_features is not None, bool(skips_runs))
