"""CART: binary splits by Gini, entropy, squared or absolute error, or Poisson deviance."""

import math
from numbers import Integral
from typing import Any, ClassVar

from jaxtree import parameters
from jaxtree.data.dataset import BinnedDataset
from jaxtree.estimators.constraints import directions_of
from jaxtree.estimators.single import SingleClassifier, SingleTree
from jaxtree.estimators.tasks import Regressor
from jaxtree.grow.settings import Settings
from jaxtree.parameters import ALLOWED, Allowed, one_of
from jaxtree.split.criteria import CRITERIA, POISSON, Criterion
from jaxtree.split.policy import UNLIMITED, Limits, Policy, at_most

CLASS_CRITERIA = (
    one_of("gini", "entropy", "log_loss"),
    Allowed(lambda x: isinstance(x, Criterion) and not x.is_regression, "a Criterion with an impurity"),
)
REGRESSION_CRITERIA = (
    one_of("squared_error", "absolute_error", "poisson"),
    Allowed(lambda x: isinstance(x, Criterion) and x.is_regression, "a Criterion with a divergence"),
)


def cart_settings(model: Any, data: BinnedDataset, splitter: str) -> Settings:
    """The settings that scikit-learn's parameters of a tree stand for."""
    criterion = CRITERIA[model.criterion] if isinstance(model.criterion, str) else model.criterion
    if criterion == POISSON:
        _require_counts(data)
    n_rows = data.total_rows
    n_features = len(data.schema)
    max_features = _feature_count(model.max_features, n_features)
    limits = Limits(
        max_depth=at_most(model.max_depth),
        max_leaves=at_most(model.max_leaf_nodes),
        max_features=max_features if max_features < n_features else UNLIMITED,
        min_rows_split=at_most(_row_count(model.min_samples_split, n_rows, 2)),
        min_rows_leaf=at_most(_row_count(model.min_samples_leaf, n_rows, 1)),
        min_share_leaf=float(model.min_weight_fraction_leaf),
        min_decrease=float(model.min_impurity_decrease),
    )
    n_classes = 0 if criterion.is_regression else len(data.target.outputs[0].labels.classes)
    policy = Policy(
        limits,
        categorical_split=model.categorical_split,
        random_cuts=splitter == "random",
        monotonic=directions_of(model.monotonic_cst, data.schema, n_classes),
    )
    return Settings(criterion, policy)


def _require_counts(data: BinnedDataset) -> None:
    columns = [output.values for output in data.target.outputs]
    if any(y.min() < 0 or not any(data.processes.gather(y.any())) for y in columns):
        raise ValueError('criterion="poisson" needs a y with no negative value, and with some positive one.')


def _row_count(value: float, n_rows: int, least: int) -> int:
    """A limit given as rows, or as a share of them."""
    return int(value) if isinstance(value, Integral) else max(least, math.ceil(value * n_rows))


def _feature_count(max_features: Any, n_features: int) -> int:
    if max_features is None:
        return n_features
    if isinstance(max_features, str):
        return max(1, int(math.sqrt(n_features) if max_features == "sqrt" else math.log2(n_features)))
    if isinstance(max_features, Integral):
        return min(int(max_features), n_features)
    return max(1, int(max_features * n_features))


class Cart(SingleTree):
    _takes_several_targets: ClassVar = True

    splitter: str
    max_features: float | str | None

    @property
    def max_features_(self) -> int:
        """How many features each node draws."""
        return _feature_count(self.max_features, self.n_features_in_)

    def _settings(self, data: BinnedDataset) -> Settings:
        return cart_settings(self, data, self.splitter)


class DecisionTreeClassifier(Cart, SingleClassifier):
    """A CART tree of classes. The parameters are scikit-learn's, and those of docs/estimators.md."""

    _allowed: ClassVar = ALLOWED | {"criterion": CLASS_CRITERIA}

    def __init__(
        self,
        *,
        criterion: str | Criterion = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_features: float | str | None = None,
        max_leaf_nodes: int | None = None,
        class_weight: dict[Any, float] | str | None = None,
        random_state: Any = None,
        ccp_alpha: float | str = 0.0,
        monotonic_cst: Any = None,
        categorical_split: str = "subset",
        max_bins: int | str | None = "auto",
        categorical_features: Any = "from_dtype",
        device: Any = "auto",
        kernel: str = "auto",
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        parameters.store(self, locals())


class DecisionTreeRegressor(Cart, Regressor):
    """A CART tree whose leaves predict a mean or a median. The parameters are those of docs/estimators.md."""

    _allowed: ClassVar = ALLOWED | {"criterion": REGRESSION_CRITERIA}

    def __init__(
        self,
        *,
        criterion: str | Criterion = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_features: float | str | None = None,
        max_leaf_nodes: int | None = None,
        random_state: Any = None,
        ccp_alpha: float | str = 0.0,
        monotonic_cst: Any = None,
        categorical_split: str = "subset",
        max_bins: int | str | None = "auto",
        categorical_features: Any = "from_dtype",
        device: Any = "auto",
        kernel: str = "auto",
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        parameters.store(self, locals())
