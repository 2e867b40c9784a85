"""Upstream's internal names that existing programs use, over our public features."""

import sys
import types
from typing import Any

from quadrants.interop import pytorch
from quadrants.lang import log
from quadrants.types import scalars


def _copy_out(container: Any, out: Any, *_: Any) -> None:
    """Fill a NumPy array or a PyTorch tensor. Its shape says all that the other arguments do."""
    elements = container.to_torch(copy=None) if pytorch.is_tensor(out) else container.to_numpy(copy=None)
    out[...] = elements.reshape(out.shape)


def _provide(path: str, module: types.ModuleType | None = None, **members: Any) -> None:
    parent, _, name = path.rpartition(".")
    sys.modules[path] = module = module or types.ModuleType(path)
    vars(module).update(members)
    setattr(sys.modules[parent], name, module)


_provide("quadrants._logging", log)
# Programs set `__debug__` here to skip the checks of arguments, which cost us nothing after the first call.
_provide("quadrants.lang._template_mapper", __builtins__={})
_provide(
    "quadrants._kernels",
    tensor_to_ext_arr=_copy_out,
    matrix_to_ext_arr=_copy_out,
    ndarray_to_ext_arr=_copy_out,
    ndarray_matrix_to_ext_arr=_copy_out,
)
_provide(
    "quadrants.types.primitive_types",
    real_types=[*filter(scalars.is_real, scalars.BY_CODE.values()), float],
    integer_types=[*filter(scalars.is_integral, scalars.BY_CODE.values()), int],
    **{name: getattr(scalars, name) for name in scalars.__all__},
)
