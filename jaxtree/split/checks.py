"""Trying a user's criterion on a small batch. One that forgot an axis would otherwise grow a wrong tree in silence."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from jaxtree.runtime.programs import run_on_host
from jaxtree.split.criteria import Criterion, gini

BATCH = (2, 3)
ADVICE = "Any leading axes are a batch: reduce over the last axis only, as in counts / counts.sum(-1, keepdims=True)."


@lru_cache(maxsize=64)
def check_criterion(criterion: Criterion, n_classes: int = 0, categorical_split: str = "subset") -> None:
    """Raise unless each function gives one number for each row of a batch, from that row alone."""
    if criterion.cache_name:
        return
    if criterion.gain is not None and categorical_split == "multiway":
        raise ValueError(
            'A Criterion with a gain scores two branches, so categorical_split cannot be "multiway". '
            'Use "subset" or "onehot".'
        )
    if criterion.gain is not None:
        _check("gain", criterion.gain, (2, *BATCH, n_classes))
    if criterion.impurity is not None and criterion.impurity is not gini:
        _check("impurity", criterion.impurity, (1, *BATCH, n_classes))
    if criterion.divergence is not None:
        _check("divergence", criterion.divergence, (2, *BATCH))


def _check(name: str, function: Callable[..., Any], shape: tuple[int, ...]) -> None:
    """`shape` is that of the function's arguments, stacked."""
    one, other = np.random.default_rng(0).uniform(1, 100, (2, *shape))
    other[:, 1, 1] = one[:, 1, 1]
    try:
        first, second = (run_on_host(_apply, function, arguments) for arguments in (one, other))
    except (TypeError, ValueError, IndexError) as error:
        error.add_note(f"The criterion's {name} was given JAX arrays of the shape {shape[1:]}. {ADVICE}")
        raise
    if np.shape(first) != BATCH:
        raise ValueError(
            f"The criterion's {name} must give one number for each row: from the shape {shape[1:]} it gave "
            f"{np.shape(first)}, not {BATCH}. {ADVICE}"
        )
    if not np.array_equal(first[1, 1], second[1, 1], equal_nan=True):
        raise ValueError(f"The criterion's {name} mixes the rows of a batch: one's result depends on others. {ADVICE}")


def _apply(function: Callable[..., Any], arguments: Any) -> Any:
    return function(*arguments)
