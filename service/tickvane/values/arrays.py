"""Short names for array types, and the one way this project compiles a loop."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

F32 = NDArray[np.float32]
F64 = NDArray[np.float64]
I64 = NDArray[np.int64]
U8 = NDArray[np.uint8]
Mask = NDArray[np.bool_]
Rows = NDArray[Any]
"""An array with a structured dtype."""

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function) -> _Function:
    """Compile `function` with Numba on its first call, and cache the result on disk.

    Division by zero gives infinity or NaN, as in NumPy, and indices are not checked.
    """
    import numba

    return cast(_Function, numba.njit(cache=True, error_model="numpy")(function))
