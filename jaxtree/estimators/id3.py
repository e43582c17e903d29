"""ID3: a branch for each level, by information gain."""

from typing import Any, ClassVar

from jaxtree import parameters
from jaxtree.data.dataset import BinnedDataset
from jaxtree.estimators.single import SingleClassifier
from jaxtree.grow.settings import Settings
from jaxtree.split.criteria import ENTROPY


class ID3Classifier(SingleClassifier):
    """Splits on the largest information gain or gain ratio, until that is zero or below `min_gain` (in bits).

    A nominal column gets a branch for each level present, and a numeric one is cut at its threshold of largest gain.
    """

    _allowed: ClassVar = parameters.ALLOWED | {"criterion": (parameters.one_of("gain", "gain_ratio"),)}

    def __init__(
        self,
        *,
        criterion: str = "gain",
        min_gain: float = 0.0,
        max_depth: int | None = None,
        min_weight_fraction_leaf: float = 0.0,
        ccp_alpha: float | str = 0.0,
        class_weight: dict[Any, float] | str | None = None,
        max_bins: int | str | None = "auto",
        categorical_features: Any = "from_dtype",
        device: Any = "auto",
        kernel: str = "auto",
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        parameters.store(self, locals())

    def _settings(self, data: BinnedDataset) -> Settings:
        return Settings(
            ENTROPY,
            "multiway",
            self.criterion,
            self.max_depth,
            min_weight_fraction_leaf=self.min_weight_fraction_leaf,
            min_gain=self.min_gain,
        )
