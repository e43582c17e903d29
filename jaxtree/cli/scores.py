"""How good predictions are, summed a batch at a time."""

import math
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from jaxtree.cli.classes import Threshold, choose
from jaxtree.cli.layout import aligned, counted
from jaxtree.data.schema import UNSEEN

Scores = dict[str, Any]  # as JSON has them: None where a score is undefined

MATRIX_CLASSES = 30  # a larger confusion matrix is given only in JSON
LEAST_PROBABILITY = np.finfo(np.float64).eps  # as in scikit-learn, so that a sure mistake has a finite log loss


class ClassRanking:
    """How one class's probability orders its rows and the others. Rows of equal probability are only counted."""

    def __init__(self) -> None:
        self._counts: list[np.ndarray] = []  # [3, probabilities]: each, its rows of the class, and all its rows

    def add(self, is_class: np.ndarray, shares: np.ndarray) -> None:
        codes, distinct = pd.factorize(shares)
        self._counts.append(np.stack([distinct, np.bincount(codes, is_class), np.bincount(codes)]))

    def auc(self) -> float | None:
        """The chance that a row of the class ranks above another row, where a tie counts half."""
        shares, in_class, in_all = np.concatenate(self._counts, axis=1)
        ranks = np.unique(shares, return_inverse=True)[1]
        positive = np.bincount(ranks, in_class)
        negative = np.bincount(ranks, in_all - in_class)
        return _ratio(positive @ (negative.cumsum() - negative / 2), positive.sum() * negative.sum())


class ClassTally:
    def __init__(self, classes: np.ndarray, threshold: Threshold | None = None) -> None:
        self._classes = classes.tolist()
        self._threshold = threshold
        self._pairs: Counter[tuple[Any, Any]] = Counter()
        self._rankings = [ClassRanking() for _ in self._classes]
        self._loss = 0.0
        self.n_rows = 0

    def add(self, truth: pd.Series, shares: np.ndarray) -> None:
        codes, distinct = pd.factorize(truth)
        true = distinct.tolist()
        n_classes = len(self._classes)
        pairs = codes * n_classes + choose(shares, self._threshold)
        for pair, count in zip(*np.unique(pairs, return_counts=True), strict=True):
            self._pairs[true[pair // n_classes], self._classes[pair % n_classes]] += int(count)
        known = {name: position for position, name in enumerate(self._classes)}
        positions = np.array([known.get(name, UNSEEN) for name in true])[codes]
        for position, ranking in enumerate(self._rankings):
            ranking.add(positions == position, shares[:, position])
        given = np.where(positions == UNSEEN, 0, shares[np.arange(len(shares)), positions])
        self._loss -= float(np.log(np.maximum(given, LEAST_PROBABILITY)).sum())
        self.n_rows += len(truth)

    @property
    def headline(self) -> Scores:
        """The baseline is the accuracy of always naming the commonest class of these rows."""
        n_true: Counter[Any] = Counter()
        for (true, _), count in self._pairs.items():
            n_true[true] += count
        aucs = [auc for ranking in self._rankings if (auc := ranking.auc()) is not None]
        return {
            "accuracy": sum(self._pairs[name, name] for name in self._classes) / self.n_rows,
            "baseline": max(n_true.values()) / self.n_rows,
            "auc": _ratio(sum(aucs), len(aucs)),
            "log_loss": self._loss / self.n_rows,
        }

    def scores(self) -> Scores:
        """A true class that the model does not know is listed last, and counts as an error."""
        classes = list(dict.fromkeys([*self._classes, *(true for true, _ in self._pairs)]))
        matrix = np.array([[self._pairs[true, found] for found in self._classes] for true in classes])
        right, n_found = (np.pad(part, (0, len(classes) - len(part))) for part in (matrix.diagonal(), matrix.sum(0)))
        return self.headline | {
            "classes": [
                {"class": _plain(name), "precision": _ratio(hits, found), "recall": _ratio(hits, true), "rows": true}
                for name, hits, found, true in zip(classes, right, n_found, matrix.sum(1).tolist(), strict=True)
            ],
            "confusion_matrix": matrix.tolist(),
        }


class NumberTally:
    def __init__(self) -> None:
        self.n_rows = 0
        self._mean = self._spread = self._squared = self._absolute = 0.0

    def add(self, truth: pd.Series, predicted: np.ndarray) -> None:
        values = truth.to_numpy(np.float64)
        if not np.isfinite(values).all():
            raise ValueError("The target has an infinite value.")
        # Squares are taken about each batch's own mean: their plain sum would lose the variance of large values.
        total = self.n_rows + len(values)
        step = values.mean() - self._mean
        self._spread += values.var() * len(values) + step**2 * self.n_rows * len(values) / total
        self._mean += step * (len(values) / total)
        self._squared += np.square(values - predicted).sum()
        self._absolute += np.abs(values - predicted).sum()
        self.n_rows = total

    @property
    def headline(self) -> Scores:
        return {
            "r2": float(1 - self._squared / self._spread) if self._spread else None,
            "rmse": math.sqrt(self._squared / self.n_rows),
            "mae": float(self._absolute / self.n_rows),
            "baseline": math.sqrt(self._spread / self.n_rows),  # the RMSE of always naming the mean of these rows
        }

    def scores(self) -> Scores:
        return self.headline


def tally_for(model: Any, threshold: Threshold | None = None) -> ClassTally | NumberTally:
    return ClassTally(model.classes_, threshold) if hasattr(model, "classes_") else NumberTally()


def outputs(model: Any, rows: pd.DataFrame) -> np.ndarray:
    """What the model's tally takes."""
    return model.predict_proba(rows) if hasattr(model, "classes_") else model.predict(rows)


def in_brief(scores: Scores, rows: str) -> str:
    """Two lines: the scores on these `rows`, and the baseline."""
    if "accuracy" in scores:
        found = f"accuracy {_share(scores['accuracy'])}, AUC {_share(scores['auc'])}, log loss {scores['log_loss']:.4f}"
        return f"{found} on {rows}\nBaseline: accuracy {_share(scores['baseline'])} by naming their commonest class"
    found = f"R² {_share(scores['r2'])}, RMSE {scores['rmse']:.6g}, MAE {scores['mae']:.6g}"
    return f"{found} on {rows}\nBaseline: RMSE {scores['baseline']:.6g} by naming their mean"


def in_full(scores: Scores) -> str:
    unlabelled = f", and {count:,} more without a target" if (count := scores["rows_without_target"]) else ""
    parts = [in_brief(scores, counted(scores["rows"], "row") + unlabelled)]
    if classes := scores.get("classes"):
        rows = [[one["class"], _share(one["precision"]), _share(one["recall"]), f"{one['rows']:,}"] for one in classes]
        parts.append(aligned([["class", "precision", "recall", "rows"], *rows], numeric=True))
        names = [one["class"] for one in classes]
        matrix = scores["confusion_matrix"]
        if len(names) <= MATRIX_CLASSES:
            rows = [[name, *(f"{count:,}" for count in counts)] for name, counts in zip(names, matrix, strict=True)]
            parts.append(aligned([["true \\ predicted", *names[: len(matrix[0])]], *rows], numeric=True))
        else:
            parts.append("--json gives the confusion matrix.")
    return "\n\n".join(parts)


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def _share(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.4f}"


def _plain(name: Any) -> Any:
    return name if isinstance(name, str | int) or (isinstance(name, float) and math.isfinite(name)) else str(name)
