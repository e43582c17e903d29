"""`jaxtree train`: read, hold out, fit, score, save."""

import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

import jaxtree
from jaxtree import parameters
from jaxtree.cli import scores, summary
from jaxtree.cli.classes import find_class
from jaxtree.cli.flags import PARAMETERS, flag
from jaxtree.cli.layout import counted
from jaxtree.cli.reading import remember
from jaxtree.cli.task import CLASSIFICATION, REGRESSION, LearningTask, choose_task
from jaxtree.data.batches import Batches, as_target
from jaxtree.data.contents import from_arrow
from jaxtree.files.examples import FileExamples, Roles
from jaxtree.files.names import find_columns
from jaxtree.files.options import ReadOptions
from jaxtree.hashing import hash_limit, mix
from jaxtree.runtime.report import Progress

ESTIMATORS = {
    "cart": {CLASSIFICATION: "DecisionTreeClassifier", REGRESSION: "DecisionTreeRegressor"},
    "forest": {CLASSIFICATION: "RandomForestClassifier", REGRESSION: "RandomForestRegressor"},
    "extra-tree": {CLASSIFICATION: "ExtraTreeClassifier", REGRESSION: "ExtraTreeRegressor"},
    "extra-trees": {CLASSIFICATION: "ExtraTreesClassifier", REGRESSION: "ExtraTreesRegressor"},
    "boost": {CLASSIFICATION: "HistGradientBoostingClassifier", REGRESSION: "HistGradientBoostingRegressor"},
    "id3": {CLASSIFICATION: "ID3Classifier"},
    "c45": {CLASSIFICATION: "C45Classifier"},
}
CROSS_VALIDATED_ROWS = 100_000  # above this, one validation split chooses alpha well enough
FEWEST_VALIDATED_ROWS = 10
HELD_OUT_KEY = int.from_bytes(b"held out")  # a key of its own keeps these rows independent of the folds
HASHED_ROWS = 1 << 16  # at a time


class Request(NamedTuple):
    algorithm: str
    task: str | None
    test_size: float
    parameters: dict[str, Any]

    def implied_task(self) -> tuple[str | None, str]:
        """The task that the flags ask for, if any, and the flag that does."""
        if REGRESSION not in ESTIMATORS[self.algorithm]:
            if self.task == REGRESSION:
                raise ValueError(
                    f"--algorithm {self.algorithm} predicts classes. Regression needs cart, forest or boost."
                )
            return CLASSIFICATION, f"--algorithm {self.algorithm}"
        name = "loss" if self.algorithm == "boost" else "criterion"
        given = self.parameters.get(name)
        tasks = dict.fromkeys(("gini", "entropy", "log_loss"), CLASSIFICATION)
        tasks |= dict.fromkeys(("squared_error", "absolute_error", "quantile", "poisson", "gamma"), REGRESSION)
        return (self.task, "--task") if self.task else (tasks.get(str(given)), f"{flag(name)} {given}")


class Split(NamedTuple):
    learning: Batches
    y: pd.Series
    weights: np.ndarray | None
    testing: Batches


def train(data: str, roles: Roles, options: ReadOptions, request: Request, output: Path | None) -> None:
    parameters.check(request.parameters)
    asked = request.implied_task()
    began = time.perf_counter()
    with _importing("jaxtree.estimators.cart"):
        examples, n_missing = _read(data, roles, options)
        features, answers = _labelled(examples)
        task = choose_task(examples.target, answers[0], *asked)
        split = _split(features, answers, task, request.test_size)
        examples.answers = answers.schema.empty_table()  # the bins need the memory, and the summary only the names
        del answers
    read = time.perf_counter()
    model = _estimator(request, task.name, split)
    if nominal := [name for name in examples.text if name in features.names]:
        model.set_params(categorical_features=nominal)
    model.fit(split.learning, split.y, split.weights)
    fitted = time.perf_counter()
    model.target_name_ = examples.target
    model.reading_ = remember(examples.file, examples.reader, examples.target)
    if output:
        model.save(output)
    click.echo(summary.of_data(examples, n_missing, features.shape[0], task, model))
    click.echo(summary.of_model(model, len(split.y)))
    click.echo(_score(model, split, examples.target, task))
    click.echo(f"Time: {read - began:.2f} s to start and read, {fitted - read:.2f} s to train")
    click.echo(f"Saved to {output}" if output else "Not saved: add -o MODEL to keep it.")


def held_out(n_rows: int, share: float) -> np.ndarray:
    """A row's lot depends only on its position, so it is the same in every run and when rows are appended."""
    blocks = (np.arange(start, min(start + HASHED_ROWS, n_rows)) for start in range(0, n_rows, HASHED_ROWS))
    return np.concatenate([mix(HELD_OUT_KEY, rows) < hash_limit(share) for rows in blocks])


@contextmanager
def _importing(module: str) -> Iterator[None]:
    """Import a module during the block. It takes as long as parsing a large file, which leaves the GIL free."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(interval / 25)  # the reader waits this long for its turn, several times a batch
    try:
        with ThreadPoolExecutor(1) as pool:
            pool.submit(import_module, module)  # a failure comes again where the module is used
            yield
    finally:
        sys.setswitchinterval(interval)


def _read(data: str, roles: Roles, options: ReadOptions) -> tuple[FileExamples, dict[str, int]]:
    """With each column's count of missing values. An empty one is left out, so that `predict` need not find it."""

    def count_missing(batch: pa.RecordBatch) -> list[int]:
        progress.advance(len(batch))
        return [pc.is_null(cells, nan_is_null=True).true_count for cells in batch.columns]

    with Progress(True, "reading", "rows") as progress:
        examples = FileExamples(data, roles, options, watch=count_missing)
    n_missing = dict(zip(examples.reader.schema.names, np.sum(examples.watched, 0).tolist(), strict=True))
    empty = [name for name in examples.features.names if n_missing[name] == len(examples.answers)]
    examples.leave_out(empty, "it is empty")
    return examples, n_missing


def _labelled(examples: FileExamples) -> tuple[Batches, pa.Table]:
    """The features, and the target and the weights, of the rows that have a target."""
    labelled = ~pc.is_null(examples.answers[0], nan_is_null=True).to_numpy()
    if not labelled.any():
        raise ValueError(f"{examples.file.data}: No row has a value of {examples.target!r} to learn from.")
    answers = examples.answers if labelled.all() else examples.answers.filter(labelled)
    if answers.num_columns > 1 and (n_missing := answers[1].null_count):
        raise ValueError(f"The weight {answers.column_names[1]!r} is missing in {n_missing:,} rows.")
    return examples.features[labelled], answers


def _split(features: Batches, answers: pa.Table, task: LearningTask, share: float) -> Split:
    """The features are only marked as held out or not, and never copied."""
    if np.isnan(share) or (held := held_out(len(answers), share)).all():
        raise ValueError(f"--test-size {share} leaves none of the {len(answers):,} rows to train on.")
    target, *weights = (answers.filter(~held) if held.any() else answers).columns
    y = (as_target if task.name == CLASSIFICATION else from_arrow)(task.target(target))
    return Split(features[~held], y, from_arrow(weights[0]).to_numpy() if weights else None, features[held])


def _estimator(request: Request, task: str, split: Split) -> Any:
    model = getattr(jaxtree, ESTIMATORS[request.algorithm][task])(verbose=1)
    accepted = model.get_params()
    # Asking for no pruning by alpha, or for a seed, is harmless where there is neither.
    harmless = {"random_state", "ccp_alpha"} if request.parameters.get("ccp_alpha") == 0 else {"random_state"}
    given = {name: value for name, value in request.parameters.items() if name in accepted}
    if foreign := sorted(request.parameters.keys() - given.keys() - harmless):
        takes = ", ".join(flag(name) for name in PARAMETERS if name in accepted)
        raise ValueError(f"{flag(foreign[0])} does not apply to {task} by {request.algorithm}, which takes {takes}.")
    if isinstance(weights := given.get("class_weight"), dict):
        classes = sorted(split.y.unique().tolist())
        given["class_weight"] = {
            classes[find_class(name, classes, "--class-weight")]: weights[name] for name in weights
        }
    if constraints := given.get("monotonic_cst"):
        given["monotonic_cst"] = _by_column(constraints, split.learning.names)
    defaults: dict[str, Any] = {"random_state": 0} if "random_state" in accepted else {}
    if request.algorithm == "cart":
        defaults |= _cart_defaults(task, len(split.y))
    return model.set_params(**defaults | given)


def _by_column(directions: dict[str, int], names: Sequence[str]) -> dict[str, int]:
    """Under the names as the file spells them."""
    positions = find_columns(list(directions), names)
    return {names[position]: direction for position, direction in zip(positions, directions.values(), strict=True)}


def _cart_defaults(task: str, n_rows: int) -> dict[str, Any]:
    """The library keeps scikit-learn's. Once pruned, entropy's trees rank unseen rows a little better than Gini's."""
    defaults = {"criterion": "entropy"} if task == CLASSIFICATION else {}
    if n_rows >= FEWEST_VALIDATED_ROWS:
        defaults["ccp_alpha"] = "cv" if n_rows <= CROSS_VALIDATED_ROWS else "holdout"
    return defaults


def _score(model: Any, split: Split, target: str, task: LearningTask) -> str:
    tested = split.testing.shape[0] > 0
    rows = split.testing if tested else split.learning
    tally = scores.tally_for(model)
    for part in rows.parts([*rows.names, target]):
        if part.kept.any():
            tally.add(from_arrow(task.target(part.column(target))), scores.outputs(model, part.frame()))
    if tested:
        return f"Held-out score: {scores.in_brief(tally.headline, counted(tally.n_rows, 'row'))}"
    return f"Training score: {scores.in_brief(tally.headline, counted(tally.n_rows, 'row') + ' (none were held out)')}"
