"""Array types, and the one way that kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Bytes = NDArray[np.uint8]

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel_with(**options: Any) -> Callable[[_Function], _Function]:
    """`kernel` with other options for numba."""
    options = {"cache": True, "nogil": True, "error_model": "numpy", "_nrt": False, **options}
    return cast(Callable[[_Function], _Function], numba.njit(**options))


def kernel(function: _Function) -> _Function:
    """Compile to cached machine code that releases the GIL and may not allocate.

    numba checks no bounds, and its cache does not notice an edit to a callee in another file: kernels
    that call each other share a file, or follow `pointers.py`.
    """
    return kernel_with()(function)
