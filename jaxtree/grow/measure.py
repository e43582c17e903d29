"""What each node's integer totals mean."""

from typing import NamedTuple

import numpy as np

from jaxtree.kernels.frames import FINE_BITS
from jaxtree.kernels.interface import Plan, Survey
from jaxtree.runtime.memory import row_sums


class Measures(NamedTuple):
    rows: np.ndarray  # int64 [nodes]
    weight: np.ndarray
    output: np.ndarray  # [nodes, outputs]
    deviation: np.ndarray  # of the targets, in spans; 0 with classes
    span: np.ndarray  # the target that counts as 1 in the frame; 1 with classes
    is_pure: np.ndarray
    unit: np.ndarray  # this and the next two are as in split.scores.Context, but the step is in spans
    centre: np.ndarray
    step: np.ndarray


def measure(survey: Survey, plan: Plan) -> Measures:
    unit = 1 / survey.frames.weight_scale if survey.frames and plan.rule.weighted else np.ones(len(survey.sizes))
    return _of_classes(survey, unit, plan.n_classes) if plan.n_classes else _of_targets(survey, unit)


def _of_classes(survey: Survey, unit: np.ndarray, n_classes: int) -> Measures:
    counts, zeros = survey.sums[:, :n_classes], np.zeros(len(unit))
    total = row_sums(counts)
    shares, is_pure = counts / total[:, None], row_sums(counts > 0) == 1
    return Measures(survey.sizes, total * unit, shares, zeros, zeros + 1, is_pure, unit, zeros, zeros)


def _of_targets(survey: Survey, unit: np.ndarray) -> Measures:
    """In the frame the targets span about 1, so that nothing here overflows or underflows."""
    sizes, sums, extras, extremes, frames = survey
    assert extremes and frames
    squares, fine_mass, fine_moment = extras.T
    mass, step = sums[:, 0] + fine_mass * 2.0**-FINE_BITS, 1 / (frames.weight_scale * unit)
    offset = (sums[:, 1] + fine_moment * 2.0**-FINE_BITS) / mass * step
    deviation = np.sqrt(np.maximum(squares / mass * step - offset * offset, 0))
    span = 1 / frames.target_scale
    mean = (frames.centre + offset * span).clip(extremes.lowest, extremes.highest)
    is_pure = extremes.lowest == extremes.highest
    return Measures(sizes, mass * unit, mean[:, None], deviation, span, is_pure, unit, frames.centre, step)
