"""An ensemble as trees of one output each, which is what SQL and ONNX can add up."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from jaxtree.ensemble import Ensemble
from jaxtree.tree import STAY, THRESHOLD, Tree

TIE_SCALE = 1e12  # scores are multiplied by this and rounded before a vote, so the order of a sum breaks no tie


def terms_of(ensemble: Ensemble, weights: np.ndarray) -> Iterator[Tree]:
    """Trees of one output each, which add up to `weights @ sums`."""
    for tree, first in zip(ensemble.trees, ensemble.first_score, strict=True):
        if (own := weights[first : first + tree.output.shape[1]]).any():
            yield answering(tree, tree.output @ own)


def answering(tree: Tree, answers: np.ndarray) -> Tree:
    """The tree with this one output for each node, less the splits below which every row gets the same."""
    can_stop = (tree.missing_branch == STAY) | ((tree.kind != THRESHOLD) & (tree.unseen_branch == STAY))
    least = np.where(can_stop, answers, np.inf)
    most = np.where(can_stop, answers, -np.inf)
    for start, stop in reversed(tree.generations):
        np.minimum.at(least, tree.parent[start:stop], least[start:stop].copy())
        np.maximum.at(most, tree.parent[start:stop], most[start:stop].copy())
    is_settled = least == most
    return replace(tree, output=np.where(is_settled, least, answers)[:, None]).cut(is_settled)
