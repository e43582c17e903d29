"""Every feature's best split of the root, where the grower keeps only the best of all."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jaxtree.data.dataset import BinnedDataset
from jaxtree.grow.grower import start
from jaxtree.grow.impurity import class_impurity
from jaxtree.grow.measure import measure
from jaxtree.grow.search import context_of
from jaxtree.grow.settings import Sample, Settings
from jaxtree.grow.thresholds import thresholds
from jaxtree.kernels.interface import Query
from jaxtree.runtime.devices import Placement
from jaxtree.runtime.threads import Workers
from jaxtree.split.candidates import ORDERED, unpack


class RootSplits(NamedTuple):
    """All for one row, and all but the first with one item a feature."""

    impurity: float
    gain: np.ndarray
    information: np.ndarray
    threshold: np.ndarray


def survey_root(
    data: BinnedDataset, settings: Settings, sample: Sample, placement: Placement, workers: Workers
) -> RootSplits:
    settings = replace(settings, choose_by="gain_ratio")  # which makes each feature an offer of its own
    plan, level = start(data, settings, [sample], placement, workers)
    root = measure(level.survey(), plan)
    node, features = np.zeros(1, np.int64), np.arange(len(data.schema))
    level.accumulate(node)
    query = Query(node, features[None], context_of(plan, settings, root, root.weight))
    gain, cuts, _, information, _ = (field[0] for field in level.offers(query))

    cut = (plan.method == ORDERED) & (gain > -np.inf)
    below, threshold = unpack(cuts[cut])[1], np.full(len(features), np.nan)
    threshold[cut] = thresholds(data.bins, features[cut], below, below + 1, snap=False)
    (impurity,) = class_impurity(settings.criterion, root.output, root.weight)
    return RootSplits(impurity, gain.clip(0) / root.weight, information / root.weight, threshold)
