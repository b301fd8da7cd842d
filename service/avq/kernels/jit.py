"""The decorators of every numba function in avq."""
# mypy: allow-untyped-calls

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from avq.kernels.numba_internals import NO_REFERENCE_COUNTS, attach_cache

Function = TypeVar("Function", bound=Callable[..., Any])

# Full fastmath would also assume that NaN and infinity never occur.
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"arcp", "contract", "nsz", "reassoc"},
    "no_cfunc_wrapper": True,
}


def kernel(function: Function) -> Function:
    """Compile a function on its first call, once for each install. It runs without the GIL."""
    dispatcher: Any = numba.njit(nogil=True, **_OPTIONS)(function)
    attach_cache(dispatcher)
    return cast(Function, dispatcher)


def helper(function: Function) -> Function:
    """Compile a function that allocates nothing, returns no array, and only kernels call.

    Without an entry for Python and without reference counts, it compiles in half the time.
    """
    return numba.extending.register_jitable(**NO_REFERENCE_COUNTS, **_OPTIONS)(function)


def portable(function: Function) -> Function:
    """Leave a function of plain NumPy as it is for Python, and let kernels call it too."""
    return numba.extending.register_jitable(**_OPTIONS)(function)


def unchecked(function: Function, *examples: object) -> Function:
    """Return a kernel's entry for arguments of exactly these types, which it takes on trust.

    Telling the types of a few tuples of arrays takes numba longer than a small step does.
    """
    dispatcher: Any = function
    return cast(Function, dispatcher.compile(tuple(map(numba.typeof, examples))))
