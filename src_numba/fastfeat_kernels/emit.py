"""The vector type, and the means to write its operations in generic LLVM IR."""

import functools
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from fastfeat_kernels.target import CHECKED

Value = Any  # an llvmlite value
Offset = tuple[int, int]  # rows and lanes

INT32 = ir.IntType(32)
intp = cgutils.intp_t


class VectorType(types.Type):
    """`rows` x `width` registers of `lanes` numbers each."""

    def __init__(self, dtype: Any, rows: int, width: int, lanes: int) -> None:
        self.dtype, self.rows, self.width, self.lanes = dtype, rows, width, lanes
        super().__init__(name=f"Vector({dtype}, {rows}, {width}, {lanes})")

    @property
    def offsets(self) -> list[Offset]:
        """Where each register starts."""
        return [(row, i * self.lanes) for row in range(self.rows) for i in range(self.width)]


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    # Separate registers, because LLVM scalarises one long vector whose length is not a power of two.
    def __init__(self, manager: Any, vector: VectorType) -> None:
        register = ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.lanes)
        super().__init__(manager, vector, ir.ArrayType(register, vector.rows * vector.width))


def suffix(register_type: Any) -> str:
    return f"v{register_type.count}{register_type.element.intrinsic_name}"


class Emitter:
    """Writes instructions on single registers."""

    def __init__(self, context: Any, builder: Any) -> None:
        self.context, self.builder = context, builder

    def register_type(self, dtype: Any, lanes: int) -> Any:
        return ir.VectorType(self.context.get_value_type(dtype), lanes)

    def call(self, name: str, result: Any, *args: Value) -> Value:
        signature = ir.FunctionType(result, [arg.type for arg in args])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, signature, name), args)

    def elementwise(self, name: str, *registers: Value) -> Value:
        return self.call(f"llvm.{name}.{suffix(registers[0].type)}", registers[0].type, *registers)

    def shuffle(self, first: Value, second: Value, lanes: list[int]) -> Value:
        return self.builder.shuffle_vector(first, second, ir.VectorType(INT32, len(lanes))(lanes))

    def splat(self, scalar: Value, lanes: int) -> Value:
        one = self.builder.insert_element(ir.VectorType(scalar.type, lanes)(ir.Undefined), scalar, INT32(0))
        return self.shuffle(one, one, [0] * lanes)

    def convert(self, register: Value, source: Any, target: Any) -> Value:
        builder, result = self.builder, self.register_type(target, register.type.count)
        if source == target:
            return register
        if isinstance(source, types.Float) and isinstance(target, types.Float):
            return (builder.fpext if target.bitwidth > source.bitwidth else builder.fptrunc)(register, result)
        if isinstance(target, types.Float):
            return (builder.sitofp if source.signed else builder.uitofp)(register, result)
        if isinstance(source, types.Integer):
            return (builder.sext if source.signed else builder.zext)(register, result)
        return self._round_and_saturate(register, source, target)

    def _round_and_saturate(self, register: Value, source: Any, target: Any) -> Value:
        """Convert to an integer of at most 16 bits. Ties go to the even number, and NaN to 0."""
        builder, lanes = self.builder, register.type.count

        def constant(value: float) -> Value:
            return register.type([float(value)] * lanes)

        if target.signed:
            register = builder.select(builder.fcmp_ordered("ord", register, register), register, constant(0))
        for test, limit in ((">", constant(target.minval)), ("<", constant(target.maxval))):
            register = builder.select(builder.fcmp_ordered(test, register, limit), register, limit)
        # Adding a number whose last bit is worth 1 rounds, and leaves the integer in the low bits.
        shifted = builder.fadd(register, constant(1.5 * 2 ** {32: 23, 64: 52}[source.bitwidth]))
        bits = builder.bitcast(shifted, ir.VectorType(ir.IntType(source.bitwidth), lanes))
        return builder.trunc(bits, self.register_type(target, lanes))

    def require(self, condition: Value) -> None:
        with cgutils.if_unlikely(self.builder, self.builder.not_(condition)):
            self.context.call_conv.return_user_exc(self.builder, IndexError, ("vector access out of bounds",))


class Place:
    """A position in an array, at offsets from which registers are read or written."""

    def __init__(self, emit: Emitter, array_type: Any, array: Value, index: list[Value]) -> None:
        self._emit, self._type, self._index = emit, array_type, index
        self._array = emit.context.make_array(array_type)(emit.context, emit.builder, array)
        self._shape = cgutils.unpack_tuple(emit.builder, self._array.shape)
        self._strides = cgutils.unpack_tuple(emit.builder, self._array.strides)
        self._itemsize = intp(array_type.dtype.bitwidth // 8)

    def _moved(self, offset: Offset) -> list[Value]:
        index = list(self._index)
        for axis, step in zip((-2, -1), offset, strict=True):
            if step:
                index[axis] = self._emit.builder.add(index[axis], intp(step))
        return index

    def _check(self, offset: Offset, lanes: int, clipped: bool) -> None:
        builder, index = self._emit.builder, self._moved(offset)
        tests = [builder.icmp_signed(">=", position, intp(0)) for position in index]
        index[-1] = builder.add(index[-1], intp(lanes - 1))
        bounded = list(zip(index, self._shape, strict=True))[: -2 if clipped else None]
        tests += [builder.icmp_signed("<", position, size) for position, size in bounded]
        if lanes > 1:
            contiguous = builder.icmp_signed("==", self._strides[-1], self._itemsize)
            tests.append(builder.or_(contiguous, builder.icmp_signed("<=", self._shape[-1], intp(1))))
        self._emit.require(functools.reduce(builder.and_, tests))

    def pointer(self, offset: Offset, lanes: int) -> Value:
        builder, strides = self._emit.builder, list(self._strides)
        if lanes > 1 or self._type.layout == "C":
            strides[-1] = self._itemsize
        elif self._type.layout == "F":
            strides[0] = self._itemsize  # as a constant, it folds into the addresses
        address = builder.bitcast(self._array.data, cgutils.voidptr_t)
        for position, stride in zip(self._moved(offset), strides, strict=True):
            address = builder.gep(address, [builder.mul(position, stride)])
        return builder.bitcast(address, self._emit.register_type(self._type.dtype, lanes).as_pointer())

    def prefetch(self, offset: Offset) -> None:
        address = self._emit.builder.bitcast(self.pointer(offset, 1), cgutils.voidptr_t)
        self._emit.call("llvm.prefetch.p0", ir.VoidType(), address, INT32(0), INT32(2), INT32(1))

    def holds(self, vector: VectorType) -> Value:
        """Return whether a whole vector fits before the ends of the last two axes."""
        builder, last = self._emit.builder, self._moved((vector.rows - 1, vector.width * vector.lanes - 1))
        tests = [builder.icmp_signed("<", *pair) for pair in zip(last[-2:], self._shape[-2:], strict=True)]
        return functools.reduce(builder.and_, tests)

    def _inside(self, offset: Offset, lanes: int) -> Value:
        """Return the mask of the lanes that lie within the array."""
        builder, index = self._emit.builder, self._moved(offset)
        room = builder.sub(self._shape[-1], index[-1])
        room = builder.select(builder.icmp_signed("<", room, intp(lanes)), room, intp(lanes))
        if len(index) > 1:
            room = builder.select(builder.icmp_signed("<", index[-2], self._shape[-2]), room, intp(0))
        order = ir.VectorType(INT32, lanes)(list(range(lanes)))
        return builder.icmp_signed("<", order, self._emit.splat(builder.trunc(room, INT32), lanes))

    def read(self, offset: Offset, lanes: int, dtype: Any, clipped: bool = False) -> Value:
        if CHECKED:
            self._check(offset, lanes, clipped)
        emit, pointer = self._emit, self.pointer(offset, lanes)
        stored = emit.register_type(self._type.dtype, lanes)
        if clipped:
            name = f"llvm.masked.load.{suffix(stored)}.p0"
            values = emit.call(name, stored, pointer, INT32(1), self._inside(offset, lanes), stored(None))
        else:
            values = emit.builder.load(pointer, align=1)
        return emit.convert(values, self._type.dtype, dtype)

    def write(
        self, offset: Offset, values: Value, dtype: Any, clipped: bool = False, streaming: bool = False
    ) -> None:
        emit, lanes = self._emit, values.type.count
        if CHECKED:
            self._check(offset, lanes, clipped)
        values, pointer = emit.convert(values, dtype, self._type.dtype), self.pointer(offset, lanes)
        if clipped:
            name = f"llvm.masked.store.{suffix(values.type)}.p0"
            emit.call(name, ir.VoidType(), values, pointer, INT32(1), self._inside(offset, lanes))
        elif streaming:
            instruction = emit.builder.store(values, pointer, align=lanes * self._itemsize.constant)
            instruction.set_metadata("nontemporal", emit.builder.module.add_metadata([INT32(1)]))
        else:
            emit.builder.store(values, pointer, align=1)


def operation(result: Any, operands: tuple[Any, ...], body: Callable[..., Any]) -> tuple[Any, Any]:
    """Return the signature and code generator of an intrinsic.

    `body(emit, *values)` sees a vector as a list of registers, and an array with its index as one `Place`.
    """

    def generate(context: Any, builder: Any, signature: Any, args: list[Value]) -> Value:
        emit, values = Emitter(context, builder), []
        pairs = iter(zip(signature.args, args, strict=True))
        for kind, value in pairs:
            if isinstance(kind, VectorType):
                value = cgutils.unpack_tuple(builder, value)
            elif isinstance(kind, types.Array):
                index_types, index = next(pairs)
                index = zip(cgutils.unpack_tuple(builder, index), index_types, strict=True)
                value = Place(emit, kind, value, [context.cast(builder, *i, types.intp) for i in index])
            values.append(value)
        returned = body(emit, *values)
        if isinstance(result, VectorType):
            return cgutils.pack_array(builder, returned)
        return context.get_dummy_value() if returned is None else returned

    return result(*operands), generate
