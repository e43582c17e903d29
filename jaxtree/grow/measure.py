"""Each node's totals, taken in a fixed point that suits the node, and what they mean.

A frame scales the node's heaviest row and its range of targets so that its sums fill 61 bits. A large node keeps its
parent's frame while that wastes few bits, so that its histogram can be had by subtraction. Once an outlier has gone
down another branch the frame is chosen anew, so the outlier hides no detail.
"""

from typing import NamedTuple

import numpy as np

from jaxtree.kernels.interface import FINE_BITS, Extremes, Frames, Level, Plan

SUM_BITS = 61
WASTED_BITS = 8  # the most that an inherited frame may cost
INHERITING_ROWS = 64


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


def measure(level: Level, plan: Plan, parents: Frames | None) -> tuple[Measures, Frames | None]:
    """`parents` holds the frame of each node's parent."""
    zeros, frames = np.zeros(len(level.sizes)), None
    if plan.rule.weighted or not plan.n_classes:
        extremes = level.extremes()
        frames = _choose_frames(extremes, level.sizes, parents)
    sums, extras = level.sums(frames)
    unit = 1 / frames.weight_scale if frames and plan.rule.weighted else zeros + 1
    if plan.n_classes:
        counts = sums[:, : plan.n_classes]
        total = counts.sum(1)
        is_pure = counts.max(1) == total
        return Measures(
            level.sizes, total * unit, counts / total[:, None], zeros, zeros + 1, is_pure, unit, zeros, zeros
        ), frames

    assert frames
    # In the frame the targets span about 1, so that nothing here overflows or underflows.
    squares, fine_mass, fine_moment = extras.T
    mass, step = sums[:, 0] + fine_mass * 2.0**-FINE_BITS, 1 / (frames.weight_scale * unit)
    offset = (sums[:, 1] + fine_moment * 2.0**-FINE_BITS) / mass * step
    deviation = np.sqrt(np.maximum(squares / mass * step - offset * offset, 0))
    span = 1 / frames.target_scale
    mean = (frames.centre + offset * span).clip(extremes.lowest, extremes.highest)
    is_pure = extremes.lowest == extremes.highest
    return Measures(
        level.sizes, mass * unit, mean[:, None], deviation, span, is_pure, unit, frames.centre, step
    ), frames


def _choose_frames(extremes: Extremes, sizes: np.ndarray, parents: Frames | None) -> Frames:
    spread = extremes.highest - extremes.lowest
    own = (
        _scale_to(SUM_BITS, extremes.heaviest * sizes),
        np.clip(0.0, extremes.lowest, extremes.highest) + 0.0,
        _scale_to(0, spread),
    )
    if parents is None:
        return Frames(*own, np.zeros(len(sizes), bool))
    kept = (parents.weight_scale / own[0]) * (parents.target_scale / own[2])
    # A child's rows are among its parent's, so the parent's frame always fits.
    inherited = (kept >= 2.0**-WASTED_BITS) & (sizes >= INHERITING_ROWS) & ((spread > 0) | (parents.centre == own[1]))
    weight_scale, centre, target_scale = np.where(inherited, parents[:3], own)
    return Frames(weight_scale, centre, target_scale, inherited)


def _scale_to(bits: int, bound: np.ndarray) -> np.ndarray:
    """The largest power of two that keeps `bound` below 2^bits."""
    return np.ldexp(1.0, np.minimum(bits - np.frexp(bound)[1], 1000))
