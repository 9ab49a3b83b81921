"""What the model's compiled code is made of: raw pointers into arrays that Python owns.

A numba array is seven machine words and checks each index for a sign. A pointer is one word, which makes
the step faster both to run and to compile. Nothing checks bounds: `layout.py` alone decides what lies where.
"""

import hashlib
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import intrinsic, models, register_model

Pointer = Any  # p[i] reads or writes the i-th number after it
Record = Any  # a numpy record, read and written in place

_Function = TypeVar("_Function", bound=Callable[..., Any])

# numba's cache does not notice an edit to a callee in another file, but it does key on closure variables.
# So only entry points are cached, and each closes over this.
SOURCES = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))).digest()

_FLOATS = types.CPointer(types.float64)


class _LinkOnlyLibrary(JITCodeLibrary):  # type: ignore[misc]
    """numba makes machine code of a function, and again within each caller. This leaves it to the last."""

    codegen = SimpleNamespace(set_env=lambda *_: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class _LinkOnlyCompiler(Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> Any:
        self.state.library = _LinkOnlyLibrary(self.state.targetctx.codegen(), "link only")
        return super().define_pipelines()


_FLAGS: dict[str, Any] = {
    "error_model": "numpy",
    "_nrt": False,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "pipeline_class": _LinkOnlyCompiler,
}


def compiled(function: _Function) -> _Function:
    """A function that only other compiled code calls."""
    return cast(_Function, numba.njit(**_FLAGS)(function))


def inlined(function: _Function) -> _Function:
    """The same, for what runs on every event."""
    return cast(_Function, numba.njit(forceinline=True, **_FLAGS)(function))


def _at(_: Any, base: Any, offset: Any) -> Any:
    """Points to the float `offset` places into an array, bytes or record, or past a pointer or address."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = arguments[0]
        if isinstance(base, types.Buffer):
            start = context.make_array(base)(context, builder, start).data
        convert = builder.inttoptr if isinstance(base, types.Integer) else builder.bitcast
        return builder.gep(convert(start, context.get_value_type(_FLOATS)), [arguments[1]])

    return _FLOATS(base, types.int64), generate


def _reinterpret_as(target: Any) -> Callable[[Pointer], Any]:
    """A compiled function that sees the memory at a pointer as `target`, a pointer or record type."""

    def reinterpret(_: Any, pointer: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.bitcast(arguments[0], context.get_value_type(target))

        return target(pointer), generate

    return cast(Callable[[Pointer], Any], intrinsic(reinterpret))


at: Callable[[Any, int], Pointer] = intrinsic(_at)
as_int32 = _reinterpret_as(types.CPointer(types.int32))
as_float32 = _reinterpret_as(types.CPointer(types.float32))

ADDRESS = np.dtype(np.uint64)  # a record's field of this type is a pointer to floats


class _RecordInPlace(types.Record):  # type: ignore[misc]
    """numba's own records are copied when returned. This one stays a pointer, and may hold pointers."""

    @property
    def dtype(self) -> np.dtype[np.void]:
        return np.dtype((np.void, self.size))

    @property
    def mangling_args(self) -> tuple[str, tuple[int]]:
        return "Record", (self.size,)


@register_model(_RecordInPlace)
class _RecordInPlaceModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, record: Any) -> None:
        super().__init__(manager, record, ir.ArrayType(ir.IntType(8), record.size).as_pointer())


def record_reader(dtype: np.dtype[np.void]) -> Callable[[Pointer], Record]:
    """A compiled function that sees the memory at a pointer as one record of `dtype`."""
    fields = [
        (name, {"type": _FLOATS if kind == ADDRESS else numba.from_dtype(kind), "offset": offset})
        for name, (kind, offset, *_) in (dtype.fields or {}).items()
    ]
    return _reinterpret_as(_RecordInPlace(fields, dtype.itemsize, aligned=True))


@inlined
def copy(source: Pointer, target: Pointer, count: int) -> None:
    for i in range(count):
        target[i] = source[i]


@inlined
def clear(target: Pointer, count: int) -> None:
    for i in range(count):
        target[i] = 0.0
