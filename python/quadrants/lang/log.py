"""Log messages, which go to standard error through the native logger."""

from quadrants import _core

TRACE, DEBUG, INFO, WARN, ERROR, CRITICAL = _LEVELS = ("trace", "debug", "info", "warn", "error", "critical")

_level = INFO


def _rank(level: str) -> int:
    if level not in _LEVELS:
        raise ValueError(f"the log level must be one of {', '.join(_LEVELS)}, not {level!r}")
    return _LEVELS.index(level)


def set_logging_level(level: str) -> None:
    global _level
    _level = _LEVELS[_rank(level)]
    _core.set_log_level(level)


def is_logging_effective(level: str) -> bool:
    return _rank(level) >= _rank(_level)


def warn(message: str) -> None:
    _core.log(WARN, message)
