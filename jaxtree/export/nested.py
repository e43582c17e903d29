"""A tree as nested dicts."""

from typing import Any

from jaxtree.data.schema import Kind
from jaxtree.export.conditions import Condition
from jaxtree.export.view import View
from jaxtree.export.words import Wording, value_text


def to_dict(model: Any) -> Any:
    """`{column: {branch: subtree}}`, where a leaf is its prediction. Everything in it is a type that JSON has.

    A branch of one category is that category, and any other is its condition, such as `"<= 2.45"`.
    """
    view = View.of(model)
    tree = view.tree
    built: dict[int, Any] = {}
    for node in reversed(range(tree.node_count)):  # children come after their parent
        if conditions := view.branches(node):
            subtrees = [built.pop(child) for child in tree.children(node)]
            built[node] = {conditions[0].column.name: dict(zip(_keys(conditions), subtrees, strict=True))}
        else:
            built[node] = _simple(view.prediction(node))
    return built[0]


def _keys(conditions: list[Condition]) -> list[Any]:
    keys = [_key(condition) for condition in conditions]
    # A category may read like its neighbour's condition, and JSON makes text of every key.
    return keys if len(set(map(str, keys))) == len(keys) else [Wording().phrase(each) for each in conditions]


def _key(condition: Condition) -> Any:
    alone = len(condition.codes) == 1 and not (condition.missing and condition.saw_missing)
    if alone and condition.column.kind is Kind.NOMINAL:
        return _simple(condition.column.levels[min(condition.codes)])
    return Wording().phrase(condition)


def _simple(value: Any) -> Any:
    if isinstance(value, list):  # of several outputs
        return [_simple(item) for item in value]
    return value if isinstance(value, str | int | float) else value_text(value)
