"""The state of one kernel's trace, which all its inlined calls share."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from quadrants import _core
from quadrants._core import Source, Test
from quadrants.lang import log
from quadrants.lang.config import Config
from quadrants.lang.expr import Expr, RunTimeValue
from quadrants.lang.loops import LoopConfig
from quadrants.storage import buffer_view, pending, snode
from quadrants.storage.buffer_view import BufferView
from quadrants.storage.containers import Container, Field, Ndarray
from quadrants.storage.fields import ScalarField
from quadrants.storage.struct_fields import StructField
from quadrants.storage.tensors import Tensor
from quadrants.tracer.arrays import TracedArray, TracedField, TracedNdarray, TracedStructField
from quadrants.tracer.captures import Captures, Step, is_record
from quadrants.types.scalars import DataType, u64

if TYPE_CHECKING:
    from quadrants.fastcache.calls import CallLog
    from quadrants.lang.function import Function
    from quadrants.tracer import source
    from quadrants.tracer.frame import Frame


class TouchesAnArray(BaseException):
    """Ends a trial run of Python code, which must be traced instead. No handler for errors may stop it."""


class Trace:
    differentiates = False
    runs_now = False  # under qd.python

    def __init__(self, name: str, config: Config) -> None:
        pending.require_none()
        self.config = config
        self.builder = _core.Builder(name, config.default_fp.code, config.default_ip.code, config.check_out_of_bound)
        self.captures = Captures()
        self.frames: list[Frame] = []
        self.fixed_storage: list[_core.Storage | None] = []  # for each array parameter
        self.next_loop = LoopConfig()
        self.block_dim = 1  # of the latest top-level loop, on a GPU
        self.unrolled = 0  # iterations of static loops and comprehensions
        self.in_static = False
        self.in_dead_code = False
        self.in_trial = False  # running Python code to see whether it computes at run time
        self._arrays: dict[object, tuple[Container | BufferView, TracedArray]] = {}
        self._field_parameters: dict[_core.Storage, int] = {}
        self._trees: set[snode.FieldsBuilder] = set()
        self.checkpoint_labels: dict[int, Any] = {}  # by number
        self.has_parallel_streams = False
        self.open_overlaps = 0  # parallel contexts and sections
        self.warnings: dict[str, None] = {}
        # These three are for `fastcache`.
        self.inlined: dict[int, source.Source] = {}  # by the id of the Python function
        self.dataclass_parameters: dict[int, Any] = {}  # by step
        self.call_log: CallLog | None = None

    def inline(self, function: Function, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        return self.frames[-1].inline(function, args, kwargs)

    def warn_once(self, message: str) -> None:
        frame = self.frames[-1]
        text = f"{frame.source.heading(frame.line)}    {message}"
        if text not in self.warnings and not self.in_dead_code:
            self.warnings[text] = None
            log.warn(text)

    def pass_array(
        self, step: Step, dtype: DataType, rank: int, element_shape: tuple[int, ...], clamped: bool = False
    ) -> TracedArray:
        """Declare an array parameter that each launch takes from `step`."""
        step.type, step.rank, step.shape = dtype.code, rank + len(element_shape), element_shape
        step.number = len(self.fixed_storage)
        self.captures.add(step)
        self.fixed_storage.append(None)
        array = self.builder.array_parameter(step.name, dtype.code, rank, element_shape, clamped)
        return TracedArray(array, dtype, rank, element_shape, False)

    def pass_scalar(self, step: Step, dtype: DataType, shape: tuple[int, ...] = ()) -> Expr:
        """Declare a scalar, vector or matrix parameter that each launch takes from `step`."""
        step.number, value = self.builder.parameter(dtype.code, shape)
        step.test, step.type, step.shape = Test.SCALARS, dtype.code, shape
        self.captures.add(step)
        return Expr(value)

    def pass_address(self, storage: _core.Storage) -> Expr:
        return self.pass_scalar(Step("an address", Source.CONSTANT, holder=storage.address), u64)

    def pass_ndarray(self, parent: int, ndarray: Container, clamped: bool = False) -> TracedArray:
        ndarray._live_storage()
        if parent != len(self.captures.steps) - 1 or self.captures.steps[parent].test is not Test.OF_TYPE:
            # A launch is quickest with an ndarray whose storage is the very next step.
            again = self.captures.derive(parent, Source.AGAIN, test=Test.OF_TYPE, expected=type(ndarray))
            parent = self.captures.add(again)
        step = self.captures.derive(parent, Source.ATTRIBUTE, "_storage", test=Test.OWN_ARRAY)
        step.name, step.is_argument = self.captures.steps[parent].name, True
        array = self.pass_array(step, ndarray.dtype, len(ndarray.shape), ndarray.element_shape, clamped)
        return TracedNdarray(array, ndarray, parent, clamped)

    def _step_for(self, value: Container | BufferView, name: str) -> int:
        step = self.captures.step_of(value)
        return self.captures.add(Step(name, Source.CONSTANT, holder=value)) if step is None else step

    def _name_of(self, field: Field) -> str:
        if field._owner is not None and (owner := field._owner[0]()) is not None:
            return self._name_of(owner) + field._owner[1]
        step = self.captures.step_of(field)
        return field._name or ("a field" if step is None else self.captures.steps[step].name)

    def _pass_field(self, field: Field) -> TracedArray:
        storage, position, named = field._live_storage(), None, field
        if isinstance(field, ScalarField) and field._whole is not None:
            storage, position = field._whole
            named = (field._owner and field._owner[0]()) or field
        if storage not in self._field_parameters:
            self.fixed_storage.append(storage)
            self._field_parameters[storage] = self.builder.field_parameter(self._name_of(named), storage)
        if (tree := snode.builder_of(field)) is not None and tree not in self._trees:
            self._trees.add(tree)
            step = self.captures.add(Step("an SNode tree", Source.CONSTANT, holder=tree))
            self.captures.guard(self.captures.derive(step, Source.ATTRIBUTE, "_lease"), tree._lease)
        return TracedField(self._field_parameters[storage], field, position)

    def array(self, container: Container) -> TracedArray:
        """Return the parameter for a captured container."""
        if self.in_trial:
            raise TouchesAnArray
        # An ndarray that a Python call gave is a constant. That must not stand in for the same one read from outside.
        key = id(container), isinstance(container, Ndarray) and self.captures.step_of(container) is None
        if key not in self._arrays:
            if isinstance(container, StructField):
                traced: TracedArray = TracedStructField(container)
            elif isinstance(container, Field):
                traced = self._pass_field(container)
            else:
                traced = self.pass_ndarray(self._step_for(container, "an ndarray"), container)
            self._arrays[key] = container, traced
        return self._arrays[key][1]

    def unwrap(self, value: Any) -> Any:
        """Return what a kernel sees of a captured value: a tensor's bare container, or a view as its parameters."""
        if isinstance(value, Tensor):
            return self.captures.attribute(value, "_impl")
        if not isinstance(value, BufferView):
            return value
        if id(value) not in self._arrays:
            step = self._step_for(value, "a view")
            self._arrays[id(value)] = value, buffer_view.pass_view(self, step, self.captures.steps[step].name, value)
        return self._arrays[id(value)][1]

    def pass_on(self, value: Any) -> Any:
        """Like `read`, for a value that only gets another name. A record is guarded as its attributes are read."""
        return value if type(value) is not Expr and is_record(value) else self.read(value)

    def refer(self, value: Any) -> Any:
        """Like `read`, but places stay places, inside lists too."""
        return value if isinstance(value, (Expr, RunTimeValue)) else self._guarded(value, self.refer)

    def read(self, value: Any) -> Any:
        """Return `value` as it is now, to be used as a whole: places are loaded, and captured contents are guarded."""
        kind = type(value)
        if kind is Expr or isinstance(value, RunTimeValue):
            return value.read()
        if kind is int or kind is float:
            return value
        return self._guarded(value, self.refer if self.in_static else self.read)

    def _guarded(self, value: Any, use: Callable[[Any], Any]) -> Any:
        self.captures.whole(value)
        if (kind := type(value)) is list or kind is tuple:
            items = [use(item) for item in value]
            return value if all(a is b for a, b in zip(items, value, strict=True)) else kind(items)
        return self.array(value) if isinstance(value, Ndarray) and value._storage is not None else value
