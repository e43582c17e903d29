"""Gradient-boosted trees, with the parameters of scikit-learn's."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np

from jaxtree import parameters, predict
from jaxtree.boost.losses import REGRESSION_LOSSES, Loss, log_loss, pinball
from jaxtree.data.dataset import BinnedDataset
from jaxtree.data.target import Target
from jaxtree.ensemble import Link
from jaxtree.estimators.base import Predictions, of_one_fit
from jaxtree.estimators.booster import BOOSTER_PARAMETERS, OWN_LOSS, Booster
from jaxtree.estimators.tasks import Classifier, Regressor
from jaxtree.parameters import NONE, one_of, real

LOGARITHMIC = "poisson", "gamma"  # their score is the logarithm of the mean
LARGEST_MEAN = 1e100  # under those, well within the range of boost/elementary.py
SMALLEST_TARGET = 1e-100  # so that gains, which are its square, do not underflow


class HistGradientBoostingClassifier(Booster, Classifier):
    """A sum of small trees, as log-odds. The parameters are scikit-learn's, and those of docs/boosting.md."""

    _allowed: ClassVar = BOOSTER_PARAMETERS | {"loss": (one_of("log_loss"), OWN_LOSS)}

    def __init__(
        self,
        loss: str | Callable[[Any, Any], Any] = "log_loss",
        *,
        learning_rate: float = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        l2_regularization: float = 0.0,
        max_features: float = 1.0,
        subsample: float = 1.0,
        max_bins: int | str | None = 255,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        warm_start: bool = False,
        early_stopping: bool | str = "auto",
        scoring: Any = "loss",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        verbose: int = 0,
        random_state: Any = None,
        class_weight: dict[Any, float] | str | None = None,
        device: Any = "auto",
        kernel: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        parameters.store(self, locals())

    @of_one_fit
    def decision_function(self, X: Any) -> Predictions:
        """The raw scores: [rows, classes], or with two classes the second's log-odds as [rows]."""
        there = self._on_device(X)
        return _decision(there.scores() if there else self._map_rows(predict.scores, X))

    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        return self._staged("predict_proba", X)

    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        return self._staged("decision_function", X)

    def _answers(self) -> dict[str, Callable[[np.ndarray], np.ndarray]]:
        link = Link(self.link_)
        return {
            "predict": lambda scores: self.classes_.take(link.vote(scores)),
            "predict_proba": link.apply,
            "decision_function": _decision,
        }

    def _loss(self) -> Loss:
        built_in = log_loss(len(self.classes_))
        if isinstance(self.loss, str) or len(self.classes_) == 1:
            return built_in
        from jaxtree.boost.autodiff import Autodiff

        return Autodiff(self.loss, built_in.link, built_in.n_scores)

    def _target(self, data: BinnedDataset) -> np.ndarray:
        return data.target.labels.codes

    def _validation_target(self, target: Target) -> np.ndarray:
        known = {label: code for code, label in enumerate(self.classes_.tolist())}
        labels = target.labels.classes.tolist()
        if unseen := [label for label in labels if label not in known]:
            raise ValueError(f"y_val has classes that y lacks, such as {unseen[0]!r}. Drop those rows.")
        return np.array([known[label] for label in labels], np.uint16)[target.labels.codes]


class HistGradientBoostingRegressor(Booster, Regressor):
    """A sum of small trees. The parameters are scikit-learn's, and those of docs/boosting.md."""

    _allowed: ClassVar = BOOSTER_PARAMETERS | {
        "loss": (one_of(*REGRESSION_LOSSES, "quantile"), OWN_LOSS),
        "quantile": (real(0, 1), NONE),
    }

    quantile: float | None

    def __init__(
        self,
        loss: str | Callable[[Any, Any], Any] = "squared_error",
        *,
        quantile: float | None = None,
        learning_rate: float = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        l2_regularization: float = 0.0,
        max_features: float = 1.0,
        subsample: float = 1.0,
        max_bins: int | str | None = 255,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        warm_start: bool = False,
        early_stopping: bool | str = "auto",
        scoring: Any = "loss",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        verbose: int = 0,
        random_state: Any = None,
        device: Any = "auto",
        kernel: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        parameters.store(self, locals())

    def _answers(self) -> dict[str, Callable[[np.ndarray], np.ndarray]]:
        return {"predict": lambda scores: Link(self.link_).apply(scores)[:, 0]}

    def _loss(self) -> Loss:
        if not isinstance(self.loss, str):
            from jaxtree.boost.autodiff import Autodiff

            return Autodiff(self.loss, Link.IDENTITY, 1)
        if self.loss != "quantile":
            return REGRESSION_LOSSES[self.loss]
        if self.quantile is None or self.quantile in (0, 1):
            raise ValueError(f"loss='quantile' needs a quantile between 0 and 1, such as 0.9, not {self.quantile}.")
        return pinball(self.quantile)

    def _target(self, data: BinnedDataset) -> np.ndarray:
        y = self._in_range(data.target.values)
        if self.loss in LOGARITHMIC and max(data.processes.gather(y.max())) < 1 / LARGEST_MEAN:
            raise ValueError(f"loss={self.loss!r} requires non-negative y and sum(y) > 0, above {1 / LARGEST_MEAN:g}.")
        if 0 < max(data.processes.gather(max(y.max(), -y.min()))) < SMALLEST_TARGET:
            raise ValueError(f"All of y is below {SMALLEST_TARGET:g}, too small to square. Multiply it by a constant.")
        return y

    def _validation_target(self, target: Target) -> np.ndarray:
        return self._in_range(target.values)

    def _in_range(self, y: np.ndarray) -> np.ndarray:
        if self.loss == "gamma" and y.min() <= 0:
            raise ValueError("loss='gamma' requires strictly positive y.")
        if self.loss == "poisson" and y.min() < 0:
            raise ValueError("loss='poisson' requires non-negative y and sum(y) > 0.")
        if self.loss in LOGARITHMIC and y.max() > LARGEST_MEAN:
            raise ValueError(f"loss={self.loss!r} takes a y of up to {LARGEST_MEAN:g}. Divide it by a constant.")
        return y


def _decision(scores: Any) -> Any:
    return scores[:, 0] if scores.shape[1] == 1 else scores
