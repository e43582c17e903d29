"""What an estimator predicts, by whether its target holds classes or numbers."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from jaxtree import predict
from jaxtree.data.dataset import BinnedDataset
from jaxtree.data.weights import weigh_classes
from jaxtree.estimators.base import Estimator, Predictions, of_one_fit


class Classifier(ClassifierMixin, Estimator):
    class_weight: Any
    classes_: np.ndarray

    @of_one_fit
    def predict(self, X: Any) -> Predictions:
        """The likeliest class of each row; of several, the first in `classes_`."""
        if there := self._on_device(X):
            return there.classes()
        votes = self._map_rows(predict.votes, X)
        return self.classes_.take(votes)

    @of_one_fit
    def predict_proba(self, X: Any) -> Predictions:
        """[rows, classes], in the order of `classes_`."""
        if there := self._on_device(X):
            return there.shares()
        return self._map_rows(predict.outputs, X)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    @property
    def n_classes_(self) -> int:
        self._require_fit()
        return len(self.classes_)

    def _weigh(self, data: BinnedDataset, weights: np.ndarray | None) -> np.ndarray | None:
        return weigh_classes(self.class_weight, data.target.labels, weights, data.processes)

    def _describe(self, data: BinnedDataset) -> None:
        super()._describe(data)
        self.classes_ = data.target.labels.classes


class Regressor(RegressorMixin, Estimator):
    class_weight = None  # as in scikit-learn, for code that reads it from any tree

    @of_one_fit
    def predict(self, X: Any) -> Predictions:
        if there := self._on_device(X):
            return there.values()
        return self._map_rows(predict.outputs, X)[:, 0]
