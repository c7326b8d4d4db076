"""Calls between compiled functions by address, so that a loop can run functions that are chosen at run time.

A direct call would compile the callee into every caller again. These calls use Numba's native calling convention, so
exceptions propagate. They are not type-checked: the arguments must have the types that `get_address` was given.
"""

from collections.abc import Callable, Sequence
from typing import cast

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.compiler import CompileResult
from numba.core.dispatcher import Dispatcher
from numba.core.typing import Signature
from numba.extending import intrinsic

from firth.jit.simd import IntrinsicDefinition


def _compile_for(function: Callable[..., object], arguments: Sequence[object]) -> CompileResult:
    dispatcher = cast(Dispatcher, function)
    argument_types = tuple(map(numba.typeof, arguments))
    dispatcher.compile(argument_types)
    return dispatcher.overloads[argument_types]


def get_address(function: Callable[..., object], arguments: Sequence[object], result: object = None) -> int:
    """Compile a `jit_entry` function for the types of `arguments`, and return the address of its machine code.

    It must return the type of `result`.
    """
    compiled = _compile_for(function, arguments)
    return_type = compiled.signature.return_type
    if return_type != numba.typeof(result):
        raise TypeError(f"{function.__name__} returns {return_type}, but its caller expects {numba.typeof(result)}")
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


def specialize(function: Callable[..., object], arguments: Sequence[object]) -> Callable[..., object]:
    """Return a `jit_entry` function for the types of `arguments` only. Its calls skip Numba's type dispatch."""
    return _compile_for(function, arguments).entry_point


def _emit_call(
    context: BaseContext,
    builder: ir.IRBuilder,
    address: ir.Value,
    return_type: types.Type,
    argument_types: Sequence[types.Type],
    arguments: Sequence[ir.Value],
) -> ir.Value:
    convention = context.call_conv
    function = builder.inttoptr(address, convention.get_function_type(return_type, argument_types).as_pointer())
    status, result = convention.call_function(builder, function, return_type, argument_types, arguments)
    with cgutils.if_unlikely(builder, status.is_error):
        convention.return_status_propagate(builder, status)
    return result


@intrinsic
def call_address(
    _: object, address: types.Integer, arguments: types.BaseTuple, result: types.Type
) -> IntrinsicDefinition:
    """Call the function at `address` with `arguments`. `result` is any value of the type that it returns."""

    def lower(context: BaseContext, builder: ir.IRBuilder, _: Signature, values: Sequence[ir.Value]) -> ir.Value:
        return _emit_call(
            context, builder, values[0], result, arguments.types, cgutils.unpack_tuple(builder, values[1])
        )

    return result(types.intp, arguments, result), lower


@intrinsic
def call_each(
    _: object, addresses: types.BaseTuple, common: types.BaseTuple, bound: types.BaseTuple
) -> IntrinsicDefinition:
    """For each i, call the function at addresses[i] with the arguments (*common, *bound[i]). It must return None."""

    def lower(context: BaseContext, builder: ir.IRBuilder, _: Signature, values: Sequence[ir.Value]) -> None:
        address_values, common_values, bound_values = (cgutils.unpack_tuple(builder, value) for value in values)
        for address, bound_type, bound_value in zip(address_values, bound.types, bound_values, strict=True):
            arguments = common_values + cgutils.unpack_tuple(builder, bound_value)
            _emit_call(context, builder, address, types.none, (*common.types, *bound_type.types), arguments)

    return types.void(addresses, common, bound), lower
