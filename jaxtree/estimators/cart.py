"""CART: binary splits by Gini, entropy, squared error or Poisson deviance."""

from typing import Any, ClassVar

from jaxtree.data.dataset import BinnedDataset
from jaxtree.estimators import parameters
from jaxtree.estimators.base import Regressor
from jaxtree.estimators.parameters import ALLOWED, Allowed, one_of
from jaxtree.estimators.single import SingleClassifier, SingleTree
from jaxtree.grow.settings import Settings
from jaxtree.split.criteria import CRITERIA, POISSON, Criterion

CLASS_CRITERIA = (
    one_of("gini", "entropy", "log_loss"),
    Allowed(lambda x: isinstance(x, Criterion) and not x.is_regression, "a Criterion with an impurity"),
)
REGRESSION_CRITERIA = (
    one_of("squared_error", "poisson"),
    Allowed(lambda x: isinstance(x, Criterion) and x.is_regression, "a Criterion with a divergence"),
)


def cart_settings(model: Any, data: BinnedDataset) -> Settings:
    """The settings that scikit-learn's parameters of a tree stand for."""
    criterion = CRITERIA[model.criterion] if isinstance(model.criterion, str) else model.criterion
    if criterion == POISSON and not (
        data.target.values.min() >= 0 and any(data.processes.gather(data.target.values.any()))
    ):
        raise ValueError('criterion="poisson" needs a y with no negative value, and with some positive one.')
    n_rows, n_features = sum(data.processes.gather(len(data))), len(data.schema)
    max_features = parameters.feature_count(model.max_features, n_features)
    return Settings(
        criterion,
        model.categorical_split,
        max_depth=model.max_depth,
        min_rows_split=parameters.row_count(model.min_samples_split, n_rows, 2),
        min_rows_leaf=parameters.row_count(model.min_samples_leaf, n_rows, 1),
        min_weight_fraction_leaf=model.min_weight_fraction_leaf,
        min_impurity_decrease=model.min_impurity_decrease,
        max_features=max_features if max_features < n_features else None,
        max_leaf_nodes=model.max_leaf_nodes,
    )


class DecisionTreeClassifier(SingleClassifier):
    """A CART tree of classes. The parameters are scikit-learn's, and those of docs/estimators.md."""

    _allowed: ClassVar = ALLOWED | {"criterion": CLASS_CRITERIA}
    _settings = cart_settings

    def __init__(
        self,
        *,
        criterion: str | Criterion = "gini",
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
        categorical_split: str = "subset",
        max_bins: int | str | None = "auto",
        categorical_features: Any = "from_dtype",
        device: Any = "auto",
        kernel: str = "auto",
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        parameters.store(self, locals())


class DecisionTreeRegressor(SingleTree, Regressor):
    """A CART tree whose leaves predict a mean. The parameters are scikit-learn's, and those of docs/estimators.md."""

    _allowed: ClassVar = ALLOWED | {"criterion": REGRESSION_CRITERIA}
    _settings = cart_settings

    def __init__(
        self,
        *,
        criterion: str | Criterion = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_features: float | str | None = None,
        max_leaf_nodes: int | None = None,
        random_state: Any = None,
        ccp_alpha: float | str = 0.0,
        categorical_split: str = "subset",
        max_bins: int | str | None = "auto",
        categorical_features: Any = "from_dtype",
        device: Any = "auto",
        kernel: str = "auto",
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        parameters.store(self, locals())
