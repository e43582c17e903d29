"""How good predictions are, summed a batch at a time."""

import math
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from jaxtree.cli.layout import aligned, counted

Scores = dict[str, Any]  # as JSON has them: None where a score is undefined

MATRIX_CLASSES = 30  # a larger confusion matrix is given only in JSON


class ClassTally:
    def __init__(self, classes: np.ndarray) -> None:
        self._classes = classes.tolist()
        self._pairs: Counter[tuple[Any, Any]] = Counter()
        self.n_rows = 0

    def add(self, truth: pd.Series, predicted: np.ndarray) -> None:
        (rows, true_classes), (columns, found_classes) = pd.factorize(truth), pd.factorize(predicted)
        true, found = true_classes.tolist(), found_classes.tolist()
        for pair, count in zip(*np.unique(rows * len(found) + columns, return_counts=True), strict=True):
            self._pairs[true[pair // len(found)], found[pair % len(found)]] += int(count)
        self.n_rows += len(truth)

    @property
    def headline(self) -> Scores:
        return {"accuracy": sum(count for (true, found), count in self._pairs.items() if true == found) / self.n_rows}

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
        total, step = self.n_rows + len(values), values.mean() - self._mean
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
        }

    def scores(self) -> Scores:
        return self.headline


def tally_for(model: Any) -> ClassTally | NumberTally:
    return ClassTally(model.classes_) if hasattr(model, "classes_") else NumberTally()


def in_a_line(scores: Scores) -> str:
    if "accuracy" in scores:
        return f"accuracy {_share(scores['accuracy'])}"
    return f"R² {_share(scores['r2'])}, RMSE {scores['rmse']:.6g}, MAE {scores['mae']:.6g}"


def in_full(scores: Scores) -> str:
    unlabelled = f", and {count:,} more without a target" if (count := scores["rows_without_target"]) else ""
    parts = [f"{in_a_line(scores)} on {counted(scores['rows'], 'row')}{unlabelled}"]
    if classes := scores.get("classes"):
        rows = [[one["class"], _share(one["precision"]), _share(one["recall"]), f"{one['rows']:,}"] for one in classes]
        parts.append(aligned([["class", "precision", "recall", "rows"], *rows], numeric=True))
        names, matrix = [one["class"] for one in classes], scores["confusion_matrix"]
        if len(names) <= MATRIX_CLASSES:
            rows = [[name, *(f"{count:,}" for count in counts)] for name, counts in zip(names, matrix, strict=True)]
            parts.append(aligned([["true \\ predicted", *names[: len(matrix[0])]], *rows], numeric=True))
        else:
            parts.append("--json gives the confusion matrix.")
    return "\n\n".join(parts)


def _ratio(part: int, whole: int) -> float | None:
    return float(part / whole) if whole else None


def _share(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.4f}"


def _plain(name: Any) -> Any:
    return name if isinstance(name, str | int) or (isinstance(name, float) and math.isfinite(name)) else str(name)
