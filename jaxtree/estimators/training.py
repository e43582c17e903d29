"""A fit in progress, and the seed that it draws from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxtree.data.dataset import BinnedDataset
from jaxtree.data.tables import Table
from jaxtree.grow.grower import LeafPass, grow
from jaxtree.grow.settings import Settings
from jaxtree.kernels.interface import Sample
from jaxtree.runtime.devices import Placement
from jaxtree.runtime.processes import Processes
from jaxtree.runtime.report import FitReport, Progress
from jaxtree.runtime.threads import Workers
from jaxtree.tree import Tree


@dataclass
class Training:
    data: BinnedDataset
    weights: np.ndarray | None  # one for each row of `data`, class weights included; some may be 0
    settings: Settings
    placement: Placement
    workers: Workers
    report: FitReport
    verbose: bool
    table: Table | None = None  # the raw rows of `data`, where a warm start needs them and they are in memory

    def grow(self, samples: Sequence[Sample], passes: Sequence[LeafPass] = ()) -> list[Tree]:
        with self.report.stage("grow"), Progress(self.verbose, "growing", "nodes") as progress:
            return grow(self.data, self.settings, samples, self.placement, self.workers, progress.advance, passes)


def shared_seed(random_state: Any, processes: Processes) -> int:
    """The first process's draw."""
    return processes.gather(draw_seed(random_state))[0]


def draw_seed(random_state: Any) -> int:
    """`None` draws from the operating system, and so leaves NumPy's global generator as it was."""
    if random_state is None:
        return int(np.random.default_rng().integers(2**63))
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    return int(random_state) % 2**63
