"""Structured records, which come back beside a cell's output."""

import logging

_logger = logging.getLogger("sandbox")
_logger.setLevel(logging.DEBUG)


class Log:
    """`log("loaded", rows=3)` records at level INFO; `log.warning(...)` and so on at theirs."""

    def __call__(self, message: object, /, *args: object, **fields: object) -> None:
        _emit(logging.INFO, message, args, fields)

    def debug(self, message: object, /, *args: object, **fields: object) -> None:
        _emit(logging.DEBUG, message, args, fields)

    def info(self, message: object, /, *args: object, **fields: object) -> None:
        _emit(logging.INFO, message, args, fields)

    def warning(self, message: object, /, *args: object, **fields: object) -> None:
        _emit(logging.WARNING, message, args, fields)

    def error(self, message: object, /, *args: object, **fields: object) -> None:
        _emit(logging.ERROR, message, args, fields)

    def critical(self, message: object, /, *args: object, **fields: object) -> None:
        _emit(logging.CRITICAL, message, args, fields)

    def exception(self, message: object, /, *args: object, **fields: object) -> None:
        """Record at level ERROR, with the exception that is being handled."""
        _emit(logging.ERROR, message, args, fields, exc_info=True)


def _emit(
    level: int,
    message: object,
    args: tuple[object, ...],
    fields: dict[str, object],
    exc_info: bool = False,
) -> None:
    _logger.log(level, message, *args, exc_info=exc_info, extra={"fields": fields}, stacklevel=3)


log = Log()
