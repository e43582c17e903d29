"""Where a fit's time went, and its progress while it runs."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

QUIET_SECONDS = 1.0  # shorter work shows no progress bar


class LevelReport(NamedTuple):
    depth: int
    nodes: int
    rows: int
    seconds: float = math.nan  # an engine grows all the levels in one call


@dataclass
class FitReport:
    """`stages` gives the seconds spent in each of "read", "bin", "grow" and "prune", compilation included."""

    device: str
    kernel: str
    threads: int
    stages: dict[str, float] = field(default_factory=dict)
    levels: list[LevelReport] = field(default_factory=list, repr=False)

    @property
    def seconds(self) -> float:
        return sum(self.stages.values())

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.stages[name] = self.stages.get(name, 0.0) + time.perf_counter() - began


class Progress:
    """A bar on standard error, drawn only if asked for, at a terminal, and once the work has lasted a while."""

    def __init__(self, shown: bool, name: str, unit: str, total: int | None = None) -> None:
        self._bar = None
        if shown and sys.stderr.isatty():
            from tqdm import tqdm

            self._bar = tqdm(desc=name, unit=f" {unit}", total=total, leave=False, delay=QUIET_SECONDS)

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def advance(self, steps: int = 1) -> None:
        if self._bar is not None:
            self._bar.update(steps)

    def note(self, describe: Callable[[], str]) -> None:
        """Show some text beside the bar. It is asked for only if there is a bar."""
        if self._bar is not None:
            self._bar.set_postfix_str(describe(), refresh=False)
