"""Held-out scores on real DataFrames, with every library at its default settings."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd
from pyarrow import parquet
from sklearn.metrics import accuracy_score, r2_score, roc_auc_score

from bench.tables import HELD_OUT_SHARE, Spec, Table, as_categories, as_codes, make_table

MOST_ROWS = 20_000
MOST_SPLITS = 5  # a small table is split several times, since one split of it is mostly luck
ENOUGH_ROWS = 10_000  # in all the splits of a table together
TOLERANCE = 0.03  # by which jaxtree may be behind on one table


def _real(name: str, target: str, **options: Any) -> tuple[str, Spec]:
    return name, Spec(source=f"{name}.parquet", target=target, form="frame", **options)


TABLES = dict(
    [
        _real("adult", "income"),
        _real("bank_marketing", "y"),
        _real("credit_a", "class"),
        _real("diabetes", "class"),
        _real("higgs_7500", "label"),
        _real("kr_vs_kp", "class"),
        _real("car", "class"),
        _real("covertype", "Cover_Type"),
        _real("hypothyroid", "Class"),
        _real("letter", "class"),
        _real("segment", "class"),
        _real("abalone", "Class_Rings", classes=0),
        _real("diamonds", "price", classes=0),
        # Three columns give the target away, and `time_hour` repeats four others as text.
        _real("flights", "arr_delay", classes=0, ignore=("arr_time", "air_time", "dep_delay", "time_hour")),
    ]
)

# Trains on a table, and gives for its held-out rows either numbers or [rows, classes] of probabilities.
Learner = Callable[[Table], np.ndarray]


def as_given(table: Table) -> tuple[Any, Any]:
    return table.X, table.X_test


def with_categories(table: Table) -> tuple[Any, Any]:
    X = as_categories(table.X)
    return X, as_categories(table.X_test, like=X)


def with_codes(table: Table) -> tuple[Any, Any]:
    X, X_test = with_categories(table)
    return as_codes(X), as_codes(X_test)


@dataclass(frozen=True)
class Estimator:
    """A learner with scikit-learn's interface, whose classes are `family` + "Classifier" and "Regressor"."""

    module: str
    family: str
    convert: Callable[[Table], tuple[Any, Any]] = as_given
    params: dict[str, Any] = field(default_factory=dict)

    def __call__(self, table: Table) -> np.ndarray:
        kind = getattr(import_module(self.module), self.family + ("Classifier" if table.classes else "Regressor"))
        X, X_test = self.convert(table)
        model = kind(random_state=0, n_jobs=-1, **self.params).fit(X, table.y)
        if not table.classes:
            return model.predict(X_test)
        return table.for_every_class(model.predict_proba(X_test), model.classes_)


@dataclass(frozen=True)
class Ydf:
    learner: str

    def __call__(self, table: Table) -> np.ndarray:
        import ydf

        task = ydf.Task.CLASSIFICATION if table.classes else ydf.Task.REGRESSION
        learner = getattr(ydf, self.learner)(label="target", task=task)
        model = learner.train(_for_ydf(table.X) | {"target": table.y}, verbose=0)
        predicted = model.predict(_for_ydf(table.X_test))
        if not table.classes:
            return predicted
        shares = predicted if predicted.ndim == 2 else np.column_stack([1 - predicted, predicted])
        return table.for_every_class(shares, np.array(model.label_classes(), int))


# Each of jaxtree's models, and then the peers that it is compared with.
COMPARISONS: list[dict[str, Learner]] = [
    {
        "Pruned tree": Estimator("jaxtree", "DecisionTree", params={"ccp_alpha": "cv"}),
        "YDF's CART": Ydf("CartLearner"),
    },
    {
        "Forest": Estimator("jaxtree", "RandomForest"),
        "scikit-learn's forest": Estimator("sklearn.ensemble", "RandomForest", with_codes),
        "YDF's forest": Ydf("RandomForestLearner"),
    },
    {
        "Booster": Estimator("jaxtree", "HistGradientBoosting"),
        "LightGBM": Estimator("lightgbm", "LGBM", with_categories, {"verbose": -1}),
    },
]


def _for_ydf(frame: pd.DataFrame) -> dict[str, np.ndarray]:
    """YDF reads numbers, and text in which a missing value is empty."""
    numbers = frame.select_dtypes(["number", "bool"])
    text = frame.drop(columns=numbers.columns).astype("string").fillna("")
    columns = {name: numbers[name].to_numpy(float, na_value=np.nan) for name in numbers}
    return columns | {name: text[name].to_numpy(str) for name in text}


def score(table: Table, predicted: np.ndarray) -> tuple[str, float]:
    """Of two classes one is often rare, and accuracy would then say little."""
    if not table.classes:
        return "R²", r2_score(table.y_test, predicted)
    if table.classes == 2:
        return "AUC", roc_auc_score(table.y_test, predicted[:, 1])
    return "accuracy", accuracy_score(table.y_test, predicted.argmax(1))


def measure(spec: Spec, folder: Path, most_rows: int, seed: int) -> dict[str, Any]:
    """One table's size, the name of its score, and each learner's mean score."""
    n_rows = parquet.read_metadata(folder / spec.source).num_rows
    n_splits = int(np.clip(ENOUGH_ROWS // n_rows, 1, MOST_SPLITS))
    tables = [make_table(spec, seed + split, most_rows / n_rows, folder) for split in range(n_splits)]
    row: dict[str, Any] = {"Rows": len(tables[0].y) + len(tables[0].y_test)}
    for comparison in COMPARISONS:
        for name, learner in comparison.items():
            metrics, values = zip(*(score(table, learner(table)) for table in tables), strict=True)
            row |= {"Score": metrics[0], name: float(np.mean(values))}
    return row


def as_markdown(results: pd.DataFrame) -> Iterator[str]:
    learners = [name for comparison in COMPARISONS for name in comparison]
    yield _line("Table", "Rows", "Score", *learners)
    yield _line("---", "--:", "---", *["--:"] * len(learners))
    for name, row in results.iterrows():
        yield _line(name, f"{row['Rows']:,}", row["Score"], *map("{:.3f}".format, row[learners]))
    yield _line("**Mean**", "", "", *map("**{:.3f}**".format, results[learners].mean()))


def verdicts(results: pd.DataFrame) -> Iterator[str]:
    """The target is to be no worse than a peer on the mean, and within `TOLERANCE` of it on every table."""
    for ours, *peers in COMPARISONS:
        for peer in peers:
            lead = results[ours] - results[peer]
            verdict = "met" if lead.mean() >= 0 and lead.min() >= -TOLERANCE else "missed"
            worst = f"{lead.min():+.3f} at worst ({lead.idxmin()})"
            yield f"- {ours} less {peer}: {lead.mean():+.3f} on the mean, {worst}. Target {verdict}."


def _line(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(TABLES)))
@click.option("--data", required=True, type=click.Path(file_okay=False, path_type=Path), help="The tables' folder.")
@click.option("--rows", default=MOST_ROWS, type=click.IntRange(150), show_default=True, help="The most of a table.")
@click.option("--seed", default=0, help="Draws fresh rows, and holds out others.")
def scores(names: tuple[str, ...], data: Path, rows: int, seed: int) -> None:
    """Print a Markdown table of held-out scores with default settings, on all the real tables or those named."""
    specs = {name: TABLES[name] for name in names or TABLES}
    if absent := [spec.source for spec in specs.values() if not (data / spec.source).exists()]:
        raise click.UsageError(f"{data} lacks {', '.join(absent)}. Add them, or name the tables to run.")
    measured = {}
    for name, spec in specs.items():
        click.echo(f"Scoring {name}", err=True)
        measured[name] = measure(spec, data, rows, seed)
    results = pd.DataFrame.from_dict(measured, orient="index")
    click.echo(
        f"At most {rows:,} random rows of each table, of which {HELD_OUT_SHARE:.0%} are held out. A table of up to "
        f"{ENOUGH_ROWS // 2:,} rows gets the mean of 2 to {MOST_SPLITS} such splits.\n"
    )
    click.echo("\n".join([*as_markdown(results), "", *verdicts(results)]))
