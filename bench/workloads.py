"""The rows of the benchmark, as configs/bench.toml lists them."""

import tomllib
from dataclasses import dataclass, field, fields
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from bench.tables import Spec

CONFIG = Path(__file__).parents[1] / "configs" / "bench.toml"
NOT_INHERITED = {"title", "at_least", "at_most", "headline"}


@dataclass(frozen=True)
class Workload:
    name: str
    title: str
    table: Spec
    estimator: str
    params: dict[str, Any] = field(default_factory=dict)
    measure: str = "fit"  # see measures.py
    figure: str = "speedup"  # see figures.py
    ours: str = "jaxtree"
    peers: list[str] = field(default_factory=list)
    baseline: "Workload | None" = None  # jaxtree on a variant of this workload, in place of peers
    at_least: float | None = None
    at_most: float | None = None
    note: str = ""  # about the peers, and inherited with them
    headline: bool = False  # shown in the manual's short table and its chart


def load_workloads(patterns: tuple[str, ...] = (), path: Path = CONFIG) -> list[Workload]:
    """The workloads whose names match any of these shell patterns, or all of them, in the file's order."""
    rows: dict[str, dict[str, Any]] = {}
    for name, row in tomllib.loads(path.read_text("utf-8")).items():
        model = rows[row.pop("like")] if "like" in row else {}
        dropped = NOT_INHERITED | {"note"} if "peers" in row else NOT_INHERITED
        rows[name] = {key: value for key, value in model.items() if key not in dropped} | row
    for pattern in patterns:
        if not any(fnmatch(name, pattern) for name in rows):
            raise ValueError(f"No workload is named {pattern}. There are: {', '.join(rows)}.")
    return [_build(name, row) for name, row in rows.items() if any(fnmatch(name, one) for one in patterns or "*")]


def _build(name: str, row: dict[str, Any]) -> Workload:
    rest = {key: value for key, value in row.items() if key != "baseline"}
    baseline = _build(name, rest | row["baseline"]) if "baseline" in row else None
    rest["params"] = {key: None if value == "none" else value for key, value in rest.get("params", {}).items()}
    rest["ignore"] = tuple(rest.get("ignore", ()))
    table = Spec(**{one.name: rest.pop(one.name) for one in fields(Spec) if one.name in rest})
    rest.setdefault("estimator", "DecisionTreeClassifier" if table.classes else "DecisionTreeRegressor")
    return Workload(name, table=table, baseline=baseline, **rest)
