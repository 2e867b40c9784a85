"""The nearest known name, for a message about an unknown one."""

import difflib
import functools
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., Any])


def did_you_mean(name: object, known: Iterable[object]) -> str:
    """Return the end of a message, such as "; did you mean fast_math?", or "" if nothing is near."""
    if not isinstance(name, str):
        return ""
    by_folded = {
        each.lower(): each
        for each in known
        if isinstance(each, str) and each != name and (name.startswith("_") or not each.startswith("_"))
    }
    nearest = difflib.get_close_matches(name.lower(), by_folded, 1, 0.65)
    return f"; did you mean {by_folded[nearest[0]]}?" if nearest else ""


def suggests_keywords(function: _Function) -> _Function:
    """Name the nearest parameter when a call has an unknown keyword, as Python itself does from 3.13 on."""
    code = function.__code__
    known = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]

    @functools.wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        for name in kwargs:
            if name not in known:
                raise TypeError(f"{function.__name__}() has no option {name}{did_you_mean(name, known)}")
        return function(*args, **kwargs)

    return cast(_Function, checked)
