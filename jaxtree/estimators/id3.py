"""ID3: a branch for each category, by information gain."""

from typing import Any, ClassVar

from jaxtree import parameters
from jaxtree.data.dataset import BinnedDataset
from jaxtree.estimators.single import SingleClassifier
from jaxtree.grow.settings import Settings
from jaxtree.split.criteria import ENTROPY
from jaxtree.split.policy import Choice, Limits, Policy, at_most


class ID3Classifier(SingleClassifier):
    """Splits on the largest information gain or gain ratio, until that is zero or below `min_gain` (in bits).

    A nominal column gets a branch for each category present, and a numeric one is cut at its threshold of largest gain.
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
        limits = Limits(
            max_depth=at_most(self.max_depth),
            min_share_leaf=float(self.min_weight_fraction_leaf),
            min_gain=float(self.min_gain),
        )
        return Settings(ENTROPY, Policy(limits, Choice[self.criterion.upper()], "multiway"))
