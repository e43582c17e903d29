"""The training rows on the host: from their scores to the amounts that an engine sums, and back."""

from copy import copy
from functools import cached_property

import numpy as np

from jaxtree.boost import passes
from jaxtree.boost.fixed_point import TOO_LARGE
from jaxtree.boost.losses import Loss, Operands
from jaxtree.boost.scores import Examples, RawScores, part
from jaxtree.runtime.memory import aligned, frozen
from jaxtree.runtime.processes import Processes
from jaxtree.runtime.threads import ONE_THREAD, Workers
from jaxtree.split.objectives import Newton
from jaxtree.split.scales import UNSCALED, Scale

LARGEST_VALUE = 1e300  # of a leaf, so that no sum of them overflows
LEAST_SCALE = 2.0**-900  # below this, a gradient is so far beyond the hessians that a step would overflow
NO_MOVE = frozen(np.empty(0, np.int32)), np.empty(0)


class Diverged(ValueError):
    def __init__(self) -> None:
        super().__init__(
            "The loss, its gradient or a score is NaN or has overflowed. Lower learning_rate, or raise "
            "l2_regularization. A loss of your own must have finite derivatives at any raw score."
        )


class Gradients(RawScores):
    """A move of the scores is put off where the next pass can make it, and so read them only once."""

    def __init__(
        self, loss: Loss, examples: Examples, newton: Newton, in_words: bool, workers: Workers, processes: Processes
    ) -> None:
        super().__init__(loss, examples, workers, processes)
        self.amounts = aligned((len(self.target), 1 if in_words else 2), np.int64)
        self.newton = newton
        self._buffers = np.empty((loss.n_buffers, *self._scores.shape))
        self._scales = [UNSCALED] * loss.n_scores
        self._move = NO_MOVE
        self._fill_amounts = passes.amounts_pass(loss.derivatives, in_words)

    @property
    def scores(self) -> np.ndarray:
        if self._move is not NO_MOVE:
            self._move_now(0, *self._move)
            self._move = NO_MOVE
        return self._scores

    def for_threads(self, count: int) -> list["Gradients"]:
        """The same scores, each time with amounts of their own and on the calling thread alone."""
        copies = [copy(self) for _ in range(count)]
        for one in copies:
            one.use(ONE_THREAD)
        for one in copies[1:]:
            one.amounts = aligned(self.amounts.shape, np.int64)
        return copies

    def move(self, index: int, leaf: np.ndarray, values: np.ndarray) -> None:
        """Add each row's leaf's value to one of its scores. `values` begins with a 0 for NO_LEAF."""
        if self.loss.n_buffers:
            self._move_now(index, leaf, values)
        else:
            self._move = leaf, values

    def begin_round(self) -> None:
        if self.loss.n_buffers:
            self.map(lambda rows: self.loss.prepare(self.target, self._scores, rows, self._buffers))

    def quantise(self, index: int) -> Scale:
        """Fill the amounts for one score. The right scale is known only afterwards, but is mostly the last round's."""
        scale = self._fill(index, self._scales[index])
        if scale != self._scales[index]:
            self._scales[index] = self._fill(index, scale)
        return scale

    def mean_derivatives(self, index: int) -> tuple[float, float]:
        """Of a loss that gives them as its operands."""
        gradient, hessian, _ = self._operands(index)
        return self.mean(gradient), self.mean(np.abs(hessian))

    def remainders(self, index: int, leaf: np.ndarray, n_nodes: int) -> np.ndarray:
        """int64 [nodes, 2]: the sums of what each leaf's amounts lost in rounding."""
        first, second, parameter = self._operands(index)
        scale = self._scales[index]
        units = scale.weight_scale, scale.target_scale, self.newton.count_bits
        add_remainders = passes.remainders_pass(self.loss.derivatives)

        def of_share(rows: slice) -> np.ndarray:
            fine = np.zeros((1 + n_nodes, 2), np.int64)
            spare = np.empty((2, passes.BLOCK_ROWS), np.int64)
            inputs = first[rows], second[rows], parameter, part(self.weight, rows)
            add_remainders(*inputs, leaf[rows], *units, spare, fine)
            return fine[1:]

        return np.sum(self.processes.gather(np.sum(self.map(of_share), axis=0)), axis=0)

    @cached_property
    def _losses(self) -> np.ndarray:
        """Between rounds the amounts are not needed."""
        return self.amounts.reshape(-1)[: len(self.target)].view(np.float64)

    def _operands(self, index: int) -> Operands:
        return self.loss.operands(self.target, self._scores, self._buffers, index)

    def _move_now(self, index: int, leaf: np.ndarray, values: np.ndarray) -> None:
        self.map(lambda rows: passes.move_scores(self._scores[index, rows], leaf[rows], values))

    def _fill(self, index: int, scale: Scale) -> Scale:
        """At this scale. Returns the one that it should have been."""
        first, second, parameter = self._operands(index)
        leaf, values = self._move
        self._move = NO_MOVE
        units = scale.weight_scale, scale.target_scale, self.newton.count_bits

        def of_share(rows: slice) -> tuple[int, int]:
            inputs = first[rows], second[rows], parameter, part(self.weight, rows)
            return self._fill_amounts(*inputs, leaf[rows], values, *units, self.newton.moment_shift, self.amounts[rows])

        maxima = [pair for pairs in self.processes.gather(self.map(of_share)) for pair in pairs]
        gradient, hessian = map(max, zip(*maxima, strict=True))
        bits = self.newton.gradient_bits, self.newton.hessian_bits
        weight_scale, target_scale = passes.scales_for(gradient, hessian, *bits)
        return check_scale(Scale(weight_scale, 0.0, target_scale), max(gradient, hessian))


def check_scale(scale: Scale, largest: int) -> Scale:
    """Given the largest magnitude that it was made for."""
    if largest >= TOO_LARGE or scale.target_scale < LEAST_SCALE:
        raise Diverged
    return scale


def check_values(values: np.ndarray) -> np.ndarray:
    if not np.abs(values).max() < LARGEST_VALUE:
        raise Diverged
    return values
