"""One workload's row: each contestant's entry, the figure they come to, and whether that meets the target."""

import traceback
from typing import Any

from bench.figures import FIGURES, SEVERAL_TREES, is_worse, rival
from bench.measures import MEASURES, Bench
from bench.tables import Unavailable
from bench.workloads import Workload


def race(bench: Bench, workload: Workload, with_peers: bool = True) -> dict[str, Any]:
    """A workload that cannot run, or fails, gives a row that says so, and the others go on."""
    keys = "name", "title", "figure", "at_least", "at_most", "note"
    row = {key: getattr(workload, key) for key in keys}
    try:
        return row | _measure(bench, workload, workload.peers if with_peers else [])
    except Unavailable as reason:
        return row | {"skipped": str(reason)}
    except Exception:
        return row | {"error": traceback.format_exc()}


def _measure(bench: Bench, workload: Workload, peers: list[str]) -> dict[str, Any]:
    measure, task = MEASURES[workload.measure], bench.task(workload)
    ours, others, absent = measure(bench, workload, workload.ours), {}, []
    for name in peers:
        try:
            others[name] = measure(bench, workload, name)
        except ModuleNotFoundError:
            absent.append(name)
    if workload.baseline:
        others[workload.baseline.title] = measure(bench, workload.baseline, workload.ours)

    others = {name: entry | {"worse": name in peers and is_worse(entry, ours)} for name, entry in others.items()}
    against = rival(others)
    one_tree = rival({name: entry for name, entry in others.items() if name not in SEVERAL_TREES})
    ours = ours | {"worse": one_tree in peers and is_worse(ours, others[one_tree])}
    row = {"shape": task.table.X.shape, "ours": ours, "others": others, "against": against, "absent": absent}
    if workload.figure == "speedup" and not against:
        return row
    value = FIGURES[workload.figure].compute(ours, others.get(against), task)
    met = _meets(value, workload)
    return row | {"value": value, "met": met and not ours["worse"]}


def _meets(value: float, workload: Workload) -> bool | None:
    if workload.at_least is not None:
        return value >= workload.at_least
    return None if workload.at_most is None else value <= workload.at_most
