"""Clocks and a memory gauge."""

import ctypes
import gc
import platform
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import psutil

PATIENCE = 3.0  # seconds: work that has taken this long is not repeated
RUNS = 5
LEAST_SECONDS = 0.2  # brief work is repeated for this long


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    began = time.perf_counter()
    result = work()
    return time.perf_counter() - began, result


def best_of(work: Callable[[], Any], *earlier: tuple[float, Any]) -> tuple[dict[str, Any], Any]:
    """The time of the fastest run, and what that run returned. Runs that were timed `earlier` count too."""
    times, best = [seconds for seconds, _ in earlier], min(earlier, default=None, key=lambda run: run[0])
    while sum(times) < (PATIENCE if len(times) < RUNS else LEAST_SECONDS):
        run = timed(work)
        times.append(run[0])
        best = run if best is None or run[0] < best[0] else best
    return {"seconds": best[0], "slowest_seconds": max(times), "runs": len(times)}, best[1]


class Alarm(KeyboardInterrupt):
    """Stops work just as Ctrl-C does."""


@contextmanager
def alarm(seconds: float) -> Iterator[None]:
    """Raise `Alarm` in the block once it has lasted this long."""

    def ring(*_: object) -> None:
        raise Alarm

    previous = signal.signal(signal.SIGALRM, ring)
    try:
        signal.setitimer(signal.ITIMER_REAL, max(seconds, 1e-6))
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


class PeakMemory:
    """How far the process's resident memory rose inside a `with` block, sampled by a thread."""

    def __enter__(self) -> "PeakMemory":
        gc.collect()
        if platform.libc_ver()[0] == "glibc":
            # Otherwise the work would reuse freed memory that is still resident, and seem to need none.
            ctypes.CDLL(None).malloc_trim(0)
        self._process, self._done = psutil.Process(), threading.Event()
        self._before, self.bytes = self._process.memory_info().rss, 0
        self._thread = threading.Thread(target=self._watch)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._sample()
        self._done.set()
        self._thread.join()

    def _watch(self) -> None:
        began = time.perf_counter()
        # Long work is run only once, so samples thin out until they cost it nothing.
        while not self._done.wait(min(0.02, 0.001 + (time.perf_counter() - began) / 100)):
            self._sample()

    def _sample(self) -> None:
        self.bytes = max(self.bytes, self._process.memory_info().rss - self._before)
