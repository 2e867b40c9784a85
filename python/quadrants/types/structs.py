"""Struct types."""

from __future__ import annotations

import types
from collections.abc import Mapping
from typing import Any

from quadrants.lang.exception import QuadrantsSyntaxError, QuadrantsTypeError
from quadrants.lang.suggestions import did_you_mean
from quadrants.types.matrices import MatrixType
from quadrants.types.scalars import is_scalar_type

__all__ = ["StructType", "struct"]


class StructType:
    """Named scalars, vectors, matrices and structs. Scalar types stay unresolved, so `float` follows the default."""

    def __init__(
        self, members: Mapping[str, Any], methods: Mapping[str, Any] | None = None, name: str = "struct"
    ) -> None:
        for member, kind in members.items():
            is_complete = isinstance(kind, MatrixType) and kind.element is not None and None not in kind.shape
            if not (is_complete or is_scalar_type(kind) or isinstance(kind, StructType)):
                raise QuadrantsSyntaxError(
                    f"the member '{member}' of a struct must be a scalar, vector, matrix or struct, not {kind!r}"
                )
        self.members = dict(members)
        self.methods = dict(methods or {})
        self.__name__ = name

    def __repr__(self) -> str:
        return f"{self.__name__}({', '.join(f'{name}={kind}' for name, kind in self.members.items())})"

    def __getattr__(self, name: str) -> Any:
        method: Any = vars(self).get("methods", {}).get(name)
        if method is None:
            raise AttributeError(f"this struct type has no method '{name}'")
        if isinstance(method, classmethod):
            return types.MethodType(method.__func__, self)
        return method.__func__ if isinstance(method, staticmethod) else method

    def __instancecheck__(self, value: Any) -> bool:
        from quadrants.lang import structs

        return isinstance(value, structs.Struct) and structs.conforms(value, self)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Make a value from its members, of which those left out are zero, or from another struct or a dict."""
        from quadrants.lang import structs

        if len(args) == 1 and not kwargs and (whole := structs.as_whole(args[0], self)) is not None:
            args, kwargs = (), whole
        if len(args) > len(self.members):
            raise QuadrantsSyntaxError(f"{self} has {len(self.members)} members, but is given {len(args)}")
        given = dict(zip(self.members, args, strict=False))
        for name in kwargs:
            if name in given:
                raise QuadrantsSyntaxError(f"the member '{name}' is given twice")
            if name not in self.members:
                raise QuadrantsTypeError(f"{self} has no member '{name}'{did_you_mean(name, self.members)}")
        return structs.of_type(self, given | kwargs)

    def field(self, shape: Any = None, **options: Any) -> Any:
        """`qd.field`, with elements of this type."""
        from quadrants.lang.structs import Struct

        return Struct.field(self.members, self.methods, shape, **options)


def is_value_type(kind: Any) -> bool:
    """Whether `kind` is a scalar, vector, matrix or struct type."""
    return is_scalar_type(kind) or isinstance(kind, (MatrixType, StructType))


def struct(**members: Any) -> StructType:
    """Make a struct type, with a keyword and a type for each member."""
    return StructType(members)
