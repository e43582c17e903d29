"""From `monotonic_cst` and `interaction_cst` to the arrays of a `Policy`."""

from itertools import combinations
from numbers import Integral
from typing import Any

import numpy as np

from jaxtree.data.schema import Kind, Schema

DIRECTIONS = -1, 0, 1
SHOWN_NAMES = 5


def directions_of(monotonic_cst: Any, schema: Schema, n_classes: int = 0) -> np.ndarray | None:
    """From one direction for each feature, or a dict by name. None if no feature has one."""
    if monotonic_cst is None:
        return None
    if n_classes > 2:
        raise ValueError("monotonic constraints are not supported for multiclass classification.")
    given = _by_name(monotonic_cst, schema) if isinstance(monotonic_cst, dict) else list(monotonic_cst)
    if unexpected := [value for value in given if value not in DIRECTIONS]:
        found = np.unique(unexpected).tolist()
        raise ValueError(f"monotonic_cst must be an array-like of -1, 0 or 1. Observed values: {found}.")
    if len(given) != len(schema):
        raise ValueError(f"monotonic_cst has shape ({len(given)},) but the input data X has {len(schema)} features.")
    for column, direction in zip(schema.columns, given, strict=True):
        if direction and column.kind is Kind.NOMINAL:
            raise ValueError(
                f"Categorical features cannot have monotonic constraints, and {column.name!r} is one. "
                "If its categories have an order, make it an ordered category."
            )
    return np.array(given, np.int8) if any(given) else None


def groups_of(interaction_cst: Any, schema: Schema) -> np.ndarray | None:
    """bool [features, groups], from groups of indices or names. The features that are in none form one more."""
    if interaction_cst is None:
        return None
    if isinstance(interaction_cst, str):
        size = min(len(schema), 2 if interaction_cst == "pairwise" else 1)
        interaction_cst = list(combinations(range(len(schema)), size))
    groups = np.zeros((len(schema), len(interaction_cst) + 1), bool)
    for index, group in enumerate(interaction_cst):
        if isinstance(group, str) or not np.iterable(group):
            raise ValueError(
                f"Interaction constraints must be a sequence of tuples or lists, got: {interaction_cst!r}."
            )
        groups[[_position(feature, schema) for feature in group], index] = True
    groups[:, -1] = ~groups.any(1)
    return np.ascontiguousarray(groups[:, groups.any(0)])


def _by_name(directions: dict[Any, Any], schema: Schema) -> list[Any]:
    if not schema.named:
        raise ValueError("The model was not fitted on data with feature names. Pass monotonic_cst as an integer array.")
    if unknown := sorted(directions.keys() - set(schema.names), key=str):
        shown = unknown[:SHOWN_NAMES] + ["..."] * (len(unknown) > SHOWN_NAMES)
        raise ValueError(f"monotonic_cst contains {len(unknown)} unexpected feature names: {shown}.")
    for name, direction in directions.items():
        if direction not in DIRECTIONS:
            raise ValueError(f"monotonic_cst[{name!r}] must be either -1, 0 or 1. Got {direction!r}.")
    return [directions.get(name, 0) for name in schema.names]


def _position(feature: Any, schema: Schema) -> int:
    if isinstance(feature, Integral) and 0 <= int(feature) < len(schema):
        return int(feature)
    if isinstance(feature, str) and feature in schema.names:
        return schema.names.index(feature)
    raise ValueError(
        f"Interaction constraints must consist of integer indices in [0, n_features - 1] = [0, {len(schema) - 1}], "
        f"specifying the position of features, or of their names, not {feature!r}."
    )
