"""A saved model applied to a file, a batch at a time."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from jaxtree.cli import scores
from jaxtree.cli.classes import Threshold, choose
from jaxtree.cli.reading import ModelInput
from jaxtree.data.schema import Column, Kind
from jaxtree.files.options import ReadOptions

N_REASONS = 3


class Wanted(NamedTuple):
    """What `jaxtree predict` is asked to write."""

    proba: bool
    explain: bool
    keep: Sequence[str]
    threshold: str | None


def predictions(model: Any, data: str, options: ReadOptions, wanted: Wanted) -> Iterator[pa.RecordBatch]:
    classes = _written_classes(model) if hasattr(model, "classes_") else None
    if wanted.proba and classes is None:
        raise ValueError("--proba needs a classifier, and this model predicts a number.")
    rule = Threshold.of(wanted.threshold, model) if wanted.threshold else None
    names = _output_names(wanted, classes)
    if clashes := set(wanted.keep) & set(names):
        raise ValueError(f"--keep {clashes.pop()!r} has the name of a column of the output.")
    for rows in ModelInput(model, data, options, keep=wanted.keep).batches():
        if classes is None:
            chosen = None
            columns = [model.predict(rows.features) if len(rows.features) else np.empty(0)]
        else:
            shares = model.predict_proba(rows.features) if len(rows.features) else np.empty((0, len(classes)))
            chosen = choose(shares, rule)
            columns = [classes.take(chosen), *(shares.T if wanted.proba else ())]
        if wanted.explain:
            columns += _reason_columns(model, rows.features, chosen)
        yield pa.record_batch(rows.kept | dict(zip(names, columns, strict=True)))


def evaluate(model: Any, data: str, options: ReadOptions, target: str | None, threshold: str | None) -> scores.Scores:
    name = target or getattr(model, "target_name_", None)
    if name is None:
        raise ValueError("The model does not record the name of its target. Give it with --target.")
    if name in model.schema_.names:
        raise ValueError(f"{name!r} is a column that the model predicts from, and so cannot be its --target.")
    column = Column(name, Kind.NOMINAL, tuple(model.classes_.tolist())) if hasattr(model, "classes_") else Column(name)
    tally = scores.tally_for(model, Threshold.of(threshold, model) if threshold else None)
    n_unlabelled = 0
    for rows in ModelInput(model, data, options, column).batches():
        assert rows.target is not None
        labelled = rows.target.notna()
        n_unlabelled += int((~labelled).sum())
        if labelled.any():
            tally.add(rows.target[labelled], scores.outputs(model, rows.features[labelled]))
    if not tally.n_rows:
        raise ValueError(f"{data}: No row has a value of {name!r} to score against.")
    return {"rows": tally.n_rows, "rows_without_target": n_unlabelled} | tally.scores()


def _output_names(wanted: Wanted, classes: pa.Array | None) -> list[str]:
    names = ["prediction"]
    if wanted.proba and classes is not None:
        names += [f"probability_{name}" for name in classes.to_pylist()]
    if wanted.explain:
        names += [f"{part}_{place + 1}" for place in range(N_REASONS) for part in ("reason", "contribution")]
    return names


def _reason_columns(model: Any, features: pd.DataFrame, chosen: np.ndarray | None) -> list[Any]:
    from jaxtree.explain.reasons import Reasons, main_reasons

    reasons = main_reasons(model, features, chosen, N_REASONS) if len(features) else Reasons.none(0, N_REASONS)
    columns = []
    for texts, contributions in zip(reasons.texts.T, reasons.contributions.T, strict=True):
        columns += [pa.array(texts, pa.string()), pa.array(contributions, from_pandas=True)]
    return columns


def _written_classes(model: Any) -> pa.Array:
    """True and false are spelled as the training file spelled them."""
    words = (getattr(model, "reading_", None) or {}).get("truth_words")
    if not words:
        return pa.array(model.classes_.tolist())
    spelled = {word.lower() in ("true", "1"): word for word in words}
    return pa.array([spelled.get(truth, str(truth)) for truth in model.classes_.tolist()])
