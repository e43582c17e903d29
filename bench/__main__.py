"""The benchmark's command line."""

import json
import sys
from pathlib import Path

import click
import joblib

from bench.compare import compare
from bench.measures import Bench
from bench.pages import DOCS, publish, write_apart
from bench.race import race
from bench.report import as_line, as_text
from bench.results import Results
from bench.scores import scores
from bench.streaming import streaming
from bench.workloads import load_workloads
from jaxtree.runtime.devices import first_gpu, local_devices

FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
SCALE = click.FloatRange(0, min_open=True)
seed_option = click.option("--seed", default=0, help="Draws fresh tables and held-out rows.")
scale_option = click.option("--scale", default=1.0, type=SCALE, help="Multiplies rows.")
output_option = click.option("-o", "--output", type=FILE, help="The JSON file; by default a new one in bench/results.")


@click.command(epilog="Also: python -m bench report | compare | gpu | kernels | scores | streaming. Each takes --help.")
@click.argument("names", nargs=-1)
@click.option("--data", type=FOLDER, help="The real tables' folder.")
@click.option("--peers/--no-peers", default=True, help="With --no-peers, run only jaxtree's side.")
@click.option("--threads", default=joblib.cpu_count, type=click.IntRange(1), help="For everyone; by default all cores.")
@click.option("--list", "listing", is_flag=True, help="Name the workloads, and run none.")
@seed_option
@scale_option
@output_option
def main(names, data, peers, threads, listing, seed, scale, output):
    """Race jaxtree against its peers on the workloads of configs/bench.toml. NAMES may be patterns, as 'tall-*'."""
    try:
        workloads = load_workloads(names)
    except ValueError as error:
        raise click.UsageError(str(error)) from error
    if listing:
        click.echo("\n".join(f"{workload.name:<24}{workload.title}" for workload in workloads))
        return
    bench, results = Bench(seed, scale, threads, data), Results(output, "race", threads=threads, seed=seed, scale=scale)
    for workload in workloads:
        results.add(race(bench, workload, peers))
        click.echo(as_text(results.rows[-1]))
    verdicts = [row.get("met") for row in results.rows]
    click.echo(f"\nTargets: {verdicts.count(True)} met, {verdicts.count(False)} missed. Wrote {results.path}")
    if failed := [row["name"] for row in results.rows if "error" in row]:
        raise click.ClickException(f"These workloads failed: {', '.join(failed)}")


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--docs", default=DOCS, type=FOLDER, help="The folder of the two pages; by default the clone's docs.")
@click.option("-o", "--output", type=FILE, help="A Markdown file to write, in place of the manual's pages.")
@click.option("--chart", type=FILE, help="Likewise the chart; by default a PNG beside the Markdown file.")
def report(files, docs, output, chart):
    """Put a race's tables and chart into the manual. The rows of later FILES replace those of the same name."""
    runs = [json.loads(file.read_text("utf-8")) for file in files]
    if any((run["hardware"], run["settings"]) != (runs[0]["hardware"], runs[0]["settings"]) for run in runs):
        raise click.UsageError("These runs differ in their hardware or settings, so they cannot share a table.")
    run = runs[-1] | {"rows": list({row["name"]: row for run in runs for row in run["rows"]}.values())}
    try:
        if output or chart:
            output = output or files[0].with_suffix(".md")
            written = write_apart(run, output, chart or output.with_suffix(".png"))
        else:
            written = publish(run, docs)
    except (FileNotFoundError, ValueError) as error:
        raise click.ClickException(str(error)) from error
    click.echo(f"Wrote {', '.join(map(str, written))}")


@click.command()
@click.option("--scale", type=SCALE, help="Multiplies rows; by default 1 with a GPU and 0.002 without.")
@seed_option
@output_option
def gpu(scale, seed, output):
    """Race XGBoost on a GPU, and sweep the kernel's constants, within 9 minutes. `compare` checks the models."""
    from bench.gpu import has_xgboost_for, measure_devices

    try:
        device = first_gpu()
    except ValueError as reason:
        device = local_devices("cpu")[0]
        click.echo(f"{reason}\nWith no GPU, every figure below is the CPU's.")
    if not has_xgboost_for(device):
        click.echo("No XGBoost that runs on this device is installed, so jaxtree is timed alone.")
    scale = scale or (1.0 if device.platform == "gpu" else 0.002)
    results = Results(output, "gpu", device=device.device_kind, seed=seed, scale=scale)
    _record(measure_devices(device, seed, scale), results)
    if failed := [row["step"] for row in results.rows if "error" in row]:
        raise click.ClickException(f"These steps failed: {', '.join(failed)}")


@click.command()
@scale_option
@seed_option
@output_option
def kernels(scale, seed, output):
    """Compare ways of accumulating histograms on JAX's default device, and plot them."""
    from bench.kernels import compare_kernels, draw_kernels

    results = Results(output, "kernels", seed=seed, scale=scale)
    _record(compare_kernels(seed, scale), results)
    draw_kernels(results.rows, results.path.with_suffix(".png"))
    click.echo(f"Wrote {results.path.with_suffix('.png')}")
    if wrong := {row["method"] for row in results.rows if not row["agrees"]}:
        raise click.ClickException(f"These gave wrong sums: {', '.join(wrong)}")


def _record(rows, results):
    for row in rows:
        results.add(row)
        click.echo(as_line(row))
    click.echo(f"Wrote {results.path}")


COMMANDS = {
    "report": report,
    "compare": compare,
    "gpu": gpu,
    "kernels": kernels,
    "scores": scores,
    "streaming": streaming,
}

if __name__ == "__main__":
    if sys.argv[1:] and sys.argv[1] in COMMANDS:
        COMMANDS[sys.argv[1]](sys.argv[2:], f"python -m bench {sys.argv[1]}")
    else:
        main()
