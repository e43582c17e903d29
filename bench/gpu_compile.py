"""Compile the xla kernel's programs for an H100 on a machine without one, and check what XLA made of them.

Real fits run on the CPU with the GPU's strategy. Every program that they call is then compiled again, with the same
shapes, for the card that h100.txtpb describes. Run it with `make gpu-compile`; it takes some minutes.
"""

import os
import re
import tempfile
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import click
import jax
import numpy as np
from jax.experimental import topologies

import jaxtree
from bench.algorithms import ALGORITHMS
from bench.tables import Spec, Table, make_table
from jaxtree.kernels.xla import engine
from jaxtree.kernels.xla.strategy import GPU, STRATEGIES
from jaxtree.runtime import devices
from jaxtree.runtime.programs import Program
from jaxtree.runtime.scopes import exact

BUDGET = 512 << 20  # bytes, for a program's temporary memory and the kept histograms together
ACCUMULATORS = {"advance"}
NATIVE_ADD = re.compile(r"\b(?:atom|red)(?:\.\w+)*\.add\.[us](?:32|64)\b")
SWAP_LOOP = re.compile(r"\batom(?:\.\w+)*\.cas\b")


class Call(NamedTuple):
    program: Program
    setting: Any
    shapes: tuple[Any, ...]
    structure: Any


class Findings(NamedTuple):
    name: str
    temporary: int  # bytes
    native_adds: int
    swap_loops: int

    def faults(self) -> list[str]:
        checks = {
            "has no native atomic add": self.name in ACCUMULATORS and not self.native_adds,
            "has a compare-and-swap loop": self.swap_loops,
            "needs more memory than the budget": self.temporary + GPU.store_bytes > BUDGET,
        }
        return [f"{self.name} {fault}" for fault, found in checks.items() if found]


def record(model: Any, table: Table) -> tuple[list[Call], int]:
    """The distinct programs that bin, grow and predict, and how often the host waits for the device in growing."""
    calls, run = {}, Program.__call__

    def recording(program: Program, setting: Any, *arguments: Any, **options: Any) -> Any:
        arrays, structure = jax.tree.flatten(arguments)
        shapes = tuple(jax.ShapeDtypeStruct(one.shape, one.dtype) if hasattr(one, "dtype") else one for one in arrays)
        calls[Call(program, setting, shapes, structure)] = None
        return run(program, setting, *arguments, **options)

    as_a_gpu = mock.patch.object(devices, "HOST_PLATFORMS", ())
    with as_a_gpu, mock.patch.dict(STRATEGIES, cpu=GPU), mock.patch.object(Program, "__call__", recording):
        X = jax.device_put(table.X) if isinstance(table.X, np.ndarray) else table.X
        binned = jaxtree.bin_dataset(X, table.y, table.weights, device="cpu", kernel="xla")
        with mock.patch.object(engine, "wait", side_effect=engine.wait) as fetch:
            model.fit(binned)
        model.predict(X)
    return list(calls), fetch.call_count


def h100() -> jax.Device:
    description = Path(__file__).with_name("h100.txtpb").read_text("utf-8")
    try:
        topology = topologies.get_topology_desc(platform="cuda", target_config=description, topology="1x1x1")
    except (NotImplementedError, RuntimeError) as error:
        raise click.ClickException(
            f"JAX has no CUDA compiler here; `make gpu-compile` installs one: {error}"
        ) from error
    return topology.devices[0]


def inspect(call: Call, card: jax.Device) -> Findings:
    with exact(), tempfile.TemporaryDirectory() as folder:
        lowered = call.program.lower(call.setting, *jax.tree.unflatten(call.structure, call.shapes), on=card)
        memory = lowered.compile({"xla_dump_to": folder, "xla_dump_emitter_re": "ptx|llvm"}).memory_analysis()
        ptx = "".join(path.read_text("utf-8") for path in Path(folder).glob("*.ptx"))
    counts = (len(pattern.findall(ptx)) for pattern in (NATIVE_ADD, SWAP_LOOP))
    return Findings(call.program.function.__name__, memory.temp_size_in_bytes, *counts)


def summary(findings: list[Findings]) -> str:
    lines = [f"  {'program':<16}{'shapes':>8}{'most temporary MB':>20}{'native adds':>14}{'swap loops':>13}"]
    for name in dict.fromkeys(one.name for one in findings):
        _, temporary, adds, loops = zip(*(one for one in findings if one.name == name), strict=True)
        lines.append(f"  {name:<16}{len(adds):>8}{max(temporary) / 2**20:>20.1f}{sum(adds):>14}{sum(loops):>13}")
    return "\n".join(lines)


@click.command(help=__doc__)
@click.option("--rows", default=10_000_000, type=click.IntRange(100), show_default=True)
@click.option("--features", default=28, type=click.IntRange(3), show_default=True)
@click.option("--depth", "depths", default=[8, 20], type=click.IntRange(1), multiple=True, show_default=True)
@click.option("--regression", is_flag=True, help="Sums of 64 bits, in place of counts of two classes.")
@click.option("--algorithms", is_flag=True, help="Also every algorithm, on a small table of mixed columns.")
def main(rows: int, features: int, depths: list[int], regression: bool, algorithms: bool) -> None:
    # While it dumps, the compiler takes stack traces, and naming their functions would take most of the time.
    os.environ.setdefault("LLVM_DISABLE_SYMBOLIZATION", "1")
    card = h100()
    compiled = dict[Call, Findings]()
    tall = Spec(rows, features, classes=0 if regression else 2)
    estimator = "DecisionTreeRegressor" if regression else "DecisionTreeClassifier"
    fits = {f"{rows:,} × {features}, depth {depth}": (tall, estimator, {"max_depth": depth}) for depth in depths}
    for name, (spec, estimator, params) in (fits | (ALGORITHMS if algorithms else {})).items():
        model = getattr(jaxtree, estimator)(**{"max_depth": 4} | params, device="cpu", kernel="xla")
        calls, waits = record(model, make_table(spec, seed=0))
        compiled |= {call: inspect(call, card) for call in calls if call not in compiled}
        click.echo(f"{name}: {waits} waits for the device\n{summary([compiled[call] for call in calls])}")
    if faults := sorted({fault for findings in compiled.values() for fault in findings.faults()}):
        raise click.ClickException("; ".join(faults))
    click.echo(f"Every sum uses native atomics, and every program fits {BUDGET >> 20} MB with the kept histograms.")


if __name__ == "__main__":
    main()
