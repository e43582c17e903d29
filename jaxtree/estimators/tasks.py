"""What an estimator predicts, by whether its target holds classes or numbers."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin, RegressorMixin

from jaxtree import predict
from jaxtree.data.dataset import BinnedDataset
from jaxtree.data.tables import is_numeric_array
from jaxtree.data.target import Target, read_target
from jaxtree.data.weights import check_weights, weigh_classes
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

    @of_one_fit
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy. With several outputs, a row counts if all its classes are right."""
        if not isinstance(self.classes_, list):
            return float(super().score(X, y, sample_weight))
        found = np.asarray(self.predict(X))
        target = read_target(y.toarray() if sparse.issparse(y) else y, len(found))
        if target.n_outputs != len(self.classes_):
            raise ValueError(f"The model has {len(self.classes_)} outputs, but y has {target.n_outputs}.")
        is_right = np.all(list(map(_is_right, target.outputs, found.T, self.classes_)), axis=0)
        return float(np.average(is_right, weights=check_weights(sample_weight, len(found))))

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


def _is_right(truth: Target, found: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """For one output, whose predictions may have been converted to share an array with the others'."""
    labels = truth.labels
    if is_numeric_array(labels.classes) != is_numeric_array(classes):
        raise ValueError(
            f"A column of y has classes such as {labels.classes[0]}, where the model has such as {classes[0]}. "
            "Give the columns of y the order and the types that they had in the fit."
        )
    return labels.classes[labels.codes] == found.astype(classes.dtype)
