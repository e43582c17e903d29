"""`jaxtree show` and `jaxtree plot`."""

import io
import json
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

import jaxtree
from jaxtree.cli.writing import write_text
from jaxtree.plot import canvas
from jaxtree.store.atomic import atomic_write

PICTURES = ("png", "svg", "pdf")

_CLOSED = object()  # in place of a value: the end of an object


def one_tree(model: Any, index: int | None) -> Any:
    trees = getattr(model, "estimators_", [model])
    if (index is None and len(trees) > 1) or (index or 0) >= len(trees):
        raise ValueError(f"The model has trees 0 to {len(trees) - 1}. Pick one with --tree N.")
    return trees[index or 0]


def render(model: Any, form: str, max_depth: int | None, columns: Mapping[str, str], dialect: str | None) -> str:
    if (columns or dialect) and form != "sql":
        raise ValueError("--sql-column and --dialect apply only to --format sql.")
    if form == "text":
        return jaxtree.export_text(model, max_depth, max_levels=None).rstrip("\n")
    if form == "dot":
        return jaxtree.export_graphviz(model, max_depth=max_depth)
    if max_depth is not None:
        raise ValueError(f"--format {form} gives the whole tree, so it takes no --max-depth.")
    return _as_sql(model, columns, dialect) if form == "sql" else {"dict": _as_json, "rules": _as_csv}[form](model)


def draw(model: Any, kind: str, max_depth: int | None, tree: int | None, output: Path) -> None:
    form = output.suffix.lower().removeprefix(".")
    if form not in PICTURES:
        raise ValueError(f"{output}: A picture is written as .png, .svg or .pdf.")
    canvas.matplotlib().use("agg")
    if kind == "importances":
        axes = jaxtree.plot_importances(model if tree is None else one_tree(model, tree))
    elif kind == "learning":
        axes = jaxtree.plot_learning_curve(model)
    elif kind == "pruning":
        axes = jaxtree.plot_pruning_path(one_tree(model, tree))
    else:
        options: dict[str, Any] = {} if max_depth is None else {"max_depth": max_depth}
        axes = jaxtree.plot_tree(one_tree(model, tree), **options)
    with atomic_write(output) as file:
        axes.figure.savefig(file, format=form, bbox_inches="tight")


def _as_json(model: Any) -> str:
    """What `json.dumps` would give, were it not recursive."""
    dump = partial(json.dumps, ensure_ascii=False)
    lines = []
    waiting: list[tuple[str, str, Any, str]] = [("", "", jaxtree.to_dict(model), "")]
    while waiting:
        indent, before, value, after = waiting.pop()
        if value is _CLOSED:
            lines.append(f"{indent}}}{after}")
        elif isinstance(value, dict):
            lines.append(f"{indent}{before}{{")
            waiting.append((indent, "", _CLOSED, after))
            for place, (key, item) in enumerate(reversed(value.items())):
                name = key if isinstance(key, str) else dump(key)
                waiting.append((indent + "  ", f"{dump(name)}: ", item, "," if place else ""))
        else:
            lines.append(f"{indent}{before}{dump(value)}{after}")
    return "\n".join(lines)


def _as_sql(model: Any, columns: Mapping[str, str], dialect: str | None) -> str:
    try:
        return jaxtree.export_sql(model, dialect=dialect, columns=columns)
    except ValueError as error:
        if "columns" not in str(error):
            raise
        raise ValueError(f"{error} On the command line, give each of those as --sql-column COL SQL.") from error


def _as_csv(model: Any) -> str:
    text = io.BytesIO()
    write_text([pa.RecordBatch.from_pandas(jaxtree.export_rules(model), preserve_index=False)], text)
    return text.getvalue().decode().rstrip("\r\n")
