"""How the loops are compiled.

Kernels allocate nothing, so they are compiled without reference counting. An argument that is None at a call removes
its branches from that variant.
"""

import contextlib
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import CompileResultCacheImpl, FunctionCache, InTreeCacheLocator

from jaxtree.runtime import cache

_SOURCES = (
    "kernels/numba/*.py",
    "kernels/family.py",
    "kernels/frames.py",
    "kernels/interface.py",
    "grow/draws.py",
    "hashing.py",
    "prune/*.py",
    "split/candidates.py",
    "split/choice.py",
    "split/scores.py",
    "tree.py",
)
_compile: Any = functools.partial(numba.njit, _nrt=False, error_model="numpy", no_cfunc_wrapper=True)


class _Locator(InTreeCacheLocator):
    """Numba would miss an edit to a helper in another file, so all the loops of one source share a folder."""

    def __init__(self, function: Callable[..., Any], source: str) -> None:
        super().__init__(function, source)
        self._cache_path = str(_folder())

    def get_source_stamp(self) -> str:
        return cache.source_digest(*_SOURCES)


class _Cache(FunctionCache):
    """Numba's cache, kept beside the JAX programs. A damaged entry or a full disk only means compiling again."""

    class _impl_class(CompileResultCacheImpl):
        _locator_classes = [_Locator]  # noqa: RUF012

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            # The public method first imports all that Numba can compile, which takes longer than most fits.
            found = self._load_overload(signature, context)
            # Two processes that compile different variants at once can write them to the same file.
            return found if found and found.signature.args == tuple(signature) else None
        except Exception:
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *arguments: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(*arguments)


@functools.cache
def _folder() -> Path | None:
    folder = cache.private_folder()
    return folder and folder / f"loops-{cache.source_digest(*_SOURCES)}"


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, to run without the GIL."""
    compiled = _compile(function, nogil=True)
    if _folder():
        with contextlib.suppress(RuntimeError):  # the folder cannot be written to
            compiled._cache = _Cache(function)
    return compiled


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call, as part of them."""
    return _compile(function, no_cpython_wrapper=True, forceinline=True)


def subroutine(function: Callable[..., Any]) -> Any:
    """Likewise, but kept apart from its callers: its loop has all the registers, and it is optimised only once."""
    return _compile(function, no_cpython_wrapper=True, forceinline=False)
