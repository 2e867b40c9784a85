"""Automatic differentiation. A gradient is right, or it is refused."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from quadrants.ad.custom import grad_for, grad_replaced, no_grad
    from quadrants.ad.forward import FwdMode
    from quadrants.ad.pytorch import torch_function
    from quadrants.ad.tape import Tape, clear_all_gradients

__all__ = ["FwdMode", "Tape", "clear_all_gradients", "grad_for", "grad_replaced", "no_grad", "torch_function"]

# `kernel.grad` needs none of these modules, and importing them takes a good part of a small kernel's compile.
_MODULE_OF = {
    "FwdMode": "forward",
    "Tape": "tape",
    "clear_all_gradients": "tape",
    "grad_for": "custom",
    "grad_replaced": "custom",
    "no_grad": "custom",
    "torch_function": "pytorch",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
