"""A run's JSON file: the machine, the versions, and the rows so far."""

import json
import platform
import subprocess
import sys
import time
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import joblib
import llvmlite.binding
import psutil

from jaxtree.store.atomic import atomic_write

FOLDER = Path(__file__).parent / "results"
PEERS = ("scikit-learn", "hessboost", "lightgbm", "shap", "xgboost", "xgboost-cpu", "ydf")
PACKAGES = ("jaxtree", "jax", "numba", "numpy", "pandas", *PEERS)


class Results:
    """Rewritten after each row, so that a run cut short keeps what it measured."""

    def __init__(self, path: Path | None, kind: str, **settings: Any) -> None:
        self.path = path or FOLDER / time.strftime(f"{kind}-%Y%m%d-%H%M%S.json")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.rows: list[dict[str, Any]] = []
        self._head = {"date": time.strftime("%Y-%m-%d"), "settings": settings}
        self._head |= {"hardware": hardware(), "versions": versions()}

    def add(self, row: dict[str, Any]) -> None:
        self.rows.append(row)
        with atomic_write(self.path) as file:
            file.write(json.dumps(self._head | {"rows": self.rows}, indent=1).encode())


def hardware() -> dict[str, Any]:
    return {
        "cpu": _cpu_name(),
        "cores": joblib.cpu_count(),
        "memory_gib": round(psutil.virtual_memory().total / 2**30),
        "system": f"{platform.system()} {platform.machine()}",
    }


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    with suppress(OSError, subprocess.CalledProcessError):
        command = ["git", "describe", "--always", "--dirty"]
        described = subprocess.check_output(command, cwd=FOLDER.parent, stderr=subprocess.DEVNULL, text=True)
        found["commit"] = described.strip()
    return found


def _cpu_name() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines() if sys.platform == "linux" else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, llvmlite.binding.get_host_cpu_name())
