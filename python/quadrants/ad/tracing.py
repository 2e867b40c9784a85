"""Traces a kernel together with the arrays that hold its derivatives."""

from __future__ import annotations

from quadrants import _core
from quadrants._core import Source
from quadrants.lang import state
from quadrants.lang.arch import cpu
from quadrants.lang.config import Config
from quadrants.lang.exception import QuadrantsCompilationError, QuadrantsRuntimeError
from quadrants.storage.containers import Container, Field
from quadrants.storage.fields import whole_of
from quadrants.tracer.arrays import TracedArray, TracedNdarray
from quadrants.tracer.captures import Step
from quadrants.tracer.trace import Trace
from quadrants.types.scalars import DataType, is_real

# What one iteration aims to store for each loop. A GPU has far more iterations in flight.
_CPU_TAPE_BYTES, _GPU_TAPE_BYTES = 8192, 2048


class DerivativeTrace(Trace):
    differentiates = True

    def __init__(self, name: str, config: Config) -> None:
        super().__init__(name, config)
        self.parameters: dict[int, TracedArray] = {}  # by the array's number in the IR
        self.fields: dict[int, Field] = {}
        self.steps_of_arrays: dict[int, int] = {}

    def pass_array(
        self, step: Step, dtype: DataType, rank: int, element_shape: tuple[int, ...], clamped: bool = False
    ) -> TracedArray:
        array = super().pass_array(step, dtype, rank, element_shape, clamped)
        self.parameters[array.id], self.steps_of_arrays[array.id] = array, len(self.captures.steps) - 1
        return array

    def pass_ndarray(self, parent: int, ndarray: Container, clamped: bool = False) -> TracedArray:
        array = super().pass_ndarray(parent, ndarray, clamped)
        self.parameters[array.id] = array
        return array

    def _pass_field(self, field: Field) -> TracedArray:
        array = super()._pass_field(field)
        self.fields[array.id] = field
        return array

    def _derivative_of_field(self, field: Field, kind: str) -> int | None:
        if (derivative := self.captures.attribute(field, kind)) is None:
            return None
        if derivative._storage is None:
            # It may be placed later.
            step = self._step_for(derivative, derivative._label())
            self.captures.guard(self.captures.derive(step, Source.ATTRIBUTE, "_storage"), None)
            return None
        if whole_of(derivative).element_shape != whole_of(field).element_shape:
            raise QuadrantsRuntimeError(f"{field._label()} and its {kind} have different elements")
        if derivative._placed_grid().bounds != field._placed_grid().bounds:
            raise QuadrantsRuntimeError(f"{field._label()} and its {kind} have different shapes or offsets")
        return self.array(derivative).id

    def _derivative_of_parameter(self, array: TracedArray, kind: str) -> int | None:
        if not is_real(array.dtype):
            return None
        if kind == "grad":
            found = array._gradient
        else:
            found = array.find_derivative(kind) if isinstance(array, TracedNdarray) else None
        if found is not None and (found.rank, found.element_shape) != (array.rank, array.element_shape):
            name = self.captures.steps[self.steps_of_arrays[array.id]].name
            raise QuadrantsRuntimeError(f"'{name}' and its {kind} have different ranks or elements")
        return None if found is None else found.id

    def options(self, kind: str) -> _core.DerivativeOptions:
        """Once the body is traced, pass each array's "grad" or "dual" too, and return what differentiation needs."""
        fields, parameters = dict(self.fields), dict(self.parameters)
        state.thread.trace = self
        try:
            found = {number: self._derivative_of_field(field, kind) for number, field in fields.items()}
            found |= {number: self._derivative_of_parameter(array, kind) for number, array in parameters.items()}
        finally:
            state.thread.trace = None
        derivatives = {number: derivative for number, derivative in found.items() if derivative is not None}
        for number in (*derivatives, *derivatives.values()):
            dtype = (self.fields.get(number) or self.parameters[number]).dtype
            if dtype.bits == 8 or not is_real(dtype):
                raise QuadrantsCompilationError(f"an array of {dtype} cannot take part in differentiation")
        tape_bytes = _CPU_TAPE_BYTES if self.config.arch == cpu else _GPU_TAPE_BYTES
        return _core.DerivativeOptions(derivatives, self.config.check_out_of_bound, tape_bytes)
