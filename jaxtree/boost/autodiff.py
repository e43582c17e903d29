"""A user's loss, as one JAX function of a row's target and raw score."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxtree.boost import formulas
from jaxtree.boost.losses import Loss, Operands
from jaxtree.boost.passes import Formula
from jaxtree.ensemble import Link
from jaxtree.runtime.programs import run_on_host
from jaxtree.runtime.scopes import exact

FEW_ROWS, MANY_ROWS = 1 << 11, 1 << 15  # the two shapes that a loss is compiled for
PROBES = np.array([0.3, 2.0, 17.0])  # targets at which a loss is tried
FLAT = 1e-9
OWN_SCORES = np.array([0.0, -30, -10, -3, -1, 1, 3, 10, 30])  # of a row's class, at which a classifier's loss is tried
MOST_GRADIENT_RATIO = 16


@dataclass(frozen=True, eq=False)
class Autodiff(Loss):
    """With one score, `function` takes two floats. With more it takes the index of the class, and a vector."""

    function: Callable[[Any, Any], Any]
    link: Link
    n_scores: int
    derivatives: Formula = formulas.given_derivatives
    is_least_at_target: bool = field(init=False)  # not so if the raw score is, say, the logarithm of the mean
    n_buffers: ClassVar = 2

    def __post_init__(self) -> None:
        """Trace it once, so that a fault is reported as the loss's."""
        shapes = jax.ShapeDtypeStruct((), np.float64), jax.ShapeDtypeStruct((self.n_scores,), np.float64)
        try:
            with exact():
                jax.eval_shape(self.of_row, *shapes)
        except TypeError as error:
            raise TypeError(
                "loss must be a function of one row's y and raw score that returns one number, written with jax.numpy "
                f"and with jnp.where in place of if. Tracing it failed: {error}"
            ) from error
        vars(self)["is_least_at_target"] = self._is_flat_at_target()

    def __hash__(self) -> int:
        return id(self.function)

    def __eq__(self, other: object) -> bool:
        """By the function's identity, since an object that can be called need not be hashable."""
        return isinstance(other, Autodiff) and other.function is self.function and other._task == self._task

    @property
    def _task(self) -> tuple[Link, int]:
        return self.link, self.n_scores

    def _is_flat_at_target(self) -> bool:
        if self.link is not Link.IDENTITY:
            return False
        at, beside = (run_on_host(_slopes, self, PROBES, PROBES + shift) for shift in (0, 1))
        return bool((abs(at) < FLAT * abs(beside)).all())

    @property
    def has_no_outliers(self) -> bool:
        """Not so if some class costs far more than another, or if the gradient grows with the error."""
        labels = np.arange(max(self.n_scores, 2))
        largest = run_on_host(_largest_gradients, self, labels, OWN_SCORES)
        return bool(largest.max() <= MOST_GRADIENT_RATIO * largest[:, 0].min())

    def of_row(self, target: Any, scores: Any) -> Any:
        if self.n_scores == 1:
            loss = self.function(target.astype(np.float64), scores[0])
        else:
            loss = self.function(target.astype(np.int32), scores)
        return jnp.asarray(loss, np.float64).reshape(())

    def fill_losses(self, target: np.ndarray, scores: np.ndarray, rows: slice, losses: np.ndarray) -> None:
        for tile, found in self._tiles(row_losses, target, scores, rows):
            losses[tile] = found[: tile.stop - tile.start]

    def prepare(self, target: np.ndarray, scores: np.ndarray, rows: slice, buffers: np.ndarray) -> None:
        for tile, pair in self._tiles(row_derivatives, target, scores, rows):
            for buffer, found in zip(buffers, pair, strict=True):
                buffer[:, tile] = found[:, : tile.stop - tile.start]

    def operands(self, target: np.ndarray, scores: np.ndarray, buffers: np.ndarray, index: int) -> Operands:
        return Operands(buffers[0, index], buffers[1, index], 0.0)

    def _tiles(self, work: Formula, target: np.ndarray, scores: np.ndarray, rows: slice) -> Iterator[tuple[slice, Any]]:
        size = FEW_ROWS if len(target) <= 4 * FEW_ROWS else MANY_ROWS
        for start in range(rows.start, rows.stop, size):
            tile = slice(start, min(start + size, rows.stop))
            yield tile, run_on_host(work, self, _padded(target[tile], size), _padded(scores[:, tile], size))


def row_losses(loss: Autodiff, target: Any, scores: Any) -> Any:
    return jax.vmap(loss.of_row, (0, 1))(target, scores)


def row_derivatives(loss: Autodiff, target: Any, scores: Any) -> tuple[Any, Any]:
    """The gradients and the diagonals of the hessians, each [scores, rows]."""

    def of_row(target: Any, scores: Any) -> tuple[Any, Any]:
        gradient, along = jax.linearize(lambda scores: jax.grad(loss.of_row, 1)(target, scores), scores)
        return gradient, jnp.stack([along(axis)[index] for index, axis in enumerate(np.eye(loss.n_scores))])

    gradients, hessians = jax.vmap(of_row, (0, 1), 1)(target, scores)
    if not loss.is_least_at_target:
        return gradients, hessians
    # Far from its target a robust loss is nearly straight, and a Newton step would overshoot without bound. So a row's
    # curvature is at least that of the parabola with its gradient and with the lowest point on the target.
    distance = scores - target
    return gradients, jnp.maximum(abs(hessians), jnp.where(distance == 0, 0, gradients / distance))


def _slopes(loss: Autodiff, targets: Any, scores: Any) -> Any:
    return jax.vmap(jax.grad(loss.of_row, 1))(targets, scores[:, None])


def _largest_gradients(loss: Autodiff, labels: Any, own_scores: Any) -> Any:
    """[labels, own_scores], with the other classes' scores at 0."""

    def of_row(label: Any, own_score: Any) -> Any:
        is_own = (jnp.arange(loss.n_scores) == label) | (loss.n_scores == 1)
        return abs(jax.grad(loss.of_row, 1)(label, own_score * is_own)).max()

    return jax.vmap(jax.vmap(of_row, (None, 0)), (0, None))(labels, own_scores)


def _padded(rows: np.ndarray, size: int) -> np.ndarray:
    if rows.shape[-1] == size:
        return rows
    padded = np.zeros((*rows.shape[:-1], size), rows.dtype)
    padded[..., : rows.shape[-1]] = rows
    return padded
