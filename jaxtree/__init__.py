"""Decision trees, forests and gradient boosting for large tables, with JAX and Numba."""

import gc
from typing import Any

import lazy_loader

from jaxtree.runtime import forks

forks.watch()

# The names are listed in __init__.pyi and imported on first use, so that `jaxtree --help` never waits for JAX.
_import, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    """A fifth of the time to import JAX and scikit-learn would go to searching their objects for garbage."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        return _import(name)
    finally:
        if collecting:
            gc.enable()
