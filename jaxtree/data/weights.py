"""The weights that users give rows and classes."""

from typing import Any

import numpy as np

from jaxtree.data.tables import is_numeric_array
from jaxtree.data.target import MAX_MAGNITUDE, Labels
from jaxtree.runtime.processes import ALONE, Processes


def check_weights(weights: Any, n_rows: int) -> np.ndarray | None:
    if weights is None:
        return None
    if np.ma.is_masked(weights):
        raise ValueError("sample_weight has masked values. Give those rows a weight, or 0 to drop them.")
    try:
        weights = np.full(n_rows, weights, np.float64) if np.isscalar(weights) else np.array(weights, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"sample_weight must be numbers: {error}") from error
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight.shape == {weights.shape}, expected {(n_rows,)}: one weight for each row.")
    if not (weights.min() >= 0 and weights.max() <= MAX_MAGNITUDE):
        raise ValueError(f"Every sample_weight must lie between 0 and {MAX_MAGNITUDE:g}: none negative or missing.")
    if not weights.any():
        raise ValueError("sample_weight must contain at least one non-zero weight.")
    return weights


def balance_classes(codes: np.ndarray, weights: np.ndarray | None, processes: Processes) -> np.ndarray:
    """The rows' weights, scaled so that each class present has the same total."""
    totals = processes.bincount(codes, weights)
    factors = totals.sum() / (np.count_nonzero(totals) * np.where(totals > 0, totals, 1))
    return factors[codes] if weights is None else factors[codes] * weights


def weigh_classes(
    class_weight: Any, labels: Labels, weights: np.ndarray | None, processes: Processes = ALONE
) -> np.ndarray | None:
    """The rows' weights times their classes'. As in scikit-learn's trees, "balanced" counts rows and not weights."""
    if class_weight is None:
        return weights
    if isinstance(class_weight, str):
        factors = balance_classes(labels.codes, None, processes)
    else:
        factors = _class_factors(class_weight, labels.classes.tolist())[labels.codes]
    weights = factors if weights is None else factors * weights
    if not weights.any():
        raise ValueError(f"class_weight={class_weight!r} leaves no row with any weight.")
    return check_weights(weights, len(weights))


def _class_factors(class_weight: dict[Any, Any], classes: list[Any]) -> np.ndarray:
    unknown = class_weight.keys() - set(classes)
    if unknown and len(class_weight) - len(unknown) < len(classes):
        raise ValueError(f"class_weight names {sorted(unknown, key=str)}, which are not among the classes of y.")
    factors = np.array([class_weight.get(name, 1) for name in classes])
    if not is_numeric_array(factors) or not ((factors >= 0) & np.isfinite(factors)).all():
        raise ValueError(f"Each class_weight must be a finite number, and none negative, not {class_weight!r}.")
    return factors
