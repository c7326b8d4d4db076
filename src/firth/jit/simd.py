"""SIMD vectors for Numba, with ordinary arithmetic operators.

A `SimdVector` value is one float32 register, or a block of registers with one per matrix row. As in NumPy, a scalar is
broadcast to every lane, and a register to every row of a block. LLVM selects the instructions, so the same source
compiles for AVX-512, AVX2, NEON and scalar processors.

Each `@intrinsic` runs at compile time: it receives a typing context (unused) and the Numba types of its arguments, and
returns a signature and a code generator. Callers omit the typing context.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.registry import cpu_target
from numba.core.typing import Signature
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
LANES = 16 if "+avx512f" in _FEATURES else 8 if "+avx" in _FEATURES else 4  # float32 values per register
BLOCK = 6  # rows per block: two blocks and their operands fit in the 16 registers of AVX2
SLOTS = 8  # lanes of a vector that holds one scalar per block row: BLOCK rounded up to a power of two

_FLOAT = ir.FloatType()
_INT = ir.IntType(32)
_FMA_FLAGS = ("contract",)  # allows fused multiply-add, and preserves the semantics of NaN and infinity
Registers: TypeAlias = list[ir.Value]
CodeGenerator: TypeAlias = Callable[[BaseContext, ir.IRBuilder, Signature, Sequence[ir.Value]], ir.Value | None]
IntrinsicDefinition: TypeAlias = tuple[Signature, CodeGenerator]


class SimdVector(types.Type):
    """The Numba type of `rows` registers with `width` float32 lanes each."""

    def __init__(self, width: int, rows: int = 1) -> None:
        self.width = width
        self.rows = rows
        super().__init__(f"SimdVector({width}, {rows})")


Operand: TypeAlias = SimdVector | float  # in compiled code: a SIMD value, or a scalar that is broadcast


@register_model(SimdVector)
class _SimdVectorModel(models.PrimitiveModel):
    def __init__(self, manager: object, value_type: SimdVector) -> None:
        super().__init__(manager, value_type, ir.ArrayType(ir.VectorType(_FLOAT, value_type.width), value_type.rows))


class Emitter:
    """Emits the LLVM instructions of one operation. Its arguments are referred to by index."""

    def __init__(
        self, context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Sequence[ir.Value]
    ) -> None:
        self.context = context
        self.builder = builder
        self.argument_types = signature.args
        self.values = values

    def get_registers(self, argument: int, shape: SimdVector | None = None) -> Registers:
        """Return the registers of an argument, broadcast to `shape` if given."""
        value_type = self.argument_types[argument]
        value = self.values[argument]
        shape = shape or value_type
        if not isinstance(value_type, SimdVector):
            return [
                self.splat(self.context.cast(self.builder, value, value_type, types.float32), shape.width)
            ] * shape.rows
        return cgutils.unpack_tuple(self.builder, value) * (shape.rows // value_type.rows)

    def get_array(self) -> cgutils.Structure:
        """Return argument 0 as a Numba array structure."""
        return self.context.make_array(self.argument_types[0])(self.context, self.builder, self.values[0])

    def get_pointers(self, width: int, *starts: ir.Value) -> Registers:
        """Return a pointer to `width` elements of the array (argument 0) at each of `starts` plus argument 1."""
        array = self.get_array()
        vector = ir.VectorType(self.context.get_data_type(self.argument_types[0].dtype), width)
        pointers = []
        for start in starts or [self.values[1].type(0)]:
            if self.context.enable_boundscheck:
                for lane in (0, width - 1):
                    index = self.builder.add(self.builder.add(start, self.values[1]), start.type(lane))
                    cgutils.do_boundscheck(self.context, self.builder, index, array.nitems)
            row = self.builder.gep(array.data, [start], inbounds=True)
            pointers.append(self.builder.bitcast(self.builder.gep(row, [self.values[1]]), vector.as_pointer()))
        return pointers

    def unpack_tuple(self, argument: int) -> Registers:
        return cgutils.unpack_tuple(self.builder, self.values[argument])

    def load(self, pointer: ir.Value) -> ir.Value:
        return self.builder.load(pointer, align=1)

    def splat(self, scalar: ir.Value, width: int) -> ir.Value:
        first = self.builder.insert_element(ir.VectorType(scalar.type, 1)(None), scalar, _INT(0))
        return self.shuffle(first, first, [0] * width)

    def shuffle(self, first: ir.Value, second: ir.Value, lanes: Sequence[int]) -> ir.Value:
        return self.builder.shuffle_vector(first, second, ir.VectorType(_INT, len(lanes))(list(lanes)))

    def reduce_width(self, register: ir.Value, width: int) -> ir.Value:
        """Add the two halves of `register` repeatedly, until `width` lanes remain."""
        while register.type.count // 2 >= width:
            half = register.type.count // 2
            low, high = (self.shuffle(register, register, range(offset, offset + half)) for offset in (0, half))
            register = self.builder.fadd(low, high)
        return register

    def call(self, name: str, return_type: ir.Type, *arguments: ir.Value) -> ir.Value:
        function_type = ir.FunctionType(return_type, [argument.type for argument in arguments])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, function_type, name), arguments)


def _make_codegen(emit: Callable[[Emitter], Registers | ir.Value | None]) -> CodeGenerator:
    def lower(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Sequence[ir.Value]
    ) -> ir.Value | None:
        result = emit(Emitter(context, builder, signature, values))
        return cgutils.pack_array(builder, result) if isinstance(signature.return_type, SimdVector) else result

    return lower


# Element-wise arithmetic


def _broadcast_type(*value_types: types.Type) -> SimdVector | None:
    """Return the vector type with the most rows, or None if all operands are scalars."""
    vectors = [value_type for value_type in value_types if isinstance(value_type, SimdVector)]
    return max(vectors, key=lambda value_type: value_type.rows) if vectors else None


def _register_binary_operator(
    functions: Sequence[Callable[..., object]], emit: Callable[[ir.IRBuilder, ir.Value, ir.Value], ir.Value]
) -> None:
    def each_row(e: Emitter) -> Registers:
        shape = _broadcast_type(*e.argument_types)
        return [
            emit(e.builder, x, y) for x, y in zip(e.get_registers(0, shape), e.get_registers(1, shape), strict=True)
        ]

    for function in functions:
        type_callable(function)(lambda _: lambda x, y: _broadcast_type(x, y))
        for value_types in (SimdVector, SimdVector), (SimdVector, types.Number), (types.Number, SimdVector):
            lower_builtin(function, *value_types)(_make_codegen(each_row))


def _to_float_mask(builder: ir.IRBuilder, condition: ir.Value) -> ir.Value:
    floats = ir.VectorType(_FLOAT, condition.type.count)
    return builder.select(condition, floats([1.0] * floats.count), floats(None))


_register_binary_operator([operator.add, operator.iadd], lambda b, x, y: b.fadd(x, y, flags=_FMA_FLAGS))
_register_binary_operator([operator.sub, operator.isub], lambda b, x, y: b.fsub(x, y, flags=_FMA_FLAGS))
_register_binary_operator([operator.mul, operator.imul], lambda b, x, y: b.fmul(x, y, flags=_FMA_FLAGS))
_register_binary_operator([operator.truediv], lambda b, x, y: b.fdiv(x, y))
# 1.0 where true, else 0.0.
_register_binary_operator([operator.lt], lambda b, x, y: _to_float_mask(b, b.fcmp_ordered("<", x, y)))
_register_binary_operator([operator.gt], lambda b, x, y: _to_float_mask(b, b.fcmp_ordered(">", x, y)))


def maximum(x: Operand, y: Operand) -> Operand:
    """Return the element-wise maximum. NaN in `x` propagates."""
    raise NotImplementedError("maximum() can be called only from compiled code")


_register_binary_operator([maximum], lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), y, x))


@intrinsic
def power_of_two(_: object, x: SimdVector) -> IntrinsicDefinition:
    """Return 2^x for integer-valued x in [-126, 127], by constructing the exponent field."""

    def emit(e: Emitter) -> Registers:
        integers = ir.VectorType(_INT, x.width)
        floats = ir.VectorType(_FLOAT, x.width)
        biased = (
            e.builder.add(e.builder.fptosi(row, integers), integers([127] * x.width)) for row in e.get_registers(0)
        )
        return [e.builder.bitcast(e.builder.shl(row, integers([23] * x.width)), floats) for row in biased]

    return x(x), _make_codegen(emit)


@intrinsic
def bits(_: object, x: SimdVector, first_bit: types.Integer, mask: types.Integer) -> IntrinsicDefinition:
    """Return (x >> first_bit) & mask for integer-valued x."""

    def emit(e: Emitter) -> Registers:
        (value,) = e.get_registers(0)
        shift, mask_vector = (e.splat(scalar, x.width) for scalar in e.values[1:])
        field = e.builder.and_(e.builder.lshr(e.builder.fptosi(value, shift.type), shift), mask_vector)
        return [e.builder.sitofp(field, value.type)]

    return x(x, types.int32, types.int32), _make_codegen(emit)


@intrinsic
def sqrt(_: object, x: SimdVector) -> IntrinsicDefinition:
    def emit(e: Emitter) -> Registers:
        (value,) = e.get_registers(0)
        return [e.call(f"llvm.sqrt.v{x.width}f32", value.type, value)]

    return x(x), _make_codegen(emit)


@intrinsic
def outer(_: object, block: SimdVector, pair: SimdVector) -> IntrinsicDefinition:
    """Multiply each row of `block` by each row of `pair`, giving a tile of 2 · BLOCK registers.

    The two products of a block row are adjacent, so its register is freed at once. AVX2 has no spare registers.
    """

    def emit(e: Emitter) -> Registers:
        return [e.builder.fmul(x, y, flags=_FMA_FLAGS) for x in e.get_registers(0) for y in e.get_registers(1)]

    return SimdVector(LANES, block.rows * pair.rows)(block, pair), _make_codegen(emit)


def _make_half_selector(parity: int) -> Callable[..., Operand]:
    return intrinsic(
        lambda _, tile: (SimdVector(LANES, BLOCK)(tile), _make_codegen(lambda e: e.get_registers(0)[parity::2]))
    )


first_half = _make_half_selector(0)
second_half = _make_half_selector(1)  # of a tile: the block that one row of the pair gave


# Reductions


@intrinsic
def total(_: object, x: SimdVector) -> IntrinsicDefinition:
    """Return the sum of the lanes of a register."""
    return types.float32(x), _make_codegen(
        lambda e: e.builder.extract_element(e.reduce_width(e.get_registers(0)[0], 1), _INT(0))
    )


@intrinsic
def sum_rows(_: object, block: SimdVector) -> IntrinsicDefinition:
    """Return a SLOTS-wide vector whose lane j is the sum of row j of `block`. Lanes from BLOCK on are zero."""

    def emit(e: Emitter) -> Registers:
        rows = [e.reduce_width(row, SLOTS) for row in e.get_registers(0)]
        width = rows[0].type.count
        rows += [rows[0].type(None)] * (SLOTS - len(rows))
        # Pairwise sums within each group of four lanes need only in-lane shuffles, which are the cheapest.
        evens = [offset + lane for offset in range(0, width, 4) for lane in (0, 2, width, width + 2)]
        while len(rows) > 2:
            rows = [
                e.builder.fadd(e.shuffle(x, y, evens), e.shuffle(x, y, [lane + 1 for lane in evens]))
                for x, y in zip(rows[::2], rows[1::2], strict=True)
            ]
        groups = [[offset + lane + row * width for row in (0, 1) for lane in range(4)] for offset in range(0, width, 4)]
        halves = [e.shuffle(rows[0], rows[1], group) for group in groups]
        return [e.builder.fadd(*halves) if len(halves) == 2 else halves[0]]

    return SimdVector(SLOTS)(block), _make_codegen(emit)


@intrinsic
def add_rows(_: object, start: SimdVector, block: SimdVector) -> IntrinsicDefinition:
    """Return the register `start` plus the sum of the rows of `block`."""

    def emit(e: Emitter) -> Registers:
        add = partial(e.builder.fadd, flags=_FMA_FLAGS)
        terms = e.get_registers(0) + e.get_registers(1)
        # Two short dependency chains pipeline better than one.
        return [add(reduce(add, terms[::2]), reduce(add, terms[1::2]))]

    return start(start, block), _make_codegen(emit)


def _make_zero_constructor(shape: SimdVector) -> Callable[..., Operand]:
    return intrinsic(lambda _: (shape(), lambda context, *_: context.get_constant_null(shape)))


zero_lanes = _make_zero_constructor(SimdVector(LANES))
zero_slots = _make_zero_constructor(SimdVector(SLOTS))
zero_block = _make_zero_constructor(SimdVector(LANES, BLOCK))
zero_pair = _make_zero_constructor(SimdVector(LANES, 2))
zero_tile = _make_zero_constructor(SimdVector(LANES, 2 * BLOCK))


# Loads and stores. Arrays must be contiguous, and offsets count elements of the flattened array.


def _get_offsets_type(starts: types.UniTuple) -> types.UniTuple:
    return types.UniTuple(types.intp, len(starts))


@intrinsic
def load(_: object, array: types.Array, offset: types.Integer) -> IntrinsicDefinition:
    return SimdVector(LANES)(array, types.intp), _make_codegen(lambda e: [e.load(*e.get_pointers(LANES))])


@intrinsic
def load_block(_: object, array: types.Array, column: types.Integer, starts: types.UniTuple) -> IntrinsicDefinition:
    """Load one register from `array` at `column` plus each offset in `starts`."""

    def emit(e: Emitter) -> Registers:
        return [e.load(pointer) for pointer in e.get_pointers(LANES, *e.unpack_tuple(2))]

    return SimdVector(LANES, len(starts))(array, types.intp, _get_offsets_type(starts)), _make_codegen(emit)


@intrinsic
def load_slots(_: object, array: types.Array, offset: types.Integer) -> IntrinsicDefinition:
    """Load SLOTS elements, converting integers to float32."""

    def emit(e: Emitter) -> Registers:
        value = e.load(*e.get_pointers(SLOTS))
        return [value if array.dtype == types.float32 else e.builder.sitofp(value, ir.VectorType(_FLOAT, SLOTS))]

    return SimdVector(SLOTS)(array, types.intp), _make_codegen(emit)


@intrinsic
def load_broadcast(_: object, array: types.Array, offset: types.Integer, stride: types.Integer) -> IntrinsicDefinition:
    """Return a block whose row j is array[offset + j · stride], broadcast to every lane."""

    def emit(e: Emitter) -> Registers:
        starts = [e.builder.mul(e.values[2], e.values[2].type(row)) for row in range(BLOCK)]
        scalars = [e.load(pointer) for pointer in e.get_pointers(1, *starts)]
        return [e.shuffle(scalar, scalar, [0] * LANES) for scalar in scalars]

    return SimdVector(LANES, BLOCK)(array, types.intp, types.intp), _make_codegen(emit)


def _make_equality_test(width: int) -> Callable[..., Operand]:
    """Make an intrinsic whose lane j is 1.0 if array[offset + j] == value, else 0.0. The array must be uint32."""

    def emit(e: Emitter) -> Registers:
        return [
            _to_float_mask(
                e.builder, e.builder.icmp_signed("==", e.load(*e.get_pointers(width)), e.splat(e.values[2], width))
            )
        ]

    return intrinsic(
        lambda _, array, offset, value: (SimdVector(width)(array, types.intp, types.uint32), _make_codegen(emit))
    )


compare_lanes = _make_equality_test(LANES)
compare_slots = _make_equality_test(SLOTS)


@intrinsic
def store(_: object, array: types.Array, offset: types.Integer, value: SimdVector) -> IntrinsicDefinition:
    def emit(e: Emitter) -> None:
        e.builder.store(e.get_registers(2)[0], *e.get_pointers(value.width), align=4)

    return types.void(array, types.intp, value), _make_codegen(emit)


@intrinsic
def add_to_rows(
    _: object,
    array: types.Array,
    column: types.Integer,
    starts: types.UniTuple,
    block: SimdVector,
    count: types.Integer,
) -> IntrinsicDefinition:
    """Add the first `count` rows of `block` to `array`, sequentially, so that duplicate `starts` accumulate."""

    def emit(e: Emitter) -> None:
        for row, (start, delta) in enumerate(zip(e.unpack_tuple(2), e.get_registers(3), strict=True)):
            with e.builder.if_then(e.builder.icmp_signed(">", e.values[4], e.values[4].type(row)), likely=True):
                (pointer,) = e.get_pointers(LANES, start)
                e.builder.store(e.builder.fadd(e.load(pointer), delta, flags=_FMA_FLAGS), pointer, align=4)

    return types.void(array, types.intp, _get_offsets_type(starts), block, types.intp), _make_codegen(emit)


@intrinsic
def store_block(
    _: object, array: types.Array, column: types.Integer, starts: types.UniTuple, block: SimdVector
) -> IntrinsicDefinition:
    def emit(e: Emitter) -> None:
        for pointer, row in zip(e.get_pointers(LANES, *e.unpack_tuple(2)), e.get_registers(3), strict=True):
            e.builder.store(row, pointer, align=4)

    return types.void(array, types.intp, _get_offsets_type(starts), block), _make_codegen(emit)


@intrinsic
def view_matrix(_: object, address: types.Integer, shape: types.UniTuple) -> IntrinsicDefinition:
    """Return the float32 matrix at `address`. Kernels cannot take a list of arrays, but can take their addresses."""
    matrix_type = types.float32[:, ::1]

    def emit(e: Emitter) -> ir.Value:
        rows, columns = e.unpack_tuple(1)
        item_bytes = columns.type(4)
        matrix = e.context.make_array(matrix_type)(e.context, e.builder)
        data = e.builder.inttoptr(e.values[0], _FLOAT.as_pointer())
        strides = e.builder.mul(columns, item_bytes), item_bytes
        e.context.populate_array(matrix, data=data, shape=(rows, columns), strides=strides, itemsize=4, meminfo=None)
        return matrix._getvalue()

    return matrix_type(types.intp, types.UniTuple(types.intp, 2)), _make_codegen(emit)


@intrinsic
def count_bits(_: object, mask: types.Integer) -> IntrinsicDefinition:
    """Return the number of set bits of a 64-bit integer."""
    return types.int64(types.int64), _make_codegen(lambda e: e.builder.ctpop(e.values[0]))


@intrinsic
def find_lowest_bit(_: object, mask: types.Integer) -> IntrinsicDefinition:
    """Return the index of the lowest set bit of a nonzero 64-bit integer."""
    return types.int64(types.int64), _make_codegen(lambda e: e.builder.cttz(e.values[0], cgutils.true_bit))


def _make_prefetch(for_writing: bool, locality: int) -> Callable[..., None]:
    """Make an intrinsic that prefetches the cache line of array[offset]. An out-of-bounds offset is harmless."""

    def emit(e: Emitter) -> None:
        pointer = e.builder.bitcast(e.builder.gep(e.get_array().data, e.values[1:]), cgutils.voidptr_t)
        e.call("llvm.prefetch.p0", ir.VoidType(), pointer, _INT(int(for_writing)), _INT(locality), _INT(1))

    return intrinsic(lambda _, array, offset: (types.void(array, types.intp), _make_codegen(emit)))


prefetch = _make_prefetch(for_writing=True, locality=3)
prefetch_to_l2 = _make_prefetch(for_writing=False, locality=2)  # allows more requests in flight, for bulk copies


@intrinsic
def disable_unroll(_: object) -> IntrinsicDefinition:
    """Prevent LLVM from unrolling the calling loop. With few iterations, unrolling only adds branches."""
    nothing = ir.FunctionType(ir.VoidType(), [])
    return types.void(), _make_codegen(lambda e: e.builder.asm(nothing, "", "", [], side_effect=True) and None)
