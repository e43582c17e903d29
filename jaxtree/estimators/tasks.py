"""What an estimator predicts, by whether its target holds classes or numbers."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from jaxtree import predict
from jaxtree.data.dataset import BinnedDataset
from jaxtree.data.weights import weigh_classes
from jaxtree.estimators.base import Estimator, Predictions, of_one_fit
from jaxtree.outputs import Classes, as_list, by_output, column_classes, one_or_list


class Classifier(ClassifierMixin, Estimator):
    class_weight: Any
    classes_: Classes

    @of_one_fit
    def predict(self, X: Any) -> Predictions:
        """The likeliest class of each row; of several, the first in `classes_`. With several outputs, a column each."""
        if there := self._on_device(X):
            return there.classes()
        votes = self._map_rows(predict.votes, X)
        return column_classes(self.classes_).take(votes)

    @of_one_fit
    def predict_proba(self, X: Any) -> Any:
        """[rows, classes], in the order of `classes_`. With several outputs, a list of them."""
        if there := self._on_device(X):
            return there.shares()
        shares = self._map_rows(predict.outputs, X)
        return by_output(shares, self._ensemble.widths) if isinstance(self.classes_, list) else shares

    def predict_log_proba(self, X: Any) -> Any:
        shares = self.predict_proba(X)
        with np.errstate(divide="ignore"):
            return list(map(np.log, shares)) if isinstance(shares, list) else np.log(shares)

    @property
    def n_classes_(self) -> Any:
        """With several outputs, an array."""
        self._require_fit()
        counts = [len(classes) for classes in as_list(self.classes_)]
        return counts[0] if len(counts) == 1 else np.array(counts)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = self._takes_several_targets
        return tags

    def _weigh(self, data: BinnedDataset, weights: np.ndarray | None) -> np.ndarray | None:
        outputs = [output.labels for output in data.target.outputs]
        return weigh_classes(self.class_weight, outputs, weights, data.processes)

    def _describe(self, data: BinnedDataset) -> None:
        super()._describe(data)
        self.classes_ = one_or_list([output.labels.classes for output in data.target.outputs])


class Regressor(RegressorMixin, Estimator):
    class_weight = None  # as in scikit-learn, for code that reads it from any tree

    @of_one_fit
    def predict(self, X: Any) -> Predictions:
        """[rows], or [rows, outputs] for several."""
        if there := self._on_device(X):
            return there.values()
        values = self._map_rows(predict.outputs, X)
        return values[:, 0] if values.shape[1] == 1 else values
