"""How the loops are compiled.

Kernels allocate nothing, so they are compiled without reference counting. An argument that is None at a call removes
its branches from that variant.
"""

import contextlib
import hashlib
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

from jaxtree.runtime import cache
from jaxtree.runtime.fingerprints import Foreign, fingerprint, is_ours, source_digest

_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


class _Cache:
    """Takes the place of Numba's cache, which misses an edit to a helper in another file and runs damaged entries.

    Numba has no public interface for this. If a private name moves, the kernel is compiled in each process.
    """

    cache_path = None  # read by a kernel's `stats`

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._source = source_digest(function.__module__)

    def load_overload(self, signature: Any, context: Any) -> Any:
        with contextlib.suppress(Exception):
            path = self._entry(signature, context.codegen())
            if path and (content := cache.read(path)):
                found = numba.core.compiler.CompileResult._rebuild(context, *pickle.loads(content))
                # Named tuples of two modules can have one name, and so one entry.
                if found.signature.args == _arguments(signature):
                    return found
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(Exception):
            path = self._entry(signature, compiled.codegen)
            if path and not compiled.library.has_dynamic_globals:  # addresses, which hold in this process only
                cache.write(path, numba.core.serialize.dumps(compiled._reduce()))

    def _entry(self, signature: Any, codegen: Any) -> Path | None:
        function = self._function
        facts = (
            self._source,
            function.__module__,
            function.__qualname__,
            _captured(function),
            [str(argument) for argument in _arguments(signature)],
            codegen.magic_tuple(),  # the processor
            sys.implementation.cache_tag,
            numba.__version__,
            numba.config.BOUNDSCHECK,  # type: ignore[attr-defined]
        )
        return cache.entry(f"loop-{function.__name__}", facts)


def _arguments(signature: Any) -> tuple[Any, ...]:
    """Numba hands on a signature as it was given: the types of the arguments alone, or those and the result's."""
    return tuple(getattr(signature, "args", signature))


def _captured(function: Callable[..., Any]) -> Any:
    """What tells apart the closures that one definition makes."""
    values = [cell.cell_contents for cell in function.__closure__ or ()]
    return fingerprint([getattr(value, "py_func", value) for value in values])


def _compile(function: Callable[..., Any], **options: Any) -> Any:
    if function.__closure__:
        with contextlib.suppress(Foreign):  # which is never cached
            # Code from the cache is linked by name, so each closure needs its own.
            function.__qualname__ += "_" + hashlib.sha256(repr(_captured(function)).encode()).hexdigest()[:12]
    return numba.njit(function, **_OPTIONS | options)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, to run without the GIL."""
    compiled = _compile(function, nogil=True)
    if is_ours(function.__module__):
        compiled._cache = _Cache(function)
    return compiled


def addressable(function: Callable[..., Any]) -> Callable[[Any], int]:
    """For a function that compiled code calls by its address: what gives that address for a signature."""
    compiled = _compile(function, no_cpython_wrapper=True, no_cfunc_wrapper=False)
    if is_ours(function.__module__):
        compiled._cache = _Cache(function)

    def address(signature: Any) -> int:
        compiled.compile(signature)
        return numba.types.CompileResultWAP(compiled.overloads[signature.args]).__wrapper_address__()

    return address


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call, as part of them."""
    return _compile(function, no_cpython_wrapper=True, forceinline=True)


def subroutine(function: Callable[..., Any]) -> Any:
    """Likewise, but kept apart from its callers: its loop has all the registers, and it is optimised only once."""
    return _compile(function, no_cpython_wrapper=True, forceinline=False)
