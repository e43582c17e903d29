"""The one figure that a row of entries comes to, which is held against its target."""

from collections.abc import Callable
from typing import Any, NamedTuple

from bench.tables import Unavailable
from bench.tasks import Task

SCORE_MARGIN = 0.01
LOSS_MARGIN = 0.01
CELL_BYTES = 3.5  # bins take up to 3: one by row, one by column, and one for the step
ROW_BYTES = 32
HISTOGRAM_BYTES = 512e6
SEVERAL_TREES = {"lightgbm-each-class"}  # raced for time, but no one tree is held to its score

Entry = dict[str, Any]


class Figure(NamedTuple):
    format: str
    compute: Callable[[Entry, Entry, Task], float]  # from jaxtree's entry and its rival's


def is_worse(entry: Entry, other: Entry) -> bool:
    """Whether it scores lower by more than a margin plus two standard errors. Boosters go by their losses."""
    if "loss" in entry:
        return entry["loss"] > (1 + LOSS_MARGIN) * other["loss"]
    return "score" in entry and entry["score"] < other["score"] - SCORE_MARGIN - 2 * other["score_error"]


def rival(peers: dict[str, Entry]) -> str | None:
    """The fastest of the peers that reach jaxtree's score, or of all if none does."""
    return min(peers, key=lambda name: (peers[name]["worse"], peers[name]["seconds"]), default=None)


def speedup(ours: Entry, other: Entry, _: Task) -> float:
    return other["seconds"] / ours["seconds"]


def memory_growth(ours: Entry, baseline: Entry, _: Task) -> float:
    return ours["peak_bytes"] / max(baseline["peak_bytes"], 1)


def memory_share(ours: Entry, _: Entry, task: Task) -> float:
    """Peak memory as a share of the promised bound."""
    rows, features = task.table.X.shape
    bound = CELL_BYTES * rows * features + ROW_BYTES * rows + HISTOGRAM_BYTES + ours["tree_bytes"]
    return ours["peak_bytes"] / bound


def serial_share(ours: Entry, one_thread: Entry, task: Task) -> float:
    """Amdahl's law solved for the share of the work that did not spread over the threads."""
    if task.threads == 1:
        raise Unavailable("needs two threads or more")
    return (task.threads * ours["seconds"] / one_thread["seconds"] - 1) / (task.threads - 1)


FIGURES = {
    "speedup": Figure("{:.3g}x", speedup),  # to a peer; "gain" is to a baseline
    "cost": Figure("{:.3g}x the time", lambda ours, baseline, _: ours["seconds"] / baseline["seconds"]),
    "seconds": Figure("{:.3g} s", lambda ours, *_: ours["seconds"]),
    "programs": Figure("{:.0f} programs", lambda ours, *_: ours["programs"]),
    "new_programs": Figure("{:.0f} programs", lambda ours, *_: ours["new_programs"]),
    "gain": Figure("{:.3g}x the speed", speedup),
    "memory_growth": Figure("{:.3g}x the memory", memory_growth),
    "memory_share": Figure("{:.0%} of the bound", memory_share),
    "serial_share": Figure("{:.0%} serial", serial_share),
}
