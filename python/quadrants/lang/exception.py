"""The exceptions that Quadrants raises."""

# fmt: off
__all__ = [
    "QuadrantsAssertionError", "QuadrantsCompilationError", "QuadrantsDeviceError", "QuadrantsNameError",
    "QuadrantsRuntimeError", "QuadrantsRuntimeTypeError", "QuadrantsSyntaxError", "QuadrantsTypeError",
]
# fmt: on


class QuadrantsCompilationError(Exception):
    """A kernel cannot be compiled."""


class QuadrantsSyntaxError(QuadrantsCompilationError, SyntaxError):
    """An unsupported construct, or a bad signature or call."""


class QuadrantsNameError(QuadrantsCompilationError, NameError):
    """An undefined name."""


class QuadrantsTypeError(QuadrantsCompilationError, TypeError):
    """An operand, literal or argument of the wrong type."""


class QuadrantsIndexError(QuadrantsCompilationError, IndexError):
    """The wrong number of indices."""


class QuadrantsRuntimeError(RuntimeError):
    """An invalid allocation or launch, or use before `init`."""


class QuadrantsRuntimeTypeError(QuadrantsRuntimeError, TypeError):
    """A kernel argument that cannot be converted."""


class QuadrantsArgumentError(QuadrantsRuntimeError, ValueError):
    """An array that a kernel cannot take, such as a read-only one that it writes to."""


class QuadrantsModuleError(QuadrantsRuntimeError):
    """An exported module that is damaged or too new, or that has no code for the device."""


class QuadrantsDeviceError(QuadrantsRuntimeError):
    """A fault of a GPU or its driver."""


class QuadrantsAssertionError(QuadrantsRuntimeError, AssertionError):
    """A failed assertion or run-time check."""


class QuadrantsBoundsError(QuadrantsAssertionError, IndexError):
    """An index out of bounds."""


class QuadrantsZeroDivisionError(QuadrantsAssertionError, ZeroDivisionError):
    """An integer division by zero."""
