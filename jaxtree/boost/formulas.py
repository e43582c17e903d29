"""The built-in losses of one row, and their gradients and hessians with respect to its score.

They are scikit-learn's: half the deviance, less any term without the score. Each takes the row's target, its score,
and one number that is the same for all rows.
"""

from typing import Any

from jaxtree.boost.elementary import exp, log, rounded
from jaxtree.portable import maximum, portable, where


@portable
def squared_loss(target: Any, score: Any, _: Any) -> Any:
    return (score - target) * (score - target) / 2


@portable
def squared_derivatives(target: Any, score: Any, _: Any) -> tuple[Any, Any]:
    return score - target, 1.0


@portable
def absolute_loss(target: Any, score: Any, _: Any) -> Any:
    return abs(score - target)


@portable
def pinball_loss(target: Any, score: Any, quantile: Any) -> Any:
    return (score - target) * where(score > target, 1 - quantile, -quantile)


@portable
def pinball_derivatives(target: Any, score: Any, quantile: Any) -> tuple[Any, Any]:
    """There is no curvature, so a tree is fitted to the gradients by least squares.

    A row that is met exactly pulls neither way. If it did, no split could tell it from the rows on that side.
    """
    return where(score == target, 0.0, where(score > target, 1 - quantile, -quantile)), 1.0


@portable
def poisson_loss(target: Any, score: Any, _: Any) -> Any:
    return exp(score) - rounded(target * score)


@portable
def poisson_derivatives(target: Any, score: Any, _: Any) -> tuple[Any, Any]:
    mean = exp(score)
    return mean - target, mean


@portable
def gamma_loss(target: Any, score: Any, _: Any) -> Any:
    return score + rounded(target * exp(-score))


@portable
def gamma_derivatives(target: Any, score: Any, _: Any) -> tuple[Any, Any]:
    ratio = rounded(target * exp(-score))
    return 1 - ratio, ratio


@portable
def logistic_loss(label: Any, score: Any, _: Any) -> Any:
    return log(1 + exp(-abs(score))) + maximum(where(label > 0, -score, score), 0.0)


@portable
def logistic_derivatives(label: Any, score: Any, _: Any) -> tuple[Any, Any]:
    """Neither probability is taken from 1, which would lose the digits of the smaller."""
    odds = exp(-abs(score))
    larger = 1 / (1 + odds)
    smaller = odds * larger
    wrong = where((label > 0) == (score > 0), smaller, larger)
    return where(label > 0, -wrong, wrong), larger * smaller


@portable
def softmax_derivatives(label: Any, probability: Any, own_class: Any) -> tuple[Any, Any]:
    """From the probability of one class, in place of its score."""
    return where(label == own_class, probability - 1, probability), probability * (1 - probability)


@portable
def given_derivatives(gradient: Any, hessian: Any, _: Any) -> tuple[Any, Any]:
    """Those of a user's loss. Where it is concave, a Newton step would climb, so the curvature counts as positive."""
    return gradient, abs(hessian)
