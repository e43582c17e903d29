"""What every estimator does: check, bin, hand over to the grower, and predict."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError

from jaxtree.data.dataset import BinnedDataset
from jaxtree.data.inputs import follow_schema
from jaxtree.data.schema import Schema
from jaxtree.data.target import check_weights, weigh_classes
from jaxtree.estimators import parameters
from jaxtree.estimators.binning import read_and_bin
from jaxtree.grow.grower import grow
from jaxtree.grow.settings import Sample, Settings
from jaxtree.predict import map_blocks
from jaxtree.runtime.devices import Placement, device_of, place_for
from jaxtree.runtime.processes import Processes
from jaxtree.runtime.report import FitReport, LevelReport, Progress
from jaxtree.runtime.threads import Workers
from jaxtree.tree import Tree


@dataclass
class Training:
    """A fit in progress."""

    data: BinnedDataset
    weights: np.ndarray | None  # one for each row of `data`, class weights included; some may be 0
    settings: Settings
    placement: Placement
    workers: Workers
    report: FitReport
    verbose: bool

    def grow(self, samples: Sequence[Sample]) -> list[Tree]:
        with (
            self.report.stage("grow"),
            Progress(self.verbose, "growing", "levels", self.settings.max_depth) as progress,
        ):

            def on_level(level: LevelReport) -> None:
                self.report.levels.append(level)
                progress.advance()

            return grow(self.data, self.settings, samples, self.placement, self.workers, on_level)


class Estimator(BaseEstimator, ABC):
    _allowed: ClassVar = parameters.ALLOWED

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

    @abstractmethod
    def _outputs(self, block: np.ndarray) -> np.ndarray:
        """[rows, outputs]"""

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Train on a table and its target, or on a `BinnedDataset`, whose weights `sample_weight` multiplies."""
        processes = Processes.of(self.device)
        with processes.together():
            parameters.check(vars(self), self._allowed)
            if processes.count > 1:
                self._require_same_fit(X, processes)
            placement = place_for(X, self.device, self.kernel)
        with Workers(self.n_jobs) as workers:
            report = FitReport(placement.platform, placement.kernel, workers.count)
            with processes.together():
                data, weights = self._binned(X, y, sample_weight, placement, workers, report)
                with report.stage("read"):
                    data = data if processes.count == 1 else self._as_shard(data, weights, processes)
                    weights, settings = self._weigh(data, weights), self._settings(data)
            # A fit that fails leaves the model as it was.
            fitted = type(self).__new__(type(self))
            fitted.__dict__ = {name: value for name, value in vars(self).items() if not name.endswith("_")}
            fitted._describe(data)
            fitted._train(Training(data, weights, settings, placement, workers, report, bool(self.verbose)))
        fitted.fit_report_ = report
        self.__dict__ = fitted.__dict__
        return self

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted model to one file, which `jaxtree.load` reads."""
        from jaxtree.estimators.loading import save_model

        self._require_fit()
        save_model(self, path)

    def _binned(
        self, X: Any, y: Any, sample_weight: Any, placement: Placement, workers: Workers, report: FitReport
    ) -> tuple[BinnedDataset, np.ndarray | None]:
        if isinstance(X, BinnedDataset):
            return X, _reweighted(X, y, sample_weight)
        data = read_and_bin(X, y, sample_weight, self.max_bins, self.categorical_features, placement, workers, report)
        return data, data.weight

    def _require_same_fit(self, X: Any, processes: Processes) -> None:
        kinds = {"the estimator": type(self).__name__, "whether X is binned": isinstance(X, BinnedDataset)}
        processes.require_same(kinds | parameters.comparable(self.get_params()))

    def _as_shard(self, data: BinnedDataset, weights: np.ndarray | None, processes: Processes) -> BinnedDataset:
        from jaxtree.data.shards import as_shard

        processes.require_same({"whether sample_weight is given": weights is not None})
        return as_shard(data, isinstance(self, Classifier), processes)

    def _weigh(self, data: BinnedDataset, weights: np.ndarray | None) -> np.ndarray | None:
        return weights

    def _describe(self, data: BinnedDataset) -> None:
        self.schema_ = data.schema

    @property
    def n_features_in_(self) -> int:
        self._require_fit()
        return len(self.schema_)

    @property
    def feature_names_in_(self) -> np.ndarray:
        self._require_fit()
        if not self.schema_.named:
            raise AttributeError("The model was fitted on columns without names.")
        return np.array(self.schema_.names, object)

    @property
    def n_outputs_(self) -> int:
        self._require_fit()
        return 1

    def _require_fit(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _map_rows(self, work: Callable[[np.ndarray], np.ndarray], X: Any) -> np.ndarray:
        self._require_fit()
        return map_blocks(work, follow_schema(X, self.schema_, type(self).__name__, self.n_jobs), self.n_jobs)

    def _on_device(self, X: Any) -> Any:
        """A `resident.Predictor`, if X is to be traversed on the device that holds it."""
        self._require_fit()
        home = device_of(X)
        if home is None or (home.platform == "cpu" and self.kernel != "xla"):
            return None
        from jaxtree.estimators.resident import Predictor, can_follow

        if not can_follow(self.schema_):
            return None
        follow_schema(np.full((1, X.shape[1]), np.nan), self.schema_, type(self).__name__)  # for its checks
        return Predictor(vars(self).get("trees_") or [vars(self)["tree_"]], X, self.schema_)

    def __getstate__(self) -> dict[str, Any]:
        """A JAX device belongs to its process, so a pickle does without it. Every device grows the same tree."""
        state = super().__getstate__()
        return state if isinstance(self.device, str) else state | {"device": "auto"}

    def __sklearn_clone__(self) -> Self:
        """A JAX device cannot be copied either, so a clone shares it."""
        twin = BaseEstimator.__sklearn_clone__(copy.copy(self))
        twin.device = self.device
        return twin

    def __sklearn_is_fitted__(self) -> bool:
        return "schema_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


class Classifier(ClassifierMixin, Estimator):
    class_weight: Any
    classes_: np.ndarray

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class of each row; of several, the first in `classes_`."""
        if there := self._on_device(X):
            return there.classes(self.classes_)
        votes = self._map_rows(self._votes, X)
        return self.classes_.take(votes)

    def predict_proba(self, X: Any) -> np.ndarray:
        """[rows, classes], in the order of `classes_`."""
        return there.shares() if (there := self._on_device(X)) else self._map_rows(self._outputs, X)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    @property
    def n_classes_(self) -> int:
        self._require_fit()
        return len(self.classes_)

    def _votes(self, block: np.ndarray) -> np.ndarray:
        return self._outputs(block).argmax(1)

    def _weigh(self, data: BinnedDataset, weights: np.ndarray | None) -> np.ndarray | None:
        return weigh_classes(self.class_weight, data.target.labels, weights, data.processes)

    def _describe(self, data: BinnedDataset) -> None:
        super()._describe(data)
        self.classes_ = data.target.labels.classes


class Regressor(RegressorMixin, Estimator):
    def predict(self, X: Any) -> np.ndarray:
        return there.values() if (there := self._on_device(X)) else self._map_rows(self._outputs, X)[:, 0]


def shared_seed(random_state: Any, processes: Processes) -> int:
    """The first process's draw."""
    return processes.gather(draw_seed(random_state))[0]


def draw_seed(random_state: Any) -> int:
    """`None` draws from the operating system, and so leaves NumPy's global generator as it was."""
    if random_state is None:
        return int(np.random.default_rng().integers(2**63))
    return (
        int(random_state.randint(2**31))
        if isinstance(random_state, np.random.RandomState)
        else int(random_state) % 2**63
    )


def _reweighted(data: BinnedDataset, y: Any, sample_weight: Any) -> np.ndarray | None:
    if y is not None:
        raise ValueError("A BinnedDataset holds its own y. Pass none, and name sample_weight if you give one.")
    weights = check_weights(sample_weight, len(data if data.kept is None else data.kept))
    if weights is None or data.weight is None:
        return data.weight if weights is None else weights
    return check_weights(data.weight * (weights if data.kept is None else weights[data.kept]), len(data))
