"""The table of gains that textbooks work by hand."""

from typing import Any

import numpy as np
import pandas as pd

from jaxtree import parameters
from jaxtree.estimators.cart import CLASS_CRITERIA
from jaxtree.grow.root import search_root
from jaxtree.intake.binning import Intake
from jaxtree.split.criteria import CRITERIA, Criterion


def split_scores(
    X: Any,
    y: Any,
    criterion: str | Criterion = "entropy",
    categorical_split: str = "subset",
    *,
    sample_weight: Any = None,
    max_bins: int | str | None = "auto",
    categorical_features: Any = "from_dtype",
) -> pd.DataFrame:
    """Each feature's best split of the whole table, by `gain`.

    `conditional_entropy` is the impurity that the split leaves, in the criterion's own measure, and `gain_ratio` the
    gain over the entropy of the branches' sizes. `threshold` is NaN for a nominal feature, or one that cannot split.
    """
    parameters.check(locals(), parameters.ALLOWED | {"criterion": CLASS_CRITERIA})
    chosen = CRITERIA[criterion] if isinstance(criterion, str) else criterion
    intake = Intake(X, y, sample_weight, "cpu", "auto", None)
    with intake.workers:
        data = intake.bin(max_bins, categorical_features)
        if data.target.n_outputs > 1:
            raise ValueError(f"split_scores takes one target, but y has {data.target.n_outputs} columns.")
        root = search_root(data, chosen, categorical_split, intake.workers)
    offsets = np.array([column.offset for column in data.schema.columns], float)
    columns = {
        "gain": root.gain,
        "gain_ratio": root.gain / np.where(root.information > 0, root.information, 1),
        "conditional_entropy": (root.impurity - root.gain).clip(0),
        "threshold": np.where(data.schema.is_nominal, np.nan, offsets + root.threshold),
    }
    return pd.DataFrame(columns, pd.Index(data.schema.names, name="feature"))
