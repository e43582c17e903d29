"""Where the nodes of a tree go from left to right."""

import numpy as np


def place(parents: list[int], widths: list[float], spacing: float) -> np.ndarray:
    """The centre of each node, for nodes listed depth first with the position of each one's parent in that list.

    A parent lies midway between its outer children, and subtrees are as close as their outlines allow.
    """
    children: list[list[int]] = [[] for _ in parents]
    for node, parent in enumerate(parents[1:], 1):
        children[parent].append(node)
    shift = np.zeros(len(parents))  # from the parent's centre
    outlines: dict[int, np.ndarray] = {}  # [depths, 2]: a subtree's left and right ends, from its root's centre
    for node in reversed(range(len(parents))):
        below = np.empty((0, 2))
        for child in children[node]:
            below, shift[child] = _join(below, outlines.pop(child), spacing)
        middle = shift[children[node][-1]] / 2 if children[node] else 0
        shift[children[node]] -= middle
        outlines[node] = np.vstack([[-widths[node] / 2, widths[node] / 2], below - middle])
    for node, parent in enumerate(parents[1:], 1):
        shift[node] += shift[parent]
    return shift


def _join(left: np.ndarray, right: np.ndarray, spacing: float) -> tuple[np.ndarray, float]:
    """The outline of two side by side, and how far the right one moved."""
    shared = min(len(left), len(right))
    moved = float((left[:shared, 1] - right[:shared, 0]).max()) + spacing if shared else 0.0
    right = right + moved
    return np.vstack([np.column_stack([left[:shared, 0], right[:shared, 1]]), left[shared:], right[shared:]]), moved
