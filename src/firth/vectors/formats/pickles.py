"""A pickle parser that executes nothing.

A pickle is a program that imports and calls whatever it names. This interpreter builds only numbers, strings,
lists and dictionaries. Anything that the pickle would import or call is recorded as a `PickledObject` instead.
Items that are added to such an object are discarded, as are dictionary entries with tuple keys: the importer needs
neither.
"""

import io
import math
import re
from dataclasses import dataclass
from pickletools import genops
from typing import Any

import numpy as np

from firth.utils.errors import FirthError

JOBLIB_MESSAGE = (
    "It is a joblib file, a kind of pickle that Firth does not read. If you trust it, open it with joblib.load, and "
    "pass the result to Vectors.from_gensim, or its keys and matrix to Vectors."
)
_LITERAL_OPCODES = {
    *("INT", "BININT", "BININT1", "BININT2", "LONG", "LONG1", "LONG4", "FLOAT", "BINFLOAT"),
    *("UNICODE", "SHORT_BINUNICODE", "BINUNICODE", "BINUNICODE8"),
    *("SHORT_BINBYTES", "BINBYTES", "BINBYTES8", "BYTEARRAY8"),
}
_NUMERIC_DTYPE = re.compile("[iu][1248]|f[248]")


@dataclass(eq=False, repr=False, slots=True)
class PickledObject:
    """An object that was not constructed: the name of its class or factory, the arguments, and its state."""

    name: str
    arguments: Any = ()
    state: object = None

    def get(self, *attributes: str) -> Any:
        """Return the first of `attributes` that is set and is not None."""
        values = map(self.state.get, attributes) if isinstance(self.state, dict) else ()
        return next((value for value in values if value is not None), None)


def parse_pickle(data: bytes) -> object:
    """Tuples and sets become lists. A corrupt pickle raises ValueError, LookupError, TypeError or AttributeError."""
    stack: list[object] = []
    outer_stacks: list[list[object]] = []  # one for each open MARK
    memo: dict[object, object] = {}
    for opcode, argument, _ in genops(io.BytesIO(data)):
        if opcode.name in _LITERAL_OPCODES:
            stack.append(argument)
        elif opcode.name in ("MEMOIZE", "LONG_BINPUT", "BINPUT", "PUT"):
            memo[len(memo) if argument is None else argument] = stack[-1]
        elif opcode.name in ("LONG_BINGET", "BINGET", "GET"):
            stack.append(memo[argument])
        elif opcode.name == "MARK":
            outer_stacks.append(stack)
            stack = []
        elif any(item.name == "mark" for item in opcode.stack_before):
            marked_items = stack
            stack = outer_stacks.pop()
            _apply_opcode(opcode.name, marked_items, stack)
        else:
            _apply_opcode(opcode.name, argument, stack)
    return stack.pop()


def _apply_opcode(opcode_name: str, argument: Any, stack: list[Any]) -> None:
    """Update `stack`. If the opcode consumes a MARK, `argument` is the list of items since that MARK."""
    match opcode_name:
        case "NONE" | "NEWTRUE" | "NEWFALSE":
            stack.append(None if opcode_name == "NONE" else opcode_name == "NEWTRUE")
        case "STRING" | "BINSTRING" | "SHORT_BINSTRING":  # Python 2 strings, which are bytes
            stack.append(argument if argument.isascii() else argument.encode("latin-1"))
        case "EMPTY_LIST" | "EMPTY_TUPLE" | "EMPTY_SET" | "LIST" | "TUPLE" | "FROZENSET":
            stack.append(argument or [])
        case "TUPLE1" | "TUPLE2" | "TUPLE3":
            length = int(opcode_name[-1])
            stack[-length:] = [stack[-length:]]
        case "EMPTY_DICT" | "DICT":
            stack.append({})
            _apply_opcode("SETITEMS", argument or [], stack)
        case "APPEND":
            _apply_opcode("APPENDS", [stack.pop()], stack)
        case "SETITEM":
            _apply_opcode("SETITEMS", [stack.pop(-2), stack.pop()], stack)
        case "APPENDS" | "ADDITEMS":
            if not isinstance(stack[-1], PickledObject):
                stack[-1].extend(argument)
        case "SETITEMS":
            if not isinstance(stack[-1], PickledObject):
                pairs = zip(argument[::2], argument[1::2], strict=True)
                stack[-1].update(pair for pair in pairs if not isinstance(pair[0], list))
        case "GLOBAL" | "STACK_GLOBAL":
            name = argument.replace(" ", ".") if argument else ".".join([stack.pop(-2), stack.pop()])
            if "joblib.numpy_pickle." in name:  # raw array bytes follow, which are not opcodes
                raise FirthError(JOBLIB_MESSAGE)
            stack.append(PickledObject(name))
        case "REDUCE" | "NEWOBJ":
            stack[-2:] = [PickledObject(stack[-2].name, stack[-1])]
        case "BUILD":
            stack[-2].state = stack[-1]
            stack.pop()
        case "POP":
            stack.pop()
        case "PROTO" | "FRAME" | "STOP" | "POP_MARK":
            pass
        case _:  # including extension codes and persistent IDs
            raise FirthError(f"It is a pickle with the opcode {opcode_name}, which no gensim model has.")


def to_array(pickled: PickledObject) -> np.ndarray:
    """Rebuild a pickled NumPy array or scalar from its raw bytes. Only numeric dtypes are accepted."""
    factory_name = pickled.name.rpartition(".")[2]
    if factory_name == "scalar":
        pickled_dtype, data = pickled.arguments
        shape = []
        is_fortran = False
    elif factory_name == "_frombuffer":
        data, pickled_dtype, shape, order = pickled.arguments
        is_fortran = order == "F"
    elif isinstance(pickled.state, list):
        _, shape, pickled_dtype, is_fortran, data = pickled.state
    else:
        raise ValueError(f"it has {pickled.name:.60} where an array is expected")
    type_code = pickled_dtype.arguments[0]
    if not _NUMERIC_DTYPE.fullmatch(type_code):
        raise ValueError(f"it has an array of dtype {type_code:.20}")
    is_big_endian = pickled_dtype.state[1] == ">"
    dtype = np.dtype(f">{type_code}" if is_big_endian else type_code)
    if isinstance(data, PickledObject):  # protocol 2 stores bytes as a call of `codecs.encode`
        data = data.arguments[0]
    if isinstance(data, str):
        data = data.encode("latin-1")
    if any(type(size) is not int for size in shape):
        raise ValueError("an array's shape holds a value that is not an integer")
    if math.prod(shape) * dtype.itemsize != len(data):
        raise ValueError(f"an array of shape {shape!r:.60} and dtype {dtype} has {len(data):,} bytes")
    return np.frombuffer(data, dtype).reshape(shape, order="F" if is_fortran else "C")
