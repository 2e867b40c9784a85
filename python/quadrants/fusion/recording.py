"""The graph that this thread is recording, and how Python values become its nodes."""

from __future__ import annotations

import contextlib
import linecache
import os
import sys
import threading
import traceback
from collections.abc import Iterable, Iterator
from types import FrameType
from typing import Any

import numpy as np

from quadrants import _core
from quadrants.fusion import arrays
from quadrants.fusion.arrays import Form, Part
from quadrants.lang import state
from quadrants.lang.exception import (
    QuadrantsArgumentError,
    QuadrantsCompilationError,
    QuadrantsRuntimeError,
    QuadrantsTypeError,
)
from quadrants.types.scalars import BY_NUMPY, DataType, f64, i64, u1, u64

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class _Thread(threading.local):
    recording: Recording | None = None


thread = _Thread()


class Recorded:
    """An array or a number that belongs to one recording."""

    _recording: Recording

    def _node(self) -> int:
        raise NotImplementedError

    def _graph(self) -> _core.Graph:
        if self._recording is not thread.recording:
            raise QuadrantsRuntimeError("this placeholder has escaped from the fused function that it was made for")
        return self._recording.graph


def number_type(value: int | float) -> DataType:
    if isinstance(value, bool):
        return u1
    return f64 if isinstance(value, float) or not -(2**63) <= value < 2**64 else i64 if value < 2**63 else u64


class Recording:
    def __init__(self, program: state.Program) -> None:
        self.program = program
        self.graph = _core.Graph()
        self.inputs: list[arrays.Input] = []
        self.input_nodes: list[int] = []
        self.passed: list[tuple[Part, Any]] = []  # the arrays and numbers, in the order of their words
        self.captured: list[arrays.Input] = []  # those that did not come as arguments
        self._entry: FrameType | None = None
        self._nodes_by_identity: dict[int, int] = {}

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        """Also makes our errors name the user's line."""
        outer, thread.recording = thread.recording, self
        self._entry = sys._getframe(2)
        _core.set_recording(True)
        try:
            yield
        except (QuadrantsCompilationError, QuadrantsRuntimeError) as error:
            frames = [*reversed([*traceback.walk_tb(error.__traceback__)]), *traceback.walk_stack(self._entry)]
            file, line, function, text = _users_line(frames)
            kind = QuadrantsArgumentError if type(error) is QuadrantsCompilationError else type(error)
            heading = f'\nFile "{file}", line {line}, in {function}:\n    {text}\n' if line else ""
            raise kind(f"{heading}{error}").with_traceback(error.__traceback__) from None
        finally:
            thread.recording, self._entry = outer, None
            _core.set_recording(outer is not None)

    @contextlib.contextmanager
    def located(self) -> Iterator[None]:
        """For nodes that can fail when they run. An eager operation gets no line, since many share its code."""
        frames, frame = [], sys._getframe()
        while frame is not self._entry and frame.f_back is not None:
            frames.append((frame, frame.f_lineno))
            frame = frame.f_back
        self.graph.locate(*_users_line(frames))
        yield
        self.graph.locate("", 0, "", "")

    def add_array(self, name: str, value: Any) -> int:
        found = arrays.Input.of(name, value)
        for earlier in self.inputs:
            found.require_same_device(earlier)
        # Only a warm call has to turn away a tensor that needs autograd.
        part = found.part._replace(helper=None) if found.part.form is Form.FOREIGN else found.part
        node = self.graph.array(self.program.runtime, name, part, value)
        if node is None:
            raise QuadrantsArgumentError(f"{name} is on {found.device}, which is not the device that qd.init chose")
        self.inputs.append(found)
        self.input_nodes.append(node)
        self.passed.append((found.part, value))
        return node

    def add_number(self, value: Any) -> tuple[Part, int]:
        """Return the part and the host value of a number that each call passes."""
        dtype = BY_NUMPY[value.dtype] if isinstance(value, np.generic) else number_type(value)
        dtype = i64 if isinstance(value, np.integer) else dtype
        self.passed.append((Part(Form.NUMBER, type(value), type=dtype.code), value))
        return self.passed[-1][0], self.graph.host_input(value, dtype.code)

    def continued(self) -> Recording:
        """Return a recording that starts as this one ended."""
        other = Recording(self.program)
        other.graph, other.inputs, other.passed = self.graph.clone(), self.inputs[:], self.passed[:]
        return other

    def node_of(self, value: Any) -> int:
        if len(self.graph) > _core.MAX_GRAPH_NODES:
            raise QuadrantsArgumentError(f"a fused function can have at most {_core.MAX_GRAPH_NODES} operations")
        if isinstance(value, Recorded):
            return value._node()
        if isinstance(value, np.generic) and value.dtype in BY_NUMPY:
            return self.graph.scalar(self.graph.host_constant(value, BY_NUMPY[value.dtype].code), False)
        if isinstance(value, (int, float)):
            return self.graph.scalar(self.graph.host_constant(value, number_type(value).code), True)
        if not arrays.is_array(value):
            raise QuadrantsTypeError(f"qd.ops takes arrays and real numbers, not {type(value).__name__}")
        if id(value) not in self._nodes_by_identity:
            self._nodes_by_identity[id(value)] = self.add_array("a captured array", value)
            self.captured.append(self.inputs[-1])
        return self._nodes_by_identity[id(value)]


def _users_line(frames: Iterable[tuple[FrameType, int]]) -> tuple[str, int, str, str]:
    for frame, line in frames:
        file = frame.f_code.co_filename
        if not file.startswith(_PACKAGE) and file != contextlib.__file__:
            return file, line, frame.f_code.co_name, linecache.getline(file, line, frame.f_globals).strip()
    return "", 0, "", ""


def current() -> Recording:
    if thread.recording is None:
        raise QuadrantsRuntimeError("a placeholder has escaped from the fused function that it was made for")
    return thread.recording
