"""C structs that Python fills in and compiled code works on, and *steps*: compiled functions that call one another.

A tree is grown without returning to Python. Each step is compiled and cached alone, and is called through an address in
a struct. So a fit compiles only the steps that its table and objective need, and any of them may be a callback.
"""

import ctypes
import inspect
from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
)

from jaxtree.kernels.numba.intrinsics import operation
from jaxtree.kernels.numba.jit import addressable

WORD = ir.IntType(64)


class Field(NamedTuple):
    c_type: Any
    holds: Any  # a Numba type, or a Struct class
    is_embedded: bool = False


def scalar(dtype: Any) -> Any:
    return Field(np.ctypeslib.as_ctypes_type(dtype), numba.from_dtype(np.dtype(dtype)))


def to(item: Any) -> Any:
    """A pointer to the first of some numbers or structs. Python sets it to an address."""
    is_struct = isinstance(item, type) and issubclass(item, Struct)
    return Field(ctypes.c_void_p, item if is_struct else types.CPointer(numba.from_dtype(np.dtype(item))))


def embedded(struct: Any) -> Any:
    return Field(struct.memory, struct, True)


INT = scalar(np.int64)
FLOAT = scalar(np.float64)


class Struct:
    """A subclass lists its fields as class attributes. `memory()` makes one, zeroed."""

    known: ClassVar[dict[str, Any]] = {}
    fields: ClassVar[dict[str, Field]]
    memory: ClassVar[Any]

    def __init_subclass__(cls) -> None:
        cls.fields = {name: field for name, field in vars(cls).items() if isinstance(field, Field)}
        layout = [(name, field.c_type) for name, field in cls.fields.items()]
        cls.memory = type(cls.__name__, (ctypes.Structure,), {"_fields_": layout})
        Struct.known[cls.__name__] = cls

    @classmethod
    def array(cls, length: int) -> np.ndarray:
        """Uninitialised memory for so many."""
        return np.empty((length, ctypes.sizeof(cls.memory)), np.uint8)


class Reference(types.Type):
    """The Numba type of a struct's address. Code is compiled apart for each `variant`, which is a constant in it."""

    def __init__(self, struct: str, variant: int = 0) -> None:
        self.struct_name = struct
        self.variant = variant
        super().__init__(f"{struct}{variant}")

    @property
    def struct(self) -> Any:
        return Struct.known[self.struct_name]


register_model(Reference)(models.OpaqueModel)


def _type_of(holds: Any) -> Any:
    return holds if isinstance(holds, types.Type) else Reference(holds.__name__)


@infer_getattr
class _Fields(AttributeTemplate):
    key = Reference

    def generic_resolve(self, reference: Reference, name: str) -> Any:  # type: ignore[override]
        field = reference.struct.fields.get(name)
        return field and _type_of(field.holds)


def _place(builder: Any, reference: Reference, value: Any, name: str) -> Any:
    return builder.gep(value, [WORD(getattr(reference.struct.memory, name).offset)])


@lower_getattr_generic(Reference)
def _get(context: Any, builder: Any, reference: Reference, value: Any, name: str) -> Any:
    field = reference.struct.fields[name]
    place = _place(builder, reference, value, name)
    if field.is_embedded:
        return place
    return builder.load(builder.bitcast(place, context.get_value_type(_type_of(field.holds)).as_pointer()))


@lower_setattr_generic(Reference)
def _set(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    reference, given = signature.args
    value = context.cast(builder, arguments[1], given, _type_of(reference.struct.fields[name].holds))
    builder.store(value, builder.bitcast(_place(builder, reference, arguments[0], name), value.type.as_pointer()))


@operation
def item(_: Any, first: Any, index: Any) -> Any:
    """One of an array of structs."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.gep(arguments[0], [builder.mul(arguments[1], WORD(ctypes.sizeof(first.struct.memory)))])

    return first(first, types.int64), emit


@operation
def copy(_: Any, source: Any, target: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        whole = ir.VectorType(WORD, ctypes.sizeof(source.struct.memory) // 8).as_pointer()
        builder.store(
            builder.load(builder.bitcast(arguments[0], whole), align=8), builder.bitcast(arguments[1], whole), 8
        )

    return types.none(source, source), emit


@operation
def variant_of(_: Any, reference: Any) -> Any:
    return types.int64(reference), lambda *_: WORD(reference.variant)


@operation
def address_of(_: Any, value: Any) -> Any:
    return types.int64(value), lambda context, builder, _, arguments: builder.ptrtoint(arguments[0], WORD)


@operation
def like(_: Any, model: Any, address: Any) -> Any:
    """The struct or the pointer at an address, of the same type as `model`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[1], arguments[0].type)

    return model(model, types.int64), emit


@operation
def call(_: Any, address: Any, *given: Any) -> Any:
    """Call the step at an address. Its arguments are structs, pointers and whole numbers, and it returns an int64."""
    tuple_type = types.StarArgTuple.from_types([types.unliteral(one) for one in given])

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        words = []
        for index, kind in enumerate(tuple_type):
            value = builder.extract_value(arguments[1], index)
            is_address = isinstance(kind, Reference | types.CPointer)
            words.append(
                builder.ptrtoint(value, WORD) if is_address else context.cast(builder, value, kind, types.int64)
            )
        function = ir.FunctionType(WORD, [WORD] * len(words))
        return builder.call(builder.inttoptr(arguments[0], function.as_pointer()), words)

    return types.int64(types.int64, tuple_type), emit


class Step:
    """A function of structs and integers, as its annotations say, to an integer."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._annotations = [parameter.annotation for parameter in inspect.signature(function).parameters.values()]
        self._address_for = addressable(function)
        self.address = cache(self._address)

    def _address(self, variant: int = 0) -> int:
        """Compiled, or loaded, for this variant of its first argument."""
        first, *others = self._annotations
        rest = [types.int64 if kind is int else _type_of(kind) for kind in others]
        return self._address_for(types.int64(Reference(first.__name__, variant), *rest))


def step(function: Callable[..., Any]) -> Step:
    return Step(function)
