"""The many names of a scalar type."""

from __future__ import annotations

from typing import Any

import numpy as np

from quadrants.lang.exception import QuadrantsTypeError
from quadrants.types.scalars import BY_CODE, BY_NUMPY, DataType

_BY_TORCH_NAME = {f"torch.{each.numpy_name}": each for each in BY_CODE.values()}


def resolved(dtype: Any) -> DataType:
    """Takes our types, PyTorch's, and whatever NumPy takes."""
    if isinstance(dtype, (DataType, ElementType)):
        return BY_CODE[dtype.code]
    try:
        if dtype is not None:
            return _BY_TORCH_NAME.get(str(dtype)) or BY_NUMPY[np.dtype(dtype)]
    except (TypeError, ValueError, KeyError):
        pass
    raise QuadrantsTypeError(f"{dtype!r} is not a type that qd.ops supports")


class ElementType:
    """A placeholder's `dtype`. It equals each library's name for the type, and NumPy takes it as a dtype."""

    def __init__(self, own: DataType) -> None:
        self._own, self.code = own, own.code

    @property
    def dtype(self) -> np.dtype:
        return self._own.numpy

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._own.numpy, name)

    def __repr__(self) -> str:
        return self._own.numpy_name

    def __hash__(self) -> int:
        return hash(self._own)

    def __eq__(self, other: object) -> bool:
        try:
            return resolved(other) is self._own
        except QuadrantsTypeError:
            return False
