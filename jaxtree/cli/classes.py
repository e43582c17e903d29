"""Classes as flags name them, and the choice of a class by a threshold."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxtree.cli.flags import literal
from jaxtree.files.names import listed


def find_class(name: str, classes: Sequence[Any], flag: str) -> int:
    """The position of the class that is spelled so, or else has that value: true names True, and 1.0 names 1."""
    spelled = [str(one) for one in classes]
    if name in spelled:
        return spelled.index(name)
    if literal(name) in classes:
        return classes.index(literal(name))
    raise ValueError(f"{flag} names {name!r}, but the classes are {listed(spelled)}.")


class Threshold(NamedTuple):
    position: int  # of the class
    least: float  # probability

    @classmethod
    def of(cls, given: str, model: Any) -> "Threshold":
        if not hasattr(model, "classes_"):
            raise ValueError("--threshold needs a classifier, and this model predicts a number.")
        classes = model.classes_.tolist()
        name, _, number = given.rpartition("=")
        least = literal(number)
        if type(least) not in (int, float) or not 0 <= least <= 1:
            raise ValueError(f"--threshold takes a probability from 0 to 1, not {number!r}.")
        if not name and len(classes) != 2:
            raise ValueError(
                f"The model does not have two classes, so name one, as in --threshold {classes[-1]}={least}."
            )
        return cls(find_class(name, classes, "--threshold") if name else 1, least)


def choose(shares: np.ndarray, threshold: Threshold | None) -> np.ndarray:
    """The position of each row's class: the threshold's where it is met, and elsewhere the likeliest of the others."""
    if threshold is None:
        return shares.argmax(1)
    ranks = shares.copy()
    ranks[:, threshold.position] = np.where(shares[:, threshold.position] >= threshold.least, np.inf, -np.inf)
    return ranks.argmax(1)
