"""Whether a target holds classes or a quantity."""

from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from jaxtree.cli.layout import counted

CLASSIFICATION, REGRESSION = "classification", "regression"
FEW_VALUES = 20  # whole numbers with up to this many values are taken for classes
MANY_CLASSES = 1_000  # above this, a target whose values seldom repeat is refused


class LearningTask(NamedTuple):
    name: str
    reason: str
    type: pa.DataType  # that the target is taken as

    def target(self, values: pa.ChunkedArray) -> pa.ChunkedArray:
        return values if values.type == self.type else values.cast(self.type, safe=self.name == CLASSIFICATION)


def choose_task(name: str, values: pa.ChunkedArray, asked: str | None, asked_by: str) -> LearningTask:
    kind = values.type.value_type if pa.types.is_dictionary(values.type) else values.type
    if pa.types.is_temporal(kind):
        raise ValueError(f"The target {name!r} holds dates or times. To predict them as classes, add --text {name!r}.")
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        task = _of_numbers(name, values, asked, asked_by)
    elif asked == REGRESSION and not pa.types.is_boolean(kind):
        raise ValueError(f"Regression needs numbers, and {name!r} holds text. If it is numbers, add --number {name!r}.")
    else:
        task = LearningTask(
            asked or CLASSIFICATION, asked_by if asked else f"{name} does not hold numbers", values.type
        )
    n_classes = len(values.unique()) if task.name == CLASSIFICATION else 0
    if n_classes > max(MANY_CLASSES, len(values) // 2):
        raise ValueError(f"The target {name!r} has {n_classes:,} classes in {len(values):,} rows, too many to learn.")
    return task


def _of_numbers(name: str, values: pa.ChunkedArray, asked: str | None, asked_by: str) -> LearningTask:
    floats = values.cast(pa.float64(), safe=False)
    if not pc.all(pc.is_finite(floats)).as_py():
        raise ValueError(f"The target {name!r} has an infinite value.")
    whole = pc.all(pc.and_(pc.equal(pc.floor(floats), floats), pc.less(pc.abs(floats), 2.0**63))).as_py()
    if not whole:
        if asked == CLASSIFICATION:
            raise ValueError(f"The target {name!r} has fractions. To predict them as classes, add --text {name!r}.")
        return LearningTask(REGRESSION, asked_by if asked else f"{name} has fractions", floats.type)
    n_values = len(floats.unique())
    few = n_values <= min(FEW_VALUES, max(2, len(values) // 2)) or pa.types.is_dictionary(values.type)
    task, other = (CLASSIFICATION, REGRESSION) if few else (REGRESSION, CLASSIFICATION)
    reason = f"{name} has {counted(n_values, 'different whole number')}; --task {other} changes this"
    classes = values.type if pa.types.is_dictionary(values.type) else pa.int64()
    return LearningTask(
        asked or task, asked_by if asked else reason, floats.type if (asked or task) == REGRESSION else classes
    )
