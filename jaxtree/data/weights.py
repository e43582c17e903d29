"""The weights that users give rows and classes."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from jaxtree.data.tables import is_numeric_array
from jaxtree.data.target import MAX_MAGNITUDE, Labels, Target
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


def balance_classes(target: Target, weights: np.ndarray | None, processes: Processes) -> np.ndarray:
    """The rows' weights, scaled so that each class present has the same total. Several outputs' scales multiply."""
    return _product([_balancing_factors(output.labels.codes, weights, processes) for output in target.outputs], weights)


def weigh_classes(
    class_weight: Any, outputs: Sequence[Labels], weights: np.ndarray | None, processes: Processes = ALONE
) -> np.ndarray | None:
    """The rows' weights times their classes', in every output. A code of -1 is no class, and changes nothing.

    As in scikit-learn's trees, "balanced" counts rows and not weights.
    """
    if class_weight is None:
        return weights
    pairs = zip(_for_each_output(class_weight, len(outputs)), outputs, strict=True)
    weights = _product([_row_factors(own, labels, processes) for own, labels in pairs], weights)
    if not weights.any():
        raise ValueError(f"class_weight={class_weight!r} leaves no row with any weight.")
    return check_weights(weights, len(weights))


def _for_each_output(class_weight: Any, n_outputs: int) -> list[Any]:
    if isinstance(class_weight, str):
        return [class_weight] * n_outputs
    given = class_weight if isinstance(class_weight, list) else [class_weight]
    if len(given) != n_outputs:
        raise ValueError(
            f"class_weight must be a list with a dict for each output: y has {n_outputs}, and it has {len(given)}."
        )
    return given


def _row_factors(class_weight: Any, labels: Labels, processes: Processes) -> np.ndarray:
    is_known = labels.codes >= 0
    codes = labels.codes[is_known]
    factors = np.ones(len(is_known))
    if isinstance(class_weight, str):
        factors[is_known] = _balancing_factors(codes, None, processes)
    else:
        factors[is_known] = _class_factors(class_weight, labels.classes.tolist())[codes]
    return factors


def _balancing_factors(codes: np.ndarray, weights: np.ndarray | None, processes: Processes) -> np.ndarray:
    totals = processes.bincount(codes, weights)
    return (totals.sum() / (np.count_nonzero(totals) * np.where(totals > 0, totals, 1)))[codes]


def _product(factors: list[np.ndarray], weights: np.ndarray | None) -> np.ndarray:
    with np.errstate(over="ignore"):
        product = reduce(np.multiply, factors)
    if len(factors) > 1 and product.max(initial=0) > MAX_MAGNITUDE:
        raise ValueError(f"The outputs' class weights multiply to over {MAX_MAGNITUDE:g}. Use sample_weight instead.")
    return product if weights is None else product * weights


def _class_factors(class_weight: dict[Any, Any], classes: list[Any]) -> np.ndarray:
    unknown = class_weight.keys() - set(classes)
    if unknown and len(class_weight) - len(unknown) < len(classes):
        raise ValueError(f"class_weight names {sorted(unknown, key=str)}, which are not among the classes of y.")
    factors = np.array([class_weight.get(name, 1) for name in classes])
    if not is_numeric_array(factors) or not ((factors >= 0) & np.isfinite(factors)).all():
        raise ValueError(f"Each class_weight must be a finite number, and none negative, not {class_weight!r}.")
    return factors
