"""The commands and their flags. Each imports its work when it runs."""

import gc
import io
import json
import sys
import warnings
from pathlib import Path
from typing import Any

import click

import jaxtree
from jaxtree.cli.config import load_config
from jaxtree.cli.flags import (
    EXISTING_FILE,
    NEW_FILE,
    PARAMETERS,
    class_weights,
    directions,
    literal,
    parameter_flags,
    reading_flags,
    threshold_flag,
    tree_flag,
)

ALGORITHMS = "cart", "id3", "c45", "forest", "extra-tree", "extra-trees", "boost"


class Commands(click.Group):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """As a process. Imports make many objects and little garbage, so searching them for it is time lost."""
        gc.set_threshold(500_000)
        try:
            return super().__call__(*args, **kwargs)
        finally:
            gc.freeze()  # Python would search them once more as it exits

    def invoke(self, context: click.Context) -> Any:
        """The library reports a user's mistake as one of these errors, whose message is all that is needed."""
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", errors="replace")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Column .* is left out")  # train's summary lists them
            warnings.filterwarnings("ignore", "No category in column")  # predict warns of the file, and not of a batch
            warnings.showwarning = lambda message, *_, **__: click.echo(f"Warning: {message}", err=True)
            try:
                return super().invoke(context)
            except BrokenPipeError:
                raise  # click ends quietly, as `| head` expects
            except (ValueError, OSError, ImportError, MemoryError) as error:
                raise click.ClickException(_with_flags(error)) from error


def _with_flags(error: Exception) -> str:
    """The library's advice is for Python, so the flags that do the same are added."""
    message = str(error) or "There is not enough memory."
    flags = "--text COL" if "in categorical_features" in message else getattr(error, "flags", "")
    return f"{message} Or give {flags}." if flags else message


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="jaxtree")
def main() -> None:
    """Train decision trees on tables, read them, and predict with them.

    DATA is a CSV, TSV, Parquet, xlsx, JSON lines, ARFF or libsvm file, a folder of Parquet files, or a table that
    scikit-learn bundles:

        jaxtree train sklearn:iris --target target
    """


@main.command()
@click.argument("data")
@click.option("--target", required=True, metavar="COL", help="The column to predict.")
@click.option("-o", "--output", type=NEW_FILE, help="Where to save the model.")
@click.option(
    "--config",
    type=EXISTING_FILE,
    is_eager=True,
    expose_value=False,
    callback=load_config,
    help="A TOML file of these flags and `data`. Flags override it.",
)
@click.option("--algorithm", type=click.Choice(ALGORITHMS), default="cart", show_default=True)
@click.option("--task", type=click.Choice(["classification", "regression"]), help="[default: judged by the target]")
@click.option(
    "--test-size",
    type=click.FloatRange(0, 1, max_open=True),
    default=0.2,
    show_default=True,
    help="The share of the rows held out for the score.",
)
@click.option("--ignore", multiple=True, metavar="COL", help="A column to leave out. Repeatable.")
@click.option("--text", multiple=True, metavar="COL", help="A column to read as categories. Repeatable.")
@click.option("--number", multiple=True, metavar="COL", help="A column to read as numbers. Repeatable.")
@click.option("--weight", metavar="COL", help="The column of the rows' weights.")
@click.option(
    "--class-weight",
    multiple=True,
    metavar="CLASS=W|balanced",
    help="The weight of a class's rows, which is otherwise 1. Repeatable. balanced gives all classes the same total.",
)
@click.option(
    "--monotonic-cst",
    multiple=True,
    metavar="COL=1|-1",
    help="The prediction never falls (1) or never rises (-1) as COL rises. Repeatable.",
)
@click.option("--header", is_flag=True, help="The first row holds names, though it looks like data.")
@reading_flags
@parameter_flags
def train(data: str, output: Path | None, algorithm: str, task: str | None, test_size: float, **flags: Any) -> None:
    """Train a model on DATA and score it on held-out rows."""
    _check_output(output, data)
    from jaxtree.cli import training
    from jaxtree.cli.reading import read_options
    from jaxtree.files.examples import Roles

    parameters = {name: literal(text) for name in PARAMETERS if (text := flags.pop(name)) is not None}
    if weights := flags.pop("class_weight"):
        parameters["class_weight"] = class_weights(weights)
    if constraints := flags.pop("monotonic_cst"):
        parameters["monotonic_cst"] = directions(constraints)
    roles = Roles(**{name: flags.pop(name) for name in Roles._fields})
    request = training.Request(algorithm, task, test_size, parameters)
    training.train(data, roles, read_options(**flags), request, output)


@main.command()
@click.argument("model", type=EXISTING_FILE)
@click.argument("data")
@click.option("-o", "--output", type=NEW_FILE, help="A .csv, .tsv or .parquet file.  [default: standard output]")
@click.option("--proba", is_flag=True, help="Add the probability of each class.")
@click.option("--explain", is_flag=True, help="Add the three columns that move each prediction most, and by how much.")
@click.option("--keep", multiple=True, metavar="COL", help="A column of DATA to copy to the output. Repeatable.")
@threshold_flag
@reading_flags
def predict(model: Path, data: str, output: Path | None, **flags: Any) -> None:
    """Write a prediction for each row of DATA."""
    _check_output(output, data, model)
    from jaxtree.cli import writing
    from jaxtree.cli.predictions import Wanted, predictions
    from jaxtree.cli.reading import read_options

    wanted = Wanted(**{name: flags.pop(name) for name in Wanted._fields})
    batches = predictions(_load_one_output(model, "predict"), data, read_options(**flags), wanted)
    if output:
        writing.write_file(batches, output)
    else:
        writing.write_stream(batches, sys.stdout.buffer)


@main.command()
@click.argument("model", type=EXISTING_FILE)
@click.argument("data")
@click.option("--target", metavar="COL", help="The column of true values.  [default: as in training]")
@click.option("--json", "as_json", is_flag=True, help="Print the scores as JSON.")
@threshold_flag
@reading_flags
def evaluate(model: Path, data: str, target: str | None, as_json: bool, threshold: str | None, **flags: Any) -> None:
    """Score a model on DATA."""
    from jaxtree.cli import predictions, scores
    from jaxtree.cli.reading import read_options

    found = predictions.evaluate(_load_one_output(model, "evaluate"), data, read_options(**flags), target, threshold)
    click.echo(json.dumps(found, ensure_ascii=False, indent=2) if as_json else scores.in_full(found))


@main.command()
@click.argument("model", type=EXISTING_FILE)
@click.option("--format", "form", type=click.Choice(["text", "dict", "rules", "dot", "sql"]), default="text")
@click.option("--max-depth", type=click.IntRange(0), metavar="N", help="text and dot: the levels shown.")
@click.option(
    "--sql-column",
    "columns",
    type=(str, str),
    multiple=True,
    metavar="COL SQL",
    help="sql: the expression that reads a column, such as a duration in nanoseconds. Repeatable.",
)
@click.option("--dialect", type=click.Choice(["sqlite", "duckdb", "postgresql", "mysql"]), help="sql: the database.")
@tree_flag
def show(model: Path, form: str, max_depth: int | None, columns: Any, dialect: str | None, tree: int | None) -> None:
    """Print a tree as text, JSON, rules in CSV or Graphviz, or a whole model as SQL."""
    from jaxtree.cli import views

    loaded = _load_one_output(model, "show --format sql") if form == "sql" else _load(model)
    shown = loaded if form == "sql" and tree is None else views.one_tree(loaded, tree)
    click.echo(views.render(shown, form, max_depth, dict(columns), dialect))


@main.command()
@click.argument("model", type=EXISTING_FILE)
@click.option("-o", "--output", type=NEW_FILE, required=True, help="A .png, .svg or .pdf file.")
@click.option(
    "--kind", type=click.Choice(["tree", "importances", "pruning", "learning"]), default="tree", show_default=True
)
@click.option("--max-depth", type=click.IntRange(0), metavar="N", help="The levels of the tree that are drawn.")
@tree_flag
def plot(model: Path, output: Path, kind: str, max_depth: int | None, tree: int | None) -> None:
    """Draw a tree, the importance of its columns, its pruning path, or a booster's learning curve."""
    _check_output(output, model)
    from jaxtree.cli import views

    views.draw(_load(model), kind, max_depth, tree, output)


def _load(path: Path) -> Any:
    model = jaxtree.load(path)
    if isinstance(model, jaxtree.BinnedDataset):
        raise ValueError(f"{path} holds a binned dataset, not a model.")
    return model


def _load_one_output(path: Path, command: str) -> Any:
    model = _load(path)
    if model.n_outputs_ > 1:
        raise ValueError(
            f"jaxtree {command} takes a model of one target, and {path} has {model.n_outputs_}. Use Python."
        )
    return model


def _check_output(output: Path | None, *inputs: str | Path) -> None:
    """Before the work is done, and not after."""
    if output is None:
        return
    if not output.parent.is_dir():
        raise ValueError(f"There is no folder {output.parent} to write {output.name} in.")
    for given in filter(Path.exists, map(Path, inputs)):
        if (output.exists() and output.samefile(given)) or given.resolve() in output.resolve().parents:
            raise ValueError(f"Writing {output} would change the input {given}. Give -o another name.")
