"""The tables that scikit-learn bundles."""

import pyarrow as pa

from jaxtree.files.names import listed
from jaxtree.files.source import InMemory, Source

BUNDLED = ("breast_cancer", "diabetes", "digits", "iris", "wine")


def read_bundled(name: str) -> Source:
    """The column to predict is named `target`."""
    if name not in BUNDLED:
        raise ValueError(f"scikit-learn bundles no such table. It has {listed(BUNDLED)}.")
    from sklearn import datasets

    bunch = getattr(datasets, f"load_{name}")(**({"scaled": False} if name == "diabetes" else {}))
    target = bunch.target_names[bunch.target] if "target_names" in bunch else bunch.target
    return InMemory(pa.record_batch(list(map(pa.array, [*bunch.data.T, target])), [*bunch.feature_names, "target"]))
