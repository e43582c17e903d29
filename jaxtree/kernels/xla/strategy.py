"""How the work is cut up on each kind of device. No choice here changes the tree."""

from typing import NamedTuple


class Strategy(NamedTuple):
    one_scatter: bool  # for all the features of a chunk, and not one each
    chunk_rows: int  # entries gathered and accumulated at once
    replica_sums: int  # a smaller histogram is replicated up to this size, so that additions seldom meet
    census_sums: int  # the same for sums by node
    tile_sums: int  # candidates × channels scored at once
    store_bytes: int  # for the histograms that are kept to subtract from
    psum_bytes: int  # several devices add up this much of a level's histograms at once
    small_rows: int = 1 << 14  # a table up to here is padded to shapes that it shares with other tables


CPU = Strategy(
    one_scatter=False,
    chunk_rows=1 << 12,
    replica_sums=0,
    census_sums=1 << 10,
    tile_sums=1 << 18,
    store_bytes=32 << 20,
    psum_bytes=64 << 20,
)
GPU = Strategy(
    one_scatter=True,
    chunk_rows=1 << 20,
    replica_sums=1 << 22,
    census_sums=1 << 18,
    tile_sums=1 << 23,
    store_bytes=256 << 20,
    psum_bytes=256 << 20,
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


def table_size(count: int) -> int:
    """The size class of a table by node or by level. Large ones are padded less, since they go to the host."""
    return size_class(count, 256, 8 if count <= 1 << 14 else 2)
