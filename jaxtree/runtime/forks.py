"""JAX's threads do not survive a fork, and a child that waits for them waits for ever."""

import os
import sys

_fitted = False  # in this process or an ancestor
_stranded = False


def begin_fit() -> None:
    global _fitted
    if _stranded:
        raise RuntimeError(
            "Cannot fit in a process that was forked after JAX started. Start workers with "
            'multiprocessing.get_context("spawn"), or use joblib. Predicting does work here.'
        )
    _fitted = True


def _after_fork() -> None:
    global _stranded
    # Read directly, since JAX's own function takes a lock that a thread of the parent may have held.
    _stranded = _fitted or bool(getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", None))


def watch() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_after_fork)
