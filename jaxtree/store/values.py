"""Python values as JSON and arrays, and back with their types. Nothing but the types listed here is ever built."""

import datetime as dt
import math
from collections.abc import Callable
from dataclasses import fields
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from jaxtree.data.schema import Column, Kind, NumberedColumns, Schema
from jaxtree.runtime.report import FitReport, LevelReport
from jaxtree.split.criteria import CRITERIA, Criterion
from jaxtree.tree import Tree

ARRAY_KINDS = "biufmMSU"
FAMILIES = np.generic, Tree  # one codec serves all their subclasses


class Codec(NamedTuple):
    """A type that is kept as `{tag: parts(value)}`, and comes back as `build(parts)`."""

    type: type
    parts: Callable[[Any], Any]
    build: Callable[[Any], Any]


def encode(value: Any, arrays: list[np.ndarray]) -> Any:
    """`value` as JSON. Its arrays are appended to `arrays`, and named by their position there."""
    if value is None or type(value) in (bool, int, str) or (type(value) is float and math.isfinite(value)):
        return value
    if type(value) is list:
        return [encode(item, arrays) for item in value]
    if isinstance(value, np.ndarray) and value.dtype.kind in ARRAY_KINDS:
        arrays.append(value)
        return {"array": len(arrays) - 1}
    # Otherwise the exact type: a subclass, such as an enum of strings, would come back as something else.
    tag = TAGS.get(next((base for base in FAMILIES if isinstance(value, base)), type(value)))
    if tag is None:
        raise TypeError(f"a model file cannot keep a value of type {type(value).__name__}. Use text or numbers.")
    return {tag: encode(CODECS[tag].parts(value), arrays)}


def decode(node: Any, arrays: list[np.ndarray]) -> Any:
    if isinstance(node, list):
        return [decode(item, arrays) for item in node]
    if not isinstance(node, dict):
        return node
    ((tag, parts),) = node.items()
    return arrays[parts] if tag == "array" else CODECS[tag].build(decode(parts, arrays))


def _record(kind: Any) -> Codec:
    names = [field.name for field in fields(kind)]
    return Codec(kind, lambda x: [[name, getattr(x, name)] for name in names], lambda pairs: kind(**dict(pairs)))


def _call(kind: Any, *attributes: str) -> Codec:
    return Codec(kind, lambda x: [getattr(x, name) for name in attributes], lambda parts: kind(*parts))


def _objects(parts: list[Any]) -> np.ndarray:
    shape, items = parts
    return np.fromiter(items, object, len(items)).reshape(shape)


def _scalar_parts(value: np.generic) -> list[Any]:
    if value.dtype.kind not in ARRAY_KINDS or isinstance(value, np.longdouble):
        raise TypeError(f"a model file cannot keep a value of type {value.dtype}. Use text or numbers.")
    item = (value.astype(np.int64) if value.dtype.kind in "mM" else value).item()
    return [value.dtype.kind + value.dtype.str[2:], item]


def _scalar(parts: list[Any]) -> Any:
    dtype = np.dtype(parts[0])
    item = parts[1]
    return np.array(item, dtype.kind if dtype.kind in "SU" else dtype)[()]


def _zone_name(moment: dt.datetime) -> str | None:
    """A zone without an IANA name is kept as its offset, which leaves the instant the same."""
    return getattr(moment.tzinfo, "key", None) or getattr(moment.tzinfo, "zone", None)


def _in_zone(moment: Any, name: str | None) -> Any:
    return moment.astimezone(ZoneInfo(name)) if name else moment


def _datetime(parts: list[Any]) -> dt.datetime:
    text, zone = parts
    return _in_zone(dt.datetime.fromisoformat(text), zone)


def _timestamp(parts: list[Any]) -> pd.Timestamp:
    text, unit, zone = parts
    return _in_zone(pd.Timestamp(text).as_unit(unit), zone)


def _criterion_name(criterion: Criterion) -> str:
    if criterion.gain is not None:
        return "user's gain"
    return criterion.cache_name or ("user's divergence" if criterion.is_regression else "user's impurity")


def _random_state(state: list[Any]) -> np.random.RandomState:
    generator = np.random.RandomState(0)
    generator.set_state(tuple(state))
    return generator


def _unsaved(*_: Any) -> Any:
    raise ValueError(
        "This model was fitted with a Criterion of your own, and a model file holds no code. "
        "To fit it again, pass the criterion to set_params."
    )


# What a user's Criterion comes back as. Predicting and pruning need only the impurities, which are in the tree.
UNSAVED = {
    "user's impurity": Criterion(impurity=_unsaved),
    "user's divergence": Criterion(divergence=_unsaved),
    "user's gain": Criterion(impurity=_unsaved, gain=_unsaved),
}

CODECS = {
    "float": Codec(float, repr, float),  # JSON has no infinity and no NaN
    "tuple": Codec(tuple, list, tuple),
    "set": Codec(set, lambda x: sorted(x, key=repr), set),
    "range": _call(range, "start", "stop", "step"),
    "dict": Codec(dict, lambda x: [list(pair) for pair in x.items()], dict),
    "bytes": Codec(bytes, bytes.hex, bytes.fromhex),
    "decimal": Codec(Decimal, str, Decimal),
    "uuid": Codec(UUID, str, UUID),
    "date": Codec(dt.date, dt.date.isoformat, dt.date.fromisoformat),
    "time": Codec(dt.time, dt.time.isoformat, dt.time.fromisoformat),
    "datetime": Codec(dt.datetime, lambda x: [x.isoformat(), _zone_name(x)], _datetime),
    "timedelta": _call(dt.timedelta, "days", "seconds", "microseconds"),
    "pandas.Timestamp": Codec(pd.Timestamp, lambda x: [x.isoformat(), x.unit, _zone_name(x)], _timestamp),
    "pandas.Timedelta": _call(pd.Timedelta, "asm8"),
    "pandas.Period": Codec(pd.Period, lambda x: [x.ordinal, x.freqstr], lambda p: pd.Period(ordinal=p[0], freq=p[1])),
    "pandas.Interval": _call(pd.Interval, "left", "right", "closed"),
    "numpy.scalar": Codec(np.generic, _scalar_parts, _scalar),
    "numpy.objects": Codec(np.ndarray, lambda x: [list(x.shape), x.ravel().tolist()], _objects),
    "numpy.RandomState": Codec(np.random.RandomState, lambda x: list(x.get_state()), _random_state),
    "Criterion": Codec(Criterion, _criterion_name, (CRITERIA | UNSAVED).__getitem__),
    "Kind": Codec(Kind, str, Kind),
    "Column": _record(Column),
    "Schema": _record(Schema),
    "Tree": _record(Tree),
    "FitReport": _record(FitReport),
    "LevelReport": _call(LevelReport, *LevelReport._fields),
}
TAGS = {codec.type: tag for tag, codec in CODECS.items()} | {NumberedColumns: "tuple"}
