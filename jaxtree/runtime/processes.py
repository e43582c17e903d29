"""The processes of a `jax.distributed` cluster that share a fit. Each must make the same calls in the same order."""

import math
import pickle
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

LENGTH_BYTES = 8
SHORT_BYTES = 1 << 12  # a message that fits takes one collective, and any other two
BLOCK_BYTES = 3 << 22  # of rows that are collected; with their pickle's overhead, still within the next power of two

Value = TypeVar("Value")


class ProcessFailed(RuntimeError):
    """Another process has met an error, or is gone."""


class _Failure(NamedTuple):
    reason: str


@dataclass(frozen=True)
class Processes:
    """Their rows, joined in process order, are the table. One process alone exchanges nothing."""

    index: int = 0
    count: int = 1

    @classmethod
    def of(cls, device: Any) -> "Processes":
        """Those that own a `device` parameter's devices. It need not have been checked."""
        owners = {getattr(one, "process_index", None) for one in device} if isinstance(device, list | tuple) else set()
        if len(owners) < 2 or None in owners:
            return ALONE
        import jax

        if len(owners) < jax.process_count():
            raise ValueError("device must list devices of this process only, or of every process, like jax.devices().")
        return cls(jax.process_index(), len(owners))

    @contextmanager
    def together(self) -> Iterator[None]:
        """An error on one process is raised on all. It takes the place of what the others next wait to gather.

        So the block may call no other collective, and may not be nested.
        """
        try:
            yield
        except Exception as error:
            if self.count > 1 and not isinstance(error, ProcessFailed):
                with suppress(ProcessFailed):
                    self.gather(_Failure(f"{type(error).__name__}: {error}"))
            raise
        self.gather(None)

    def gather(self, value: Value) -> list[Value]:
        """Every process's value."""
        if self.count == 1:
            return [value]
        values = [pickle.loads(message) for message in _exchange(pickle.dumps(value))]
        for index, one in enumerate(values):
            if isinstance(one, _Failure):
                raise ProcessFailed(f"Process {index} failed with {one.reason}")
        return values

    def require_same(self, facts: Mapping[str, Any]) -> None:
        first, *others = self.gather(facts)
        for index, theirs in enumerate(others, 1):
            for name, value in first.items():
                if theirs.get(name) != value:
                    raise ValueError(f"Processes 0 and {index} differ in {name}: {value} and {theirs.get(name)}.")

    def span(self, n_rows: int) -> tuple[slice, int]:
        """Where this process's rows lie among those of all, and how many those are."""
        counts = self.gather(n_rows)
        start = sum(counts[: self.index])
        return slice(start, start + n_rows), sum(counts)

    def join(self, rows: np.ndarray) -> np.ndarray:
        return rows if self.count == 1 else np.concatenate(self.gather(rows))

    def collect(self, rows: np.ndarray) -> np.ndarray:
        """`join` for the first process alone. The others keep no rows, and hold only a block of each at a time."""
        counts = self.gather(len(rows))
        keeps = self.index == 0
        joined = np.empty((sum(counts) if keeps else 0, *rows.shape[1:]), rows.dtype)
        step = max(1, BLOCK_BYTES // max(1, rows.itemsize * math.prod(rows.shape[1:])))
        for done in range(0, max(counts), step):
            blocks = self.gather(rows[done : done + step])
            for start, block in zip(accumulate(counts, initial=done), blocks if keeps else [], strict=False):
                joined[start : start + len(block)] = block
        return joined

    def on_first(self, work: Callable[[], Value]) -> Value:
        """The first process does the work, and all get its result."""
        return self._from(0, work)

    def in_turn(self, step: Callable[[Value], Value], value: Value) -> Value:
        """Each process applies its step to what the last left, so that a sum of floats rounds as it would in one."""
        for index in range(self.count):
            value = self._from(index, partial(step, value))
        return value

    def bincount(self, items: np.ndarray, weights: np.ndarray | None, length: int = 0) -> np.ndarray:
        """`np.bincount` of all the rows, to the last bit."""
        if self.count == 1:
            return np.bincount(items, weights, length)
        amounts = np.ones(len(items)) if weights is None else weights

        def add(sums: np.ndarray) -> np.ndarray:
            return np.bincount(np.append(np.arange(len(sums)), items), np.append(sums, amounts))

        return self.in_turn(add, np.zeros(length))

    def _from(self, index: int, work: Callable[[], Value]) -> Value:
        return cast(Value, self.gather(work() if index == self.index else None)[index])


ALONE = Processes()


def _exchange(message: bytes) -> list[bytes]:
    """Each comes back with padding, which unpickling ignores."""
    framed = len(message).to_bytes(LENGTH_BYTES) + message
    found = _all_gather(framed[:SHORT_BYTES], SHORT_BYTES)
    longest = LENGTH_BYTES + max(int.from_bytes(one[:LENGTH_BYTES]) for one in found)
    if longest > SHORT_BYTES:
        found = _all_gather(framed, 1 << (longest - 1).bit_length())  # few sizes, since each is compiled
    return [one[LENGTH_BYTES:] for one in found]


def _all_gather(message: bytes, size: int) -> list[bytes]:
    import jax
    from jax.experimental import multihost_utils

    from jaxtree.runtime.scopes import exact

    try:
        with exact():
            found = multihost_utils.process_allgather(np.frombuffer(message.ljust(size, b"\0"), np.uint8))
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        raise ProcessFailed(f"The other processes cannot be reached: {error}") from error
    return [row.tobytes() for row in found]
