"""Names for code and settings that mean the same in every process, to key compiled code on.

Code is named by the source of its module and of all the modules of this package that it imports, directly or not. So
an edit outdates just what it can affect.
"""

import dataclasses
import enum
import hashlib
import re
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

PACKAGE = Path(__file__).parents[1]

# Parsing the modules would take longer than a small fit. The linter keeps every import absolute and on its own line.
_IMPORT = re.compile(rb"(?:from (jaxtree[\w.]*) import (\([^)]*\)|.*)|import (jaxtree[\w.]*))")
_PLAIN = (type(None), bool, int, float, str, bytes)
_LIBRARIES = ("builtins", "numpy", "jax")  # whose classes and functions are settled by their release


class Foreign(Exception):
    """A value holds something of the user's, such as a function, which may be another thing in another process."""


class _Module(NamedTuple):
    digest: bytes
    imports: frozenset[str]


def fingerprint(value: Any) -> Any:
    """Plain data whose `repr` stands for the value. Raises `Foreign` if there can be none.

    A value may be plain data, a dtype, a class or function from the top level of a module of this package, or a
    tuple or dataclass of those. An object that has a `cache_name` is known by that, or is foreign if it is None.
    """
    if type(value) in _PLAIN:
        return value
    if isinstance(value, np.dtype | np.generic):
        return repr(value)
    if hasattr(value, "__qualname__"):
        return _definition(value)
    return _definition(type(value)), _contents(value)


@cache
def source_digest(module: str) -> str:
    """Ask while the module is being imported, so that a later edit to its file is not taken for the running code."""
    reached = {module}
    waiting = [module]
    while waiting:
        fresh = _read(waiting.pop()).imports - reached
        reached |= fresh
        waiting += fresh
    return hashlib.sha256(b"".join(_read(name).digest for name in sorted(reached))).hexdigest()


def is_ours(module: str) -> bool:
    """Whether this is a module of the package, with its source at hand."""
    return module.partition(".")[0] == PACKAGE.name and _path(module) is not None


def _contents(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return [fingerprint(item) for item in value]
    if isinstance(value, frozenset):
        return sorted(repr(fingerprint(item)) for item in value)
    if isinstance(value, enum.Enum):
        return value.name
    if getattr(value, "cache_name", None):
        return value.cache_name
    if dataclasses.is_dataclass(value):
        return [fingerprint(getattr(value, field.name)) for field in dataclasses.fields(value)]
    raise Foreign(value)


def _definition(code: Any) -> tuple[str, ...]:
    module = getattr(code, "__module__", None) or ""
    name = code.__qualname__
    # A closure or a user's wrapper may bear the same name, so look it up. A decorator of ours may have taken its place.
    named = getattr(sys.modules.get(module), name, None)
    if code is type(None) or code is named or code is getattr(named, "__wrapped__", None):
        if is_ours(module):
            return module, name, source_digest(module)
        if module.partition(".")[0] in _LIBRARIES:
            return module, name
    raise Foreign(code)


@cache
def _path(module: str) -> Path | None:
    stem = PACKAGE.joinpath(*module.split(".")[1:])
    return next((path for path in (stem / "__init__.py", stem.with_suffix(".py")) if path.is_file()), None)


@cache
def _read(module: str) -> _Module:
    path = _path(module)
    source = path.read_bytes() if path else b""
    return _Module(hashlib.sha256(source).digest(), frozenset(_imports(source)))


def _imports(source: bytes) -> Iterator[str]:
    """Those inside functions count too."""
    for origin, names, whole in _IMPORT.findall(source):
        module = (origin or whole).decode()
        if whole or _path(module) != PACKAGE.joinpath(*module.split(".")[1:], "__init__.py"):
            yield module
            continue
        # From a package, a name is either one of its modules or defined in its __init__.py.
        for name in re.findall(r"\w+", names.decode()):
            yield f"{module}.{name}" if _path(f"{module}.{name}") else module
