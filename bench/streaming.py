"""The peak memory of training from a Parquet file that is never held whole."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import numpy as np
import pyarrow as pa
from pyarrow import parquet

FEATURES = 28
VALUES = 1_000  # in a column: too many for lossless bins, and few enough for Parquet to store in 10 bits
GROUP_ROWS = 1 << 20
DEPTH = 12

LIBRARY = f"""
import sys, jaxtree
data = jaxtree.bin_dataset(sys.argv[1], "y")
assert not data.bins.lossless.any()
model = jaxtree.DecisionTreeClassifier(max_depth={DEPTH}).fit(data)
print(data, model.get_n_leaves(), "leaves, depth", model.get_depth())
"""


def write_table(path: Path, n_rows: int) -> None:
    """float32 features, and an int64 label that is a noisy function of five of them."""
    rng = np.random.default_rng(0)
    values = rng.standard_normal(VALUES, np.float32)
    schema = pa.schema([*((f"x{feature}", pa.float32()) for feature in range(FEATURES)), ("y", pa.int64())])
    with parquet.ParquetWriter(path, schema, compression="none") as writer:
        for start in range(0, n_rows, GROUP_ROWS):
            size = min(GROUP_ROWS, n_rows - start)
            x = [values.take(rng.integers(VALUES, size=size, dtype=np.uint16)) for _ in range(FEATURES)]
            y = x[0] * x[1] + x[2] + np.sin(3 * x[3]) + x[4] / 2 + rng.standard_normal(size, np.float32) > 0
            writer.write_table(pa.table([*x, y.astype(np.int64)], schema=schema))


def peak_bytes(arguments: list[str]) -> int:
    """The most resident memory that a new Python process ever had, as the operating system counted it."""
    process = subprocess.Popen([sys.executable, *arguments])
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise click.ClickException(f"The run ended with status {process.returncode}.")
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--rows", default=100_000_000, type=click.IntRange(10_000), show_default=True)
@click.option("--limit", default=10.0, show_default=True, help="The most memory that passes, in GB of 10^9 bytes.")
def streaming(folder: Path, rows: int, limit: float) -> None:
    """Write a table into FOLDER, at 36 bytes a row, train on all its rows in two ways, and delete it."""
    peaks = []
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        path = Path(scratch, "table.parquet")
        write_table(path, rows)
        flags = f"--target y --max-depth {DEPTH} --ccp-alpha 0 --test-size 0".split()
        runs = {
            "bin_dataset": ["-c", LIBRARY, str(path)],
            "jaxtree train": ["-m", "jaxtree", "train", str(path), *flags],
        }
        for name, arguments in runs.items():
            began = time.perf_counter()
            peaks.append(peak_bytes(arguments) / 1e9)
            click.echo(f"{name}: {rows:,} rows, peak {peaks[-1]:.2f} GB, {time.perf_counter() - began:.0f} s")
    if max(peaks) > limit:
        raise click.ClickException(f"The peak is above {limit:g} GB.")


if __name__ == "__main__":
    streaming()
