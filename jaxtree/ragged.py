"""Lists of lists, held as one flat array and the length of each list."""

import numpy as np


def offsets(lengths: np.ndarray) -> np.ndarray:
    """Where each list starts in the flat array, and then where the last one ends."""
    found = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, dtype=np.int64, out=found[1:])
    return found


def owners(lengths: np.ndarray) -> np.ndarray:
    """The list that each item of the flat array belongs to."""
    return np.arange(len(lengths)).repeat(lengths)


def ranges(starts: np.ndarray | int, lengths: np.ndarray) -> np.ndarray:
    """`arange(start, start + length)` for each pair, joined."""
    bounds = offsets(lengths)
    return np.arange(bounds[-1]) + (starts - bounds[:-1]).repeat(lengths)
