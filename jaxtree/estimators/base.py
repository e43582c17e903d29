"""What every estimator does: check, bin, hand over to the grower, and predict."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, wraps
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias, TypeVar, cast

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from jaxtree import parameters
from jaxtree.data.dataset import BinnedDataset
from jaxtree.data.inputs import follow_schema
from jaxtree.data.schema import Schema
from jaxtree.ensemble import Ensemble
from jaxtree.estimators.fitted_tree import FittedTree
from jaxtree.estimators.training import Training
from jaxtree.grow.settings import Settings
from jaxtree.intake.binning import Intake
from jaxtree.predict import focused, map_blocks, stops_by_tree
from jaxtree.runtime.devices import device_of
from jaxtree.runtime.processes import Processes
from jaxtree.runtime.report import FitReport
from jaxtree.store import checks
from jaxtree.tree import Tree

if TYPE_CHECKING:
    import jax


Predictions: TypeAlias = "np.ndarray | jax.Array"  # JAX's only for a JAX array that is traversed on its device


# The kernels trust these to fit one another, so each is set once, by a fit.
SET_ONCE = "schema_", "tree_", "trees_"
DESCRIPTION = "schema_", "classes_"  # what the numbers in a tree stand for

Method = TypeVar("Method", bound=Callable[..., Any])


def of_one_fit(method: Method) -> Method:
    """The method needs a fitted model, and sees that one fit throughout, even if another thread fits the model again.

    `fit` replaces the model's `__dict__` in one step, and the method runs on a twin that keeps the old one.
    """

    @wraps(method)
    def on_twin(self: "Estimator", *args: Any, **kwargs: Any) -> Any:
        twin = self._with_state(self.__dict__)
        twin._require_fit()
        return method(twin, *args, **kwargs)

    return cast(Method, on_twin)


class Estimator(BaseEstimator, ABC):
    _allowed: ClassVar = parameters.ALLOWED
    _takes_several_targets: ClassVar = False
    _resumes_from_raw_rows: ClassVar = False

    max_bins: int | str | None
    categorical_features: Any
    device: Any
    kernel: str
    n_jobs: int | None
    verbose: int
    schema_: Schema

    @abstractmethod
    def _settings(self, data: BinnedDataset) -> Settings: ...

    @abstractmethod
    def _train(self, training: Training) -> None:
        """Grow and prune, and keep the result."""

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Train on a table and its target, or on a `BinnedDataset`, whose weights `sample_weight` multiplies."""
        processes = Processes.of(self.device)
        with processes.together():
            parameters.check(vars(self), self._allowed)
            if processes.count > 1:
                self._require_same_fit(X, processes)
            intake = Intake(X, y, sample_weight, self.device, self.kernel, self.n_jobs)
        earlier = copy.copy(self)
        resumes = getattr(self, "warm_start", False) and earlier.__sklearn_is_fitted__()
        intake.keeps_table = resumes and self._resumes_from_raw_rows
        with intake.workers:
            with processes.together():
                data, weights = intake.for_fit(self.max_bins, self.categorical_features)
                self._check_target(data)
                with intake.report.stage("read"):
                    data = data if processes.count == 1 else self._as_shard(data, weights, processes)
                    weights = self._weigh(data, weights)
                    settings = self._settings(data)
            # A fit that fails leaves the model as it was.
            fitted = self._with_state({name: value for name, value in vars(earlier).items() if name[-1] != "_"})
            fitted._describe(data)
            if resumes:
                fitted._resume(earlier)
            means = intake.placement, intake.workers, intake.report
            fitted._train(Training(data, weights, settings, *means, bool(self.verbose), intake.table))
        fitted.fit_report_ = intake.report
        self.__dict__ = fitted.__dict__
        return self

    @of_one_fit
    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted model to one file, which `jaxtree.load` reads."""
        from jaxtree.store import model

        name = type(self).__name__
        if not type(self).__module__.startswith(f"{__package__}."):
            raise TypeError(f"Cannot save a {name}: a model file holds jaxtree's own estimators only. Use pickle.")
        try:
            self._check_state()
            model.write(path, name, self.get_params(deep=False), self.__getstate__())
        except ValueError as error:
            raise ValueError(f"Cannot save {fspath(path)}: {error}") from error

    def _with_state(self, state: dict[str, Any]) -> Self:
        model = object.__new__(type(self))
        model.__dict__ = state
        return model

    def _check_state(self) -> None:
        """Raise ValueError unless the trees are valid, and suit the columns and the classes."""
        checks.check_schema(self.schema_)
        has_classes = isinstance(self, ClassifierMixin)
        classes = vars(self).get("classes_")
        checks.check_trees(self._trees, self.schema_, classes, has_classes, self._takes_several_targets)

    def _check_target(self, data: BinnedDataset) -> None:
        if data.target.n_outputs > 1 and not self._takes_several_targets:
            raise ValueError(
                f"{type(self).__name__} takes one target, so y should be a 1d array, but it has "
                f"{data.target.n_outputs} columns. Fit a model for each, or use a CART tree or a forest."
            )

    def _require_same_fit(self, X: Any, processes: Processes) -> None:
        kinds = {"the estimator": type(self).__name__, "whether X is binned": isinstance(X, BinnedDataset)}
        processes.require_same(kinds | parameters.comparable(self.get_params()))

    def _as_shard(self, data: BinnedDataset, weights: np.ndarray | None, processes: Processes) -> BinnedDataset:
        from jaxtree.data.shards import as_shard

        processes.require_same({"whether sample_weight is given": weights is not None})
        return as_shard(data, isinstance(self, ClassifierMixin), processes)

    def _weigh(self, data: BinnedDataset, weights: np.ndarray | None) -> np.ndarray | None:
        return weights

    def _describe(self, data: BinnedDataset) -> None:
        self.schema_ = data.schema

    def _resume(self, earlier: Self) -> None:
        """Under `warm_start`, take over what `_train` is to add to."""

    @property
    def n_features_in_(self) -> int:
        self._require_fit()
        return len(self.schema_)

    @property
    @of_one_fit
    def feature_names_in_(self) -> np.ndarray:
        if not self.schema_.named:
            raise AttributeError("The model was fitted on columns without names.")
        return np.array(self.schema_.names, object)

    @property
    @of_one_fit
    def n_outputs_(self) -> int:
        return self._ensemble.n_outputs

    def _require_fit(self) -> None:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)  # raises what the exports do. It is too slow to call for every prediction.

    def _splits_on(self, feature: int) -> bool:
        return self._ensemble.splits_on(feature)

    def _stops_by_tree(self, X: Any) -> Predictions:
        if there := self._on_device(X):
            return there.stops_by_tree()
        return self._map_rows(stops_by_tree, X)

    def _map_rows(self, work: Callable[[Ensemble, np.ndarray], np.ndarray], X: Any) -> np.ndarray:
        table = follow_schema(X, self.schema_, type(self).__name__, self.n_jobs, self._splits_on)
        ensemble = self._ensemble
        trees, table = focused(ensemble.trees, table)
        ensemble = ensemble if trees is ensemble.trees else replace(ensemble, trees=trees)
        return map_blocks(partial(work, ensemble), table, self.n_jobs, len(trees))

    @property
    def _trees(self) -> Sequence[Tree]:
        return vars(self).get("trees_") or [vars(self)["tree_"]]

    @property
    def _ensemble(self) -> Ensemble:
        """How the trees add up to a prediction."""
        return Ensemble.mean_of(self.schema_, vars(self).get("classes_"), self._trees)

    def _on_device(self, X: Any) -> Any:
        """A `Predictor`, if X is to be traversed on the device that holds it."""
        home = device_of(X)
        if home is None or (home.platform == "cpu" and self.kernel != "xla"):
            return None
        from jaxtree.predict_on_device import Predictor, can_follow

        if not can_follow(self.schema_):
            return None
        follow_schema(np.full((1, X.shape[1]), np.nan), self.schema_, type(self).__name__)  # for its checks
        return Predictor(self._ensemble, X)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in SET_ONCE and name in vars(self):
            raise AttributeError(
                f"{name} belongs to the fit and cannot be replaced. Cut a tree with prune, and join forests with "
                "forest.estimators_ += other.estimators_."
            )
        if name == "tree_":
            value = FittedTree.of(value, self.schema_, vars(self).get("classes_"))
        elif name == "trees_":
            value = tuple(FittedTree.of(tree, self.schema_, vars(self).get("classes_")) for tree in value)
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        """What is saved or pickled: nothing of this process or this run, so that equal fits give equal bytes."""
        state = dict(super().__getstate__())
        if not isinstance(self.device, str):
            state["device"] = "auto"  # every device grows the same tree
        if "fit_report_" in state:
            state["fit_report_"] = FitReport(device="", kernel="", threads=0)
        return state

    def __copy__(self) -> Self:
        return self._with_state(vars(self).copy())

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Unlike a pickle, a copy keeps the report and the device. A JAX device cannot be copied, so it is shared."""
        if not isinstance(self.device, str):
            memo[id(self.device)] = self.device
        return self._with_state(copy.deepcopy(self.__dict__, memo))

    def __sklearn_clone__(self) -> Self:
        """A clone shares the device too."""
        twin = BaseEstimator.__sklearn_clone__(self._with_state(vars(self) | {"device": "auto"}))
        twin.device = self.device
        return twin

    def __sklearn_is_fitted__(self) -> bool:
        return "schema_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.target_tags.multi_output = self._takes_several_targets
        return tags
