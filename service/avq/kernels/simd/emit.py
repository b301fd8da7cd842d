"""Teaches numba a vector type, and turns functions that emit LLVM code into instructions."""
# mypy: allow-untyped-calls

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

LANES = 16
Vector: TypeAlias = Any  # Exists only in compiled code.

FLOATS = ir.VectorType(ir.FloatType(), LANES)
INTS = ir.VectorType(ir.IntType(32), LANES)


class _VectorType(types.Type):
    pass


VECTOR = _VectorType("Vector")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: Any) -> None:
        super().__init__(manager, vector_type, FLOATS)


class Call:
    """One use of an instruction: its arguments, and the builder that emits its code."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder = context, builder
        self.types, self.values = signature.args, values

    def integer(self, argument: int) -> Any:
        value, given = self.values[argument], self.types[argument]
        return self.context.cast(self.builder, value, given, types.intp)

    def vector(self, argument: int) -> Any:
        value, given = self.values[argument], self.types[argument]
        if given == VECTOR:
            return value
        return self.splat(self.context.cast(self.builder, value, given, types.float32))

    def array(self, argument: int) -> Any:
        given = self.types[argument]
        if given.dtype not in (types.float32, types.int32) or given.layout != "C":
            raise TypeError(f"vectors need C-contiguous 32-bit arrays, not {given}")
        return self.context.make_array(given)(self.context, self.builder, self.values[argument])

    def element(self, argument: int) -> Any:
        """The address that an array and the index after it give. Missing indices are zero."""
        builder, index = self.builder, argument + 1
        array, indices = self.array(argument), [(self.values[index], self.types[index])]
        if isinstance(self.types[index], types.BaseTuple):
            values = cgutils.unpack_tuple(builder, self.values[index])
            indices = list(zip(values, self.types[index], strict=True))
        offset = cgutils.intp_t(0)
        for axis, size in enumerate(cgutils.unpack_tuple(builder, array.shape)):
            offset = builder.mul(offset, size)
            if axis < len(indices):
                offset = builder.add(offset, self.context.cast(builder, *indices[axis], types.intp))
        return self.at(array.data, offset)

    def at(self, pointer: Any, offset: Any) -> Any:
        return self.builder.gep(pointer, [offset], inbounds=True)

    def load(self, pointer: Any) -> Any:
        kind = ir.VectorType(pointer.type.pointee, LANES)
        return self.builder.load(self.builder.bitcast(pointer, kind.as_pointer()), align=4)

    def store(self, vector: Any, pointer: Any) -> None:
        self.builder.store(vector, self.builder.bitcast(pointer, vector.type.as_pointer()), align=4)

    def splat(self, number: Any) -> Any:
        empty = ir.VectorType(number.type, LANES)(ir.Undefined)
        return self.pick(
            self.builder.insert_element(empty, number, cgutils.int32_t(0)), [0] * LANES
        )

    def pick(self, vector: Any, lanes: Sequence[int]) -> Any:
        mask = ir.VectorType(cgutils.int32_t, len(lanes))(list(lanes))
        return self.builder.shuffle_vector(vector, vector, mask)

    def larger(self, a: Any, b: Any) -> Any:
        return self.builder.select(self.builder.fcmp_ordered(">", a, b), a, b)

    def multiply_add(self, a: Any, b: Any, c: Any) -> Any:
        shape = ir.FunctionType(FLOATS, [FLOATS] * 3)
        name = f"llvm.fmuladd.v{LANES}f32"
        function = cgutils.get_or_insert_function(self.builder.module, shape, name)
        return self.builder.call(function, [a, b, c])


def instruction(arguments: int, result: Any) -> Callable[[Callable[[Call], Any]], Any]:
    """Turn a function that emits LLVM code into one that kernels can call."""

    def declare(emit: Callable[[Call], Any]) -> Any:
        def stub(*_: Any) -> None:
            raise TypeError(f"{emit.__name__} works only inside a kernel")

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            value = emit(Call(context, builder, signature, values))
            return context.get_dummy_value() if value is None else value

        functools.update_wrapper(stub, emit)
        typing = type(emit.__name__, (_Returns,), {"key": staticmethod(stub), "result": result})
        infer_global(stub, types.Function(typing))
        lower_builtin(stub, *[types.Any] * arguments)(lower)
        return stub

    return declare


class _Returns(AbstractTemplate):
    result: Any

    def generic(self, arguments: Any, keywords: Any) -> Any:
        return self.result(*map(types.unliteral, arguments))


class _Arithmetic(AbstractTemplate):
    def generic(self, arguments: Any, keywords: Any) -> Any:
        return VECTOR(*map(types.unliteral, arguments)) if VECTOR in arguments else None


def _overload(symbol: Any, opcode: str) -> None:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        call = Call(context, builder, signature, values)
        return getattr(builder, opcode)(call.vector(0), call.vector(1), flags=["contract"])

    infer_global(symbol)(_Arithmetic)
    for pair in ((VECTOR, VECTOR), (VECTOR, types.Number), (types.Number, VECTOR)):
        lower_builtin(symbol, *pair)(lower)


for _name in ("add", "sub", "mul"):
    _overload(getattr(operator, _name), f"f{_name}")
    _overload(getattr(operator, f"i{_name}"), f"f{_name}")
