"""Numba's settings. Import this only where it is needed, since numba is slow to load."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

import numba

P = ParamSpec("P")
R = TypeVar("R")


def compiled(function: Callable[P, R], signature: object = None) -> Callable[P, R]:
    """Compiles on the first call, or now for a signature, and keeps the machine code on disk.

    Numba keeps it beside the source or, if that is read-only, in the user's cache.
    """
    kernel: Callable[P, R]
    try:
        kernel = numba.njit(signature, cache=True, nogil=True)(function)
    except RuntimeError:
        # Neither can be written to, as in a container whose user has no home.
        kernel = numba.njit(signature, nogil=True)(function)
    return kernel
