"""Converts scalar types to those of NumPy and PyTorch."""

from __future__ import annotations

import importlib.util
import sys
from typing import Any

import numpy as np

from quadrants.interop import pytorch
from quadrants.types.scalars import resolve


def has_pytorch() -> bool:
    """Whether PyTorch is installed. This does not import it."""
    return sys.modules.get("torch") is not None or importlib.util.find_spec("torch") is not None


def to_numpy_type(dtype: Any) -> type[np.generic]:
    return resolve(dtype).numpy.type


def to_pytorch_type(dtype: Any) -> Any:
    return pytorch.torch_type(resolve(dtype))
