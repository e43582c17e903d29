"""How the work is cut up on each kind of device. No choice here changes the tree."""

from typing import NamedTuple


class Strategy(NamedTuple):
    one_scatter: bool  # for all the features of a chunk, and not one each
    chunk_rows: int  # entries gathered and accumulated at once
    replicas: int  # the most copies of a small histogram that entries take turns among, so that additions seldom meet
    batch_nodes: int  # measured and searched at once
    tile_sums: int  # candidates × channels scored at once
    store_bytes: int  # for the histograms that are kept to subtract from
    call_cells: int  # rows × features × levels that one call grows, before Ctrl-C is heeded
    small_rows: int = 1 << 13  # a table up to here is padded to shapes that it shares with other tables


CPU = Strategy(
    one_scatter=False,
    chunk_rows=1 << 13,
    replicas=1,
    batch_nodes=1 << 9,
    tile_sums=1 << 17,
    store_bytes=16 << 20,
    call_cells=1 << 28,
)
GPU = Strategy(
    one_scatter=True,
    chunk_rows=1 << 19,
    replicas=64,
    batch_nodes=1 << 14,
    tile_sums=1 << 22,
    store_bytes=128 << 20,
    call_cells=1 << 34,
)

# By platform. To run another strategy, as tests and benchmarks do, patch this table.
STRATEGIES = {"cpu": CPU, "gpu": GPU}


def strategy_for(platform: str) -> Strategy:
    return STRATEGIES.get(platform, STRATEGIES["gpu"])


def size_class(count: int, least: int, growth: int = 4) -> int:
    """Every new shape is a new program to compile, so counts are padded to the next of a few."""
    while least < count:
        least *= growth
    return least
