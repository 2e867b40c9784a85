"""Log messages, which go to standard error through the native logger."""

import functools
from collections.abc import Callable

from quadrants import _core
from quadrants.lang.suggestions import did_you_mean

__all__ = ["CRITICAL", "DEBUG", "ERROR", "INFO", "TRACE", "WARN", "is_logging_effective", "set_logging_level"]

TRACE, DEBUG, INFO, WARN, ERROR, CRITICAL = LEVELS = ("trace", "debug", "info", "warn", "error", "critical")

_level = INFO


def _rank(level: str) -> int:
    if level not in LEVELS:
        raise ValueError(
            f"the log level must be one of {', '.join(LEVELS)}, not {level!r}{did_you_mean(level, LEVELS)}"
        )
    return LEVELS.index(level)


def set_logging_level(level: str) -> None:
    """Hide the messages below this level, such as `qd.WARN`."""
    global _level
    _level = LEVELS[_rank(level)]
    _core.set_log_level(level)


def is_logging_effective(level: str) -> bool:
    """Whether a message of this level would be shown."""
    return _rank(level) >= _rank(_level)


def _get_logging(level: str) -> Callable[[str], None]:
    return functools.partial(_core.log, LEVELS[_rank(level)])


# A program may rebind these, as attributes of `qd._logging`, to send our messages to its own logger.
trace, debug, info, warn, error, critical = map(_get_logging, LEVELS)
