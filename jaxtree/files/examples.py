"""A file as the features, the target and the weights of a fit."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxtree.data.batches import Batches
from jaxtree.data.contents import BLANK, NO_VALUE
from jaxtree.files.cells import NO_CLASS
from jaxtree.files.formats import TableFile
from jaxtree.files.names import find_columns, fold
from jaxtree.files.options import ReadError, ReadOptions
from jaxtree.files.spelling import Holds, Spelling
from jaxtree.files.table import Reader
from jaxtree.runtime.processes import ALONE, Processes

TOTALS = {"total", "totals", "grand total", "sum", "summe", "gesamt", "totale", "totaal", "合计", "总计", "合計"}
COUNTED_ROWS = 20  # in a shorter table, 1, 2, 3 and so on may well be measurements
IGNORED = "as asked"

Watch = Callable[[pa.RecordBatch], Any] | None  # is shown every column of each batch, and its results are kept


class Roles(NamedTuple):
    target: str
    weight: str | None = None
    ignore: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    number: tuple[str, ...] = ()


class FileExamples:
    """One pass settles the types, and keeps only the target and the weights. The features are read when needed."""

    def __init__(
        self, data: str, roles: Roles, options: ReadOptions, processes: Processes = ALONE, watch: Watch = None
    ) -> None:
        self.file = TableFile(data, replace(options, expected=(roles.target,)))
        self._processes = processes
        with self.file.blamed():
            self._assign(roles)
            self._scan(self._holds, watch)
            if corrected := _corrections(self.reader.spellings, processes):
                self.file.options = replace(self.file.options, missing=BLANK + options.missing)  # as in guessed text
                self._scan(self._holds | corrected, watch)
            self.leave_out(self._row_numbers(), "it counts the rows")
            self.answers: pa.Table = self.answers.set_column(0, self.target, self._typed_target(self.answers[0]))
            self._refuse_totals()

    def leave_out(self, names: list[str], reason: str) -> None:
        self.left_out |= dict.fromkeys(names, reason)
        self.features = Batches(self.reader.batches, self._feature_names(), pa.repeat(True, len(self.answers)))

    def _assign(self, roles: Roles) -> None:
        """Names are kept as the file spells them. One that several columns share can be ignored, though not used."""
        names = list(dict.fromkeys(self.file.names))

        def named(*wanted: str) -> list[str]:
            return [names[position] for position in find_columns(wanted, names)]

        self._answers = named(roles.target, *filter(None, [roles.weight]))  # the columns of `answers`
        self.target = self._answers[0]
        if self.target in self._answers[1:]:
            raise ValueError(f"{self.target!r} cannot be both the target and the weights.")
        self.text = named(*roles.text)
        self._holds = dict.fromkeys(named(*roles.number) + self._answers[1:], Holds.NUMBER)
        self._holds |= dict.fromkeys(self.text, Holds.TEXT)
        reasons = {name: "it is the index of the rows" for name in self.file.source.index if name not in self._holds}
        reasons |= dict.fromkeys(named(*roles.ignore), IGNORED)
        self.left_out = {name: reason for name, reason in reasons.items() if name not in self._answers}

    def _feature_names(self) -> list[str]:
        names = [name for name in self.file.names if name not in self.left_out and name not in self._answers]
        if not names:
            raise ValueError(f"There is no column to predict {self.target!r} from.")
        return names

    def _scan(self, holds: dict[str, Holds], watch: Watch) -> None:
        def glance(batch: pa.RecordBatch) -> tuple[pa.RecordBatch, pa.RecordBatch, Any]:
            last_labelled = batch.take(pc.indices_nonzero(batch[self.target].is_valid())[-1:])
            return batch.select(self._answers), last_labelled, watch(batch) if watch else None

        names = self._feature_names() + self._answers
        self.reader = Reader(self.file, dict(zip(names, find_columns(names, self.file.names), strict=True)), holds)
        glances = self.reader.scan(glance, () if watch else self._answers)
        if not any(len(answers) for answers, _, _ in glances):
            raise ValueError("The file has no rows.")
        answers, last_rows, self.watched = zip(*glances, strict=True)
        self.answers = pa.Table.from_batches(answers)
        self._last_rows = pa.Table.from_batches(last_rows)[-1:].to_pylist() if self.file.source.untyped else []
        if nested := [field.name for field in self.reader.schema if pa.types.is_nested(field.type)]:
            raise ReadError(f"Column {nested[0]!r} holds lists or records. Drop it.", f"--ignore {nested[0]!r}")

    def _row_numbers(self) -> list[str]:
        """Columns that count the rows of all processes from 0 or 1. They would give away the order of a sorted file."""
        rows, n_rows = self._processes.span(len(self.answers))
        names = self._feature_names()
        numeric = [one.name for one in self.reader.schema if pa.types.is_integer(one.type) or one.type == pa.float64()]
        suspects = sorted(set(numeric).intersection(names) - self._holds.keys())
        counters = {(name, first) for name in suspects for first in (0, 1) if n_rows >= COUNTED_ROWS and len(names) > 1}
        start = rows.start
        for batch in self.reader.batches(suspects) if counters else ():
            numbers = np.arange(start, start + len(batch))
            counters = {(name, first) for name, first in counters if np.array_equal(batch[name], numbers + first)}
            start += len(batch)
            if not counters:
                break
        return sorted(name for name, _ in set.intersection(*self._processes.gather(counters)))

    def _typed_target(self, target: pa.ChunkedArray) -> pa.ChunkedArray:
        """Whole numerals are integers. NA is missing, as R means it, but beside EU and AS it is a region."""
        spelling = self.reader.spellings.get(self.target)
        if spelling and spelling.unmarked:
            with suppress(pa.ArrowInvalid):  # 1e-3 and inf have no decimal mark either
                target = target.cast(pa.int64())
        is_guessed_text = spelling and spelling.holds is Holds.TEXT and self.target not in self.text
        words = set().union(*self._processes.gather(target.unique().drop_null().to_pylist() if is_guessed_text else []))
        absent = words.intersection(NO_CLASS)
        others = " ".join(words - absent)
        if "NA" in absent and re.fullmatch("[A-Z]{2}( [A-Z]{2})*", others):
            absent.remove("NA")
        elif "NA" in absent and re.fullmatch("[A-Z]{2,}( [A-Z]{2,})*", others):
            problem = f"In {self.target!r}, NA may be a class or a missing value. Rename it, or leave its cells empty."
            raise ReadError(problem, f"--text {self.target!r} for a class, or --missing NA")
        return pc.if_else(pc.is_in(target, pa.array(absent)), None, target) if absent else target

    def _refuse_totals(self) -> None:
        """A spreadsheet's last row of sums would be learned as an enormous example."""
        last = self._last_rows[0] if self._last_rows and len(self.answers) >= 3 else {}
        numbers = {name: cell for name, cell in last.items() if cell and isinstance(cell, float)}
        if not (numbers and any(isinstance(cell, str) and fold(cell).rstrip(":") in TOTALS for cell in last.values())):
            return
        totals: Any = sum(batch.to_pandas().sum() for batch in self.reader.batches(list(numbers)))
        for name, cell in numbers.items():
            if abs(totals[name] - 2 * cell) <= 1e-4 * abs(cell):
                raise ValueError(f"The last row holds the total of {name!r}. Delete that row.")


def _corrections(own: dict[str, Spelling], processes: Processes) -> dict[str, Holds]:
    """What columns of text cells hold, where the other processes' files show that this one's guess was wrong."""
    empty = {name for name, one in own.items() if one.words is not None and set(one.words).issubset(NO_VALUE)}
    found = processes.gather({name: one for name, one in own.items() if name not in empty})
    shown = {name: [theirs[name] for theirs in found if name in theirs] for name in own}
    agreed = {name: _agreed(name, spellings) for name, spellings in shown.items() if spellings}
    return {name: holds for name, holds in agreed.items() if holds is not own[name].holds}


def _agreed(name: str, spellings: list[Spelling]) -> Holds:
    """Text in one file makes the column text, as it does in the late rows of a single file."""
    if any(one.holds is Holds.TEXT for one in spellings):
        return Holds.TEXT
    if len(kinds := {f"{one.holds}s" + (one.unit and f" in {one.unit!r}") for one in spellings}) > 1:
        raise ValueError(f"The processes' files hold column {name!r} as {' and '.join(sorted(kinds))}. Convert it.")
    if len({one.decimal for one in spellings if not one.unmarked}) > 1:
        raise ValueError(f"The processes' files do not show the same decimal mark in column {name!r}. Convert it.")
    return spellings[0].holds
