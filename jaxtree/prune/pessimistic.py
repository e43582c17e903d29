"""C4.5's pruning, which estimates from the training rows alone how many errors new rows would bring."""

import numpy as np

from jaxtree.tree import Tree

COLLAPSE_MARGIN = 1e-3


def collapse(tree: Tree) -> Tree:
    """Make a leaf of each subtree that gets no more of the training rows right than its root would."""
    as_leaf = tree.weighted_n_node_samples * (1 - tree.output.max(1))
    below = np.where(tree.is_leaf, as_leaf, 0)
    for start, stop in zip(tree.depth_start[-2:0:-1], tree.depth_start[:1:-1], strict=True):
        np.add.at(below, tree.parent[start:stop], below[start:stop])
    return tree.cut(below >= as_leaf - COLLAPSE_MARGIN)
