"""Automatic differentiation. A gradient is right, or it is refused."""

from quadrants.ad.custom import grad_for, grad_replaced, no_grad
from quadrants.ad.forward import FwdMode
from quadrants.ad.pytorch import torch_function
from quadrants.ad.tape import Tape, clear_all_gradients

__all__ = ["FwdMode", "Tape", "clear_all_gradients", "grad_for", "grad_replaced", "no_grad", "torch_function"]
