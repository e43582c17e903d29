"""Extremely randomised trees: each ordered feature offers one cut, drawn at random, and the best of those splits."""

from collections.abc import Callable
from typing import Any

from jaxtree import parameters
from jaxtree.estimators.cart import DecisionTreeClassifier, DecisionTreeRegressor
from jaxtree.estimators.forest import ForestClassifier, ForestRegressor
from jaxtree.split.criteria import Criterion


class ExtraTreeClassifier(DecisionTreeClassifier):
    """A tree of classes with random cuts, meant for an ensemble. The parameters are scikit-learn's."""

    def __init__(
        self,
        *,
        criterion: str | Criterion = "gini",
        splitter: str = "random",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_features: float | str | None = "sqrt",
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


class ExtraTreeRegressor(DecisionTreeRegressor):
    """A regression tree with random cuts, meant for an ensemble. The parameters are scikit-learn's."""

    def __init__(
        self,
        *,
        criterion: str | Criterion = "squared_error",
        splitter: str = "random",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_features: float | str | None = 1.0,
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


class ExtraTreesClassifier(ForestClassifier):
    """The mean class shares of trees with random cuts, by default on every row. The parameters are scikit-learn's."""

    _member = ExtraTreeClassifier

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: Any = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        bootstrap: bool = False,
        max_samples: float | None = None,
        oob_score: bool | Callable[[Any, Any], float] = False,
        warm_start: bool = False,
        class_weight: dict[Any, float] | str | None = None,
        random_state: Any = None,
        ccp_alpha: float = 0.0,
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


class ExtraTreesRegressor(ForestRegressor):
    """The mean of trees with random cuts, by default on every row. The parameters are scikit-learn's."""

    _member = ExtraTreeRegressor

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: Any = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        bootstrap: bool = False,
        max_samples: float | None = None,
        oob_score: bool | Callable[[Any, Any], float] = False,
        warm_start: bool = False,
        random_state: Any = None,
        ccp_alpha: float = 0.0,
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
