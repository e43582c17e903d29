"""What each parameter may be. A name means the same on every estimator."""

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple, NoReturn

import numpy as np


class Allowed(NamedTuple):
    test: Callable[[Any], bool]
    words: str


def whole(low: int) -> Allowed:
    words = f"an integer from {low}"
    return Allowed(lambda x: isinstance(x, Integral) and not isinstance(x, bool) and int(x) >= low, words)


def real(low: float, high: float = math.inf) -> Allowed:
    words = f"a number from {low:g}" + (f" to {high:g}" if high < math.inf else "")
    return Allowed(lambda x: isinstance(x, Real) and not isinstance(x, bool) and low <= float(x) <= high, words)


def share(high: float) -> Allowed:
    words = f"a float above 0 and up to {high:g}"
    return Allowed(lambda x: isinstance(x, float | np.floating) and 0 < float(x) <= high, words)


def one_of(*words: str) -> Allowed:
    return Allowed(lambda x: isinstance(x, str) and x in words, ", ".join(map(repr, words)))


def instance(kinds: Any, words: str) -> Allowed:
    return Allowed(lambda x: isinstance(x, kinds), words)


def _is_devices(value: Any) -> bool:
    return all(hasattr(one, "platform") for one in (value if isinstance(value, list | tuple) else [value]))


NONE = Allowed(lambda x: x is None, "None")
BOOL = instance(bool | np.bool_, "True or False")
DICTS = Allowed(lambda x: isinstance(x, list) and all(isinstance(one, dict) for one in x), "a list of dicts")

ALLOWED: dict[str, tuple[Allowed, ...]] = {
    "splitter": (one_of("best", "random"),),
    "max_depth": (whole(1), NONE),
    "min_samples_split": (whole(2), share(1)),
    "min_samples_leaf": (whole(1), share(1)),
    "min_weight_fraction_leaf": (real(0, 0.5),),
    "min_impurity_decrease": (real(0),),
    "max_features": (whole(1), share(1), one_of("sqrt", "log2"), NONE),
    "max_leaf_nodes": (whole(2), NONE),
    "class_weight": (instance(dict, "a dict"), DICTS, one_of("balanced"), NONE),
    "random_state": (whole(0), instance(np.random.RandomState, "a RandomState"), NONE),
    "ccp_alpha": (real(0), one_of("cv", "holdout")),
    "monotonic_cst": (instance(dict, "a dict"), Allowed(lambda x: np.ndim(x) == 1, "a list"), NONE),
    "categorical_split": (one_of("subset", "onehot", "multiway"),),
    "min_gain": (real(0),),
    "confidence": (Allowed(lambda x: isinstance(x, Real) and 0 < float(x) < 1, "a number between 0 and 1"),),
    "min_samples_branch": (real(0),),
    "pruned": (BOOL,),
    "subtree_raising": (BOOL,),
    "warm_start": (BOOL,),
    "max_bins": (one_of("auto"), whole(2), NONE),
    "categorical_features": (
        one_of("from_dtype"),
        Allowed(lambda x: np.ndim(x) == 1, "a list of names or indices"),
        NONE,
    ),
    "device": (one_of("auto", "cpu", "gpu"), Allowed(_is_devices, "a JAX device, or a list of them")),
    "kernel": (one_of("auto", "xla", "numba"),),
    "n_jobs": (Allowed(lambda x: isinstance(x, Integral) and x != 0, "an integer other than 0"), NONE),
    "verbose": (BOOL, whole(0)),
}


def check(values: Mapping[str, Any], allowed: Mapping[str, tuple[Allowed, ...]] = ALLOWED) -> None:
    for name, value in values.items():
        if name in allowed and not any(option.test(value) for option in allowed[name]):
            refuse(f"{name} must be {' or '.join(option.words for option in allowed[name])}, not {value!r}.")


def refuse(message: str) -> NoReturn:
    """Raise scikit-learn's error for a parameter, which is a ValueError and a TypeError. It has no public module."""
    from sklearn.utils._param_validation import InvalidParameterError

    raise InvalidParameterError(message)


def comparable(values: Mapping[str, Any]) -> dict[str, Any]:
    """What the processes of a fit must agree on, in a form that can be sent."""

    def portable(value: Any) -> Any:
        if isinstance(value, list | tuple) or np.ndim(value) == 1:
            return [getattr(one, "id", one) for one in value]  # a device is known by its id
        if value is None or isinstance(value, str | dict | Real | np.generic):
            return value
        return getattr(value, "cache_name", None) or type(value).__name__

    own = "n_jobs", "verbose"
    return {name: portable(value) for name, value in values.items() if name not in own}


def store(model: Any, arguments: Mapping[str, Any]) -> None:
    """Keep a constructor's arguments as they were given, which is what scikit-learn's `clone` asks."""
    vars(model).update({name: value for name, value in arguments.items() if name != "self"})
