"""What `jaxtree train` says of the table that it read and the model that it made."""

from collections import defaultdict
from typing import Any

import numpy as np

import jaxtree
from jaxtree.cli.layout import aligned, counted
from jaxtree.cli.task import CLASSIFICATION, LearningTask
from jaxtree.data.schema import Column, Kind
from jaxtree.export.words import one_line
from jaxtree.files import times
from jaxtree.files.examples import FileExamples
from jaxtree.files.spelling import Holds, Spelling

LISTED_COLUMNS = 25  # beyond this, columns that were read alike share a line
NAMES_IN_A_LINE = 6
SHOWN_DEPTH = 3
SHOWN_LINES = 40
SHOWN_IMPORTANCES = 10


def of_data(examples: FileExamples, n_missing: dict[str, int], n_labelled: int, task: LearningTask, model: Any) -> str:
    file, spellings = examples.file, examples.reader.spellings
    uses = {column.name: _use(column) for column in model.schema_.columns}
    uses |= dict(zip(examples.answers.column_names, ["the target", "the weights"], strict=False))
    n_rows = examples.features.shape[0]
    n_missing = n_missing | {examples.target: n_rows - n_labelled}
    readings = {name: ", ".join([use, *_details(spellings.get(name), n_missing[name])]) for name, use in uses.items()}
    readings |= {name: f"left out: {reason}" for name, reason in examples.left_out.items()}
    rows = f"{counted(n_rows, 'row')}, {n_rows - n_labelled:,} with no target"
    lines = [f"Read {file.data}: {rows}" + (" (left out)" if n_labelled < n_rows else "")]
    lines += [f"Passed over {note}" for note in file.source.notes]
    lines.append(_listing({name: readings[name] for name in file.names}))
    classes = f", {counted(len(model.classes_), 'class', 'classes')}" if task.name == CLASSIFICATION else ""
    return "\n".join([*lines, f"Task: {task.name}{classes} ({one_line(task.reason)})", ""])


def of_model(model: Any, n_rows: int) -> str:
    trained = f"trained on {counted(n_rows, 'row')}"
    if hasattr(model, "baseline_"):
        leaves = counted(sum(tree.n_leaves for tree in model.trees_), "leaf", "leaves")
        rounds = counted(model.n_iter_, "round") + " (stopped early)" * (model.n_iter_ < model.max_iter)
        return "\n".join([_importances(model), "", f"Booster: {rounds}, {leaves}, {trained}"])
    if hasattr(model, "estimators_"):
        leaves = counted(sum(tree.get_n_leaves() for tree in model.estimators_), "leaf", "leaves")
        lines = [_importances(model), "", f"Forest: {counted(len(model.estimators_), 'tree')}, {leaves}, {trained}"]
        return "\n".join(lines + ([f"Out-of-bag score: {model.oob_score_:.4f}"] if model.oob_score else []))
    size = f"Tree: {counted(model.get_n_leaves(), 'leaf', 'leaves')}, depth {model.get_depth()}, {trained}"
    lines = [_top(model), "", size]
    if hasattr(model, "ccp_alpha_"):
        how = "cross-validation" if model.ccp_alpha == "cv" else "a validation split"
        lines.append(f"Pruned: at alpha {model.ccp_alpha_:.3g}, chosen by {how} (--ccp-alpha 0 turns this off)")
        if getattr(model, "min_samples_leaf_", 1) > 1 and model.min_samples_leaf_ != model.min_samples_leaf:
            lines.append(f"Leaves: of at least {counted(model.min_samples_leaf_, 'row')}")
        if model.get_n_leaves() == 1 < model.cv_results_["n_leaves"][0]:
            lines.append("No split did better on unseen rows than none, so every row gets the same prediction.")
    return "\n".join(lines)


def _use(column: Column) -> str:
    if column.kind is Kind.IGNORED:
        return "left out: nearly every value is different, like an identifier"
    if column.has_categories:
        categories = counted(len(column.levels), "category", "categories")
        return categories if column.kind is Kind.NOMINAL else f"{categories} in order"
    return "true or false" if column.kind is Kind.BOOL else str(column.kind)


def _details(spelling: Spelling | None, n_missing: int) -> list[str]:
    details = [f"{n_missing:,} missing" if n_missing else ""]
    if spelling:
        details += [
            f"in {spelling.unit}" if spelling.unit else "",
            "decimal comma" if spelling.decimal == "," and not spelling.unmarked else "",
            f"as {spelling.day_format}" if spelling.holds is Holds.DATE and spelling.day_format != times.ISO else "",
            "as hours:minutes" if spelling.lacks_seconds else "",
            spelling.note,
        ]
    return list(filter(None, details))


def _listing(readings: dict[str, str]) -> str:
    if len(readings) <= LISTED_COLUMNS:
        return aligned([["", name, reading] for name, reading in readings.items()])
    alike = defaultdict(list)
    for name, reading in readings.items():
        alike[reading].append(name)
    lines = []
    for reading, names in alike.items():
        more = f" and {len(names) - NAMES_IN_A_LINE:,} more" if len(names) > NAMES_IN_A_LINE else ""
        lines.append(one_line(f"  {reading}: {', '.join(names[:NAMES_IN_A_LINE])}{more}"))
    return "\n".join(lines)


def _top(model: Any) -> str:
    lines = jaxtree.export_text(model, SHOWN_DEPTH, max_levels=6).splitlines()
    return "\n".join(lines[:SHOWN_LINES] + ["... (jaxtree show prints the rest)"] * (len(lines) > SHOWN_LINES))


def _importances(model: Any) -> str:
    shares = model.feature_importances_
    order = np.argsort(-shares, kind="stable")[:SHOWN_IMPORTANCES]
    rows = [[model.schema_.names[feature], f"{shares[feature]:.3f}"] for feature in order]
    return aligned([["column", "importance"], *rows], numeric=True)
