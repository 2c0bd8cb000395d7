"""Spares a command an import that it does not need."""

import sys

import numpy as np
import pyarrow as pa


class _NoPandas:
    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def keep_arrow_from_importing_pandas() -> None:
    """Has Arrow take pandas for absent, until something asks Arrow for a pandas object.

    Arrow would import it, in a fifth of a second, only to ask whether its first array and its
    first scalar are pandas' own. Do not call this where a user's code may hand Arrow such things.
    """
    sys.meta_path.insert(0, finder := _NoPandas())
    try:
        pa.array(np.zeros(0))
        pa.scalar("")
    finally:
        sys.meta_path.remove(finder)


def let_arrow_use_pandas() -> None:
    """Undoes `keep_arrow_from_importing_pandas`. Only pandas gives nanoseconds as Python values."""
    pa.nulls(0).to_pandas()
