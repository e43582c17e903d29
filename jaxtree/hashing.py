"""Randomness as a function of what it is drawn for, so that no thread, device or batch can change a draw."""

from typing import Any

import numpy as np

from jaxtree.portable import portable


def mix(key: np.ndarray | int, index: np.ndarray | int) -> np.ndarray:
    """Item `index` of the SplitMix64 sequence that starts at `key`. The arguments broadcast."""
    return splitmix(np.asarray(key, np.uint64), np.array(index, np.uint64, ndmin=1))


@portable
def splitmix(key: Any, index: Any) -> Any:
    """`mix` for uint64 arguments."""
    bits = key + (index + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits ^= bits >> np.uint64(30)
    bits *= np.uint64(0xBF58476D1CE4E5B9)
    bits ^= bits >> np.uint64(27)
    bits *= np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def sample_rows(n_rows: int, size: int, seed: int = 0) -> np.ndarray:
    """One row from each of `size` equal stretches of the table, in ascending order."""
    bounds = np.arange(size + 1, dtype=np.uint64) * n_rows // size
    return (bounds[:-1] + mix(seed, np.arange(size)) % np.diff(bounds)).astype(np.int64)


def hash_limit(share: float) -> np.uint64:
    """This share of all hashes is below it."""
    return np.uint64(int(share * 2**64))
