"""The rows to train on: which columns of the file are used, and for what."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxtree.data.batches import Batches
from jaxtree.files.names import find_columns, fold
from jaxtree.files.options import ReadOptions
from jaxtree.files.spelling import Holds
from jaxtree.files.table import TableFile

TOTALS = {"total", "totals", "grand total", "sum", "summe", "gesamt", "totale", "totaal", "合计", "总计", "合計"}


class Roles(NamedTuple):
    target: str
    weight: str | None = None
    ignore: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    number: tuple[str, ...] = ()


class Examples(NamedTuple):
    """What is known of the rows that have a target."""

    features: Batches
    n_unlabelled: int
    n_missing: dict[str, int]  # in each column
    left_out: dict[str, str]  # the reason for each column


class _Glance(NamedTuple):
    """What is kept of one batch. All but `labelled` is of the rows that have a target."""

    labelled: pa.BooleanArray
    answers: pa.RecordBatch  # the target and the weights
    n_missing: list[int]
    n_null: list[int]
    last: pa.RecordBatch


class TrainingFile:
    """Opening it reads only the first rows, so a mistake in the flags is found at once."""

    def __init__(self, data: str, roles: Roles, options: ReadOptions) -> None:
        self.file = TableFile(data, replace(options, expected=(roles.target,)))
        (self.target,) = self._named([roles.target])
        self.weight = self._named([roles.weight])[0] if roles.weight else None
        if self.weight == self.target:
            raise ValueError(f"{self.target!r} cannot be both --target and --weight.")
        self._answers = [self.target, *filter(None, [self.weight])]
        self._left_out = {name: why for name, why in self._unwanted(roles).items() if name not in self._answers}
        used = [name for name in self.file.names if name not in self._left_out]
        holds = dict.fromkeys(self._named([*roles.number, *self._answers[1:]]), Holds.NUMBER)
        holds |= dict.fromkeys(self._named(roles.text), Holds.TEXT)
        self.reader = self.file.select(dict(zip(used, self.file.find(used), strict=True)), holds)

    def read(self, on_rows: Callable[[int], object] = lambda _: None) -> tuple[Examples, pa.Table]:
        """One pass, of which only the table of the target and the weights has to stay in memory."""

        def glance(batch: pa.RecordBatch) -> _Glance:
            on_rows(len(batch))
            return self._glance(batch)

        glances, schema = self.reader.scan(glance), self.reader.schema
        if not (n_rows := sum(len(one.answers) for one in glances)):
            raise ValueError(f"{self.file.data}: No row has a value of {self.target!r} to learn from.")
        n_missing = dict(zip(schema.names, np.sum([one.n_missing for one in glances], 0).tolist(), strict=True))
        n_null = dict(zip(schema.names, np.sum([one.n_null for one in glances], 0).tolist(), strict=True))
        others = [name for name in schema.names if name not in self._answers]
        names = [name for name in others if n_null[name] < n_rows]
        features = Batches(self.reader.batches, names, pa.concat_arrays([one.labelled for one in glances]))
        if self.file.source.untyped and n_rows >= 3:
            self._refuse_totals(features, next(one.last for one in reversed(glances) if len(one.last)).to_pylist()[0])
        if not names:
            raise ValueError(f"{self.file.data}: There is no column to predict {self.target!r} from.")
        _refuse_nested(schema, names + self._answers)
        left_out = self._left_out | {name: "it is empty" for name in others if n_null[name] == n_rows}
        answers = pa.Table.from_batches([one.answers for one in glances])
        return Examples(features, len(features.kept) - n_rows, n_missing, left_out), answers

    def _glance(self, batch: pa.RecordBatch) -> _Glance:
        labelled = pc.invert(pc.is_null(batch[self.target], nan_is_null=True))
        batch = batch.filter(labelled) if labelled.false_count else batch
        return _Glance(
            labelled,
            batch.select(self._answers),
            [pc.is_null(cells, nan_is_null=True).true_count for cells in batch.columns],
            [cells.null_count for cells in batch.columns],
            # A slice would keep the whole batch alive.
            batch.take([len(batch) - 1]) if len(batch) and self.file.source.untyped else pa.record_batch({}),
        )

    def _named(self, wanted: Sequence[str]) -> list[str]:
        return [self.file.names[position] for position in self.file.find(wanted)]

    def _unwanted(self, roles: Roles) -> dict[str, str]:
        """The reason for each. A name that several columns share can be ignored, though it could not be used."""
        names = list(dict.fromkeys(self.file.names))
        reasons = {names[position]: "--ignore" for position in find_columns(roles.ignore, names)}
        if self.file.source.has_index and names[0] not in self._named([*roles.text, *roles.number]):
            reasons.setdefault(names[0], "it has no name, like a column of row numbers")
        return reasons

    def _refuse_totals(self, rows: Batches, last: dict[str, object]) -> None:
        """A spreadsheet's last row of sums would be learned as an enormous example."""
        numbers = {name: cell for name, cell in last.items() if cell and isinstance(cell, float)}
        if not (numbers and any(isinstance(cell, str) and fold(cell).rstrip(":") in TOTALS for cell in last.values())):
            return
        sums = [[pc.sum(part.column(name), min_count=0).as_py() for name in numbers] for part in rows.parts([*numbers])]
        for (name, cell), total in zip(numbers.items(), np.sum(sums, 0), strict=True):
            if abs(total - 2 * cell) <= 1e-4 * abs(cell):
                raise ValueError(f"{self.file.data}: The last row holds the total of {name!r}. Delete that row.")


def _refuse_nested(schema: pa.Schema, names: list[str]) -> None:
    for name in names:
        if pa.types.is_nested(schema.field(name).type):
            raise ValueError(f"Column {name!r} holds lists or records. Leave it out with --ignore {name!r}.")
